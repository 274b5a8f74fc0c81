"""The `rbf` kernel: d(x, y) = sum (x - y)^2."""

import numpy as np

from dgt.data.rows import Rows, is_sparse
from dgt.kernels.base import BATCH_VALUE_COUNT, Distance


class SquaredEuclideanDistance(Distance):
    def compute_mean(self, X: Rows) -> float:
        """Return twice the sum of the sample variances of the columns of `X`."""
        total = _sum_sparse_squared_deviations(X) if is_sparse(X) else _sum_squared_deviations(X)
        return 2 * total / (X.shape[0] - 1)


def _sum_squared_deviations(X: np.ndarray) -> float:
    """Return the sum of squared deviations of `X` from its column means, in one pass."""
    # Subtracting an approximate mean first avoids cancellation when a column has a large offset.
    centre = X[0] + np.subtract(X[:: max(1, len(X) // 64)], X[0], dtype=np.float64).mean(axis=0)
    batch_size = max(1, BATCH_VALUE_COUNT // max(1, X.shape[1]))
    ones = np.ones(min(batch_size, len(X)))
    column_sums, square_sum = np.zeros(X.shape[1]), 0.0
    for start in range(0, len(X), batch_size):
        centred = X[start : start + batch_size] - centre
        column_sums += ones[: len(centred)] @ centred
        flattened = centred.ravel("K")
        square_sum += np.einsum("i,i->", flattened, flattened)
    return float(square_sum - column_sums @ column_sums / len(X))


def _sum_sparse_squared_deviations(X: Rows) -> float:
    row_count, feature_count = X.shape
    zero_counts = row_count - np.bincount(X.indices, minlength=feature_count)
    means = np.bincount(X.indices, X.data, feature_count) / row_count
    return float(np.square(X.data - means[X.indices]).sum() + (zero_counts * means**2).sum())
