"""The rule that turns calibrated probabilities into labels."""

import math
from typing import NamedTuple

import numpy as np

from dgt.data.metrics import Metric, get_metric
from dgt.learners.auto.rows import TrainingRows
from dgt.learners.auto.stacking import BALANCED_METRICS, OutOfFold, Stack

THRESHOLD_STEP_COUNT = 20
MIN_THRESHOLD = 1e-6


class Decision(NamedTuple):
    threshold: float | None  # for two classes
    offsets: np.ndarray  # on the logits of more classes


def tune_decision(stack: Stack, data: OutOfFold, rows: TrainingRows, metric: Metric, tunes: bool) -> Decision:
    """Return the rule that is best for `metric`, or the two-class threshold that class weights imply.

    Without a balanced metric, more than two classes are decided by the highest probability.
    """
    class_count, tunes = len(rows.classes), tunes and len(data.y) > 0
    if class_count > 2:
        if tunes and metric.name in BALANCED_METRICS:
            return Decision(
                None, tune_decision_offsets(stack.compute_probabilities(data), data.weights, metric)
            )
        return Decision(None, np.zeros(class_count))
    weights = np.ones(2) if rows.class_weights is None else rows.class_weights
    threshold = round_threshold(weights[0] / weights.sum())
    if tunes and rows.class_weights is None:
        threshold = tune_threshold(stack.compute_probabilities(data), data.weights, metric)
    return Decision(threshold, np.zeros(2))


def tune_threshold(probabilities: np.ndarray, weights: np.ndarray, metric: Metric) -> float:
    """Return the threshold on `probabilities[:, 1]` that maximizes the expected value of `metric`.

    The expectation takes the probabilities as true, so it is less noisy than the metric of the observed
    labels. At the optimum, a row at the threshold adds as much to the metric under either prediction.
    """
    metric = get_metric("kappa") if metric.needs_scores else metric  # no threshold changes such a metric
    masses = probabilities * (weights / weights.sum())[:, None]
    threshold, step = float(masses[:, 1].sum()), 1e-7
    for _ in range(THRESHOLD_STEP_COUNT):
        is_second = probabilities[:, 1] >= threshold
        confusion = masses.T @ np.column_stack([~is_second, is_second]) + 2 * step
        first_gain, second_gain = (
            metric.function(confusion + np.outer(true_class, [-step, step])) - metric.function(confusion)
            for true_class in np.eye(2)
        )
        previous, threshold = threshold, first_gain / (first_gain - second_gain)
        if abs(threshold - previous) < MIN_THRESHOLD:
            break
    return round_threshold(threshold)


def round_threshold(threshold: float) -> float:
    """Return `threshold` inside (0, 1), with four significant digits so that it prints exactly."""
    threshold = min(max(float(threshold), MIN_THRESHOLD), 1 - MIN_THRESHOLD)
    return round(threshold, 3 - math.floor(math.log10(min(threshold, 1 - threshold))))


def tune_decision_offsets(probabilities: np.ndarray, weights: np.ndarray, metric: Metric) -> np.ndarray:
    """Return -t log(class frequency), with the t in [0, 1] that maximizes the expected value of `metric`."""
    masses, class_count = probabilities * weights[:, None], probabilities.shape[1]
    log_frequencies = np.log(masses.sum(axis=0) / weights.sum() + 1e-300)

    def compute_expected_metric(offsets: np.ndarray) -> float:
        predicted = (probabilities * np.exp(offsets)).argmax(axis=1)
        return metric.function(np.array([np.bincount(predicted, mass, class_count) for mass in masses.T]))

    return max((-factor * log_frequencies for factor in np.linspace(0, 1, 11)), key=compute_expected_metric)
