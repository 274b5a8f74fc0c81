"""The interface of the distance d in a kernel exp(-gamma * d(x, y))."""

from collections.abc import Iterator

import numpy as np

from dgt.data.rows import Rows, as_dense, as_sparse, is_sparse

# The measures that compiled code evaluates between two feature vectors.
SQUARED_EUCLIDEAN, INNER_PRODUCT, MANHATTAN, ROOT_MANHATTAN = range(4)
BATCH_VALUE_COUNT = 2**16  # a batch of this many float64 values fits the L2 cache


class Distance:
    """A distance, defined as `measure` between the feature vectors that `map_features` returns.

    A subclass overrides what differs from these defaults, and is registered in `definitions.DISTANCES`.
    """

    measure = SQUARED_EUCLIDEAN
    requires_float64 = False  # True if `precision.estimate_float32_errors` does not hold for this distance
    negative_fraction = 0.0  # the final fraction of the features, whose squared differences are subtracted

    def map_features(self, X: Rows) -> Rows:
        """Return the feature vector of each row of `X`, as float64."""
        return as_sparse(X) if is_sparse(X) else as_dense(X)

    def compute_mean(self, X: Rows) -> float | None:
        """Return the mean distance over all pairs of rows of `X`, or None to estimate it from a sample."""
        return None


def iterate_column_batches(X: Rows) -> Iterator[np.ndarray]:
    """Yield the columns of `X` in dense batches of about `BATCH_VALUE_COUNT` values."""
    X = X.tocsc() if is_sparse(X) else X
    width = max(16, BATCH_VALUE_COUNT // X.shape[0])
    for start in range(0, X.shape[1], width):
        yield as_dense(X[:, start : start + width])
