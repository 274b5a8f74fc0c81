"""Labelled rows, held in memory or read again from their file on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from dgt.data.hashing import hash_rows
from dgt.data.moments import Moments
from dgt.data.schema import Schema
from dgt.data.table import Table, iterate_block_slices
from dgt.runtime.memory import require_memory


class Stream(Protocol):
    def select_rows(self, rows: np.ndarray) -> Iterator[Table]:
        """Yield the rows at the ascending indices `rows`, in blocks."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    name: str
    source: str
    checksum: str
    classes: list[str]
    y: np.ndarray  # indices into `classes`
    groups: np.ndarray | None = None  # a code for each row; rows of one group are never split
    weights: np.ndarray | None = None  # sample weights
    times: np.ndarray | None = None  # float64, NaN where missing; orders the rows for a split by time
    read_seconds: float = 0.0
    table: Table  # every row, or only the columns and levels if the rows are streamed
    stream: Stream | None = None
    schema: Schema | None = None  # None for a plain array
    moments: Moments | None = None  # of a file's numeric columns
    level_counts: dict[str, np.ndarray] = field(default_factory=dict)  # by column; index 0 counts missing
    unlabelled_count: int = 0  # rows that were skipped

    @property
    def row_count(self) -> int:
        return len(self.y)

    @property
    def feature_count(self) -> int:
        return self.table.feature_count

    @property
    def is_streamed(self) -> bool:
        return self.stream is not None

    @cached_property
    def row_hashes(self) -> np.ndarray:
        """A uint64 hash of each row's features. For a streamed file, the first access reads the file."""
        return np.concatenate([hash_rows(block) for block in self.iterate_blocks()])

    def count_missing_values(self) -> dict[str, int]:
        """Return the number of missing values in each of a file's columns that has any."""
        moments = self.moments
        numbers = zip(self.table.number_names, moments.missing_count, strict=True) if moments else ()
        categories = ((name, counts[0]) for name, counts in self.level_counts.items())
        return {name: int(count) for name, count in (*numbers, *categories) if count}

    def select_rows(self, rows: np.ndarray) -> Table:
        """Return the rows at the ascending indices `rows`."""
        if self.stream is None:
            is_all = len(rows) == self.row_count and np.array_equal(rows, np.arange(self.row_count))
            return self.table if is_all else self.table.select_rows(rows)
        if not self.table.is_sparse:
            require_memory(16 * len(rows) * self.feature_count, f"holding {len(rows):,} rows of {self.name}")
        return Table.from_blocks([self.table, *self.stream.select_rows(rows)])

    def iterate_blocks(self, rows: np.ndarray | None = None) -> Iterator[Table]:
        """Yield the rows at the ascending indices `rows`, or all rows, in blocks of bounded size."""
        if self.stream is not None:
            return self.stream.select_rows(np.arange(self.row_count) if rows is None else rows)
        slices = iterate_block_slices(self.row_count if rows is None else len(rows), self.table.stored_width)
        return (self.table.select_rows(block if rows is None else rows[block]) for block in slices)

    def select_subset(self, rows: np.ndarray) -> "Dataset":
        """Return a data set of the ascending `rows` that holds no value or statistic of the other rows."""
        groups, weights, times = (
            None if values is None else values[rows] for values in (self.groups, self.weights, self.times)
        )
        return replace(
            self,
            y=self.y[rows],
            groups=groups,
            weights=weights,
            times=times,
            table=self.table if self.stream else self.select_rows(rows),
            stream=self.stream and _StreamOfSubset(self.stream, rows),
            moments=None,
            level_counts={},
        )

    def exclude_numeric_feature(self, name: str, reason: str) -> "Dataset":
        """Return this data set without the number or date column `name`. The schema stores `reason`."""
        kept_indices = np.flatnonzero([other != name for other in self.table.number_names])
        return replace(
            self,
            table=self.table.drop_columns([name]),
            stream=self.stream and _StreamWithoutColumn(self.stream, name),
            schema=self.schema and self.schema.exclude_columns({name: reason}),
            moments=self.moments and self.moments.select_columns(kept_indices),
        )


@dataclass(frozen=True)
class _StreamOfSubset:
    stream: Stream
    rows: np.ndarray

    def select_rows(self, rows: np.ndarray) -> Iterator[Table]:
        return self.stream.select_rows(self.rows[rows])


@dataclass(frozen=True)
class _StreamWithoutColumn:
    stream: Stream
    name: str

    def select_rows(self, rows: np.ndarray) -> Iterator[Table]:
        return (block.drop_columns([self.name]) for block in self.stream.select_rows(rows))


def downcast_codes(codes: np.ndarray, classes: Sequence[object]) -> np.ndarray:
    """Return `codes` in the smallest signed integer type that can index `classes`."""
    return codes.astype(np.int8 if len(classes) < 2**7 else np.int16)
