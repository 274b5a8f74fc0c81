"""The interface of a file format: a `Reader` that describes its columns and yields batches of rows."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dgt.readers.fields import Fields
from dgt.readers.parsing import select_decimal_mark


@dataclass(frozen=True)
class Layout:
    """What a reader knows about its columns before reading all rows. Columns are positions from 0."""

    names: list[str]  # without a header, the positions from 1
    has_header: bool = True
    declared_kinds: Mapping[int, str] = field(default_factory=dict)  # exempt from inference
    declared_decimal: str | None = None  # by `--decimal` or by the format
    decimal_votes: Mapping[int, int] = field(default_factory=dict)  # of the first rows; positive for a point
    text_columns: Collection[int] = ()  # appear to contain text, and are faster to read as text
    index_columns: Collection[int] = ()  # a stored DataFrame index; the first columns, and not features
    padding_count: int = 0  # unnamed, empty last columns, which a trailing separator produces

    @property
    def width(self) -> int:
        return len(self.names) - self.padding_count

    @property
    def decimal(self) -> str | None:
        return self.declared_decimal or select_decimal_mark(sum(self.decimal_votes.values()))


class ParsePlan(NamedTuple):
    text_columns: frozenset[int]  # keep their spelling; the others are parsed as numbers where possible
    decimal: str | None
    required_columns: frozenset[int] = frozenset()  # are not padding, even if the first rows are empty


@dataclass(frozen=True)
class RowBatch:
    frame: pd.DataFrame  # the column labels are positions from 0
    locate_row: Callable[[int], str]  # returns a location such as "data.csv, line 12"
    sparse: Any = None  # LIBSVM format: the features as CSR, each at the index that the file gives it
    has_ambiguous_points: bool = False  # whether the point in "1.234" could be a thousands separator
    _fields: dict[int, Fields] = field(default_factory=dict)

    @cached_property
    def dtype_kinds(self) -> list[str]:
        return [dtype.kind for dtype in self.frame.dtypes.tolist()]

    def get_fields(self, position: int) -> Fields:
        if position not in self._fields:
            self._fields[position] = Fields(self.frame[position])
        return self._fields[position]

    def get_numbers(self, positions: list[int]) -> np.ndarray:
        """Return the numeric columns at `positions` as float64, with NaN for a missing value."""
        return self.frame.take(positions, axis=1).to_numpy(np.float64, na_value=np.nan)

    def select_rows(self, rows: np.ndarray) -> "RowBatch":
        return RowBatch(
            self.frame.iloc[rows],
            lambda row: self.locate_row(int(rows[row])),
            None if self.sparse is None else self.sparse[rows],
            self.has_ambiguous_points,
        )


class Reader:
    source_name: str
    layout: Layout
    is_sparse = False
    preserves_text = True  # False if text may be altered in columns outside `ParsePlan.text_columns`

    def iterate_batches(self, plan: ParsePlan) -> Iterator[RowBatch]:
        """Yield all rows, in batches that are not empty."""
        raise NotImplementedError

    def select_rows(self, plan: ParsePlan, rows: np.ndarray) -> Iterator[RowBatch]:
        """Yield the rows at the ascending indices `rows`."""
        start = 0
        for batch in self.iterate_batches(plan):
            offsets = select_offsets(rows, start, len(batch.frame))
            start += len(batch.frame)
            if len(offsets):
                yield batch.select_rows(offsets)


def select_offsets(rows: np.ndarray, start: int, length: int) -> np.ndarray:
    """Return the ascending `rows` that are in the block of `length` rows at `start`, relative to `start`."""
    first, stop = np.searchsorted(rows, np.array([start, start + length], rows.dtype))
    return rows[first:stop] - start


def make_locator(prefix: str, numbers: Any) -> Callable[[int], str]:
    """Return a `locate_row` function that appends the row's entry in `numbers` to `prefix`."""
    return lambda row: f"{prefix} {numbers[row]}"


def deduplicate_names(fields: list[str]) -> list[str]:
    """Return the header `fields` as unique names. An empty or repeated name includes its position."""
    names: dict[str, None] = {}
    for position, text in enumerate(fields, 1):
        name = " ".join(text.split()) or f"unnamed {position}"
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)
