"""The `laplacian` kernel: d(x, y) = sum abs(x - y)."""

import numpy as np

from dgt.data.rows import Rows, is_sparse
from dgt.kernels.base import MANHATTAN, Distance, iterate_column_batches


class ManhattanDistance(Distance):
    measure = MANHATTAN

    def compute_mean(self, X: Rows) -> float:
        """Return the exact mean, from the sorted columns of `X`."""
        if is_sparse(X):
            total = _sum_sparse_differences(X)
        else:
            total = sum(_sum_differences(columns) for columns in iterate_column_batches(X))
        return 2 * total / (X.shape[0] - 1)


def _sum_differences(columns: np.ndarray) -> float:
    """Return the sum of abs(x - y) over the pairs of rows of `columns`, divided by the row count.

    The interval between sorted values k and k + 1 contributes to k * (row_count - k) pairs.
    """
    row_count = len(columns)
    sorted_columns = np.array(columns.T, order="C")
    sorted_columns.sort()
    ranks = np.arange(1.0, row_count)
    return float((np.diff(sorted_columns) @ (ranks * (row_count - ranks))).sum()) / row_count


def _sum_sparse_differences(X: Rows) -> float:
    """Return `_sum_differences` of sparse `X`, with each column's zeros as one weighted entry."""
    row_count, feature_count = X.shape
    values = np.append(X.data, np.zeros(feature_count))
    columns = np.append(X.indices, np.arange(feature_count))
    counts = np.append(np.ones(X.nnz), row_count - np.bincount(X.indices, minlength=feature_count))
    order = np.argsort(values)
    order = order[np.argsort(columns[order].astype(np.min_scalar_type(feature_count)), kind="stable")]
    ranks = np.cumsum(counts[order])[:-1] % row_count  # 0 at the boundary between two columns
    return float((np.diff(values[order]) * ranks * (row_count - ranks)).sum()) / row_count
