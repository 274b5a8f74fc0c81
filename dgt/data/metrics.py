"""Classification metrics and their registry.

A confusion matrix is true class by predicted class, as an array or as nested lists. NumPy is imported inside
the functions that need it, because `dgt table` imports this module and must start without it.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from dgt.runtime.errors import make_unknown_name_error

if TYPE_CHECKING:
    from numpy import ndarray


@dataclass(frozen=True)
class Metric:
    """A measure of predictions. Its value is NaN where it is undefined.

    `function` takes a confusion matrix if `requires` is "confusion". Otherwise it takes `y_true`, an array of
    shape (rows, classes) and optional row weights.
    """

    name: str
    title: str
    function: Callable[..., float]
    requires: Literal["confusion", "scores", "probabilities"] = "confusion"
    greater_is_better: bool = True
    is_percentage: bool = True  # whether tables multiply it by 100

    @property
    def needs_scores(self) -> bool:
        return self.requires != "confusion"

    @property
    def sign(self) -> int:
        """The factor that makes a greater value better."""
        return 1 if self.greater_is_better else -1

    def compute(
        self,
        y_true: "ndarray",
        y_predicted: "ndarray",
        class_count: int,
        *,
        scores: "ndarray | None" = None,
        probabilities: "ndarray | None" = None,
        weights: "ndarray | None" = None,
    ) -> float:
        """Return the metric of the class codes `y_predicted`, or NaN if an array that it requires is None.

        `scores` and `probabilities` have shape (rows, class_count). `scores` defaults to `probabilities`.
        """
        if not self.needs_scores:
            return self.function(compute_confusion_matrix(y_true, y_predicted, class_count, weights))
        values = scores if self.requires == "scores" and scores is not None else probabilities
        return math.nan if values is None else self.function(y_true, values, weights)


class _Margins(NamedTuple):
    """Per-class sums of a confusion matrix, as Python numbers so that integer arithmetic is exact."""

    correct: list[float]
    actual: list[float]
    predicted: list[float]


def _sum_margins(confusion: Any) -> _Margins:
    if hasattr(confusion, "diagonal"):
        sums = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
        return _Margins(*(values.tolist() for values in sums))
    return _Margins(
        [row[index] for index, row in enumerate(confusion)],
        [sum(row) for row in confusion],
        [sum(column) for column in zip(*confusion, strict=True)],
    )


def _compute_ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


def _compute_mean(values: list[float]) -> float:
    return _compute_ratio(math.fsum(values), len(values))


def compute_confusion_matrix(
    y_true: "ndarray", y_predicted: "ndarray", class_count: int, weights: "ndarray | None" = None
) -> "ndarray":
    """Return the row counts, or the sums of `weights`, for class codes in `range(class_count)`."""
    import numpy as np

    flat_indices = y_true.astype(np.intp) * class_count + y_predicted
    return np.bincount(flat_indices, weights, class_count**2).reshape(class_count, class_count)


def compute_accuracy(confusion: Any) -> float:
    """Return the fraction of rows on the diagonal of `confusion`."""
    margins = _sum_margins(confusion)
    return _compute_ratio(sum(margins.correct), sum(margins.actual))


def compute_kappa(confusion: Any, undefined: float = 0.0) -> float:
    """Return Cohen's kappa of `confusion`, or `undefined` if all labels and predictions are one class.

    The only division is the last operation, so equal kappas compare equal in a search.
    """
    margins = _sum_margins(confusion)
    total = sum(margins.actual)
    chance_agreement = sum(a * p for a, p in zip(margins.actual, margins.predicted, strict=True))
    denominator = total * sum(margins.predicted) - chance_agreement
    return (total * sum(margins.correct) - chance_agreement) / denominator if denominator else undefined


def compute_label_kappa(y_true: "ndarray", y_predicted: "ndarray") -> float:
    """Return Cohen's kappa of two arrays of class codes, or 0 where it is undefined."""
    class_count = 1 + int(max(y_true.max(initial=0), y_predicted.max(initial=0)))
    return compute_kappa(compute_confusion_matrix(y_true, y_predicted, class_count))


def compute_recall(confusion: Any) -> list[float]:
    """Return TP / (TP + FN) of each class, or NaN for a class with no rows."""
    margins = _sum_margins(confusion)
    return list(map(_compute_ratio, margins.correct, margins.actual))


def compute_precision(confusion: Any) -> list[float]:
    """Return TP / (TP + FP) of each class, or NaN for a class that was never predicted."""
    margins = _sum_margins(confusion)
    return list(map(_compute_ratio, margins.correct, margins.predicted))


def compute_specificity(confusion: Any) -> list[float]:
    """Return TN / (TN + FP) of each class, or NaN for a class that holds every row."""
    margins = _sum_margins(confusion)
    total = sum(margins.actual)
    return [
        1 - _compute_ratio(predicted - correct, total - actual)
        for correct, actual, predicted in zip(*margins, strict=True)
    ]


def compute_balanced_accuracy(confusion: Any) -> float:
    """Return the mean recall of the classes that have rows."""
    return _compute_mean([recall for recall in compute_recall(confusion) if not math.isnan(recall)])


def compute_macro_f1(confusion: Any) -> float:
    """Return the mean F1 score of the classes that occur as a label or as a prediction."""
    counts = zip(*_sum_margins(confusion), strict=True)
    return _compute_mean(
        [2 * correct / (actual + predicted) for correct, actual, predicted in counts if actual + predicted]
    )


def compute_auc(y_true: "ndarray", scores: "ndarray", weights: "ndarray | None" = None) -> float:
    """Return the area under the ROC curve of `scores`, or NaN if `y_true` holds one class.

    With more than two columns it is the one-vs-rest mean over the classes that occur in `y_true`.
    """
    import numpy as np

    weights = np.ones(len(y_true)) if weights is None else weights
    present_codes = np.flatnonzero(np.bincount(y_true, weights))
    if len(present_codes) < 2:
        return math.nan
    positive_codes = [1] if scores.shape[1] == 2 else present_codes
    return _compute_mean([_compute_binary_auc(y_true == k, scores[:, k], weights) for k in positive_codes])


def _compute_binary_auc(is_positive: "ndarray", scores: "ndarray", weights: "ndarray") -> float:
    """Return the probability that a positive row scores above a negative one. A tie counts as one half."""
    import numpy as np

    score_ranks = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(score_ranks, weights * is_positive)
    negatives = np.bincount(score_ranks, weights * ~is_positive)
    ordered_pairs = (positives * (negatives.cumsum() - negatives / 2)).sum()
    return float(ordered_pairs / (positives.sum() * negatives.sum()))


def compute_log_loss(y_true: "ndarray", probabilities: "ndarray", weights: "ndarray | None" = None) -> float:
    """Return the mean negative log probability of `y_true`, clipped at float64 epsilon as in scikit-learn."""
    import numpy as np

    epsilon = sys.float_info.epsilon
    likelihoods = probabilities[np.arange(len(y_true)), y_true].astype(np.float64)
    return float(np.average(-np.log(likelihoods.clip(epsilon, 1 - epsilon)), weights=weights))


METRICS = {
    metric.name: metric
    for metric in [
        Metric("kappa", "kappa", lambda confusion: compute_kappa(confusion, undefined=math.nan)),
        Metric("accuracy", "accuracy", compute_accuracy),
        Metric("balanced_accuracy", "balanced accuracy", compute_balanced_accuracy),
        Metric("f1_macro", "macro F1", compute_macro_f1),
        Metric("auc", "AUC", compute_auc, "scores"),
        Metric(
            "log_loss",
            "log loss",
            compute_log_loss,
            "probabilities",
            greater_is_better=False,
            is_percentage=False,
        ),
    ]
}


def get_metric(name: str) -> Metric:
    """Return the metric registered as `name`, or raise a `UsageError` that suggests a registered name."""
    if name not in METRICS:
        raise make_unknown_name_error("metric", name, METRICS)
    return METRICS[name]
