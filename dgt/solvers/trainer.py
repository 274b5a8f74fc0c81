"""Training of one-vs-one C-SVC models, with either engine.

Each class pair is one `DualProblem` with a linear term of 1 and an equality constant of 0 (Cortes and Vapnik,
"Support-Vector Networks", 1995). Its two groups are the rows of its two classes.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from dgt.data.rows import Rows, as_sparse, get_stored_values, is_sparse
from dgt.kernels.definitions import Kernel
from dgt.models.expansion import KernelExpansion
from dgt.models.pairs import ClassPairs
from dgt.models.path import RegularizationPath
from dgt.models.svm import SVM
from dgt.runtime.errors import DgtError, UsageError, make_unknown_name_error
from dgt.runtime.memory import MB, MemoryBudget
from dgt.runtime.resources import Resources
from dgt.runtime.threads import serial_blas
from dgt.solvers.problem import DualProblem, Engine, WarmStart

ENGINES = ("libsvm", "native")
MAX_MAGNITUDE = 1e150  # the square of a feature must not overflow

Score = TypeVar("Score")


class ValidatedLabels(NamedTuple):
    weights: np.ndarray  # of each row
    classes: np.ndarray  # the class codes with a positive total weight


def _import_engine(name: str) -> type[Engine]:
    if name == "libsvm":
        from dgt.solvers.libsvm.engine import LibsvmEngine

        return LibsvmEngine
    if name == "native":
        from dgt.solvers.native.engine import NativeEngine

        return NativeEngine
    raise make_unknown_name_error("engine", name, ENGINES)


def validate_training_rows(X: Rows, y: np.ndarray, weights: np.ndarray | None) -> ValidatedLabels:
    """Raise `DgtError` unless an SVM can be trained on `X`, `y` and `weights`. Engines validate nothing."""
    weights = np.ones(len(y)) if weights is None else np.array(weights, dtype=np.float64)
    if X.ndim != 2 or y.shape != (X.shape[0],) or weights.shape != y.shape:
        raise DgtError(
            "expected X of shape (n_samples, n_features), and y and sample_weight of shape (n_samples,); "
            f"got {X.shape}, {y.shape} and {weights.shape}"
        )
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        index = is_valid.argmin()
        raise DgtError(f"sample_weight must be finite and >= 0; got {weights[index]} at index {index}")
    classes = np.flatnonzero(np.bincount(y, weights))
    if len(classes) < 2:
        raise DgtError(
            "the training rows contain only one class with a positive weight; an SVM requires at least 2"
        )
    if not X.shape[1]:
        raise DgtError(f"X must have at least 1 feature; got shape {X.shape}")
    values = get_stored_values(X)
    if not (values.min(initial=0) > -MAX_MAGNITUDE and values.max(initial=0) < MAX_MAGNITUDE):
        index = (np.abs(values) < MAX_MAGNITUDE).argmin()
        row, column = (
            (X.tocoo().row[index], X.tocoo().col[index]) if is_sparse(X) else divmod(index, X.shape[1])
        )
        raise DgtError(
            f"X must be finite with magnitude below {MAX_MAGNITUDE:g}; "
            f"got {values.flat[index]} at row {row}, column {column}"
        )
    return ValidatedLabels(weights, classes)


def build_classification_problem(
    X: Rows, class_indices: np.ndarray, weights: np.ndarray, class_count: int, tol: float
) -> DualProblem:
    """Return the problems of all class pairs, in the order of `ClassPairs`. Rows of weight 0 are omitted."""
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(class_indices[rows].astype(np.min_scalar_type(class_count)), kind="stable")]
    group_starts = np.searchsorted(class_indices[rows], np.arange(class_count + 1))
    group_pairs = ClassPairs(class_count).indices
    return DualProblem(X, rows, np.ones(len(rows)), weights[rows], group_starts, group_pairs, tol=tol)


class Trainer:
    """Fits SVMs to the rows `X` with class codes `y`, and prepares those rows once per kernel name."""

    def __init__(
        self,
        engine: str,
        X: Rows,
        y: np.ndarray,
        resources: Resources | None = None,
        weights: np.ndarray | None = None,
        tol: float = 1e-3,
    ) -> None:
        self._engine_type = _import_engine(engine)
        X = as_sparse(X) if is_sparse(X) else np.ascontiguousarray(X, dtype=np.float64)
        self._y = np.asarray(y)
        weights, self._classes = validate_training_rows(X, self._y, weights)
        if not 0 < tol < math.inf:
            raise UsageError(f"tol must be a positive number; got {tol}")
        class_indices = np.searchsorted(self._classes, self._y)
        self._problem = build_classification_problem(
            X, class_indices, weights, len(self._classes), float(tol)
        )
        self._resources = resources or Resources()
        self._engines: dict[str, Engine] = {}

    def fit(self, kernel: Kernel, C: float, start: SVM | None = None) -> SVM:
        """Return the model for `kernel` and `C`. `start` is as for `fit_path`."""
        model: SVM = self.fit_path(kernel, [C], start)[0]
        return model

    def fit_path(self, kernel: Kernel, Cs: Sequence[float], start: SVM | None = None) -> RegularizationPath:
        """Return the models for the ascending `Cs`.

        The native engine is warm-started from `start`, a model of the same classes whose `rows` index `X`.
        """
        warm_start = None if start is None else self._convert_warm_start(start)
        if kernel.name not in self._engines:
            self._engines[kernel.name] = self._engine_type(self._problem, kernel.name, False, self._resources)
        return self._solve_path(self._engines[kernel.name], kernel, Cs, warm_start, self._resources)

    def fit_grid(
        self,
        kernel_name: str,
        gammas: Sequence[float],
        Cs: Sequence[float],
        score_path: Callable[[RegularizationPath], Score],
    ) -> list[Score]:
        """Return `score_path` of the path over `Cs` at each of `gammas`."""
        resources = self._resources.split_threads(len(gammas))

        def score_gamma(gamma: float) -> Score:
            return score_path(self._solve_path(engine, Kernel(kernel_name, gamma), Cs, None, resources))

        with serial_blas:
            engine = self._engine_type(self._problem, kernel_name, len(gammas) > 2, self._resources)
            return self._resources.map(score_gamma, gammas)

    def _convert_warm_start(self, start: SVM) -> WarmStart:
        if not np.array_equal(start.classes, self._classes):
            raise DgtError(f"the warm start must have the classes {self._classes}; got {start.classes}")
        variables = np.full(len(self._y), -1)
        variables[self._problem.rows] = np.arange(len(self._problem.rows))
        return WarmStart(
            start.coef.indptr, variables[start.rows[start.coef.indices]], np.abs(start.coef.data)
        )

    def _solve_path(
        self,
        engine: Engine,
        kernel: Kernel,
        Cs: Sequence[float],
        warm_start: WarmStart | None,
        resources: Resources,
    ) -> RegularizationPath:
        values = np.array(Cs, dtype=np.float64)
        if not (len(values) and values[0] > 0 and values[-1] < math.inf and (np.diff(values) >= 0).all()):
            raise UsageError(f"the values of C must be positive, finite and ascending; got {list(Cs)}")
        with serial_blas:
            solutions = engine.solve_path(kernel, values, warm_start, resources)
        count = 1 + np.count_nonzero((solutions.spans[1:] != solutions.spans[:-1]).any(axis=(1, 2)))
        expansion = KernelExpansion(
            solutions.spans[:count], solutions.rows, solutions.coef, solutions.bias[:count]
        )
        gaps, converged = solutions.gaps[:count].max(axis=1), solutions.converged[:count].min(axis=1)
        return RegularizationPath(
            kernel, Cs, self._classes, self._problem.X, self._y, expansion, gaps, converged
        )


@cache
def warm_up(engine: str, kernel_name: str = "rbf") -> None:
    """Import and compile the code that `engine` uses to train and predict, so that timings exclude it."""
    from dgt.kernels.gamma import compute_ideal_kernel_gap

    # One large and one small class pair, which need Newton steps, the row cache and float64 blocks.
    y = np.repeat([0, 1, 2], [1200, 60, 4] if engine == "native" else 4)
    X = np.random.default_rng(0).random((len(y), 2))
    compute_ideal_kernel_gap(X[-8:], y[-8:], kernel_name, [1.0])
    trainer = Trainer(engine, X, y, Resources(threads=1))
    for gamma, Cs in ((1.0, [1.0, 1e4]), (1e6, [1e-2])):
        model = trainer.fit_path(Kernel(kernel_name, gamma), Cs)[0]
        model.predict(X[:8])
    trainer.fit(model.kernel, model.C, start=model)
    if engine == "native":  # a budget too small to cache the rows
        Trainer(engine, X, y, Resources(1, MemoryBudget(MB))).fit(Kernel(kernel_name, 1.0), 1e-2)
