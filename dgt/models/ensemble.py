"""A stacked model: a softmax over the outputs of a least-squares SVM, an exact SVM, or both."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from dgt.data.rows import Rows
from dgt.data.table import iterate_block_slices
from dgt.models.base import Arrays, Model, ModelSummary
from dgt.models.pairs import ClassPairs
from dgt.models.registry import deserialize_model, serialize_model
from dgt.runtime.resources import Resources

LEAST_SQUARES, SVM_MEMBER = "least_squares", "svm"
FEATURE_COUNTS = {LEAST_SQUARES: 2, SVM_MEMBER: 1}  # by member, in the order of the slopes
_LOG_SOFTNESS = 0.03  # the output below which the soft logarithm departs from the logarithm
_ABSENT_CLASS_MARGIN = -2.0


def compute_regression_features(scores: np.ndarray) -> np.ndarray:
    """Return the least-squares `scores` and their soft logarithm, with shape (2, rows, classes).

    The log probability is nearly linear in the score where classes separate, and in its logarithm elsewhere.
    """
    return np.stack([scores, np.arcsinh(scores / (2 * _LOG_SOFTNESS))])


def compute_margin_features(
    model: Model, X: Rows, classes: np.ndarray, resources: Resources | None
) -> np.ndarray:
    """Return each class's lowest pairwise decision value, capped at 0, with shape (1, rows, classes)."""
    pairs, columns = ClassPairs(len(model.classes)), classes.searchsorted(model.classes)
    margins = np.full((X.shape[0], len(classes)), _ABSENT_CLASS_MARGIN)
    for rows in iterate_block_slices(X.shape[0], pairs.class_count**2):
        values = model.compute_decision_values(X[rows], resources)
        margins[rows, columns] = pairs.reduce_by_class(np.minimum, values)
    return margins[None]


def compute_logits(features: np.ndarray, slopes: np.ndarray, class_coefficients: np.ndarray) -> np.ndarray:
    """Return the logits of `features` (features, rows, classes), with shape (rows, classes).

    The first row of `class_coefficients` holds the intercepts. Further rows, if there are any, are a matrix
    that multiplies the first feature of all classes.
    """
    logits = np.einsum("f,frc->rc", slopes, features) + class_coefficients[0]
    return np.asarray(
        logits + features[0] @ class_coefficients[1:] if len(class_coefficients) > 1 else logits
    )


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Ensemble(Model):
    """The probabilities are the softmax of `compute_logits` of the members' features.

    Two classes are decided by `threshold`. More are decided by the logits plus `decision_offsets`, which are
    0 unless a balanced metric was requested.
    """

    kind: ClassVar[str] = "ensemble"
    is_calibrated: ClassVar[bool] = True
    classes: np.ndarray
    members: dict[str, Model]  # keys of FEATURE_COUNTS, in that order
    slopes: np.ndarray
    class_coefficients: np.ndarray
    decision_offsets: np.ndarray
    threshold: float | None

    def __post_init__(self) -> None:
        slope_count = sum(FEATURE_COUNTS[name] for name in self.members)
        if not slope_count or self.slopes.shape != (slope_count,):
            raise ValueError(f"expected {slope_count} slopes for the members {list(self.members)}")
        class_count = len(self.classes)
        has_valid_shape = self.class_coefficients.shape in ((1, class_count), (1 + class_count, class_count))
        if not has_valid_shape or self.decision_offsets.shape != (class_count,):
            raise ValueError(f"expected coefficients and an offset for each of {class_count} classes")

    def compute_scores(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        logits = self._compute_logits(X, resources)
        if self.threshold is None:
            return np.asarray(logits + self.decision_offsets)
        return np.asarray(logits - np.array([math.log1p(-self.threshold), math.log(self.threshold)]))

    def compute_probabilities(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        return compute_softmax(self._compute_logits(X, resources))

    def predict(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        return self.predict_from_probabilities(X, self.compute_probabilities(X, resources))

    def predict_from_probabilities(
        self, X: Rows, probabilities: np.ndarray, resources: Resources | None = None
    ) -> np.ndarray:
        factors = np.exp(self.decision_offsets) if self.threshold is None else 1.0
        return super().predict_from_probabilities(X, probabilities * factors)

    def get_threshold(self) -> float | None:
        return self.threshold

    def with_threshold(self, threshold: float) -> "Ensemble":
        return replace(self, threshold=threshold)

    def get_summary(self) -> ModelSummary:
        """Report the last member's kernel, gamma and C, and the vectors of all members."""
        summaries = [member.get_summary() for member in self.members.values()]
        return replace(
            summaries[-1],
            support_count=sum(summary.support_count or 0 for summary in summaries),
            members=tuple(self.members),
        )

    def _compute_logits(self, X: Rows, resources: Resources | None) -> np.ndarray:
        features = np.concatenate(
            [
                compute_regression_features(member.compute_scores(X, resources))
                if name == LEAST_SQUARES
                else compute_margin_features(member, X, self.classes, resources)
                for name, member in self.members.items()
            ]
        )
        return compute_logits(features, self.slopes, self.class_coefficients)

    def to_arrays(self) -> Arrays:
        arrays = {
            "slopes": self.slopes,
            "class_coefficients": self.class_coefficients,
            "decision_offsets": self.decision_offsets,
            "threshold": np.asarray(self.threshold or np.nan),
        }
        for name, member in self.members.items():
            arrays |= serialize_model(member, name)
        return arrays | {"classes": self.classes}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Ensemble":
        members = {
            name: deserialize_model(arrays, name) for name in FEATURE_COUNTS if f"{name}.kind" in arrays
        }
        classes = arrays["classes"]
        threshold = float(arrays["threshold"]) if len(classes) == 2 else None
        return cls(
            classes,
            members,
            arrays["slopes"],
            arrays["class_coefficients"],
            arrays["decision_offsets"],
            threshold,
        )
