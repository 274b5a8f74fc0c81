"""The held-out score of a model, with a confidence interval."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.metrics import compute_accuracy, compute_auc, compute_confusion_matrix, compute_kappa
from dgt.data.table import Table
from dgt.predictor.predictor import Prediction, Predictor
from dgt.runtime.resources import Resources

CONFIDENCE = 0.95
TIME_BLOCK_COUNT = 20  # rows that are close in time are correlated, so each block counts as one cluster


class Interval(NamedTuple):
    low: float
    high: float


class Evaluation(NamedTuple):
    """A model that was trained without the held-out rows, and its predictions for them."""

    predictor: Predictor
    train_rows: np.ndarray
    rows: np.ndarray
    y_predicted: np.ndarray
    probabilities: np.ndarray


def predict_by_fold(
    predictors: Sequence[Predictor], folds: np.ndarray, blocks: Iterable[Table], resources: Resources
) -> Prediction:
    """Predict each row of `blocks` with the element of `predictors` that its value in `folds` indexes."""
    codes, probabilities = np.empty(len(folds), np.intp), np.empty((len(folds), len(predictors[0].classes)))
    start = 0
    for table in blocks:
        for fold, predictor in enumerate(predictors):
            rows = np.flatnonzero(folds[start : start + len(table)] == fold)
            if len(rows):
                prediction = predictor.predict_with_probabilities(table.select_rows(rows), resources)
                codes[start + rows], probabilities[start + rows] = prediction
        start += len(table)
    return Prediction(codes, probabilities)


def summarize_score(dataset: Dataset, evaluation: Evaluation) -> dict[str, Any]:
    """Return the scores of the `held_out` entry of `about`. An undefined AUC is None."""
    rows, y_predicted, class_count = evaluation.rows, evaluation.y_predicted, len(dataset.classes)
    y_true = dataset.y[rows]
    weights = None if dataset.weights is None else dataset.weights[rows]
    confusion = compute_confusion_matrix(y_true, y_predicted, class_count, weights)
    interval = compute_kappa_interval(
        y_true, y_predicted, class_count, weights, assign_clusters(dataset, rows)
    )
    auc = compute_auc(y_true, evaluation.probabilities, weights)
    score = {
        "rows": len(rows),
        "kappa": compute_kappa(confusion),
        "kappa_interval": list(interval),
        "accuracy": compute_accuracy(confusion),
        "auc": None if math.isnan(auc) else auc,
        "confusion": compute_confusion_matrix(y_true, y_predicted, class_count).tolist(),
    }
    return score if weights is None else score | {"weighted_confusion": confusion.tolist()}


def assign_clusters(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return a code from 0 for each of `rows`, equal for rows that are not independent observations."""
    if dataset.times is not None:
        ranks = np.argsort(np.argsort(dataset.times[rows], kind="stable"))
        return np.asarray(ranks * min(TIME_BLOCK_COUNT, len(rows)) // len(rows))
    return (
        np.arange(len(rows))
        if dataset.groups is None
        else np.unique(dataset.groups[rows], return_inverse=True)[1]
    )


def compute_kappa_interval(
    y_true: np.ndarray,
    y_predicted: np.ndarray,
    class_count: int,
    weights: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
) -> Interval:
    """Return a CONFIDENCE interval of kappa = 1 - error rate / chance error rate.

    The delta method, summed by cluster, gives the effective sample size of a Wilson interval of the error
    rate. Unlike a normal or bootstrap interval, it has a width when no row is misclassified.
    """
    from scipy.special import stdtrit

    weights = np.full(len(y_true), 1 / len(y_true)) if weights is None else weights / weights.sum()
    clusters = np.arange(len(y_true)) if clusters is None else clusters
    cluster_count = int(clusters.max()) + 1
    true_fractions = np.bincount(y_true, weights, class_count)
    predicted_fractions = np.bincount(y_predicted, weights, class_count)
    chance_error = float(1 - true_fractions @ predicted_fractions)
    if cluster_count < 2 or chance_error < 1e-12:
        return Interval(-1.0, 1.0)

    is_error = y_true != y_predicted
    error = min(1.0, float(weights @ is_error))
    chance_terms = predicted_fractions[y_true] + true_fractions[y_predicted] - 2 * (1 - chance_error)
    influences = np.bincount(clusters, weights * (is_error - error + error / chance_error * chance_terms))
    variance = influences @ influences * cluster_count / (cluster_count - 1)
    if is_error.any() and not is_error.all():
        inverse_size = variance / (error * (1 - error))
    else:
        inverse_size = np.square(np.bincount(clusters, weights)).sum()
    spread = float(stdtrit(cluster_count - 1, (1 + CONFIDENCE) / 2) ** 2 * inverse_size)
    center = (error + spread / 2) / (1 + spread)
    radius = math.sqrt(spread * error * (1 - error) + spread**2 / 4) / (1 + spread)
    low, high = (1 - bound / chance_error for bound in (center + radius, center - radius))
    return Interval(max(-1.0, low), min(1.0, high))
