"""A model with probabilities: pairwise sigmoids on another model's decision values, and their coupling."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from dgt.data.rows import Rows
from dgt.data.table import iterate_block_slices
from dgt.models.base import Arrays, Model, ModelSummary, RbfExpansion
from dgt.models.pairs import ClassPairs
from dgt.models.registry import deserialize_model, serialize_model
from dgt.runtime.resources import Resources

_MAX_LOG_ODDS = 30.0  # of a threshold, which must stay below 1 in float64


@dataclass(frozen=True, eq=False)
class CalibratedModel(Model):
    """The label is the pairwise vote of `base` after `offsets` are added to its decision values.

    With two classes the offset makes that label p >= `threshold`. With more, the offsets make each pair vote
    for its more probable class, and the label is the most probable class.
    """

    kind: ClassVar[str] = "calibrated"
    is_calibrated: ClassVar[bool] = True
    base: Model
    classes: np.ndarray
    sigmoids: np.ndarray  # (pairs, 2): slope and intercept of the log odds of the pair's first class
    offsets: np.ndarray
    threshold: float | None
    # True for a multi-class model of file format 1 or 2, whose labels are the votes without offsets.
    has_uncalibrated_labels: bool = False

    def __post_init__(self) -> None:
        pair_count = len(ClassPairs(len(self.classes)))
        if self.sigmoids.shape != (pair_count, 2) or self.offsets.shape != (pair_count,):
            raise ValueError(f"expected a sigmoid and an offset for each of {pair_count} class pairs")

    @classmethod
    def from_sigmoids(cls, base: Model, sigmoids: np.ndarray) -> "CalibratedModel":
        """Calibrate `base`. A binary model keeps its labels: the threshold is p at its decision boundary."""
        if len(base.classes) > 2:
            return cls(base, base.classes, sigmoids, sigmoids[:, 1] / sigmoids[:, 0], None)
        # A threshold of four significant digits prints exactly; the intercept absorbs the rounding.
        threshold = compute_boundary_probability(sigmoids)
        threshold = round(threshold, 3 - math.floor(math.log10(min(threshold, 1 - threshold))))
        sigmoids = np.array([[sigmoids[0, 0], -_compute_logit(threshold)]])
        return cls(base, base.classes, sigmoids, np.zeros(1), threshold)

    def predict(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        if not self.offsets.any():
            return self.base.predict(X, resources)
        return self.base.predict_with_offsets(X, self.offsets, resources)

    def compute_decision_values(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        return np.asarray(self.base.compute_decision_values(X, resources) + self.offsets)

    def compute_scores(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        return ClassPairs(len(self.classes)).compute_class_scores(self.compute_decision_values(X, resources))

    def compute_probabilities(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        values = self.base.compute_decision_values(X, resources)
        log_odds = values * self.sigmoids[:, 0] + self.sigmoids[:, 1]
        pairs = ClassPairs(len(self.classes))
        couple = _couple_by_sum if self.has_uncalibrated_labels else _couple_by_minimum
        odds = np.empty((len(values), len(self.classes)))
        for rows in iterate_block_slices(len(values), len(self.classes) ** 2, 2**17):
            odds[rows] = couple(log_odds[rows], pairs)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def predict_from_probabilities(
        self, X: Rows, probabilities: np.ndarray, resources: Resources | None = None
    ) -> np.ndarray:
        if self.has_uncalibrated_labels:
            return self.predict(X, resources)
        return super().predict_from_probabilities(X, probabilities)

    def get_threshold(self) -> float | None:
        return self.threshold

    def with_threshold(self, threshold: float) -> "CalibratedModel":
        offsets = (self.sigmoids[:, 1] + _compute_logit(threshold)) / self.sigmoids[:, 0]
        return replace(self, offsets=offsets, threshold=threshold)

    def get_summary(self) -> ModelSummary:
        return self.base.get_summary()

    def get_rbf_expansion(self) -> RbfExpansion | None:
        expansion = self.base.get_rbf_expansion()
        return expansion and expansion._replace(bias=expansion.bias + self.offsets)

    def check_serializable(self) -> None:
        self.base.check_serializable()

    def to_arrays(self) -> Arrays:
        return serialize_model(self.base, "base") | {
            "sigmoids": self.sigmoids,
            "offsets": self.offsets,
            "threshold": np.asarray(self.threshold or np.nan),
            "uncalibrated_labels": np.asarray(self.has_uncalibrated_labels),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "CalibratedModel":
        base = deserialize_model(arrays, "base")
        sigmoids, offsets = arrays["sigmoids"], arrays["offsets"]
        threshold = float(arrays["threshold"]) if len(base.classes) == 2 else None
        return cls(base, base.classes, sigmoids, offsets, threshold, bool(arrays["uncalibrated_labels"]))


def compute_boundary_probability(sigmoids: np.ndarray) -> float:
    """Return the second class's probability where the decision value of a binary model is 0."""
    return 1 / (1 + math.exp(np.clip(sigmoids[0, 1], -_MAX_LOG_ODDS, _MAX_LOG_ODDS)))


def _compute_logit(probability: float) -> float:
    return math.log(probability) - math.log1p(-probability)


def _couple_by_minimum(log_odds: np.ndarray, pairs: ClassPairs) -> np.ndarray:
    """Return each class's odds against the most probable class, from pairwise `log_odds` (rows, pairs).

    If the pairwise odds come from one distribution p, a class's lowest odds are p_i / max(p). Where they form
    a cycle, no class has odds of 1, and the class that wins most pairs is taken as the reference.
    """
    lowest = pairs.reduce_by_class(np.minimum, log_odds)
    lowest[np.arange(len(lowest)), pairs.count_votes(log_odds).argmax(axis=1)] = 0
    return np.asarray(np.exp(lowest))


def _couple_by_sum(log_odds: np.ndarray, pairs: ClassPairs) -> np.ndarray:
    """Return p_i = 1 / sum over j of (p_j / p_i), the coupling of model file formats 1 and 2."""
    return np.asarray(1 / np.exp(-np.clip(pairs.build_pairwise_matrix(log_odds), -500, 500)).sum(axis=2))
