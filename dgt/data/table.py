"""Feature rows that have been read but not yet encoded."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dgt.data.limits import BLOCK_VALUES
from dgt.data.rows import count_values_per_row, stack_rows

MISSING = -1  # the code of a missing category


@dataclass(frozen=True, eq=False)
class Table:
    numbers: Any  # (rows, numeric columns) float64, an ndarray or CSR; NaN where missing
    codes: np.ndarray  # (rows, categorical columns): indices into `levels`, or MISSING
    number_names: Sequence[str]
    category_names: Sequence[str] = ()
    levels: Sequence[Sequence[str]] = ()

    @classmethod
    def from_numbers(cls, numbers: Any, names: Sequence[str]) -> "Table":
        return cls(numbers, np.empty((numbers.shape[0], 0), np.int32), names)

    @classmethod
    def from_blocks(cls, blocks: Sequence["Table"]) -> "Table":
        """Concatenate `blocks`, which share their codes. The last block must list every level."""
        if len(blocks) == 1:
            return blocks[0]
        numbers = stack_rows([block.numbers for block in blocks])
        return replace(blocks[-1], numbers=numbers, codes=np.concatenate([block.codes for block in blocks]))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.numbers, np.ndarray)

    @property
    def feature_count(self) -> int:
        return len(self.number_names) + len(self.category_names)

    @property
    def encoded_width(self) -> int:
        """An upper bound on the column count after one-hot encoding."""
        return len(self.number_names) + sum(len(levels) + 1 for levels in self.levels)

    @property
    def stored_width(self) -> int:
        """The mean number of stored values in a row."""
        return count_values_per_row(self.numbers) + len(self.category_names)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + (12 * self.numbers.nnz if self.is_sparse else self.numbers.nbytes)

    def select_rows(self, rows: np.ndarray | slice) -> "Table":
        return replace(self, numbers=self.numbers[rows], codes=self.codes[rows])

    def drop_columns(self, names: Collection[str]) -> "Table":
        if not names or not set(names) & {*self.number_names, *self.category_names}:
            return self
        numbers = [index for index, name in enumerate(self.number_names) if name not in names]
        categories = [index for index, name in enumerate(self.category_names) if name not in names]
        return Table(
            self.numbers[:, numbers],
            self.codes[:, categories],
            [self.number_names[index] for index in numbers],
            [self.category_names[index] for index in categories],
            [self.levels[index] for index in categories],
        )


def iterate_block_slices(row_count: int, width: int, value_count: int = BLOCK_VALUES) -> Iterator[slice]:
    """Yield consecutive row slices of about `value_count` values each, for rows of `width` values."""
    step = max(1, value_count // max(1, width))
    return (slice(start, start + step) for start in range(0, row_count, step))
