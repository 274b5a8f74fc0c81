"""The paper's methods."""

import numpy as np

from dgt.data.rows import Rows
from dgt.kernels.gamma import compute_ideal_kernel_gap
from dgt.learners.search import ValidationSplit
from dgt.learners.task import Task
from dgt.learners.tuning import search_gamma, select_closed_form_gamma, select_gamma
from dgt.models.linear import LinearModel
from dgt.models.svm import SVM
from dgt.runtime.memory import require_memory
from dgt.solvers.liblinear import fit_linear


def fit_dgs(task: Task) -> SVM:
    """Train on all N rows, with the closed-form gamma of those rows."""
    X, y = task.training()
    return task.train(select_closed_form_gamma(task, X, y))


def fit_dgl(task: Task) -> SVM:
    """Train on L rows, with the closed-form gamma of U of them."""
    task.training(task.L)
    X, y = task.subsample(task.settings.U)
    return task.train(select_closed_form_gamma(task, X, y))


def fit_dms(task: Task) -> SVM:
    """Train on all N rows, with the grid's gamma that minimises D(gamma) on them."""
    X, y = task.training()
    return task.train(_minimize_kernel_gap(task, X, y))


def fit_dml(task: Task) -> SVM:
    """Train on L rows, with the grid's gamma that minimises D(gamma) on U of them."""
    task.training(task.L)
    X, y = task.subsample(task.settings.U)
    return task.train(_minimize_kernel_gap(task, X, y))


def fit_gs(task: Task) -> SVM:
    """Train on all N rows, with the gamma and C of the grid that maximise validation kappa."""
    task.training()
    return search_gamma(task, task.settings.gamma_grid)


def fit_lsvm(task: Task) -> LinearModel:
    """Train a linear SVM on all N rows."""

    def predict_split(split: ValidationSplit) -> np.ndarray:
        models = (fit_linear(split.X, split.y, C, split.weights, task.resources) for C in task.Cs)
        return np.array([model.predict(split.X_held, task.resources) for model in models])

    # Before any row is read: 8 bytes a value for the matrix, and 16 for Liblinear's copy.
    require_memory(24 * task.N * task.train_set.feature_count, f"Liblinear on {task.N:,} rows")
    X, y = task.training()
    return fit_linear(X, y, task.search_C(predict_split), task.weights, task.resources)


def _minimize_kernel_gap(task: Task, X: Rows, y: np.ndarray) -> float:
    """Return the value of `gamma_grid` that minimises D(gamma) on `X` and `y`."""
    gammas = task.settings.gamma_grid
    return select_gamma(
        task, lambda: gammas[compute_ideal_kernel_gap(X, y, task.kernel, gammas, task.resources).argmin()]
    )
