"""Gamma in closed form, and the distance D(gamma) from the ideal kernel that it approximately minimises."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dgt.data.rows import Rows, as_sparse, is_sparse
from dgt.kernels.definitions import DISTANCES, Kernel, KernelFunction, check_kernel
from dgt.kernels.pairwise import distances
from dgt.runtime.errors import DgtError
from dgt.runtime.resources import Resources
from dgt.runtime.threads import serial_blas

MEAN_SAMPLE_SIZE = 2000  # the pairs of this many rows estimate a mean distance to about 0.3%


def direct_gamma(X: Any, y: Any, kernel: str = "rbf") -> float:
    """Return the closed-form gamma of the kernel exp(-gamma * d(x, y)). `X` is not scaled.

    gamma = -ln(p) / mean d(x, y) over all pairs of rows, where p is the fraction of pairs with equal labels.

    Parameters
    ----------
    X : numeric array, DataFrame or SciPy sparse matrix of shape (n_samples, n_features)
    y : labels of any type, of shape (n_samples,)
    kernel : "rbf", "laplacian", "absdiff" or "sentropic"
    """
    check_kernel(kernel)
    if not is_sparse(X):
        X = np.asarray(X)
        if X.dtype.kind not in "biuf":
            try:
                X = X.astype(np.float64, casting="safe" if X.dtype.kind == "c" else "unsafe")
            except (TypeError, ValueError) as error:
                raise DgtError(f"X must contain only real numbers: {error}") from None
    y = np.asarray(y)
    if X.ndim != 2 or y.shape not in ((X.shape[0],), (X.shape[0], 1)):
        raise DgtError(
            "expected X of shape (n_samples, n_features) and y of shape (n_samples,); "
            f"got {X.shape} and {y.shape}"
        )
    return compute_closed_form_gamma(X, y.ravel(), kernel)


def compute_closed_form_gamma(X: Any, y: np.ndarray, kernel: str = "rbf") -> float:
    """Return `direct_gamma(X, y, kernel)` for arguments that are already validated."""
    return compute_gamma(compute_same_class_fraction(_count_classes(y)), compute_mean_distance(X, kernel))


def compute_gamma(same_class_fraction: float, mean_distance: float) -> float:
    """Return -ln(`same_class_fraction`) / `mean_distance`."""
    if not math.isfinite(mean_distance):
        raise DgtError(f"the mean distance is {mean_distance}: X has missing, infinite or overflowing values")
    if mean_distance <= 0:
        raise DgtError(
            "gamma is undefined: every feature is constant, so the mean distance between rows is 0"
        )
    return -math.log(same_class_fraction) / mean_distance


def _count_classes(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind in "biu" and len(y) and 0 <= y.min() <= y.max() <= len(y):
        return np.bincount(y.astype(np.intp, copy=False))
    if y.dtype.kind == "O":
        import pandas as pd

        codes = pd.factorize(y)[0]
        is_missing = codes < 0
        if not is_missing.any():
            return np.bincount(codes)
    elif not (is_missing := y != y).any():
        return np.unique(y, return_counts=True)[1]
    raise DgtError(
        f"{is_missing.sum()} of {len(y)} labels are missing in y, first at index {is_missing.argmax()}"
    )


def compute_same_class_fraction(class_counts: Sequence[int] | np.ndarray) -> float:
    """Return p, the fraction of pairs of rows with equal labels, from the row count of each class."""
    counts = np.asarray(class_counts, dtype=np.float64)
    if np.count_nonzero(counts) < 2:
        raise DgtError("y contains only one class; an SVM requires at least 2")
    if counts.max() < 2:
        raise DgtError(f"the closed-form gamma is undefined: all {counts.sum():.0f} labels in y are distinct")
    return float(counts @ (counts - 1) / (counts.sum() * (counts.sum() - 1)))


def compute_mean_distance(X: Any, kernel: str = "rbf") -> float:
    """Return the mean of d(x, y) over the pairs of rows of `X`.

    A distance with no formula for its mean uses a sample of at most `MEAN_SAMPLE_SIZE` rows.
    """
    X = as_sparse(X) if is_sparse(X) else X
    with np.errstate(invalid="ignore", over="ignore"):
        mean = DISTANCES[kernel].compute_mean(X)
    if mean is not None:
        return mean
    if X.shape[0] > MEAN_SAMPLE_SIZE:
        X = X[np.sort(np.random.default_rng(0).choice(X.shape[0], MEAN_SAMPLE_SIZE, replace=False))]
    return float(distances(kernel, X, X).sum()) / (X.shape[0] * (X.shape[0] - 1))


def compute_median_gamma(X: Rows, kernel: str = "rbf") -> float:
    """Return the median heuristic: 1 / the median of the positive distances between the rows of `X`."""
    pair_distances = distances(kernel, X, X)[np.tri(X.shape[0], k=-1, dtype=bool)]
    pair_distances = pair_distances[pair_distances > 0]
    return compute_gamma(1 / math.e, float(np.median(pair_distances)) if len(pair_distances) else 0.0)


def compute_ideal_kernel_gap(
    X: Rows, y: np.ndarray, kernel: str, gammas: Sequence[float], resources: Resources | None = None
) -> np.ndarray:
    """Return D(gamma) for each of `gammas`: the mean of (K(x, y) - [equal labels])^2 over pairs of rows."""
    from dgt.kernels.blocks import compute_kernel_block, sum_squared_residuals
    from dgt.kernels.packing import PADDING, pack_columns
    from dgt.kernels.preparation import KernelPreprocessor

    prepared = KernelPreprocessor.fit(kernel, X).transform(X)
    scales = np.array([Kernel(kernel, gamma).function.scale for gamma in gammas])
    row_count = X.shape[0]

    def sum_column_batch(start: int) -> np.ndarray:
        columns, rows = np.arange(start, min(start + PADDING, row_count)), np.arange(start, row_count)
        block, ideal = np.empty((len(rows), PADDING)), np.zeros((len(rows), PADDING))
        compute_kernel_block(
            prepared, rows, pack_columns(prepared, columns), 0, PADDING, KernelFunction(), block
        )
        ideal[:, : len(columns)] = y[rows, None] == y[columns]
        # The padding and the upper triangle get a residual of 0.
        is_excluded = ~np.tri(len(columns), PADDING, k=-1, dtype=bool)
        block[: len(columns)][is_excluded], ideal[: len(columns)][is_excluded] = 0, 1
        return np.asarray(sum_squared_residuals(block, ideal, scales).sum(axis=1))

    with serial_blas:
        sums = (resources or Resources()).map(sum_column_batch, range(0, row_count, PADDING))
    return np.asarray(np.sum(sums, axis=0) / (row_count * (row_count - 1) / 2))
