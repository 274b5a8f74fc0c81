"""`DGTClassifier`, the scikit-learn interface of dgt's learners."""

import os
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from dgt.data.dataset import Dataset
from dgt.learners.settings import Settings
from dgt.predictor.predictor import check_threshold
from dgt.predictor.preparation import prepare_dataset
from dgt.predictor.time_order import TIME_REASON
from dgt.predictor.training import DEFAULT_METHOD, TrainingJob
from dgt.readers.arrays import from_arrays
from dgt.runtime.errors import UsageError, warn
from dgt.runtime.resources import Resources
from dgt.runtime.threads import count_available_cores


class DGTClassifier(ClassifierMixin, BaseEstimator):
    """A kernel SVM that encodes its features and selects its own hyperparameters.

    Takes arrays, sparse matrices and DataFrames, with text columns, dates and missing values.

    Parameters
    ----------
    method : str, default="auto"
        Any method of `dgt run`. "smo" with numbers for `gamma` and `C` and `scale=None` is a plain SVM.
    kernel : {"rbf", "laplacian", "absdiff", "sentropic"} or None, default=None
        None lets the method choose.
    gamma : float or None, default=None
    C : float, "grid" or None, default=None
    scale : "standard" or None, default="standard"
        Whether columns are z-scored.
    engine : {"native", "libsvm"}, default="native"
    class_weight : "balanced", dict or None, default=None
    probability : bool, default=False
        Calibrate `predict_proba` on held-out rows. It costs up to four more fits. With more than two
        classes, `predict` then returns the most probable class.
    threshold : float or None, default=None
        With two classes, predict `classes_[1]` where its probability is at least this. None keeps the
        method's own decision boundary.
    metric : str, default="kappa"
        What the threshold and the selection of "auto" optimise: "kappa", "accuracy", "balanced_accuracy",
        "f1_macro", "auc" or "log_loss".
    time_budget : float or None, default=None
        The seconds that "auto" plans for.
    n_jobs : int or None, default=-1
        Threads; -1 is every core and None is one.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    kernel_, gamma_, C_ : what the method chose
    threshold_ : float or None
        The threshold in use; None with more than two classes, or for a model that is not calibrated.
    model_ : the fitted model, as `dgt.load_model` returns it
    n_features_in_, feature_names_in_ : as in scikit-learn
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        kernel: str | None = None,
        gamma: float | None = None,
        C: float | str | None = None,
        scale: str | None = "standard",
        engine: str = "native",
        class_weight: str | Mapping[Any, float] | None = None,
        probability: bool = False,
        threshold: float | None = None,
        metric: str = "kappa",
        time_budget: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.kernel = kernel
        self.gamma = gamma
        self.C = C
        self.scale = scale
        self.engine = engine
        self.class_weight = class_weight
        self.probability = probability
        self.threshold = threshold
        self.metric = metric
        self.time_budget = time_budget
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Train on `X` and `y`. Rows that share a value of `groups` stay on one side of every split."""
        X = _validate_features(X)
        validate_data(self, X, y, skip_check_array=True)
        y = _validate_labels(y)
        classes = np.unique(y)
        dataset = from_arrays(X, y, groups, sample_weight, infer_group=True)
        prepared = prepare_dataset(dataset, is_file=False)
        _warn_about_time_columns(prepared.dataset)
        class_codes = {name: code for code, name in enumerate(dataset.classes)}
        self._class_codes = np.array([class_codes[str(label)] for label in classes])
        threshold = (
            None
            if self.threshold is None
            else self._orient_threshold(check_threshold(self.threshold, len(classes)))
        )
        job = TrainingJob(
            prepared.dataset,
            prepared.profile,
            self.method,
            self._build_settings(classes),
            self._draw_seed(),
            self._build_resources(),
            threshold,
        )
        self.model_ = job.fit(self.probability)
        self.classes_ = classes
        self.kernel_, self.gamma_, self.C_ = (self.model_.about[key] for key in ("kernel", "gamma", "C"))
        self.threshold_ = self.threshold or self._orient_threshold(self.model_.threshold_)
        if not self.model_.about["converged"]:
            warn("the solver stopped at its iteration limit; try a smaller C, or scale the features")
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        labels = self.classes_[self._class_codes.argsort()]
        return np.asarray(labels[self._map_rows(self.model_.predict_codes, X)])

    def decision_function(self, X: Any) -> np.ndarray:
        """Return a score for each class or, with two classes, one that is positive for `classes_[1]`."""
        check_is_fitted(self)
        scores = self._map_rows(self.model_.compute_scores, X)
        if scores.ndim == 1:
            return -scores if self._class_codes[0] else scores
        return scores[:, self._class_codes]

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated probabilities of shape (n_samples, n_classes). Requires `probability=True`."""
        check_is_fitted(self)
        return self._map_rows(self.model_.compute_probabilities, X)[:, self._class_codes]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file for `dgt predict` and `dgt.load_model`."""
        check_is_fitted(self)
        self.model_.save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _map_rows(self, function: Callable[..., np.ndarray], X: Any) -> np.ndarray:
        X = _validate_features(X)
        schema = self.model_.schema
        if hasattr(self, "feature_names_in_") or (schema and schema.has_header and hasattr(X, "columns")):
            has_expected_columns = hasattr(X, "columns")  # the model then finds its columns by name
        else:
            has_expected_columns = _is_plain_array(X) and X.shape[1] == self.n_features_in_
        if not has_expected_columns:
            validate_data(self, X, reset=False, skip_check_array=True)
        return self.model_.map_rows(function, X, self._build_resources())

    def _orient_threshold(self, threshold: float | None) -> float | None:
        """Convert between the threshold of `classes_[1]` and that of the model's second class.

        They differ for labels such as "10" and "2", which the model orders by value.
        """
        return 1 - threshold if threshold and self._class_codes[0] else threshold

    def _build_settings(self, classes: np.ndarray) -> Settings:
        weights = self.class_weight
        if isinstance(weights, Mapping):  # its keys are labels, and 1 is the label 1.0
            names = {label: str(label) for label in classes}
            weights = {names.get(label, str(label)): weight for label, weight in weights.items()}
        values = {
            key: getattr(self, key)
            for key in ("engine", "kernel", "gamma", "C", "scale", "metric", "time_budget")
        }
        return Settings(**values, class_weight=weights)

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, Integral) and int(self.random_state) >= 0:
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _build_resources(self) -> Resources:
        jobs = 1 if self.n_jobs is None else self.n_jobs
        if not isinstance(jobs, Integral) or jobs == 0:
            raise UsageError(f"n_jobs must be None or an integer other than 0, not {jobs!r}")
        return Resources(threads=int(jobs) if jobs > 0 else max(1, count_available_cores() + 1 + jobs))


def _warn_about_time_columns(dataset: Dataset) -> None:
    for name, reason in dataset.schema.excluded_columns.items() if dataset.schema else ():
        if reason == TIME_REASON:
            warn(f"X: column {name!r} is not a feature, because {reason}; convert it to numbers to keep it")


def _is_plain_array(X: Any) -> bool:
    """Return whether `X` can skip scikit-learn's validation, which takes longer than a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _validate_labels(y: Any) -> np.ndarray:
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise UsageError(f"y is masked at index {np.ma.getmaskarray(y).argmax()}; every row requires a label")
    if hasattr(y, "hasnans") and not y.hasnans:  # scikit-learn would convert nullable integers to floats
        y = np.asarray(y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"):
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
    return y


def _validate_features(X: Any) -> Any:
    """Return `X` after scikit-learn's shape validation. A DataFrame keeps its types, an array its mask."""
    if _is_plain_array(X) or hasattr(X, "columns") or (isinstance(X, np.ma.MaskedArray) and X.ndim == 2):
        return X
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
