"""The fitting and prediction that the `dgt.svm` estimators share. A subclass defines the `DualProblem`."""

import math
import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from dgt.data.rows import Rows, as_dense, as_sparse, get_stored_values, is_sparse
from dgt.kernels.definitions import DISTANCES, Kernel
from dgt.runtime.memory import DEFAULT_MEMORY, MB, MemoryBudget
from dgt.runtime.progress import ignore_progress
from dgt.runtime.resources import Resources
from dgt.runtime.threads import count_available_cores, serial_blas
from dgt.solvers.native.engine import NativeEngine
from dgt.solvers.problem import NO_ITERATION_LIMIT, DualProblem, DualSolutions, WarmStart
from dgt.solvers.trainer import MAX_MAGNITUDE
from dgt.svm.decision import DecisionFunctions
from dgt.svm.validation import (
    InvalidParameterError,
    validate_features,
    validate_parameters,
    validate_sample_weight,
)

HARD_MARGIN_PATH = 10.0 ** np.arange(0, 13)  # the values of C that approach C = inf
MAX_DENSIFIED_SIZE = 2**18  # a sparse X with this few elements is faster to fit as an array
# A problem with this few variables is solved almost exactly at little cost, so that its solution
# does not depend on the format of X.
MAX_EXACT_SIZE, EXACT_TOL, SIGNIFICANT_BITS = 400, 1e-8, 44
NOT_FINITE_MESSAGE = (
    "The dual coefficients or intercepts are not finite. "
    "The input data may contain large values and need to be preprocessed."
)


class BaseSVM(BaseEstimator, ABC):
    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    tol: float
    cache_size: float
    verbose: Any
    max_iter: int
    n_jobs: int | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to `X` and `y`, with each row's C multiplied by its `sample_weight`.

        `X` has shape (n_samples, n_features), or (n_samples, n_samples) for `kernel="precomputed"`.
        """
        validate_parameters(self)
        if is_sparse(X) and self.kernel == "precomputed":
            raise TypeError("Sparse precomputed kernels are not supported.")
        if not callable(self.kernel):
            X = validate_features(self, X, reset=True)
        shape = X.shape if hasattr(X, "shape") else (len(X),)
        targets = self._validate_targets(y, shape[0])
        weights = validate_sample_weight(sample_weight, shape)
        self._is_sparse = is_sparse(X) and not callable(self.kernel)
        if callable(self.kernel):
            self._training_rows = X
            X = self._call_kernel(X)
        if self._has_precomputed_kernel and X.shape != (shape[0], shape[0]):
            raise ValueError(
                f"Precomputed matrix must be a square matrix of {shape[0]} rows. Input has shape {X.shape}."
            )
        values = get_stored_values(X)
        if not (values.min(initial=0) > -MAX_MAGNITUDE and values.max(initial=0) < MAX_MAGNITUDE):
            raise ValueError(NOT_FINITE_MESSAGE)

        X = _convert_rows(X)
        self._gamma = self._compute_gamma(X, targets)
        self._fit_rows(X, targets, weights)
        self.shape_fit_ = shape
        self._functions = self._build_functions()
        return self

    @property
    def coef_(self) -> Any:
        """The read-only feature weights of a linear kernel, with shape (pairs, n_features)."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        weights = self._get_sign() * self._functions.linear_weights
        weights = _make_csr(weights) if self._is_sparse else weights
        (weights.data if self._is_sparse else weights).flags.writeable = False
        return weights

    def __sklearn_is_fitted__(self) -> bool:
        return "_functions" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        tags.input_tags.positive_only = self.kernel == "sentropic"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without any object of dgt's, so that later releases can load it."""
        return {name: value for name, value in super().__getstate__().items() if name != "_functions"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "shape_fit_" in state:
            self._functions = self._build_functions()

    @abstractmethod
    def _validate_targets(self, y: Any, row_count: int) -> np.ndarray:
        """Return `y` as the array that `_fit_rows` receives."""

    @abstractmethod
    def _fit_rows(self, X: Rows, targets: np.ndarray, weights: np.ndarray) -> None:
        """Solve the estimator's dual problem, and call `_store_model`."""

    def _get_sign(self) -> float:
        """Return the sign of the fitted attributes relative to LibSVM's convention."""
        return 1.0

    def _compute_direct_gamma(self, X: Rows, targets: np.ndarray) -> float:
        raise InvalidParameterError(
            f"gamma='direct' requires class labels, so {type(self).__name__} does not support it"
        )

    @property
    def _has_precomputed_kernel(self) -> bool:
        return callable(self.kernel) or self.kernel == "precomputed"

    def _call_kernel(self, X: Any) -> np.ndarray:
        matrix = self.kernel(X, self._training_rows)
        return np.ascontiguousarray(as_dense(matrix))

    def _compute_gamma(self, X: Rows, targets: np.ndarray) -> float:
        if self._has_precomputed_kernel:
            return 0.0
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "direct":
            return self._compute_direct_gamma(X, targets)
        if self.gamma == "auto":
            return float(1 / X.shape[1])
        variance = _compute_variance(X)
        return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0

    def _get_kernel_arguments(self) -> tuple[str, float, int, float]:
        if self._has_precomputed_kernel or self.kernel == "linear":
            return "linear" if self.kernel == "linear" else "precomputed", 1.0, 1, 0.0
        if self.kernel in DISTANCES and not self._gamma:
            return "poly", 1.0, 0, 0.0  # the constant 1
        return self.kernel, self._gamma, int(self.degree), float(self.coef0)

    def _create_resources(self) -> Resources:
        job_count = 1 if self.n_jobs is None else int(self.n_jobs)
        return Resources(
            threads=job_count if job_count > 0 else max(1, count_available_cores() + 1 + job_count),
            memory=MemoryBudget(max(DEFAULT_MEMORY, int(self.cache_size * MB))),
            progress=print if self.verbose else ignore_progress,
        )

    def _solve_problem(
        self, problem: DualProblem, C: float, warm_start: WarmStart | None = None
    ) -> DualSolutions:
        """Return the solutions of `problem`, with the one for `C` last. Their `converged` refers to `tol`."""
        kernel, resources, X = Kernel(*self._get_kernel_arguments()), self._create_resources(), problem.X
        centre = None
        if kernel.name == "linear" and not problem.equality_constant and not is_sparse(X):
            # A translation changes only the bias, and centred inner products have less rounding error.
            sample = np.sort(X[:: max(1, len(X) // 255)], axis=0)
            centre = sample[len(sample) // 2]
            X = X - centre
        is_small = len(problem.rows) <= MAX_EXACT_SIZE
        tol = min(self.tol, EXACT_TOL) if is_small else self.tol
        max_iterations = NO_ITERATION_LIMIT if self.max_iter < 0 else self.max_iter
        problem = replace(problem, X=X, tol=tol, max_iterations=max_iterations)
        Cs = HARD_MARGIN_PATH if math.isinf(C) else np.array([float(C)])
        with serial_blas, np.errstate(over="ignore", invalid="ignore"):
            solutions = NativeEngine(problem, kernel.name, False, resources).solve_path(
                kernel, Cs, warm_start, resources
            )
        if not (np.isfinite(solutions.bias[-1]).all() and np.isfinite(solutions.gaps[-1]).all()):
            raise ValueError(NOT_FINITE_MESSAGE)
        if centre is not None:
            terms = np.append(solutions.coef * (X @ centre)[solutions.rows], 0.0)
            starts, stops = solutions.spans[-1].T
            solutions.bias[-1] -= np.where(
                stops > starts, np.add.reduceat(terms, solutions.spans[-1].ravel())[::2], 0
            )
        if is_small:
            solutions = _round_solutions(solutions, C * problem.weights)
        converged = solutions.gaps < self.tol
        if math.isinf(C):  # an alpha is still at its bound if the solution changed at the last C
            converged &= solutions.spans[-1, :, 0] == solutions.spans[-2, :, 0]
        return solutions._replace(converged=converged)

    def _store_model(
        self, X: Rows, solutions: DualSolutions, support: np.ndarray, dual_coef: np.ndarray, class_sizes: Any
    ) -> None:
        """Set the fitted attributes, and warn if `solutions` did not converge."""
        self._kernel_arguments = self._get_kernel_arguments()
        self.support_, self.n_support_ = support.astype(np.int32), np.array(class_sizes, np.int32)
        self.support_vectors_: Any = np.empty((0, 0)) if self._has_precomputed_kernel else X[support]
        self.dual_coef_: Any = self._get_sign() * dual_coef
        self.intercept_ = self._get_sign() * solutions.bias[-1]
        if self._is_sparse:
            self.support_vectors_ = _make_csr(self.support_vectors_)
            self.dual_coef_ = _make_csr(self.dual_coef_)
        iteration_counts = solutions.iteration_counts.sum(axis=0)
        self.n_iter_: Any = np.minimum(iteration_counts, 2**31 - 1).astype(np.int32)
        self.fit_status_ = int(not solutions.converged[-1].all())
        if self.fit_status_:
            has_reached_limit = 0 <= self.max_iter <= iteration_counts.max()
            reason = f"max_iter={self.max_iter}" if has_reached_limit else f"tol={self.tol:g} is unattainable"
            warnings.warn(
                f"Solver terminated early ({reason}).  "
                "Consider pre-processing your data with StandardScaler or MinMaxScaler.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _store_single_function(self, X: Rows, solutions: DualSolutions) -> None:
        """Call `_store_model` for a batch of one problem, adding the coefficients that share a row."""
        entries = slice(*solutions.spans[-1, 0])
        coef = np.bincount(solutions.rows[entries], solutions.coef[entries], X.shape[0])
        support = np.flatnonzero(coef)
        self._store_model(X, solutions, support, coef[None, support], [len(support)])
        self.n_iter_ = int(self.n_iter_[0])

    def _build_functions(self) -> DecisionFunctions:
        kernel, sign = Kernel(*self._kernel_arguments), self._get_sign()
        vectors = self.support_ if kernel.name == "precomputed" else _convert_rows(self.support_vectors_)
        return DecisionFunctions(
            kernel, vectors, sign * as_dense(self.dual_coef_), self.n_support_, sign * self.intercept_
        )

    def _validate_rows(self, X: Any) -> Rows:
        """Return `X` as the rows that `DecisionFunctions` evaluates."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        X = self._call_kernel(X) if callable(self.kernel) else validate_features(self, X, reset=False)
        if is_sparse(X) and not self._is_sparse:
            raise ValueError(f"cannot use sparse input in {type(self).__name__!r} trained on dense data")
        if self._has_precomputed_kernel and X.shape[1:] != self.shape_fit_[:1]:
            raise ValueError(
                f"X.shape[1] = {X.shape[-1]} should be equal to {self.shape_fit_[0]}, "
                "the number of samples at training time"
            )
        return as_sparse(X) if is_sparse(X) else X

    def _compute_values(self, X: Any) -> np.ndarray:
        rows = self._validate_rows(X)
        return self._functions.compute_values(rows, self._create_resources())

    def _predict_classes(self, X: Any) -> np.ndarray:
        rows = self._validate_rows(X)
        return self._functions.predict_classes(rows, self._create_resources())


def _round_solutions(solutions: DualSolutions, bounds: np.ndarray) -> DualSolutions:
    """Return `solutions` without the last bits of their free coefficients and biases, which are noise.

    A textbook problem then has exactly its textbook solution.
    """
    mantissas, exponents = np.frexp(solutions.coef)
    rounded = np.ldexp(np.rint(np.ldexp(mantissas, SIGNIFICANT_BITS)), exponents - SIGNIFICANT_BITS)
    bounds, magnitudes = np.sort(bounds), np.abs(solutions.coef)
    is_at_bound = bounds.take(bounds.searchsorted(magnitudes), mode="clip") == magnitudes
    bias = np.ldexp(np.rint(np.ldexp(solutions.bias, SIGNIFICANT_BITS)), -SIGNIFICANT_BITS)
    return solutions._replace(coef=np.where(is_at_bound, solutions.coef, rounded), bias=bias)


def _convert_rows(X: Rows) -> Rows:
    if not is_sparse(X):
        return X
    return as_dense(X) if math.prod(X.shape) <= MAX_DENSIFIED_SIZE else as_sparse(X)


def _compute_variance(X: Rows) -> float:
    """Return the variance of all elements of `X`."""
    values, size = get_stored_values(X).ravel(), math.prod(X.shape)
    mean = values.sum() / size
    deviations = (values[start : start + 2**15] - mean for start in range(0, len(values), 2**15))
    square_sum = sum(np.einsum("i,i->", batch, batch) for batch in deviations)
    return float(square_sum + (size - len(values)) * mean**2) / size


def _make_csr(X: Rows) -> Any:
    """Return `X` in the sparse container that scikit-learn's configuration selects."""
    return sparse.csr_array(X) if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix(X)
