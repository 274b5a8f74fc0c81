"""The one-class SVM (Scholkopf et al., "Estimating the Support of a High-Dimensional Distribution", 2001).

In LibSVM's scaling, it is the `DualProblem` with one group, C = 1, a linear term of 0 and the equality
constant nu * sum(weights).
"""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from dgt.data.rows import Rows
from dgt.kernels.definitions import Kernel
from dgt.solvers.problem import DualProblem, DualSolutions, WarmStart
from dgt.svm.base import BaseSVM
from dgt.svm.decision import DecisionFunctions

MIN_WARM_START_ROWS = 3000
SAMPLE_STRIDE = 12  # the warm start is estimated from one row in this many


class OneClassSVM(OutlierMixin, BaseSVM):
    """Unsupervised outlier detection, with the parameters and attributes of `sklearn.svm.OneClassSVM`.

    `kernel` and `n_jobs` are extended as in `dgt.svm.SVC`.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: Any = False,
        max_iter: int = -1,
        n_jobs: int | None = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the support of the distribution of `X`, weighted by `sample_weight`. `y` is ignored."""
        return super().fit(X, y, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """Return +1 for each inlier in `X` and -1 for each outlier."""
        return 1 - 2 * self._predict_classes(X).astype(np.intp)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the decision value of each row of `X`, which is positive for an inlier."""
        return self._compute_values(X)[:, 0]

    def score_samples(self, X: Any) -> np.ndarray:
        """Return `decision_function(X) + offset_`."""
        return np.asarray(self.decision_function(X) + self.offset_)

    def _validate_targets(self, y: Any, row_count: int) -> np.ndarray:
        return np.empty(0)

    def _fit_rows(self, X: Rows, targets: np.ndarray, weights: np.ndarray) -> None:
        self._store_single_function(X, self._solve_rows(X, weights))
        self.offset_ = -self.intercept_

    def _solve_rows(self, X: Rows, weights: np.ndarray) -> DualSolutions:
        rows = np.flatnonzero(weights)
        problem = DualProblem(
            X,
            rows,
            linear_term=np.zeros(len(rows)),
            weights=weights[rows],
            group_starts=np.array([0, len(rows), len(rows)]),
            group_pairs=np.array([[0, 1]]),
            equality_constant=float(self.nu) * weights.sum(),
        )
        needs_warm_start = len(rows) >= MIN_WARM_START_ROWS and not self._has_precomputed_kernel
        return self._solve_problem(
            problem, 1.0, self._estimate_warm_start(problem) if needs_warm_start else None
        )

    def _estimate_warm_start(self, problem: DualProblem) -> WarmStart:
        """Return alphas at their bounds for the rows with the lowest scores under the model of a sample."""
        X = problem.X[problem.rows[::SAMPLE_STRIDE]]
        sample = self._solve_rows(X, problem.weights[::SAMPLE_STRIDE])
        kernel, class_sizes = Kernel(*self._get_kernel_arguments()), np.array([len(sample.rows)])
        functions = DecisionFunctions(kernel, X[sample.rows], sample.coef[None], class_sizes, sample.bias[0])
        order = np.argsort(functions.compute_values(problem.X, self._create_resources())[problem.rows, 0])
        weights = problem.weights[order]
        alphas = np.clip(problem.equality_constant - (np.cumsum(weights) - weights), 0, weights)
        return WarmStart(np.array([0, len(order)]), order, alphas)
