"""The `sentropic` kernel on probability vectors: d(x, y) = sum (x - y)(ln x - ln y)."""

import numpy as np

from dgt.data.rows import Rows, as_dense
from dgt.kernels.base import Distance, iterate_column_batches
from dgt.runtime.errors import DgtError

MIN_PROBABILITY = 1e-5


class SymmetricDivergence(Distance):
    requires_float64 = True
    negative_fraction = 0.5

    def map_features(self, X: Rows) -> np.ndarray:
        """Return (x + ln x) / 2 and (x - ln x) / 2, since a * b = ((a + b)^2 - (a - b)^2) / 4."""
        X = _clip_probabilities(as_dense(X))
        return np.hstack([X + np.log(X), X - np.log(X)]) / 2

    def compute_mean(self, X: Rows) -> float:
        """Return twice the sum, over the columns of `X`, of the sample covariance of x and ln x."""
        total = sum(_sum_log_products(columns) for columns in iterate_column_batches(X))
        return 2 * total / (X.shape[0] - 1)


def _clip_probabilities(X: np.ndarray) -> np.ndarray:
    if X.size and X.min() < 0:
        raise DgtError(
            f"the sentropic kernel requires probability vectors; got negative values, down to {X.min():g}"
        )
    return np.maximum(X, MIN_PROBABILITY)


def _sum_log_products(columns: np.ndarray) -> float:
    columns = _clip_probabilities(columns)
    shifted, logs = columns - columns[0], np.log(columns / columns[0])
    return float(np.einsum("ij,ij->", shifted - shifted.mean(axis=0), logs - logs.mean(axis=0)))
