"""Inference of where a table starts in a file's first rows: title rows, an optional header, then data."""

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from dgt.data.limits import check_width
from dgt.readers.formats.base import Layout, deduplicate_names
from dgt.readers.options import ReadOptions
from dgt.readers.parsing import (
    count_decimal_votes,
    is_missing_number,
    is_number,
    is_zero_padded,
    parse_field,
    parse_number,
)
from dgt.runtime.errors import DgtError, warn

Row = list[str]
ExpectedNames = tuple[str, ...] | None  # None in training; empty for a model that was trained without names
HEAD_ROWS = 300
_MAX_TITLE_ROWS = 50
_SAMPLE_FIELDS = 1000
_MAX_VOTING_FIELDS = 3000
_ORANGE_TYPE = re.compile(r"[cdst]?|continuous|discrete|string|text|time|\S+( \S+)+")
_ORANGE_ROLES = {"class", "meta", "ignore", "weight", "c", "m", "i", "w", ""}


class TableStart(NamedTuple):
    first_data_row: int
    layout: Layout


def find_common_width(rows: list[Row]) -> int:
    """Return the commonest length of the last two thirds of `rows`, which follow any title."""
    return Counter(len(row) for row in reversed(rows[len(rows) // 3 :])).most_common(1)[0][0]


def infer_table_start(rows: list[Row], options: ReadOptions, source_name: str) -> TableStart:
    """Return the layout of the table in `rows`, which are stripped and not empty."""
    if not rows:
        raise DgtError(f"{source_name} is empty")
    width = find_common_width(rows)
    check_width(width, source_name)
    _check_orange_header(rows, source_name)
    full_rows = [row for row in rows if len(row) == width]
    body = full_rows[len(full_rows) // 3 or len(full_rows) > 1 :]
    columns = list(zip(*body[:: max(1, len(body) // max(8, _SAMPLE_FIELDS // width))], strict=True))
    numeric_columns = [position for position, texts in enumerate(columns) if _has_mostly_values(texts)]

    used_width = _find_used_width(body)
    start = _skip_titles(rows, body, used_width, numeric_columns, options.expected_names)
    first_row = _align_header(rows[start], width, used_width)
    later_rows = [row for row in rows[start + 1 :] if len(row) == width]
    has_header = options.header
    if has_header is None:
        has_header = _is_header(first_row, later_rows, numeric_columns, options.expected_names, source_name)
    while start and not has_header and len(rows[start - 1]) == width and rows[start - 1][used_width - 1]:
        start -= 1  # a data row with many missing values resembles a title
    if start and not has_header and len(rows[start - 1]) > max(1, width - 2):
        warn(
            f"{source_name}: the row above the data has {len(rows[start - 1])} fields for {width} columns, "
            "so it is not the header"
        )
    used_width = _find_used_width([first_row, *later_rows])
    voting_rows = (later_rows or full_rows)[: max(1, _MAX_VOTING_FIELDS // max(1, len(numeric_columns)))]
    code_columns = {position for position in numeric_columns if any(map(is_zero_padded, columns[position]))}
    other_columns = set(range(used_width)) - set(numeric_columns)
    layout = Layout(
        names=deduplicate_names(first_row) if has_header else list(map(str, range(1, width + 1))),
        has_header=has_header,
        declared_decimal=options.decimal,
        decimal_votes={
            position: count_decimal_votes(Counter(tuple(parse_number(row[position])) for row in voting_rows))
            for position in numeric_columns[:_MAX_VOTING_FIELDS]
        },
        text_columns=code_columns | {index for index in other_columns if any(row[index] for row in body)},
        padding_count=width - used_width,
    )
    return TableStart(start + has_header, layout)


def _find_used_width(rows: list[Row]) -> int:
    """Return the width of `rows` without their trailing empty columns."""
    positions = reversed(range(len(rows[0])))
    return 1 + next((position for position in positions if any(row[position] for row in rows)), 0)


def _check_orange_header(rows: list[Row], source_name: str) -> None:
    if len(rows) > 3 and all(rows[1]) and all(map(_ORANGE_TYPE.fullmatch, rows[1])):
        roles = set(rows[2])
        has_types = {"continuous", "discrete"} & set(rows[1]) and not any(
            set(rows[1]) & set(row) for row in rows[3:]
        )
        if has_types or (roles <= _ORANGE_ROLES and roles & {"class", "meta"}):
            raise DgtError(f"{source_name}, lines 2 and 3: remove the type and role rows of Orange's format")


@lru_cache(2**12)  # the fields of a header are tested several times
def _is_value(text: str) -> bool:
    return is_number(text) or bool(parse_field(text))


def _is_word(text: str) -> bool:
    return not is_missing_number(text) and not _is_value(text)


def _has_mostly_values(texts: tuple[str, ...]) -> bool:
    """Return True if `texts` are numbers or dates, apart from missing values and a few words."""
    non_values = [text for text in texts if not _is_value(text)]
    words = [text for text in non_values if not is_missing_number(text)]
    value_count = len(texts) - len(non_values)
    return value_count > 0 and value_count >= 4 * len(words)


def _align_header(row: Row, width: int, used_width: int) -> Row:
    """Return `row` as a header of `width` fields."""
    if row[0] == "#" and len(row) == width + 1:  # NumPy writes its header as a comment
        return row[1:]
    if row[0].startswith("# "):
        row = [row[0][2:], *row[1:]]
    return ([""] * (used_width - len(row)) + row + [""] * width)[:width]  # R does not name its row names


def _skip_titles(
    rows: list[Row],
    body: list[Row],
    used_width: int,
    numeric_columns: list[int],
    expected_names: ExpectedNames,
) -> int:
    """Return the index in `rows` of the header or, if there is none, of the first data row."""
    width, last = len(body[0]), used_width - 1
    has_row_names = len({row[0] for row in body if "." not in row[0]}) == len(body)

    def count_filled_fields(row: Row) -> int:
        return sum(map(bool, row))

    def is_title(row: Row) -> bool:
        if count_filled_fields(row) > 1 or used_width == 1 or not row[0]:
            return False
        return len(row) < used_width or used_width > 2 or (0 in numeric_columns and _is_word(row[0]))

    def is_data(row: Row) -> bool:
        texts = [row[position] for position in numeric_columns if position < len(row)]
        return not any(map(_is_word, texts)) and any(map(_is_value, texts)) and not is_title(row)

    def is_header_candidate(row: Row) -> bool:
        has_header_width = len(row) >= used_width - has_row_names and not any(row[width + (row[0] == "#") :])
        is_filled = 2 * count_filled_fields(_align_header(row, width, used_width)) >= used_width
        return has_header_width and is_filled and not is_title(row)

    def rank_header(index: int) -> tuple[int, ...]:
        """Return a sort key. A title can be as wide as a header, so the later row wins a tie."""
        texts = _align_header(rows[index], width, used_width)
        has_label_value = any(row[last] == texts[last] for row in body) and _is_word(texts[last])
        return not has_label_value, len(set(filter(_is_word, texts))), index

    head = rows[:_MAX_TITLE_ROWS]
    word_names = {name.casefold() for name in expected_names or () if not is_number(name)}
    for index, row in enumerate(head if word_names else ()):
        if 2 * len(word_names.intersection(map(str.casefold, row))) > len(word_names):
            return index
    first_data_row = next((index for index, row in enumerate(head) if is_data(row)), None)
    leading_rows = head[:first_data_row]
    if candidates := [index for index, row in enumerate(leading_rows) if is_header_candidate(row)]:
        if first_data_row is None:  # all fields are words, so data rows are candidates too
            return next(
                (index for index in candidates if count_filled_fields(rows[index]) >= last), candidates[0]
            )
        return max(candidates, key=rank_header) if len(candidates) > 1 else candidates[0]
    # A row that is only too short or too long is data, so that its width is reported.
    return next((index for index, row in enumerate(leading_rows) if _is_value(row[0])), first_data_row or 0)


def _contains_names(row: Row, expected_names: tuple[str, ...]) -> bool:
    """Return True if `row` has most of the `expected_names` that are words, or all of them if none is."""
    names, texts = set(map(str.casefold, expected_names)), set(map(str.casefold, row))
    if names and names <= texts:
        return True
    words = {name for name in names if not is_number(name)}
    return 2 * len(words & texts) > len(words)


def _is_header(
    row: Row,
    later_rows: list[Row],
    numeric_columns: list[int],
    expected_names: ExpectedNames,
    source_name: str,
) -> bool:
    is_training = expected_names is None
    if expected_names and _contains_names(row, expected_names):
        return True
    if not later_rows:
        return is_training and not any(map(_is_value, row))

    def is_recurring(position: int) -> bool:
        return any(other[position] == row[position] for other in later_rows)

    sample = numeric_columns[:_SAMPLE_FIELDS]
    word_columns = [position for position in {*sample, *numeric_columns[-1:]} if _is_word(row[position])]
    values = [row[position] for position in sample if _is_value(row[position])]
    text_columns = [
        position for position in sorted(set(range(len(row))) - set(numeric_columns)) if row[position]
    ]
    if not values and word_columns:  # unless the word is a placeholder; a repeated header is reported later
        return row in later_rows or len(word_columns) > 1 or not is_recurring(word_columns[0])
    if not values:
        data_columns = [
            index for index in text_columns if is_recurring(index) or is_missing_number(row[index])
        ]
        return is_training and 2 * len(data_columns) < len(text_columns)
    if any(map(is_recurring, text_columns)) or (word_columns and all(map(is_recurring, word_columns))):
        return False
    # Some names are numbers: years, wavelengths, or pandas' 0, 1, 2.
    if len(word_columns) >= len(values) or len(row) - 1 in word_columns:
        return True
    if not all(value.replace(".", "", 1).isdecimal() for value in values) or len(values) < 2:
        return False
    if expected_names and 2 * len(set(expected_names) & set(values)) > max(len(values), 6):
        return True  # a header of numbers that lacks some of the model's columns
    if values == list(map(str, range(len(values)))):
        has_fractions = any(not other[index].isdecimal() for other in later_rows for index in numeric_columns)
        is_index_header = len(values) >= 5 or bool(word_columns) or (has_fractions and len(values) >= 3)
        return is_index_header and is_training
    has_repeating_text = any(
        2 * len({other[position] for other in later_rows}) <= len(later_rows) for position in text_columns
    )
    is_ascending = len(values) >= 3 and all(float(left) < float(right) for left, right in pairwise(values))
    if not (is_training and is_ascending and (word_columns or has_repeating_text)):
        return False
    if word_columns or not any(map(is_recurring, numeric_columns)):
        return True
    raise DgtError(f"{source_name}: the first row could be a header or data; specify --header or --no-header")
