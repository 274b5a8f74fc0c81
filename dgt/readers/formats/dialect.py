"""Splitting text into records and fields, and inference of the separator."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from dgt.data.limits import MAX_LINE
from dgt.readers.formats.header import HEAD_ROWS, Row, find_common_width
from dgt.readers.parsing import is_number

SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",", SPACES)  # ordered by how rarely each occurs inside a field
_PREAMBLE = re.compile(r"\A(?:sep=.\n|(?:#(?: .*)?\n(?=#))+)")
_GAP = re.compile(r"[ \t]{2,}")

csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))


class Record(NamedTuple):
    start_line: int  # from 0
    stop_line: int
    fields: Row  # stripped; a blank line has one empty field


def iterate_records(text: str, separator: str) -> Iterator[Record]:
    lines: Iterator[str] = (match.group() for match in re.finditer(r".*\n", text))
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start_line = 0
    for row in reader:
        yield Record(start_line, reader.line_num, list(map(str.strip, row)) or [""])
        start_line = reader.line_num


def has_valid_quotes(text: str, separator: str) -> bool:
    """Return True if each closing quotation mark in `text` ends its field."""
    try:
        list(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def read_head_records(head: str, separator: str) -> list[Record]:
    """Return the first records of `head` that have a non-empty field."""
    return list(
        islice((record for record in iterate_records(head, separator) if any(record.fields)), HEAD_ROWS)
    )


def infer_separator(head: str) -> str:
    """Return the first separator that gives nearly every row of `head` the same number of fields."""
    bodies, widths, scores = {}, {}, {}
    for separator in _SEPARATORS:
        rows = [record.fields for record in read_head_records(head, separator)] if separator in head else []
        if rows and (width := find_common_width(rows)) > 1:
            bodies[separator], widths[separator] = rows[len(rows) // 3 :], width
            scores[separator] = sum(len(row) == width for row in bodies[separator]) / len(bodies[separator])
    candidates = [separator for separator in scores if scores[separator] >= 0.8 * max(scores.values())]
    if not candidates:
        return ","
    if candidates[0] == "\t" and any(len(row) > widths["\t"] and not all(row) for row in bodies["\t"]):
        rows = [record.fields for record in read_head_records(head, SPACES)]
        if len({len(row) for row in rows[len(rows) // 3 :]}) == 1:
            return SPACES  # tabs are repeated to align the columns
    if candidates[0] == "," and SPACES in candidates:
        has_decimal_commas = all(is_number(text) for row in bodies[SPACES] for text in row if "," in text)
        return SPACES if has_decimal_commas else ","
    return candidates[0]


def blank_preamble(head: str) -> str:
    """Blank Excel's sep= line, and a block of comments except its last line, which may be the header."""
    return _PREAMBLE.sub(lambda match: "\n" * match.group().count("\n"), head)


def replace_gaps_with_tabs(text: str) -> str:
    return _GAP.sub("\t", "\n".join(map(str.strip, text.split("\n"))))


def is_gap_separated(head: str) -> bool:
    """Return True if runs of spaces give more rows of `head` the same width than single spaces do."""
    return _count_regular_rows(replace_gaps_with_tabs(head), "\t") > _count_regular_rows(head, SPACES)


def _count_regular_rows(text: str, separator: str) -> int:
    rows = [record.fields for record in read_head_records(text, separator)]
    width = find_common_width(rows)
    return sum(len(row) == width > 1 for row in rows)


def format_csv_line(fields: Iterable[str]) -> str:
    return ",".join(
        '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text for text in fields
    )
