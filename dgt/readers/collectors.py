"""Accumulation of converted batches. Rows are kept only while they fit in `capacity` bytes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dgt.data.limits import MAX_SPARSE_COLUMNS
from dgt.data.moments import Moments
from dgt.data.schema import Column, Schema
from dgt.data.table import Table
from dgt.readers.conversion import align_levels, convert_features, convert_numbers
from dgt.readers.formats.base import RowBatch
from dgt.readers.identifiers import RowIdentifierDetector
from dgt.readers.matrices import select_used_indices
from dgt.runtime.errors import DgtError

_MIN_COMPACTED_WIDTH = 1024


class CollectedRows(NamedTuple):
    table: Table  # has no rows if `is_streamed`
    schema: Schema
    moments: Moments
    is_streamed: bool


class _BlockBuffer:
    def __init__(self, capacity: int) -> None:
        self.remaining_bytes = capacity
        self.blocks: list[Table] = []
        self.moments = Moments()

    def append_block(self, block: Table) -> None:
        self.remaining_bytes -= block.nbytes
        if self.remaining_bytes < 0:
            self.blocks, block = [], block.select_rows(np.arange(0))
        self.blocks.append(block)


class DenseCollector(_BlockBuffer):
    """The features of `schema`, and the `weight` and `time` columns."""

    def __init__(self, schema: Schema, weight: Column | None, time: Column | None, capacity: int) -> None:
        super().__init__(capacity)
        self.schema, self.weight, self.time = schema, weight, time
        self.identifier_detector = RowIdentifierDetector()
        self.weight_blocks: list[np.ndarray] = []
        self.time_blocks: list[np.ndarray] = []

    def add_batch(self, batch: RowBatch) -> None:
        block = convert_features(self.schema, batch)
        self.moments.add_rows(block.numbers)
        self.identifier_detector.add_numbers(block.numbers, self.schema.numbers)
        self.append_block(block)
        if self.time:
            self.time_blocks.append(convert_numbers([self.time], batch).ravel())
        if self.weight:
            self.weight_blocks.append(weights := convert_numbers([self.weight], batch).ravel())
            if not (is_valid := weights >= 0).all():
                raise DgtError(
                    f"{batch.locate_row(int(is_valid.argmin()))}, column {self.weight.name!r}: "
                    f"a sample weight must be a finite number >= 0; got {weights[is_valid.argmin()]:g}"
                )

    def list_empty_columns(self) -> list[str]:
        return [self.schema.numbers[index].name for index in np.flatnonzero(self.moments.present_count == 0)]

    def get_means(self) -> dict[str, float]:
        names = [column.name for column in self.schema.numbers]
        return dict(zip(names, self.moments.mean.tolist(), strict=True))

    def has_converted(self, columns: Sequence[Column]) -> bool:
        """Return True if this collector used the same type for each of `columns`."""
        return {*self.schema.features, self.weight, self.time}.issuperset(columns)

    def join_blocks(self, schema: Schema) -> CollectedRows:
        """Return the rows with the levels of `schema`, whose features must be among those converted."""
        excluded = schema.excluded_columns
        table = Table.from_blocks(
            [align_levels(block.drop_columns(excluded), schema) for block in self.blocks]
        )
        kept_indices = np.flatnonzero([column.name not in excluded for column in self.schema.numbers])
        table = replace(table, numbers=np.ascontiguousarray(table.numbers))
        return CollectedRows(
            table, schema, self.moments.select_columns(kept_indices), self.remaining_bytes < 0
        )


class SparseCollector(_BlockBuffer):
    """The rows of a LIBSVM file. The moments cover only indices that occur, in order of first occurrence."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        # For each index, 1 + its column in `moments`, or 0. Untouched pages take no memory.
        self._column_numbers = np.zeros(MAX_SPARSE_COLUMNS + 1, np.int32)
        self.used_count = self._stop_index = 0

    def add_batch(self, batch: RowBatch) -> None:
        matrix: Any = batch.sparse
        is_used = np.zeros(matrix.shape[1], bool)
        is_used[matrix.indices] = True
        indices = np.flatnonzero(is_used)
        new_indices = indices[self._column_numbers[indices] == 0]
        self._column_numbers[new_indices] = self.used_count + 1 + np.arange(len(new_indices))
        self.used_count += len(new_indices)
        self._stop_index = max(self._stop_index, matrix.shape[1])
        columns = self._column_numbers.take(matrix.indices) - 1
        shape = (matrix.shape[0], self.used_count)
        self.moments.add_rows(type(matrix)((matrix.data, columns, matrix.indptr), shape=shape))
        self.append_block(Table.from_numbers(matrix, names=[]))  # named once all indices are known

    def join_blocks(self, schema: Schema) -> CollectedRows:
        first, stop = 0 if self._column_numbers[0] else 1, int(self._stop_index)
        indices = np.flatnonzero(self._column_numbers[:stop])
        used_indices = select_used_indices(indices, stop - first, _MIN_COMPACTED_WIDTH)
        schema = replace(schema, index_range=(first, stop), used_indices=used_indices)
        self.moments.add_rows(np.empty((0, self.used_count + 1)))  # appends a zero column, at index -1
        moments = self.moments.select_columns(
            self._column_numbers[indices if used_indices else slice(first, stop)] - 1
        )
        table = Table.from_blocks([schema.make_sparse_table(block.numbers) for block in self.blocks])
        if 2 * table.numbers.nnz > len(table) * table.feature_count:
            table = replace(table, numbers=table.numbers.toarray())
        return CollectedRows(table, schema, moments, self.remaining_bytes < 0)
