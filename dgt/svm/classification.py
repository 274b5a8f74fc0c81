"""One-vs-one C-support vector classification. `dgt.solvers.trainer` states its dual problem."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state, deprecated
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from dgt.data.rows import Rows
from dgt.kernels.definitions import KERNELS, Kernel
from dgt.kernels.gamma import compute_closed_form_gamma
from dgt.models.expansion import KernelExpansion
from dgt.models.pairs import ClassPairs
from dgt.models.sigmoids import concatenate_calibration_data, extract_calibration_data, fit_sigmoids
from dgt.solvers.problem import DualSolutions
from dgt.solvers.trainer import build_classification_problem
from dgt.svm.base import BaseSVM
from dgt.svm.decision import DecisionFunctions
from dgt.svm.probability import couple_probabilities
from dgt.svm.validation import InvalidParameterError, validate_targets

CALIBRATION_FOLD_COUNT = 5


class PairwiseModel(NamedTuple):
    solutions: DualSolutions
    support: np.ndarray  # row indices, ordered by class
    dual_coef: np.ndarray
    class_sizes: np.ndarray


def _has_probabilities(estimator: "SVC") -> bool:
    if estimator.probability == "deprecated" or not estimator.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, BaseSVM):
    """C-support vector classification, with the parameters and attributes of `sklearn.svm.SVC`.

    Only the differences are listed here. `X` is not scaled, and no parameter is tuned.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        Also "laplacian", "absdiff" and "sentropic".
    gamma : float, "scale", "auto" or "direct", default="scale"
        "direct" is `dgt.direct_gamma(X, y, kernel)`, for "rbf" and the three kernels above.
    shrinking : bool, default=True
        Has no effect: the solver shrinks a problem whenever that is faster.
    cache_size : float, default=200
        The memory budget in MB, if it exceeds dgt's default.
    max_iter : int, default=-1
        The limit on SMO and Newton steps for each class pair, or -1 for none.
    n_jobs : int or None, default=-1
        The number of threads, as in joblib. It changes no result.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: Any = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: Any = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def predict(self, X: Any) -> np.ndarray:
        """Return the class label of each row of `X`."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        breaks_ties = self.break_ties and len(getattr(self, "classes_", ())) > 2
        indices = self.decision_function(X).argmax(axis=1) if breaks_ties else self._predict_classes(X)
        return np.asarray(self.classes_.take(indices))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the decision values of `X`: one per row for 2 classes, else one per class or per pair.

        With `decision_function_shape="ovr"`, a class has its vote count plus a confidence within 1/3 of 0.
        """
        values, class_count = self._compute_values(X), len(self.classes_)
        if class_count == 2:
            return -values[:, 0]
        if self.decision_function_shape == "ovo":
            return values
        pairs = ClassPairs(class_count)
        confidences = pairs.reduce_by_class(np.add, values)
        # Here scikit-learn counts a value of exactly 0 for the first class.
        return np.asarray(pairs.count_votes(values >= 0) + confidences / (3 * (np.abs(confidences) + 1)))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities of `X`, with shape (n_samples, n_classes)."""
        values = self._compute_values(X)
        if not len(self._sigmoids):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return couple_probabilities(values * self._sigmoids[:, 0] + self._sigmoids[:, 1], len(self.classes_))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the natural logarithm of `predict_proba(X)`."""
        return np.asarray(np.log(self.predict_proba(X)))

    @deprecated("Attribute `probA_` was deprecated in version 1.9 of scikit-learn.")  # type: ignore[prop-decorator]
    @property
    def probA_(self) -> np.ndarray:
        """A in each pair's probability of its first class, 1 / (1 + exp(A * value + B))."""
        return -self._sigmoids[:, 0]

    @deprecated("Attribute `probB_` was deprecated in version 1.9 of scikit-learn.")  # type: ignore[prop-decorator]
    @property
    def probB_(self) -> np.ndarray:
        """B in the formula of `probA_`."""
        return -self._sigmoids[:, 1]

    def _get_sign(self) -> float:
        return -1.0 if len(self.classes_) == 2 else 1.0

    def _validate_targets(self, y: Any, row_count: int) -> np.ndarray:
        y = validate_targets(self, y, row_count)
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        classes, class_indices = np.unique(y, return_inverse=True)
        if y.dtype.kind in "biu" and 2 * len(classes) > len(y):  # warns of a probable regression target
            check_classification_targets(y)
        if len(classes) < 2:
            raise ValueError(f"The number of classes has to be greater than one; got {len(classes)} class")
        self.class_weight_ = np.ones(len(classes))
        if self.class_weight is not None:
            self.class_weight_ = compute_class_weight(self.class_weight, classes=classes, y=y)
        if not (np.isfinite(self.class_weight_) & (self.class_weight_ >= 0)).all():
            raise ValueError(f"class_weight must be finite and >= 0; got {self.class_weight}")
        self.classes_ = classes
        return class_indices

    def _compute_direct_gamma(self, X: Rows, targets: np.ndarray) -> float:
        if self.kernel not in KERNELS:
            raise InvalidParameterError(
                f"gamma='direct' requires a kernel among {KERNELS}; got {self.kernel!r}"
            )
        return compute_closed_form_gamma(X, targets, self.kernel)

    def _fit_rows(self, X: Rows, targets: np.ndarray, weights: np.ndarray) -> None:
        if self.probability != "deprecated":
            warnings.warn(
                "The `probability` parameter was deprecated in 1.9 and will be removed in version 1.11 "
                "of scikit-learn. "
                "Use `CalibratedClassifierCV(SVC(), ensemble=False)` instead of `SVC(probability=True)`",
                FutureWarning,
                stacklevel=3,
            )
        class_weighted = weights * self.class_weight_[targets]
        if np.count_nonzero(np.bincount(targets, class_weighted)) < 2:
            raise ValueError("Invalid input - all samples with positive weights belong to the same class.")
        self._store_model(X, *self._solve_pairs(X, targets, class_weighted))
        self._sigmoids = np.empty((0, 2))
        if self.probability and self.probability != "deprecated":
            self._sigmoids = self._fit_sigmoids(X, targets, weights)

    def _solve_pairs(self, X: Rows, targets: np.ndarray, weights: np.ndarray) -> PairwiseModel:
        class_count = len(self.classes_)
        problem = build_classification_problem(X, targets, weights, class_count, self.tol)
        solutions = self._solve_problem(problem, self.C)
        expansion = KernelExpansion(solutions.spans, solutions.rows, solutions.coef, solutions.bias)
        spans, rows, coef, _ = expansion.select_model(-1) if len(solutions.bias) > 1 else expansion
        support = np.flatnonzero(np.bincount(rows))
        support = support[np.argsort(targets[support], kind="stable")]
        columns = np.empty(len(targets), np.intp)
        columns[support] = np.arange(len(support))
        # In the pair (i, j), LibSVM stores class i's coefficients in row j - 1 and class j's in row i.
        first, second = np.repeat(problem.group_pairs, spans[0, :, 1] - spans[0, :, 0], axis=0).T
        dual_coef = np.zeros((class_count - 1, len(support)))
        dual_coef[np.where(coef > 0, second - 1, first), columns[rows]] = coef
        return PairwiseModel(
            solutions, support, dual_coef, np.bincount(targets[support], minlength=class_count)
        )

    def _fit_sigmoids(self, X: Rows, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each pair's Platt sigmoid, fitted to decision values from stratified cross-validation."""
        kernel, class_count, blocks = Kernel(*self._kernel_arguments), len(self.classes_), []
        order = check_random_state(self.random_state).permutation(np.flatnonzero(weights))
        order = order[np.argsort(targets[order], kind="stable")]
        for fold in range(min(CALIBRATION_FOLD_COUNT, len(order))):
            rows, fold_weights = order[fold::CALIBRATION_FOLD_COUNT], weights * self.class_weight_[targets]
            fold_weights[rows] = 0
            solutions, support, dual_coef, class_sizes = self._solve_pairs(X, targets, fold_weights)
            vectors = support if kernel.name == "precomputed" else X[support]
            functions = DecisionFunctions(kernel, vectors, dual_coef, class_sizes, solutions.bias[-1])
            values = functions.compute_values(X[rows], self._create_resources())
            blocks.append(
                extract_calibration_data(
                    values, np.arange(class_count), class_count, targets[rows], rows, weights[rows]
                )
            )
        return fit_sigmoids(concatenate_calibration_data(blocks), class_count)
