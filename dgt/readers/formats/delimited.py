"""CSV and related formats. pandas parses the rows, and the csv module validates irregular ones."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from dgt.data.limits import MAX_LINE
from dgt.readers.fields import find_empty_rows
from dgt.readers.formats import dialect
from dgt.readers.formats.base import Layout, ParsePlan, Reader, RowBatch, select_offsets
from dgt.readers.formats.blocks import MAX_NARROW_WIDTH, count_character, parse_block
from dgt.readers.formats.dialect import SPACES, Record, iterate_records
from dgt.readers.formats.header import infer_table_start
from dgt.readers.formats.input_file import InputFile
from dgt.readers.parsing import is_missing_number, parse_field
from dgt.runtime.errors import DgtError

_MAX_THREADS = 4  # with more, the thread that reads the file is the bottleneck
_BYTES_PER_COLUMN, _MAX_BLOCK_BYTES = 2**13, 2**25  # a wide file is parsed in larger blocks
_UNUSED_CHARACTER = "\x1f"


class _ParsedBlock(NamedTuple):
    data: bytes
    line_count: int
    frame: pd.DataFrame | None  # None if the block requires the csv module


def open_delimited(file: InputFile) -> "DelimitedReader":
    head, expected_names = dialect.blank_preamble(file.head), file.options.expected_names
    has_one_column = expected_names == (head.lstrip().partition("\n")[0].strip('" '),)
    separator = _UNUSED_CHARACTER if has_one_column else dialect.infer_separator(head)
    has_gaps = separator == SPACES and dialect.is_gap_separated(head)
    if has_gaps:
        head, separator = dialect.replace_gaps_with_tabs(head), "\t"
    records = dialect.read_head_records(head, separator)
    start = infer_table_start([record.fields for record in records], file.options, str(file.path))
    if start.layout.has_header:
        first_line = records[start.first_data_row - 1].stop_line
    elif start.first_data_row:
        first_line = records[start.first_data_row].start_line
    else:
        first_line = len(head) - len(head.lstrip("\n"))
    reader_class = _GapSeparatedReader if has_gaps else DelimitedReader
    return reader_class(file, start.layout, separator, first_line)


class DelimitedReader(Reader):
    """Rows from the line at index `first_line`. A line of only separators is a row of missing values."""

    preserves_text = False

    def __init__(self, file: InputFile, layout: Layout, separator: str, first_line: int) -> None:
        self.file, self.layout, self.separator, self.first_line = file, layout, separator, first_line
        self.source_name = str(file.path)
        self._has_one_row_per_line = False  # known after a full pass

    def iterate_text(self) -> Iterator[str]:
        """Yield the delimited text in blocks of complete lines, with the file's line numbering."""
        return self.file.iterate_blocks()

    def iterate_batches(self, plan: ParsePlan) -> Iterator[RowBatch]:
        line, row_count, pending = self.first_line + 1, 0, b""
        parse_regular_block = partial(self._parse_regular_block, plan=plan)
        for data, line_count, frame in _map_blocks(
            parse_regular_block, self._iterate_blocks(), self.file.threads
        ):
            if pending or frame is None:
                data = pending + data
                line_count, frame = count_character(data, "\n"), self._parse_irregular_block(data, line, plan)
            if frame is None:
                pending = data
                if len(pending) > _MAX_BLOCK_BYTES + 2 * MAX_LINE:
                    break
                continue
            if len(frame) < line_count and b'"' in data:
                self._check_quoted_line_breaks(data.decode(), line)
            if len(frame):
                yield self._make_batch(frame, partial(self._locate_row, data, line), plan)
            line, row_count, pending = line + line_count, row_count + len(frame), b""
        if pending:
            last_record = deque(iterate_records(pending.decode(), self.separator), 1)[0]
            location = f"{self.source_name}, line {line + last_record.start_line}"
            raise DgtError(f"{location}: a quotation mark is never closed")
        if not row_count:
            raise DgtError(f"{self.source_name} has no rows of data")
        self._has_one_row_per_line = row_count == line - self.first_line - 1

    def select_rows(self, plan: ParsePlan, rows: np.ndarray) -> Iterator[RowBatch]:
        if not self._has_one_row_per_line:
            yield from super().select_rows(plan, rows)
            return
        start = 0
        for data in self._iterate_blocks():  # only the selected lines are parsed
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
            offsets = select_offsets(rows, start, len(ends))
            start += len(ends)
            if len(offsets):
                spans = zip(np.append(0, ends)[offsets].tolist(), ends[offsets].tolist(), strict=True)
                lines = b"".join([data[first:stop] for first, stop in spans])
                frame = self._parse_regular_block(lines, plan).frame
                frame = self._parse_irregular_block(lines, 0, plan) if frame is None else frame
                yield self._make_batch(frame, lambda _: self.source_name, plan)

    def _make_batch(self, frame: pd.DataFrame, locate_row: Callable[[int], str], plan: ParsePlan) -> RowBatch:
        for position in set(range(self.layout.width, len(self.layout.names))) - plan.required_columns:
            if not (is_empty := find_empty_rows(frame[position])).all():
                raise DgtError(
                    f"{locate_row(int(is_empty.argmin()))}: field {position + 1} is beyond the last column"
                )
        return RowBatch(frame, locate_row, has_ambiguous_points=self.separator == ";")

    def _iterate_blocks(self) -> Iterator[bytes]:
        """Yield the data lines in blocks, without the blank lines at the end of the file."""
        skip_count, data = self.first_line, b""
        min_size = min(_MAX_BLOCK_BYTES, _BYTES_PER_COLUMN * (len(self.layout.names) - MAX_NARROW_WIDTH))
        for block in self.iterate_text():
            if skip_count:
                *skipped_lines, block = block.split("\n", skip_count)
                skip_count -= len(skipped_lines)
            data += block.encode()
            if len(data) >= min_size and data[-2:].strip(b"\n"):
                yield data
                data = b""
        if data := data.rstrip(b"\n"):
            yield data + b"\n"

    def _parse_text(self, data: bytes, separator: str, plan: ParsePlan) -> pd.DataFrame:
        # Between semicolons, a number with an unknown decimal mark stays text, so that it can be examined.
        decimal = plan.decimal or (_UNUSED_CHARACTER if self.separator == ";" else ".")
        return parse_block(data, separator, decimal, self.layout, plan)

    def _parse_regular_block(self, data: bytes, plan: ParsePlan) -> _ParsedBlock:
        """Parse `data` with pandas alone, which pads short rows; the frame is None if it may have done so."""
        line_count, width = count_character(data, "\n"), len(self.layout.names)
        try:
            frame = self._parse_text(data, self.separator, plan)
        except pd.errors.ParserError:
            return _ParsedBlock(data, line_count, None)
        is_regular = frame.shape[1] == width and (width > 1 or len(frame) == line_count)
        if is_regular and find_empty_rows(frame[self.layout.width - 1]).any():
            is_countable = self.separator != SPACES and b'"' not in data
            is_regular = is_countable and count_character(data, self.separator) == len(frame) * (width - 1)
        return _ParsedBlock(data, line_count, frame if is_regular else None)

    def _parse_irregular_block(self, data: bytes, line: int, plan: ParsePlan) -> pd.DataFrame | None:
        """Validate and parse each record of `data`, which starts at `line`; None if it ends inside quotes."""
        if b'"' in data:
            last_record = deque(iterate_records(data.decode() + "x\n", self.separator), 1)[0]
            if last_record.start_line != count_character(data, "\n"):
                return None
        rewritten, full_width = io.StringIO(), len(self.layout.names)
        writer = csv.writer(rewritten, delimiter="\t", quoting=csv.QUOTE_ALL)
        for start_line, _, fields in self._iterate_rows(data):
            if any(fields[full_width:]) or len(fields) < self.layout.width:
                raise DgtError(
                    f"{self.source_name}, line {line + start_line}: expected {self.layout.width} fields, "
                    f"as in the other rows; found {len(fields)}"
                )
            writer.writerow((fields + [""] * self.layout.padding_count)[:full_width])
        return self._parse_text(rewritten.getvalue().encode(), "\t", plan)

    def _iterate_rows(self, data: bytes) -> Iterator[Record]:
        """Yield the records of `data`, except empty ones that are shorter than a row."""
        records = iterate_records(data.decode(), self.separator)
        return (record for record in records if any(record.fields) or len(record.fields) >= self.layout.width)

    def _check_quoted_line_breaks(self, text: str, line: int) -> None:
        """Raise DgtError if a quoted field of `text` spans lines that are rows without the quotes."""
        lines = text.split("\n")
        numeric_columns = [
            position for position in range(self.layout.width) if position not in self.layout.text_columns
        ]
        for start_line, stop_line, _ in iterate_records(text, self.separator):
            if stop_line - start_line < 2:
                continue
            span = "\n".join(lines[start_line:stop_line]) + "\n"
            unquoted = span.replace('"', "")
            rows = [
                record.fields for record in iterate_records(unquoted, self.separator) if any(record.fields)
            ]
            matching_count = sum(self._is_plausible_row(row, numeric_columns) for row in rows)
            has_evidence = (
                numeric_columns or len(rows) > 3 or not dialect.has_valid_quotes(span, self.separator)
            )
            if matching_count >= 2 and matching_count >= 0.8 * len(rows) and has_evidence:
                raise DgtError(
                    f"{self.source_name}, line {line + start_line}: a quotation mark is not closed until "
                    f"line {line + stop_line - 1}, which merges {len(rows):,} rows; "
                    "remove it, or quote the whole field"
                )

    def _is_plausible_row(self, fields: list[str], numeric_columns: list[int]) -> bool:
        if not self.layout.width <= len(fields) <= len(self.layout.names):
            return False
        return all(
            parse_field(fields[position]) or is_missing_number(fields[position])
            for position in numeric_columns
        )

    def _locate_row(self, data: bytes, line: int, row: int) -> str:
        record = next(islice(self._iterate_rows(data), row, None), None)
        return f"{self.source_name}, line {line + (record.start_line if record else 0)}"


class _GapSeparatedReader(DelimitedReader):
    def iterate_text(self) -> Iterator[str]:
        return map(dialect.replace_gaps_with_tabs, self.file.iterate_blocks())


def _map_blocks(
    parse_data: Callable[[bytes], _ParsedBlock], blocks: Iterator[bytes], threads: int
) -> Iterator[_ParsedBlock]:
    """Yield `parse_data` of each of `blocks` in order, with up to `threads` blocks parsed in advance."""
    if threads == 1:
        yield from map(parse_data, blocks)
        return
    threads = min(threads, _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        futures = (pool.submit(parse_data, block) for block in blocks)
        queue = deque(islice(futures, threads))
        while queue:
            queue.extend(islice(futures, 1))
            yield queue.popleft().result()
