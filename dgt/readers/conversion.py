"""Conversion of a batch of parsed rows to a `Table`, following a `Schema`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from dgt.data.limits import MAX_MAGNITUDE
from dgt.data.schema import NUMBER, Column, Schema
from dgt.data.table import MISSING, Table
from dgt.readers import parsing
from dgt.readers.fields import NUMERIC_DTYPE_KINDS
from dgt.readers.formats.base import RowBatch
from dgt.readers.matrices import is_out_of_range
from dgt.readers.parsing import Formats
from dgt.readers.spelling import match_spellings, normalize_spelling
from dgt.runtime.errors import DgtError

_DAYS_PER_CENTURY = 36_525


def convert_batch(schema: Schema, batch: RowBatch) -> Table:
    """Return the features of `batch`, with the levels of `schema`."""
    if batch.sparse is not None:
        return schema.make_sparse_table(batch.sparse)
    return align_levels(convert_features(schema, batch), schema)


def convert_features(schema: Schema, batch: RowBatch) -> Table:
    """Return the features of `batch`, with each category's distinct texts as its levels."""
    categories = [batch.get_fields(column.position) for column in schema.categories]
    codes = np.empty((len(batch.frame), len(categories)), np.int32, order="F")
    for index, fields in enumerate(categories):
        codes[:, index] = fields.codes
    return Table(
        convert_numbers(schema.numbers, batch),
        codes,
        [column.name for column in schema.numbers],
        [column.name for column in schema.categories],
        [fields.texts for fields in categories],
    )


def align_levels(table: Table, schema: Schema) -> Table:
    """Recode `table` in place to the levels of `schema`, followed by any unseen levels, and return it."""
    all_levels = []
    for index, column in enumerate(schema.categories):
        levels = list(column.levels)
        table.codes[:, index] = encode_levels(table.levels[index], levels)[table.codes[:, index]]
        all_levels.append(levels)
    return replace(table, levels=all_levels)


def encode_levels(texts: Sequence[str], levels: list[str]) -> np.ndarray:
    """Return the index in `levels`, or MISSING, of each of `texts`. Unseen texts are appended to `levels`."""
    codes = np.full(len(texts), MISSING, np.int32)
    unseen_codes: dict[str, int] = {}
    for position, (text, code) in enumerate(zip(texts, match_spellings(texts, levels), strict=True)):
        if code is not None:
            codes[position] = code
        elif text not in parsing.MISSING_MARKERS:
            codes[position] = unseen_codes.setdefault(text, len(levels) + len(unseen_codes))
    levels += unseen_codes
    return codes


def convert_numbers(columns: Sequence[Column], batch: RowBatch) -> np.ndarray:
    """Return the number and date `columns` of `batch` as float64, with NaN where a value is missing."""
    is_parsed = [
        batch.dtype_kinds[column.position] in NUMERIC_DTYPE_KINDS
        and column.kind == NUMBER
        and column.date_format is None
        for column in columns
    ]
    positions = [column.position for column, flag in zip(columns, is_parsed, strict=True) if flag]
    numbers = batch.get_numbers(positions)
    if not all(is_parsed):
        parsed_numbers, numbers = numbers, np.empty((len(batch.frame), len(columns)), order="F")
        numbers[:, is_parsed] = parsed_numbers
        for index in np.flatnonzero(np.logical_not(is_parsed)).tolist():
            numbers[:, index] = _convert_column(columns[index], batch)
    if is_out_of_range(numbers):
        row, index = np.argwhere(np.abs(numbers) > MAX_MAGNITUDE)[0]
        raise DgtError(
            f"{batch.locate_row(int(row))}, column {columns[index].name!r}: the value is infinite or its "
            f"magnitude exceeds {MAX_MAGNITUDE:g}; correct it or leave it empty"
        )
    return numbers


def _convert_column(column: Column, batch: RowBatch) -> np.ndarray:
    series, dtype_kind = batch.frame[column.position], batch.dtype_kinds[column.position]
    default_format = "." if column.kind == NUMBER else parsing.ISO
    family = parsing.get_family(column.date_format or default_format)
    if dtype_kind == "M" and family == parsing.DATES:
        moments = pd.DatetimeIndex(pd.to_datetime(series, utc=True).astype("datetime64[us, UTC]"))
        return (moments.tz_localize(None).to_numpy() - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    if dtype_kind == "m" and family != parsing.DATES:
        return np.asarray((series / pd.Timedelta(days=1)).to_numpy(np.float64, na_value=np.nan))
    fields = batch.get_fields(column.position)
    candidates = _list_candidate_formats(column, family, fields.format_counts)
    values, invalid, ambiguous = [np.nan] * len(fields.texts), [], []
    for index, (text, readings) in enumerate(zip(fields.texts, fields.readings, strict=True)):
        if names := candidates.get(tuple(readings)):
            value = readings[names[0]]
            values[index] = _apply_century(value, column.first_year) if "%y" in names[0] else value
            has_lone_point = family == parsing.NUMBERS and "," not in text
            if value != readings[names[-1]] and (batch.has_ambiguous_points or not has_lone_point):
                ambiguous.append(index)
        elif not parsing.is_missing_number(text) and normalize_spelling(text) != column.placeholder:
            invalid.append(index)
    if invalid or ambiguous:
        row = fields.find_first_row(invalid or ambiguous)
        cause = _describe_invalid_value(column, family) if invalid else _describe_ambiguity(family)
        text = fields.texts[fields.codes[row]]
        raise DgtError(f"{batch.locate_row(row)}, column {column.name!r}: {text[:60]!r} {cause}")
    return np.array(values)[fields.codes]


def _list_candidate_formats(
    column: Column, family: str, format_counts: Counter[Formats]
) -> dict[Formats, list[str]]:
    """Return the formats that `column` accepts from each key of `format_counts`.

    The stored format always wins. The batch decides only what training left open.
    """
    if family == parsing.NUMBERS:
        decimal = column.decimal or parsing.select_decimal_mark(parsing.count_decimal_votes(format_counts))
        marks = [decimal] if decimal else parsing.DECIMAL_MARKS
        return {formats: [mark for mark in marks if mark in formats] for formats in format_counts}
    stored = column.date_format
    remainder = Counter({formats: count for formats, count in format_counts.items() if stored not in formats})
    fallback = (
        parsing.select_temporal_format(remainder, family) if family == parsing.DATES else parsing.DURATION
    )
    candidates = {}
    for formats in format_counts:
        names = [
            name
            for name in formats
            if parsing.get_family(name) == family and not parsing.swaps_day_and_month(name, stored)
        ]
        preferred = [name for name in (stored, fallback) if name and name in names]
        candidates[formats] = preferred[:1] or [
            name for name in names if not parsing.swaps_day_and_month(name, fallback)
        ]
    return candidates


def _apply_century(days: float, first_year: int | None) -> float:
    """Return the date `days`, which has a two-digit year, in the century that starts with `first_year`."""
    if first_year is None:
        return days
    start = (date(first_year, 1, 1) - date(1970, 1, 1)).days
    return days - (days - start) // _DAYS_PER_CENTURY * _DAYS_PER_CENTURY


def _describe_invalid_value(column: Column, family: str) -> str:
    if family != parsing.NUMBERS:
        return f"is not a {family} in the column's format; correct it or leave it empty"
    mark = f" with the decimal mark {column.decimal!r}" if column.decimal else ""
    return f"is not a number{mark}; correct it, leave it empty, or train with --categorical or --drop"


def _describe_ambiguity(family: str) -> str:
    if family == parsing.NUMBERS:
        return "could have a decimal mark or a thousands separator; specify the decimal mark with --decimal"
    return "could have the day or the month first; write dates as YYYY-MM-DD, or exclude them with --drop"
