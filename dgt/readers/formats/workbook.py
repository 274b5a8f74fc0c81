"""Spreadsheets, read with calamine. Cells keep their types, and a merged cell fills its whole range."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from dgt.readers.fields import format_value
from dgt.readers.formats.base import ParsePlan, Reader, RowBatch, make_locator
from dgt.readers.formats.frames import make_column
from dgt.readers.formats.header import HEAD_ROWS, infer_table_start
from dgt.readers.formats.input_file import InputFile
from dgt.runtime.errors import DgtError, make_unknown_name_error

_MAX_CELLS = 10**8
_MAX_SPARSE_CELLS = 2**21  # of a sheet that is almost empty; calamine allocates 32 bytes for each
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>(?!</)')
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def is_workbook(file: InputFile) -> bool:
    return file.path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")


class WorkbookReader(Reader):
    def __init__(self, file: InputFile) -> None:
        from python_calamine import CalamineError

        self.source_name = str(file.path)
        try:
            sheet = _load_sheet(file)
            is_ods = file.path.suffix.lower() == ".ods"
            merged_ranges = (
                list(_iterate_ods_merges(file.path, sheet.name)) if is_ods else sheet.merged_cell_ranges
            )
        except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
            raise DgtError(f"{file.path} is damaged or is not a spreadsheet ({error})") from error
        rows = _trim_rows(sheet.to_python(empty_as_none=True))
        texts = (["" if value is None else format_value(value) for value in row] for row in rows)
        head = dict(islice(((index, row) for index, row in enumerate(texts) if any(row)), HEAD_ROWS))
        start = infer_table_start(list(head.values()), file.options, self.source_name)
        self.layout = replace(start.layout, decimal_votes={}, text_columns=(), padding_count=0)
        row_indices = list(head)
        first_row = (
            row_indices[start.first_data_row - 1] + 1
            if start.layout.has_header
            else row_indices[start.first_data_row]
        )
        if first_row == len(rows):
            raise DgtError(f"{file.path} has no rows of data")
        if start.layout.padding_count:  # only a title or a later row extends into these columns
            width = max(start.layout.width, len(_trim_rows(rows[first_row:])[0]))
            if width > start.layout.width:
                raise DgtError(
                    f"{file.path}: column {sheet.start[1] + width} has a value beyond the table's last column"
                )
            self.layout = replace(self.layout, names=self.layout.names[:width])
        top, left = sheet.start
        for (first, first_column), (last, last_column) in merged_ranges or ():
            if first_row <= first - top < len(rows) and 0 <= first_column - left < self.layout.width:
                value = rows[first - top][first_column - left]
                for row in rows[first - top : last - top + 1]:
                    span = slice(first_column - left, last_column - left + 1)
                    row[span] = [value] * len(row[span])
        self.columns = list(islice(zip(*rows[first_row:], strict=True), self.layout.width))
        self.row_numbers = range(top + first_row + 1, top + len(rows) + 1)

    def iterate_batches(self, plan: ParsePlan) -> Iterator[RowBatch]:
        columns = {
            position: make_column(_spell_booleans(values), is_text=True)
            if position in plan.text_columns
            else make_column(values, is_text=False)
            for position, values in enumerate(self.columns)
        }
        yield RowBatch(pd.DataFrame(columns), make_locator(f"{self.source_name}, row", self.row_numbers))


def _spell_booleans(values: Sequence[Any]) -> list[Any]:
    """Return `values` with each boolean as the text that a spreadsheet displays."""
    return [str(value).upper() if type(value) is bool else value for value in values]


def _trim_rows(rows: list[list[Any]]) -> list[list[Any]]:
    """Return `rows` without the last rows and columns that contain only whitespace."""

    def is_filled(value: Any) -> bool:
        return value is not None and (not isinstance(value, str) or bool(value.strip()))

    height = next((index + 1 for index in reversed(range(len(rows))) if any(map(is_filled, rows[index]))), 0)
    rows = rows[:height]
    positions = reversed(range(len(rows[0]) if rows else 0))
    width = next((position + 1 for position in positions if any(is_filled(row[position]) for row in rows)), 0)
    return rows if not rows or width == len(rows[0]) else [row[:width] for row in rows]


def _load_sheet(file: InputFile) -> Any:
    """Return the sheet that `--sheet` specifies, or else the only visible sheet that contains a table."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    path, requested_name = file.path, file.options.sheet
    with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
        if requested_name is not None and requested_name not in book.sheet_names:
            raise make_unknown_name_error("sheet", requested_name, book.sheet_names)
        visible_names = [
            sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
        ]
        names = [requested_name] if requested_name else visible_names
        _check_xlsx_extent(path, names)
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods") for name in names
        ]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise DgtError(f"{path} is empty")
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets
    if len(tables) > 1:
        listed = ", ".join(repr(sheet.name) for sheet in tables)
        raise DgtError(f"{path} has data in several sheets ({listed}); select one with --sheet")
    if tables[0].height * tables[0].width > _MAX_CELLS:
        raise DgtError(f"{path} has more than {_MAX_CELLS:,} cells, the limit; save it as CSV")
    return tables[0]


def _check_xlsx_extent(path: Path, sheet_names: list[str]) -> None:
    """Raise DgtError if a distant cell makes a sheet's rectangle far larger than its content."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {element.get("Id"): element.get("Target", "") for element in relationships}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            if sheet.get("name") not in sheet_names:
                continue
            target = next(targets[value] for key, value in sheet.items() if key.endswith("}id"))
            member = archive.getinfo(target[1:] if target.startswith("/") else f"xl/{target}")
            last_row_cell = last_column_cell = (b"A", b"1")
            with archive.open(member) as stream:
                while block := stream.read(2**22):
                    cells = _FILLED_CELL.findall(block) or [last_row_cell]
                    last_row_cell = cells[-1]
                    last_column_cell = max(
                        [last_column_cell, *dict(cells).items()],
                        key=lambda cell: _parse_column_letters(cell[0]),
                    )
            if int(last_row_cell[1]) * _parse_column_letters(last_column_cell[0]) > max(
                _MAX_SPARSE_CELLS, member.file_size
            ):
                references = " and ".join(
                    {b"".join(cell).decode(): None for cell in (last_row_cell, last_column_cell)}
                )
                raise DgtError(
                    f"{path}, sheet {sheet.get('name')!r}: the content extends to cell {references}, "
                    "and almost all cells are empty; delete the rows and columns outside the table"
                )


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _iterate_ods_merges(path: Path, sheet_name: str) -> Iterator[Any]:
    """Yield the first and last (row, column) of each merged range, which calamine omits for ODS."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    tables = ElementTree.fromstring(content).iter(_ODS_TABLE + "table") if b"-spanned" in content else ()

    def get_count(element: ElementTree.Element, name: str) -> int:
        return int(element.get(f"{_ODS_TABLE}number-{name}", 1))

    for table in (table for table in tables if table.get(_ODS_TABLE + "name") == sheet_name):
        row_index = 0
        for row in table.iter(_ODS_TABLE + "table-row"):
            column_index = 0
            for cell in row:
                height, width = get_count(cell, "rows-spanned"), get_count(cell, "columns-spanned")
                if height * width > 1:
                    yield (row_index, column_index), (row_index + height - 1, column_index + width - 1)
                column_index += get_count(cell, "columns-repeated")
            row_index += get_count(row, "rows-repeated")
