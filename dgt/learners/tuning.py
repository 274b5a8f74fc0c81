"""Steps that several learners share: gamma from a rule, or from a search together with C."""

from collections.abc import Callable, Sequence

import numpy as np

from dgt.data.rows import Rows
from dgt.kernels.gamma import compute_closed_form_gamma
from dgt.learners.search import find_best_grid_point
from dgt.learners.task import Task
from dgt.models.svm import SVM


def select_gamma(task: Task, rule: Callable[[], float]) -> float:
    """Return the gamma that the settings fix, or else `rule()`, timed as T1."""
    with task.stage("gamma"):
        return float(task.settings.gamma or rule())


def select_closed_form_gamma(task: Task, X: Rows, y: np.ndarray) -> float:
    return select_gamma(task, lambda: compute_closed_form_gamma(X, y, task.kernel))


def search_gamma(task: Task, gammas: Sequence[float]) -> SVM:
    """Return an SVM with the best of the ascending `gammas` and of the task's values of C."""
    if fixed_gamma := task.settings.gamma or task.selected.gamma:
        task.search_results["gamma"] = fixed_gamma
        return task.train(select_gamma(task, lambda: fixed_gamma))

    Cs = task.Cs
    with task.stage("search" if len(Cs) > 1 else "gamma"):
        kappa_map = task.compute_kappa_map(gammas, Cs)
    if kappa_map is None:
        return task.train(select_closed_form_gamma(task, task.data.X, task.data.y))
    best = find_best_grid_point(kappa_map)
    gamma, C = gammas[best.gamma_index], Cs[best.C_index]
    task.search_results.update(gamma=gamma, C=C)
    task.details.update(gammas=list(gammas), Cs=list(Cs), kappa_map=kappa_map.round(4).tolist())
    if task.is_timed and len(Cs) > 1:
        with task.stage("gamma"):  # T1 is the search over gamma with C already selected
            task.compute_kappa_map(gammas, [C])
    return task.train(gamma, C)
