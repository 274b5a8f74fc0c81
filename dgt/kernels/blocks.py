"""Blocks of kernel values, computed in the precision of the prepared rows.

The expansion t(x) + t(y) - 2 s(x, y) cancels for two rows that are close to each other and far from the
centre. In float64 such a distance is recomputed from the differences of the uncentred values.
"""

import math
from typing import Any

import numpy as np

from dgt.kernels import simd
from dgt.kernels.base import INNER_PRODUCT, MANHATTAN, ROOT_MANHATTAN, SQUARED_EUCLIDEAN
from dgt.kernels.definitions import EXPONENTIAL, POLYNOMIAL, SIGMOID, KernelFunction
from dgt.kernels.packing import PackedColumns, pack_columns
from dgt.kernels.preparation import (
    BLAS,
    INDEXED,
    STORED,
    TILED,
    PreparedRows,
    compute_self_similarities,
    count_operations_per_value,
    prepare_stored_matrix,
)
from dgt.runtime.compilation import compile_cached, compile_fastmath, compile_when_called

MIN_OPERATIONS_TO_STORE = 40  # per kernel value; a cheaper distance is faster to recompute than to load
SLICE_FEATURE_COUNT = 96  # 24 KB of a tile
CANCELLATION_RATIO = 2.0**-12  # of a distance to t(x); a smaller distance is recomputed
MAX_SAFE_EXPONENT = 2.0**10  # of scale * t(x); below it, cancellation changes a kernel value by under 1e-12


@compile_when_called
def prefers_large_blocks(prepared: PreparedRows) -> bool:
    """Return True if the strategy of `prepared` has a high fixed cost per block."""
    return prepared.strategy == BLAS or prepared.strategy == INDEXED


@compile_when_called
def _has_wide_rows(prepared: PreparedRows) -> bool:
    """Return True if the rows are dense, and a tile of them exceeds the L1 cache."""
    is_dense = 4 * len(prepared.values) > prepared.feature_count * len(prepared.row_terms)
    return is_dense and prepared.feature_count > 2 * SLICE_FEATURE_COUNT


@compile_cached
def compute_kernel_block(
    prepared: PreparedRows,
    rows: np.ndarray,
    columns: PackedColumns,
    start: int,
    stop: int,
    function: KernelFunction,
    out: np.ndarray,
) -> None:
    """Write `function` of the measure between `rows[r]` and column c to `out[r, c - start]`.

    c ranges from `start` to `stop`, which are multiples of `PADDING`.
    """
    strategy, measure, row_terms = prepared.strategy, prepared.measure, prepared.row_terms
    starts, features, values, tiles = prepared.starts, prepared.features, prepared.values, columns.values
    lane_count = simd.VECTOR_BYTES // row_terms.itemsize
    similarities, is_fused = prepared.dense, strategy == TILED and not _has_wide_rows(prepared)
    if not is_fused:
        similarities = _compute_similarities(prepared, rows, columns, start, stop)
    max_safe_term = 0.0
    if function.form == EXPONENTIAL and measure != ROOT_MANHATTAN:
        max_safe_term = -MAX_SAFE_EXPONENT / function.scale
    is_plain_rbf = is_fused and measure == SQUARED_EUCLIDEAN and function.form == EXPONENTIAL
    for position in range(len(rows)):
        is_plain_rbf &= row_terms.itemsize == 4 or row_terms[rows[position]] <= max_safe_term
    if is_plain_rbf:
        _compute_rbf_tiles(
            starts, features, values, row_terms, rows, tiles, columns.row_terms, start, stop, function, out
        )
        return

    for column in range(start, stop, lane_count):
        tile_offset = column // lane_count * tiles.shape[1]
        for position in range(len(rows)):
            row, inexact_lanes = rows[position], 0
            result = simd.broadcast_like(row_terms, 0.0)
            if not is_fused:
                result = simd.load_vector(similarities, position * (stop - start) + column - start)
            else:
                first, last = starts[row], starts[row + 1]
                result = _add_entries(result, features, values, first, last, tiles, tile_offset, measure)

            if strategy != STORED:
                terms = simd.add_vectors(simd.load_vector(columns.row_terms, column), row_terms[row])
                if measure == INNER_PRODUCT:
                    result = simd.add_vectors(result, terms)
                else:
                    # An overflow remains NaN, which the exponential treats as an infinite distance.
                    result = simd.select_maximum(0.0, simd.multiply_add(result, -2.0, terms))
                    if row_terms.itemsize == 8 and row_terms[row] > max_safe_term:
                        inexact_lanes = simd.get_greater_mask(CANCELLATION_RATIO * row_terms[row], result)
                    if measure == ROOT_MANHATTAN:
                        result = simd.compute_sqrt(result)

            if function.form == EXPONENTIAL:
                result = simd.compute_shifted_exp2(result, function.scale, function.offset)
            elif function.form == POLYNOMIAL:
                base = simd.multiply_add(result, function.scale, function.offset)
                result = simd.broadcast_like(row_terms, 1.0)
                for _ in range(function.degree):
                    result = simd.multiply_vectors(result, base)
            elif function.form == SIGMOID:
                result = simd.compute_tanh(simd.multiply_add(result, function.scale, function.offset))
            simd.store_vector(out, position * out.shape[1] + column - start, result)

            other_column = column
            while row_terms.itemsize == 8 and inexact_lanes and other_column < len(columns.rows):
                if inexact_lanes & 1:
                    exact = _compute_exact_value(prepared, row, columns, columns.rows[other_column], function)
                    out[position, other_column - start] = exact
                inexact_lanes, other_column = inexact_lanes >> 1, other_column + 1


@compile_cached
def _compute_rbf_tiles(
    starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    row_terms: np.ndarray,
    rows: np.ndarray,
    tiles: np.ndarray,
    column_terms: np.ndarray,
    start: int,
    stop: int,
    function: KernelFunction,
    out: np.ndarray,
) -> None:
    """Compute the most common case of `compute_kernel_block` without its branches, which spill registers."""
    lane_count = simd.VECTOR_BYTES // row_terms.itemsize
    for column in range(start, stop, lane_count):
        tile_offset = column // lane_count * tiles.shape[1]
        for position in range(len(rows)):
            row, result = np.uint64(rows[position]), simd.broadcast_like(row_terms, 0.0)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])):
                other = simd.load_vector(tiles, tile_offset + features[entry] * lane_count)
                result = simd.multiply_add(other, values[entry], result)
            terms = simd.add_vectors(simd.load_vector(column_terms, column), row_terms[row])
            result = simd.select_maximum(0.0, simd.multiply_add(result, -2.0, terms))
            result = simd.compute_shifted_exp2(result, function.scale, function.offset)
            simd.store_vector(out, position * out.shape[1] + column - start, result)


@compile_fastmath
def _compute_exact_value(
    prepared: PreparedRows, row: int, columns: PackedColumns, other_row: int, function: KernelFunction
) -> float:
    """Return `function` of the distance between `row` and `other_row`, summed from their differences."""
    values, other_values, distance = prepared.uncentred_values, columns.source_values, 0.0
    feature_count, is_split = prepared.feature_count, prepared.measure >= MANHATTAN
    if prepared.strategy == BLAS:
        for feature in range(feature_count):
            difference = (
                values[row * feature_count + feature] - other_values[other_row * feature_count + feature]
            )
            distance += difference * difference
    else:
        entry, stop = prepared.starts[row], prepared.starts[row + 1]
        other_entry, other_stop = columns.source_starts[other_row], columns.source_starts[other_row + 1]
        while entry < stop or other_entry < other_stop:
            own_feature = prepared.features[entry] if entry < stop else feature_count
            other_feature = (
                columns.source_features[other_entry] if other_entry < other_stop else feature_count
            )
            feature = min(own_feature, other_feature)
            value = other_value = prepared.centre[feature >> is_split]
            if own_feature == feature:
                value, entry = values[entry], entry + 1
            if other_feature == feature:
                other_value, other_entry = other_values[other_entry], other_entry + 1
            difference = value - other_value
            term = abs(difference) if is_split else difference * difference
            distance += term if feature < prepared.negative_start else -term
    distance = math.sqrt(distance) if prepared.measure == ROOT_MANHATTAN else max(distance, 0.0)
    if function.form != EXPONENTIAL:
        return distance
    exponent = max(function.scale * distance, simd.MIN_FLOAT64_EXPONENT) * math.log(2.0)
    return math.expm1(exponent) if function.offset else math.exp(exponent)


@compile_cached
def _compute_similarities(
    prepared: PreparedRows, rows: np.ndarray, columns: PackedColumns, start: int, stop: int
) -> np.ndarray:
    """Return s(x, y), or the stored measure, where that is not fused with the kernel function."""
    dense = prepared.dense
    if prepared.strategy == BLAS:
        return np.dot(_gather_rows(dense, rows), columns.values[start:stop].T)
    similarities = np.zeros((len(rows), stop - start), dense.dtype)
    if prepared.strategy == INDEXED:
        _add_indexed_similarities(prepared, rows, columns, start, stop, similarities)
    elif prepared.strategy == TILED:
        _add_tiled_similarities(prepared, rows, columns.values, start, stop, similarities)
    else:
        for position in range(len(rows)):
            for column in range(start, min(stop, len(columns.rows))):
                similarities[position, column - start] = dense[rows[position], columns.rows[column]]
    return similarities


@compile_cached
def _add_tiled_similarities(
    prepared: PreparedRows, rows: np.ndarray, tiles: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    """Add s(x, y) to `out` in slices of features, each of which stays in the L1 cache for all `rows`."""
    starts, features, values = prepared.starts, prepared.features, prepared.values
    lane_count, cursors = simd.VECTOR_BYTES // values.itemsize, np.empty(len(rows), np.int64)
    for column in range(start, stop, lane_count):
        tile_offset = column // lane_count * tiles.shape[1]
        for feature_start in range(0, prepared.feature_count, SLICE_FEATURE_COUNT):
            for position in range(len(rows)):
                first = cursors[position] if feature_start else starts[rows[position]]
                last = find_slice_end(features, first, starts[rows[position] + 1], feature_start)
                offset, cursors[position] = position * out.shape[1] + column - start, last
                total = simd.load_vector(out, offset)
                total = _add_entries(
                    total, features, values, first, last, tiles, tile_offset, prepared.measure
                )
                simd.store_vector(out, offset, total)


@compile_fastmath
def find_slice_end(features: np.ndarray, first: int, stop: int, feature_start: int) -> int:
    """Return the end of a row's entries from `first` that are in the slice that starts at `feature_start`."""
    stop = min(stop, first + SLICE_FEATURE_COUNT)
    return _find_lower_bound(features, first, stop, feature_start + SLICE_FEATURE_COUNT)


@compile_fastmath
def _add_entries(
    total: Any,
    features: np.ndarray,
    values: np.ndarray,
    first: int,
    last: int,
    tiles: np.ndarray,
    tile_offset: int,
    measure: int,
) -> Any:
    """Return `total` plus the similarities of the entries `first:last` of a row to each column of a tile."""
    lane_count = simd.VECTOR_BYTES // values.itemsize
    if measure < MANHATTAN:
        for entry in range(np.uint64(first), np.uint64(last)):
            other = simd.load_vector(tiles, tile_offset + features[entry] * lane_count)
            total = simd.multiply_add(other, values[entry], total)
    else:
        for entry in range(np.uint64(first), np.uint64(last)):
            other = simd.load_vector(tiles, tile_offset + features[entry] * lane_count)
            total = simd.add_vectors(simd.select_minimum(values[entry], other), total)
    return total


@compile_cached
def _gather_rows(dense: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `dense[rows]`, as a view if `rows` are consecutive."""
    is_consecutive = len(rows) > 0
    for position in range(len(rows)):
        is_consecutive &= rows[position] == rows[0] + position
    if is_consecutive:
        return dense[rows[0] : rows[0] + len(rows)]
    gathered = np.empty((len(rows), dense.shape[1]), dense.dtype)
    for position in range(len(rows)):
        source, target = dense[rows[position]], gathered[position]
        for feature in range(len(source)):
            target[feature] = source[feature]
    return gathered


@compile_fastmath
def _add_indexed_similarities(
    prepared: PreparedRows, rows: np.ndarray, columns: PackedColumns, start: int, stop: int, out: np.ndarray
) -> None:
    entry_columns, is_split = columns.entry_columns, prepared.measure >= MANHATTAN
    for position in range(len(rows)):
        sums, row = out[position], rows[position]
        for entry in range(np.uint64(prepared.starts[row]), np.uint64(prepared.starts[row + 1])):
            feature, value = np.uint32(prepared.features[entry]), prepared.values[entry]
            low, high = columns.feature_starts[feature], columns.feature_starts[feature + 1]
            if start:
                low = _find_lower_bound(entry_columns, low, high, start)
            if stop < len(columns.rows):
                high = _find_lower_bound(entry_columns, low, high, stop)
            for index in range(np.uint64(low), np.uint64(high)):
                column, other = np.uint64(entry_columns[index] - start), columns.values[0, index]
                if is_split:
                    sums[column] += min(value, other)
                else:
                    sums[column] = simd.multiply_add_scalars(value, other, sums[column])


@compile_fastmath
def _find_lower_bound(values: np.ndarray, low: int, high: int, target: int) -> int:
    """Return `low + np.searchsorted(values[low:high], target)`, which Numba is slow to compile."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < target else (low, middle)
    return low


@compile_fastmath
def sum_weighted_rows(
    block: np.ndarray, rows: np.ndarray, weights: np.ndarray, start: int, stop: int, column: int
) -> Any:
    """Return the float64 sum of `weights[i] * block[rows[i], column : column + 32]` for i in start:stop."""
    total = simd.broadcast_like(weights, 0.0)
    for entry in range(np.uint64(start), np.uint64(stop)):
        row_values = simd.load_float64_vector(block, rows[entry] * block.shape[1] + column)
        total = simd.multiply_add(row_values, weights[entry], total)
    return total


def compute_full_block(left: PreparedRows, right: PreparedRows, function: KernelFunction) -> np.ndarray:
    """Return `function` of the measure between each row of `left` and each row of `right`."""
    rows, columns = np.arange(len(left.row_terms)), pack_columns(right, np.arange(len(right.row_terms)))
    out = np.empty((len(rows), len(columns.row_terms)), left.row_terms.dtype)
    compute_kernel_block(left, rows, columns, 0, out.shape[1], function, out)
    return out[:, : len(columns.rows)]


def compute_diagonal(prepared: PreparedRows, function: KernelFunction) -> np.ndarray:
    """Return `function` of the inner product of each row of `prepared` with itself."""
    if prepared.strategy == STORED:
        products = prepared.dense.diagonal().copy()
    else:
        products = compute_self_similarities(prepared) + 2 * prepared.row_terms
    if function.form == POLYNOMIAL:
        return np.asarray((function.scale * products + function.offset) ** function.degree)
    return np.tanh(function.scale * products + function.offset) if function.form == SIGMOID else products


@compile_cached
def sum_squared_residuals(distances: np.ndarray, targets: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return 32 partial sums of (2^(scale * distance) - target)^2 for each of `scales`.

    The size of `distances` and `targets` is a multiple of 32.
    """
    sums = np.zeros((len(scales), 32))
    for start in range(0, distances.size, 32):
        distance, target = simd.load_vector(distances, start), simd.load_vector(targets, start)
        for index in range(len(scales)):
            residual = simd.compute_shifted_exp2(distance, scales[index], target)
            total = simd.multiply_add(residual, residual, simd.load_vector(sums, 32 * index))
            simd.store_vector(sums, 32 * index, total)
    return sums


def store_distances(prepared: PreparedRows, max_bytes: int) -> PreparedRows:
    """Return `prepared` with its distances precomputed, if that is faster and fits in `max_bytes`."""
    required_bytes = 12 * len(prepared.row_terms) ** 2  # in float64 and in float32
    if count_operations_per_value(prepared) < MIN_OPERATIONS_TO_STORE or required_bytes > max_bytes:
        return prepared
    distances = np.ascontiguousarray(compute_full_block(prepared, prepared, KernelFunction()))
    return prepare_stored_matrix(distances, prepared.measure, prepared.row_terms)
