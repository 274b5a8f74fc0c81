"""Epsilon-support vector regression (Smola and Scholkopf, "A Tutorial on Support Vector Regression", 2004).

Each row has two dual variables, for errors above and below the tube. They form the two groups of one
`DualProblem`, with the linear terms y - epsilon and -y - epsilon.
"""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from dgt.data.rows import Rows
from dgt.solvers.problem import DualProblem
from dgt.svm.base import BaseSVM
from dgt.svm.validation import validate_targets


class SVR(RegressorMixin, BaseSVM):
    """Epsilon-support vector regression, with the parameters and attributes of `sklearn.svm.SVR`.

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
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted target of each row of `X`."""
        return self._compute_values(X)[:, 0]

    def _validate_targets(self, y: Any, row_count: int) -> np.ndarray:
        return validate_targets(self, y, row_count).astype(np.float64)

    def _fit_rows(self, X: Rows, targets: np.ndarray, weights: np.ndarray) -> None:
        rows = np.flatnonzero(weights)
        problem = DualProblem(
            X,
            rows=np.tile(rows, 2),
            linear_term=np.concatenate([targets[rows], -targets[rows]]) - float(self.epsilon),
            weights=np.tile(weights[rows], 2),
            group_starts=np.arange(3) * len(rows),
            group_pairs=np.array([[0, 1]]),
        )
        self._store_single_function(X, self._solve_problem(problem, self.C))
