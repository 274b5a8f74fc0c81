"""The adapter from any object with a `predict` method, such as a scikit-learn classifier, to `Model`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dgt.data.rows import Rows
from dgt.models.base import Model, ModelSummary
from dgt.runtime.errors import DgtError
from dgt.runtime.resources import Resources

_MIN_PROBABILITY = 1e-3  # keeps the logarithm of a probability of 0 finite


@dataclass(frozen=True, eq=False)
class ExternalModel(Model):
    estimator: Any  # predicts class codes
    classes: np.ndarray
    class_count: int  # of the data set; `classes` lacks those that the training rows lack

    @property
    def has_scores(self) -> bool:
        is_pairwise = getattr(self.estimator, "decision_function_shape", None) == "ovo"
        has_class_scores = hasattr(self.estimator, "decision_function") and not (
            is_pairwise and len(self.classes) > 2
        )
        return has_class_scores or hasattr(self.estimator, "predict_proba")

    def predict(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        codes = np.asarray(self.estimator.predict(X))
        if codes.shape != (X.shape[0],) or not np.isin(codes, range(self.class_count)).all():
            raise DgtError(
                f"the model's predict must give each row one class code, 0 to {self.class_count - 1}"
            )
        return codes.astype(np.intp)

    def compute_scores(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        """Return the estimator's decision function, else its log probabilities, else one-hot predictions."""
        is_pairwise = getattr(self.estimator, "decision_function_shape", None) == "ovo"
        if hasattr(self.estimator, "decision_function") and not (is_pairwise and len(self.classes) > 2):
            values = np.asarray(self.estimator.decision_function(X), np.float64)
            scores = np.column_stack([-values, values]) if values.ndim == 1 else values
            return self._align_columns(scores, scores.min(initial=0) - 1)
        probabilities = self.compute_probabilities(X)
        if probabilities is not None:
            return np.asarray(np.log(probabilities + _MIN_PROBABILITY))
        return np.asarray(self.predict(X)[:, None] == self.classes, np.float64)

    def compute_probabilities(self, X: Rows, resources: Resources | None = None) -> np.ndarray | None:
        if not hasattr(self.estimator, "predict_proba"):
            return None
        return self._align_columns(np.asarray(self.estimator.predict_proba(X), np.float64), 0.0)

    def predict_from_probabilities(
        self, X: Rows, probabilities: np.ndarray, resources: Resources | None = None
    ) -> np.ndarray:
        return self.predict(X)

    def get_summary(self) -> ModelSummary:
        return ModelSummary(
            converged=bool(getattr(self.estimator, "converged", not self._reached_max_iter()))
        )

    def _reached_max_iter(self) -> bool:
        """Return True if a scikit-learn solver stopped at `max_iter`. In boosting it counts trees."""
        max_iter = getattr(self.estimator, "max_iter", None)
        if not isinstance(max_iter, int) or hasattr(self.estimator, "n_trees_per_iteration_"):
            return False
        return bool(0 < max_iter <= np.max(getattr(self.estimator, "n_iter_", 0)))

    def check_serializable(self) -> None:
        raise DgtError(
            f"the method's model is a {type(self.estimator).__name__}, which cannot be saved without pickle; "
            "use the method with `dgt run`, or with DGTClassifier in Python"
        )

    def _align_columns(self, values: np.ndarray, fill_value: float) -> np.ndarray:
        """Reorder `values`, whose columns follow the estimator's `classes_`, to follow `classes`."""
        aligned = np.full((len(values), self.class_count), fill_value)
        aligned[:, np.asarray(getattr(self.estimator, "classes_", self.classes), np.intp)] = values
        return aligned[:, self.classes]


def adapt_model(model: Any, y: np.ndarray, class_count: int) -> Model:
    """Return what a method returned as a `Model`. `y` holds the class codes of its training rows."""
    if isinstance(model, Model):
        return model
    if not callable(getattr(model, "predict", None)):
        raise DgtError(f"a method must return a model with a predict method; got {type(model).__name__}")
    return ExternalModel(model, np.unique(y), class_count)
