"""Rows in the form from which kernel blocks are computed.

Each feature is centred on its median, and every measure is written with a similarity s and a term t per row:

    SQUARED_EUCLIDEAN   t(x) + t(y) - 2 s(x, y)   s is the dot product, and t(x) = s(x, x)
    MANHATTAN           t(x) + t(y) - 2 s(x, y)   s sums min(x, y) over the positive and the negative parts
    ROOT_MANHATTAN      the square root of MANHATTAN
    INNER_PRODUCT       t(x) + t(y) + s(x, y)     s is the dot product, and t restores the centre

A zero feature adds nothing to s, and centring on the median leaves one-hot columns sparse even after
z-scoring. Only the non-zero features of a row are therefore stored and multiplied.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dgt.data.rows import Rows, as_dense, as_sparse, is_sparse
from dgt.kernels.base import INNER_PRODUCT, MANHATTAN, Distance
from dgt.kernels.definitions import DISTANCES
from dgt.kernels.simd import multiply_add_scalars
from dgt.runtime.compilation import compile_cached

# The strategies that compute s: SIMD tiles, an inverted index, a matrix product, or a lookup of the measure.
TILED, INDEXED, BLAS, STORED = range(4)
MIN_BLAS_FEATURES = 160  # a dense tile of this many features exceeds the L1 cache
MEDIAN_SAMPLE_SIZE = 255
TILE_FEATURES_PER_PRODUCT = 1000  # this many features cost a tile as much as one product costs the index
MIN_TILED_DENSITY = 0.005  # tiles are dense, so sparser rows would need too much memory


class PreparedRows(NamedTuple):
    """Centred rows in float32 or float64. The fields that `strategy` does not use are empty."""

    strategy: int
    measure: int
    feature_count: int  # the Manhattan measures have two per column: its positive and its negative part
    negative_start: int  # the products of features from this index are subtracted
    row_terms: np.ndarray  # t(x)
    starts: np.ndarray  # TILED and INDEXED: `starts`, `features` and `values` are a CSR matrix
    features: np.ndarray
    values: np.ndarray
    dense: np.ndarray  # BLAS: the features. STORED: the measure between all rows
    uncentred_values: np.ndarray  # float64 rows only: `values`, or flattened `dense`, before centring
    centre: np.ndarray


class CentredEntries(NamedTuple):
    starts: np.ndarray
    features: np.ndarray
    values: np.ndarray
    uncentred_values: np.ndarray


class _InnerProduct(Distance):
    measure = INNER_PRODUCT


@dataclass(frozen=True)
class KernelPreprocessor:
    """The centre and the strategy that the two sides of a kernel block share."""

    distance: Distance
    centre: np.ndarray
    strategy: int

    @classmethod
    def fit(cls, kernel_name: str, X: Rows) -> "KernelPreprocessor":
        """Choose the centre and the strategy from a sample of the rows of `X`."""
        distance = DISTANCES.get(kernel_name) or _InnerProduct()
        sample = distance.map_features(X[:: max(1, X.shape[0] // MEDIAN_SAMPLE_SIZE)])
        if is_sparse(sample):
            densities = np.bincount(sample.indices, minlength=sample.shape[1]) / max(1, sample.shape[0])
            centre, dense_columns = np.zeros(len(densities)), np.flatnonzero(densities >= 0.5)
            centre[dense_columns] = _compute_medians(sample[:, dense_columns].toarray())
            has_few_products = densities @ densities * TILE_FEATURES_PER_PRODUCT < len(densities)
            is_indexed = has_few_products or densities.mean() < MIN_TILED_DENSITY
            return cls(distance, centre, INDEXED if is_indexed else TILED)
        centre = _compute_medians(sample)
        is_dot_product = distance.measure < MANHATTAN and not distance.negative_fraction
        uses_blas = is_dot_product and len(centre) >= MIN_BLAS_FEATURES and np.mean(sample != centre) > 0.4
        return cls(distance, centre, BLAS if uses_blas else TILED)

    def transform(self, X: Rows, dtype: type = np.float64) -> PreparedRows:
        """Return the rows of `X`, centred, with values of type `dtype`."""
        X = self.distance.map_features(X)
        is_split = self.distance.measure >= MANHATTAN
        feature_count = len(self.centre) * (1 + is_split)
        dense: np.ndarray = np.empty((0, 0))
        if self.strategy == BLAS:
            X = np.require(as_dense(X), requirements=["C", "W"])
            with np.errstate(over="ignore"):
                dense = np.subtract(X, self.centre, out=np.empty(X.shape, dtype), casting="same_kind")
            entries = CentredEntries(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0), X.ravel())
        elif is_sparse(X):
            entries = _centre_sparse_rows(X, self.centre, is_split)
        else:
            read_only = np.ascontiguousarray(X).view()
            read_only.flags.writeable = False  # so that writable and read-only arrays share one signature
            entries = _centre_dense_rows(read_only, self.centre, is_split)
        prepared = PreparedRows(
            strategy=self.strategy,
            measure=self.distance.measure,
            feature_count=feature_count,
            negative_start=round(feature_count * (1 - self.distance.negative_fraction)),
            row_terms=np.empty(0),
            dense=dense,
            centre=self.centre,
            **entries._asdict(),
        )
        return convert_precision(prepared, dtype)


def prepare_stored_matrix(matrix: np.ndarray, measure: int, row_terms: np.ndarray) -> PreparedRows:
    """Return rows for which `measure` between rows i and j is `matrix[i, j]`."""
    starts, features, empty = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)
    return PreparedRows(
        STORED, measure, 0, 0, row_terms, starts, features, row_terms[:0], matrix, empty, empty
    )


def convert_precision(prepared: PreparedRows, dtype: type) -> PreparedRows:
    """Return `prepared` with values of type `dtype`, and row terms computed from the converted values."""
    with np.errstate(over="ignore", invalid="ignore"):
        prepared = prepared._replace(
            values=prepared.values.astype(dtype, copy=False),
            dense=prepared.dense.astype(dtype, copy=False),
            uncentred_values=prepared.uncentred_values if dtype is np.float64 else np.empty(0),
        )
        if prepared.strategy == STORED:
            row_terms = prepared.row_terms
        elif prepared.measure == INNER_PRODUCT:
            row_terms = _multiply_by_centre(prepared) + prepared.centre @ prepared.centre / 2
        else:
            row_terms = compute_self_similarities(prepared)
        return prepared._replace(row_terms=row_terms.astype(dtype, copy=False))


def compute_self_similarities(prepared: PreparedRows) -> np.ndarray:
    """Return s(x, x) for each row of `prepared`."""
    if prepared.strategy == BLAS:
        return np.asarray(np.einsum("ij,ij->i", prepared.dense, prepared.dense, dtype=np.float64))
    is_split = prepared.measure >= MANHATTAN
    return _sum_entries(
        prepared.starts, prepared.features, prepared.values, is_split, prepared.negative_start
    )


def count_operations_per_value(prepared: PreparedRows) -> float:
    """Return the mean number of multiply-add operations in one kernel value."""
    if prepared.strategy == BLAS:
        return prepared.feature_count
    return len(prepared.values) / max(1, len(prepared.row_terms))


def estimate_nanoseconds_per_value(prepared: PreparedRows) -> float:
    """Return the approximate time of one float32 kernel value on one core."""
    if prepared.strategy == STORED:
        return 1.1
    if prepared.strategy == INDEXED:
        return 1.6 + 0.08 * count_operations_per_value(prepared)
    # Zero features cost no operation, but they make a tile larger.
    return 0.55 + 0.028 * count_operations_per_value(prepared) + 5e-4 * prepared.feature_count


def _compute_medians(X: np.ndarray) -> np.ndarray:
    return np.sort(X, axis=0)[len(X) // 2].copy() if len(X) else np.zeros(X.shape[1])


def _list_entry_rows(starts: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _multiply_by_centre(prepared: PreparedRows) -> np.ndarray:
    if prepared.strategy == BLAS:
        return np.asarray(np.einsum("ij,j->i", prepared.dense, prepared.centre))
    if not prepared.centre.any():
        return np.zeros(len(prepared.starts) - 1)
    products = prepared.values * prepared.centre[prepared.features]
    return np.bincount(_list_entry_rows(prepared.starts), products, len(prepared.starts) - 1)


def _centre_sparse_rows(X: Rows, centre: np.ndarray, is_split: bool) -> CentredEntries:
    """Return `_centre_dense_rows` for a sparse `X`."""
    centred, uncentred_values = X, X.data.copy()
    if centre.any():
        centred = as_sparse(X - as_sparse(centre[None])[np.zeros(X.shape[0], int)])
        uncentred_values, shifted = centred.data.copy(), np.flatnonzero(centre[centred.indices])
        if len(shifted):
            uncentred_values[shifted] = X[_list_entry_rows(centred.indptr)[shifted], centred.indices[shifted]]
    features = 2 * centred.indices + (centred.data < 0) if is_split else centred.indices
    values = np.abs(centred.data) if is_split else centred.data.copy()
    return CentredEntries(
        centred.indptr.astype(np.int64), features.astype(np.int32), values, uncentred_values
    )


@compile_cached
def _centre_dense_rows(X: np.ndarray, centre: np.ndarray, is_split: bool) -> CentredEntries:
    """Return the non-zero entries of `X - centre`. `is_split` gives each sign its own feature."""
    row_count, column_count = X.shape
    entry_count = 0
    for row in range(row_count):
        for column in range(column_count):
            entry_count += X[row, column] != centre[column]
    starts, features = np.empty(row_count + 1, np.int64), np.empty(entry_count + 1, np.int32)
    values, uncentred_values = np.empty(entry_count + 1), np.empty(entry_count + 1)
    starts[0] = entry = 0
    for row in range(row_count):
        for column in range(column_count):
            value, index = X[row, column] - centre[column], np.uint64(entry)
            features[index] = 2 * column + (value < 0) if is_split else column
            values[index], uncentred_values[index] = abs(value) if is_split else value, X[row, column]
            entry += X[row, column] != centre[column]
        starts[row + 1] = entry
    return CentredEntries(starts, features[:entry], values[:entry], uncentred_values[:entry])


@compile_cached
def _sum_entries(
    starts: np.ndarray, features: np.ndarray, values: np.ndarray, is_split: bool, negative_start: int
) -> np.ndarray:
    """Return s(x, x), rounded exactly as in a block, so that identical rows are at distance 0."""
    sums = np.empty(len(starts) - 1, values.dtype)
    for row in range(len(sums)):
        sums[row] = 0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value = values[entry]
            factor = np.float32(1) if is_split else value if features[entry] < negative_start else -value
            sums[row] = multiply_add_scalars(value, factor, sums[row])
    return sums
