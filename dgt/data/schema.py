"""The name, position and type of each column of a file or a frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from dgt.data.table import Table

NUMBER, DATE, CATEGORY = "number", "date", "category"


@dataclass(frozen=True)
class Column:
    name: str
    position: int  # in the file, from 0
    kind: str
    date_format: str | None = None  # of a date, a time or a duration
    decimal: str | None = None  # None if no number in training showed the mark
    first_year: int | None = None  # two-digit years are in the century from this year; None is 1969
    placeholder: str | None = None  # a word that is a missing value, in its normalized spelling
    levels: tuple[str, ...] = ()  # of a category, as spelled in training


@dataclass(frozen=True)
class Schema:
    names: list[str]  # every column of the file
    has_header: bool
    features: list[Column]
    label: str | None = None
    excluded_columns: dict[str, str] = field(default_factory=dict)  # name: reason
    index_range: tuple[int, int] | None = None  # LIBSVM format: the first index, and one past the last
    used_indices: tuple[int, ...] | None = None  # the features, if most of `index_range` is unused

    @classmethod
    def from_names(cls, names: Sequence[str]) -> "Schema":
        """Return the schema of a headerless array whose numeric columns have these `names`."""
        return cls(list(names), False, [Column(name, index, NUMBER) for index, name in enumerate(names)])

    @cached_property
    def numbers(self) -> list[Column]:
        return [column for column in self.features if column.kind != CATEGORY]

    @cached_property
    def categories(self) -> list[Column]:
        return [column for column in self.features if column.kind == CATEGORY]

    @cached_property
    def index_names(self) -> list[str]:
        """The column names of a LIBSVM file. There may be millions, so all tables share one list."""
        assert self.index_range is not None
        return list(map(str, self.used_indices or range(*self.index_range)))

    def exclude_columns(self, reasons: dict[str, str]) -> "Schema":
        """Return this schema without the features that are keys of `reasons`."""
        if not reasons:
            return self
        features = [column for column in self.features if column.name not in reasons]
        return replace(self, features=features, excluded_columns=self.excluded_columns | reasons)

    def make_sparse_table(self, matrix: Any) -> Table:
        """Return the LIBSVM rows `matrix` as a table, after resizing it in place to `index_range`."""
        assert self.index_range is not None
        first, stop = self.index_range
        matrix.resize((matrix.shape[0], stop))
        if self.used_indices:
            return Table.from_numbers(matrix[:, list(self.used_indices)], self.index_names)
        return Table.from_numbers(matrix[:, first:] if first else matrix, self.index_names)
