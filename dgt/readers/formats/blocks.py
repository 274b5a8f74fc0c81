"""Parsing a block of delimited text with pandas, without losing the spelling of text."""

import io
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from dgt.readers.fields import Fields
from dgt.readers.formats.base import Layout, ParsePlan
from dgt.readers.formats.dialect import SPACES
from dgt.readers.parsing import MISSING_MARKERS, is_zero_padded

MAX_NARROW_WIDTH = 64  # pandas has a fixed cost for each column of each block
_MIN_CATEGORY_BYTES = 2**12  # per column of a block; the "category" dtype is faster only for long columns
_MIN_WIDE_WIDTH = 4096
_LARGE_BLOCK_BYTES = 2**21
_CHUNK_BYTES = 2**17  # stays in the processor's cache
_MARKERS = list(MISSING_MARKERS)
# Before 3.1, pandas' default parser is wrong in the last digits of a float.
_IS_PARSER_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
read_csv = partial(
    pd.read_csv,
    header=None,
    keep_default_na=False,
    low_memory=False,
    **({} if _IS_PARSER_EXACT else {"float_precision": "round_trip"}),
)


def parse_block(data: bytes, separator: str, decimal: str, layout: Layout, plan: ParsePlan) -> pd.DataFrame:
    """Return the rows of `data`. Columns in `plan.text_columns` or with zero-padded codes stay text."""
    data = b"\n" + data if data.startswith(BOM_UTF8) else data  # only the start of a file has a BOM
    if len(data) > _LARGE_BLOCK_BYTES:
        _raise_mmap_threshold()
    read_block = partial(
        read_csv,
        sep=r"\s+" if separator == SPACES else separator,
        skipinitialspace=b" " in data,  # it slows parsing by a quarter
        decimal=decimal,
    )
    width, text_columns = len(layout.names), plan.text_columns
    is_wide = width > _MIN_WIDE_WIDTH and len(text_columns) <= MAX_NARROW_WIDTH and separator != SPACES
    if is_wide and b'"' not in data and not _has_zero_padded_integer(data, separator):
        frame = _parse_wide_block(data.decode(), separator, width, text_columns, read_block)
        if frame is not None:
            return frame
    # Missing markers apply only to numbers, but listing them for each of many columns is slow.
    markers: Any = _MARKERS
    if width - len(text_columns) <= MAX_NARROW_WIDTH and len(text_columns) != 1:
        markers = {position: _MARKERS for position in range(width) if position not in text_columns}
    dtypes: dict[int, Any] = dict.fromkeys(text_columns, object)
    if len(data) > _MIN_CATEGORY_BYTES * width:
        dtypes |= dict.fromkeys(text_columns.intersection(layout.text_columns), "category")
    text_options: dict[str, Any] = {"dtype": dtypes}
    if MAX_NARROW_WIDTH * len(text_columns) < width:  # given any dtype, pandas builds each column twice
        text_options = {"converters": dict.fromkeys(text_columns, str)}
    try:
        frame = read_block(io.BytesIO(data), na_values=markers, **text_options)
    except pd.errors.EmptyDataError:
        return pd.DataFrame()
    altered = {
        position
        for position in text_columns
        if position < frame.shape[1] and not _is_verbatim(frame[position])
    }
    integer_columns = set()
    has_only_fractions = data.count(decimal.encode(), 0, data.find(b"\n")) == width - len(text_columns)
    if not (has_only_fractions and len(text_columns) <= 1) and _has_zero_padded_integer(data, separator):
        integer_columns = {
            position
            for position in frame
            if position not in text_columns and _has_only_integers(frame[position])
        }
    if altered or integer_columns:
        texts = read_block(io.BytesIO(data), usecols=altered | integer_columns, dtype=object, na_filter=False)
        altered |= {
            position
            for position in integer_columns
            if any(map(is_zero_padded, Fields(texts[position]).texts))
        }
        for position in altered:
            frame[position] = texts[position]
    return frame


def _parse_wide_block(
    text: str,
    separator: str,
    width: int,
    text_columns: frozenset[int],
    read_block: Callable[..., pd.DataFrame],
) -> pd.DataFrame | None:
    """Parse all numbers of `text` as one column, to avoid pandas' cost per column. None if any is invalid."""
    texts: dict[int, list[str]] = {position: [] for position in text_columns}
    lines = ["0"]  # so that the first line is not empty
    for line in text.split("\n")[:-1]:
        fields = line.split(separator)
        if len(fields) != width:
            return None
        for position, column in texts.items():
            column.append(fields[position])
            fields[position] = ""
        lines.append("\n".join(fields))
    data = io.BytesIO("\n".join([*lines, ""]).encode())
    numbers = read_block(data, na_values=_MARKERS, skip_blank_lines=False)[0].to_numpy()[1:]
    if numbers.dtype.kind not in "if" or len(numbers) != (len(lines) - 1) * width:
        return None
    frame = pd.DataFrame(numbers.reshape(-1, width))
    for position, column in texts.items():
        frame[position] = pd.Series(column, dtype=object)
    return frame


@cache
def _raise_mmap_threshold() -> None:
    """Free an untouched 32 MB buffer, so that glibc reuses pandas' buffers; parsing is a fifth faster."""
    np.empty(2**25 - 2**16, np.uint8)


def count_character(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _is_verbatim(column: pd.Series) -> bool:
    """Return False if pandas replaced a marker with NaN, or 007 with 7 in a numeric block of a "category"."""
    if column.hasnans:
        return False
    return not isinstance(column.dtype, pd.CategoricalDtype) or isinstance(column.cat.categories[0], str)


def _has_only_integers(column: pd.Series) -> bool:
    return column.dtype.kind in "iu" or (column.dtype.kind == "f" and not (column % 1 > 0).any())


def _has_zero_padded_integer(data: bytes, separator: str) -> bool:
    """Return True if `data`, which ends with a newline, has a field such as 007."""
    characters = np.frombuffer(data, np.uint8)

    def is_digit(codes: np.ndarray) -> np.ndarray:
        return codes - np.uint8(ord("0")) < 10

    def is_boundary(codes: np.ndarray) -> np.ndarray:
        return (codes <= ord('"')) | (codes == ord(separator))  # whitespace precedes the quote in ASCII

    ends_by_chunk = [np.flatnonzero([data[:1] == b"0" and data[1:2].isdigit()]) + 1]
    for start in range(0, len(data), _CHUNK_BYTES):
        chunk = characters[start : start + _CHUNK_BYTES + 2]
        is_start = is_boundary(chunk[:-2]) & (chunk[1:-1] == ord("0")) & is_digit(chunk[2:])
        ends_by_chunk.append(np.flatnonzero(is_start) + start + 2)
    ends = np.concatenate(ends_by_chunk)
    while len(ends) and not is_boundary(characters[ends]).any():
        ends = ends[is_digit(characters[ends])] + 1
    return len(ends) > 0
