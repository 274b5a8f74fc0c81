"""Other rules for gamma. Each trains like `dgs` on a small data set, and like `dgl` on a large one."""

import numpy as np

from dgt.data.rows import Rows, is_sparse
from dgt.kernels.gamma import compute_median_gamma
from dgt.learners.task import Task
from dgt.learners.tuning import search_gamma, select_gamma
from dgt.models.svm import SVM


def fit_scale(task: Task) -> SVM:
    """Train with scikit-learn's default gamma, 1 / (columns * the variance of all values)."""
    X = _encode_rows_by_size(task)
    return task.train(select_gamma(task, lambda: 1 / (X.shape[1] * _compute_variance(X, task))))


def fit_median(task: Task) -> SVM:
    """Train with gamma = 1 / the median distance between U rows."""
    _encode_rows_by_size(task)
    X, _ = task.subsample(task.settings.U)
    return task.train(select_gamma(task, lambda: compute_median_gamma(X, task.kernel)))


def fit_random(task: Task) -> SVM:
    """Train with the best of `random_draws` log-uniform gammas from the range of `gamma_grid`."""
    _encode_rows_by_size(task)
    grid = np.log(task.settings.gamma_grid)
    draws = task.random("gammas").uniform(grid[0], grid[-1], task.settings.random_draws)
    return search_gamma(task, np.unique(np.exp(draws)).tolist())


def _compute_variance(X: Rows, task: Task) -> float:
    if not is_sparse(X):
        return float(X.var())
    # Sparse rows are not centred, but count as if they were.
    means = X.mean(axis=0) if task.settings.scale == "standard" else X.mean()
    return float(X.power(2).mean() - np.mean(means**2))


def _encode_rows_by_size(task: Task) -> Rows:
    X, _ = task.training(task.L if task.is_large else None)
    return X
