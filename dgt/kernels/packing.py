"""The memory layout of the rows that form the columns of a kernel block."""

from typing import NamedTuple

import numpy as np

from dgt.kernels.preparation import BLAS, INDEXED, TILED, PreparedRows
from dgt.kernels.simd import VECTOR_BYTES
from dgt.runtime.compilation import compile_cached, compile_fastmath, compile_when_called

PADDING = 64  # the width of a block is a multiple of this


class PackedColumns(NamedTuple):
    """The columns of a block. `row_terms` has the padded width."""

    values: np.ndarray  # TILED: (tiles, features * lanes). BLAS: (columns, features). INDEXED: (1, entries)
    row_terms: np.ndarray
    rows: np.ndarray  # the index of each column in the source `PreparedRows`
    feature_starts: np.ndarray  # INDEXED: the range of each feature in `values` and `entry_columns`
    entry_columns: np.ndarray  # INDEXED: ascending within a feature
    source_starts: np.ndarray  # `starts`, `features` and `uncentred_values` of the source
    source_features: np.ndarray
    source_values: np.ndarray


@compile_when_called
def pad_width(column_count: int) -> int:
    """Return `column_count` rounded up to a multiple of `PADDING`."""
    return (column_count + PADDING - 1) // PADDING * PADDING


@compile_cached
def pack_columns(prepared: PreparedRows, rows: np.ndarray) -> PackedColumns:
    """Return the `rows` of `prepared` in the layout that its strategy reads sequentially."""
    strategy, dtype = prepared.strategy, prepared.row_terms.dtype
    lane_count, width = VECTOR_BYTES // prepared.row_terms.itemsize, pad_width(len(rows))
    feature_starts = np.zeros(prepared.feature_count + 2 if strategy == INDEXED else 0, np.int64)
    entry_count = _count_entries(prepared, rows, feature_starts) if strategy == INDEXED else 0
    if strategy == TILED:
        shape = width // lane_count, prepared.feature_count * lane_count
    else:
        shape = (width, prepared.feature_count) if strategy == BLAS else (1, entry_count)
    values, row_terms = np.zeros(shape, dtype), np.zeros(width, dtype)
    entry_columns = np.empty(entry_count, np.int32)
    _copy_entries(prepared, rows, values, row_terms, feature_starts, entry_columns)
    source = prepared.starts, prepared.features, prepared.uncentred_values
    return PackedColumns(values, row_terms, rows, feature_starts, entry_columns, *source)


@compile_fastmath
def _count_entries(prepared: PreparedRows, rows: np.ndarray, feature_starts: np.ndarray) -> int:
    """Return the entry count, and write the start of feature f to `feature_starts[f + 1]`."""
    for column in range(len(rows)):
        for entry in range(prepared.starts[rows[column]], prepared.starts[rows[column] + 1]):
            feature_starts[prepared.features[entry] + 2] += 1
    for index in range(2, len(feature_starts)):
        feature_starts[index] += feature_starts[index - 1]
    return feature_starts[-1]


@compile_fastmath
def _copy_entries(
    prepared: PreparedRows,
    rows: np.ndarray,
    values: np.ndarray,
    row_terms: np.ndarray,
    feature_starts: np.ndarray,
    entry_columns: np.ndarray,
) -> None:
    """Fill the arrays of `PackedColumns`. `feature_starts[f + 1]` advances to the end of feature f."""
    lane_count = VECTOR_BYTES // row_terms.itemsize
    for column in range(len(rows)):
        row = rows[column]
        row_terms[column] = prepared.row_terms[row]
        if prepared.strategy == BLAS:
            for feature in range(prepared.feature_count):
                values[column, feature] = prepared.dense[row, feature]
        elif prepared.strategy == TILED:
            tile, lane = column // lane_count, column % lane_count
            lanes = values[tile, lane:]
            for entry in range(np.uint64(prepared.starts[row]), np.uint64(prepared.starts[row + 1])):
                feature, value = prepared.features[entry], prepared.values[entry]
                lanes[np.uint64(feature * lane_count)] = (
                    value if feature < prepared.negative_start else -value
                )
        elif prepared.strategy == INDEXED:
            for entry in range(prepared.starts[row], prepared.starts[row + 1]):
                feature, value = prepared.features[entry], prepared.values[entry]
                index = feature_starts[feature + 1]
                values[0, index] = value if feature < prepared.negative_start else -value
                entry_columns[index], feature_starts[feature + 1] = column, index + 1
