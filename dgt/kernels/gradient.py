"""The derivatives of a weighted kernel matrix with respect to its log amplitude and log weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dgt.data.rows import Rows
from dgt.kernels import simd
from dgt.kernels.base import MANHATTAN
from dgt.kernels.blocks import SLICE_FEATURE_COUNT, compute_kernel_block, find_slice_end
from dgt.kernels.definitions import Kernel
from dgt.kernels.packing import PADDING, PackedColumns, pack_columns
from dgt.kernels.preparation import BLAS, INDEXED, TILED, KernelPreprocessor, PreparedRows
from dgt.kernels.weighted import WeightedKernel
from dgt.runtime.compilation import compile_cached

MIN_EXPONENT = -40.0  # keeps later products clear of denormal numbers, which are slow


class KernelGradient(NamedTuple):
    log_amplitude: float
    log_weights: np.ndarray  # one for each column


class DifferentiableKernelMatrix:
    """The float32 matrix `values` of `kernel` between all rows of `X`. Only its upper triangle is valid."""

    def __init__(self, kernel: WeightedKernel, X: Rows) -> None:
        scaled, indices = kernel.scale_rows(X), np.arange(X.shape[0])
        preprocessor = KernelPreprocessor.fit(kernel.name, scaled)
        if preprocessor.strategy == BLAS:  # a matrix product cannot separate the features
            preprocessor = replace(preprocessor, strategy=TILED)
        self._column_count = X.shape[1]
        self._prepared = preprocessor.transform(scaled, np.float32)
        self._columns = pack_columns(self._prepared, indices)
        width, function = len(self._columns.row_terms), Kernel(kernel.name, 1.0).function
        storage = np.zeros((len(indices) + 1) * width, np.float32)
        for top in range(0, len(indices), PADDING):
            rows = indices[top : top + PADDING]
            from_diagonal = storage[top * (width + 1) :][: len(rows) * width].reshape(-1, width)
            compute_kernel_block(self._prepared, rows, self._columns, top, width, function, from_diagonal)
        self._padded_values = storage[:-width].reshape(-1, width)
        self._padded_values *= kernel.amplitude
        self._padded_values[:, len(indices) :] = 0
        self.values = self._padded_values[:, : len(indices)]

    def compute_gradient(self, coefficients: np.ndarray) -> KernelGradient:
        """Return the gradient of sum(coefficients * values), and overwrite `values`.

        `coefficients` is upper triangular. The derivative of K(x, y) by log weight j is -K(x, y) d_j(x, y),
        and d_j(x, y) = s_j(x, x) + s_j(y, y) - 2 s_j(x, y), as in `dgt.kernels.preparation`.
        """
        prepared, products = self._prepared, self.values
        products *= coefficients
        row_totals = products.sum(axis=0) + products.sum(axis=1)
        entries = prepared.values.astype(np.float64) ** (2 if prepared.measure < MANHATTAN else 1)
        own_terms = np.bincount(
            prepared.features,
            entries * np.repeat(row_totals, np.diff(prepared.starts)),
            prepared.feature_count,
        )
        sum_similarities = (
            _sum_indexed_similarities if prepared.strategy == INDEXED else _sum_tiled_similarities
        )
        distances = own_terms - 2 * sum_similarities(prepared, self._columns, self._padded_values)
        # The Laplacian kernel stores the positive and the negative part of a column as two features.
        return KernelGradient(
            float(row_totals.sum(dtype=np.float64)) / 2,
            -distances.reshape(self._column_count, -1).sum(axis=1),
        )


class RescaledKernelMatrix:
    """The matrix `values` = amplitude * exp(-factor * distances), whose only weight is `factor`."""

    def __init__(self, distances: np.ndarray, amplitude: float, factor: float) -> None:
        self._exponents = np.maximum(-factor * distances, MIN_EXPONENT, dtype=np.float32)
        self.values = np.float32(amplitude) * np.exp(self._exponents)

    def compute_gradient(self, coefficients: np.ndarray) -> KernelGradient:
        """Return the gradient of sum(coefficients * values)."""
        products = self.values * coefficients
        log_factor = (products * self._exponents).sum(dtype=np.float64)
        return KernelGradient(float(products.sum(dtype=np.float64)), np.array([log_factor]))


@compile_cached
def _sum_tiled_similarities(
    prepared: PreparedRows, columns: PackedColumns, coefficients: np.ndarray
) -> np.ndarray:
    """Return sum(coefficients[x, y] * s_j(x, y)) for each feature j. `coefficients` is upper triangular."""
    starts, features, values, tiles = prepared.starts, prepared.features, prepared.values, columns.values
    lane_count = simd.VECTOR_BYTES // values.itemsize
    lane_sums = np.zeros((prepared.feature_count, lane_count), values.dtype)
    cursors, ends = np.empty(len(coefficients), np.int64), np.empty(len(coefficients), np.int64)
    for feature_start in range(0, prepared.feature_count, SLICE_FEATURE_COUNT):
        for row in range(len(cursors)):
            cursors[row] = ends[row] if feature_start else starts[row]
            ends[row] = find_slice_end(features, cursors[row], starts[row + 1], feature_start)
        for column in range(0, coefficients.shape[1], lane_count):
            tile_offset = column // lane_count * tiles.shape[1]
            for row in range(min(column + lane_count, len(coefficients))):
                factors = simd.load_vector(coefficients, row * coefficients.shape[1] + column)
                for entry in range(np.uint64(cursors[row]), np.uint64(ends[row])):
                    offset = features[entry] * lane_count
                    others = simd.load_vector(tiles, tile_offset + offset)
                    if prepared.measure < MANHATTAN:
                        similarities = simd.multiply_vectors(others, values[entry])
                    else:
                        similarities = simd.select_minimum(values[entry], others)
                    total = simd.multiply_add(similarities, factors, simd.load_vector(lane_sums, offset))
                    simd.store_vector(lane_sums, offset, total)
    sums = np.zeros(len(lane_sums))
    for feature in range(len(sums)):
        for lane in range(lane_count):
            sums[feature] += lane_sums[feature, lane]
    return sums


@compile_cached
def _sum_indexed_similarities(
    prepared: PreparedRows, columns: PackedColumns, coefficients: np.ndarray
) -> np.ndarray:
    """Return the same sums as `_sum_tiled_similarities`, from the inverted index of very sparse rows."""
    sums, values = np.zeros(prepared.feature_count), columns.values[0]
    for feature in range(len(sums)):
        for entry in range(columns.feature_starts[feature], columns.feature_starts[feature + 1]):
            row = coefficients[columns.entry_columns[entry]]
            for other in range(entry, columns.feature_starts[feature + 1]):
                value, other_value = values[entry], values[other]
                similarity = value * other_value if prepared.measure < MANHATTAN else min(value, other_value)
                sums[feature] += row[columns.entry_columns[other]] * similarity
    return sums
