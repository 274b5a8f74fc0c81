"""The contents of the model report, as plain lists and dictionaries."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import precision_recall_curve, roc_curve

from dgt.data.dataset import Dataset
from dgt.data.encoder import should_stay_sparse
from dgt.data.metrics import compute_auc, compute_log_loss, get_metric
from dgt.data.sampling import make_generator, sample_stratified
from dgt.learners.auto.decision import tune_threshold
from dgt.learners.classifier_baselines import LOGISTIC
from dgt.learners.settings import Settings
from dgt.learners.task import Task
from dgt.models.external import adapt_model
from dgt.predictor.evaluation import Evaluation, assign_clusters, predict_by_fold, summarize_score
from dgt.predictor.explanation import Explainer, select_important_columns
from dgt.predictor.predictor import Predictor
from dgt.predictor.training import TrainingJob
from dgt.runtime.threads import serial_blas

MAX_CURVE_CLASSES = 6
_IMPORTANCE_ROWS = 2000
_DEPENDENCE_COLUMNS = 4
_BASELINE_ROWS = 50_000
_MIN_RESAMPLES, _MAX_RESAMPLES = 50, 200  # fewer with many classes, each of which sorts the rows
_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_FLAGGED_FRACTIONS = (0.01, 0.05, 0.1, 0.25)


def build_evaluation_data(job: TrainingJob, evaluation: Evaluation) -> dict[str, Any]:
    """Return the held-out scores, curves and explanations of the model that `job` scored."""
    dataset = job.dataset
    y_true = dataset.y[evaluation.rows]
    weights = np.ones(len(y_true)) if dataset.weights is None else dataset.weights[evaluation.rows]
    class_counts = np.bincount(y_true, minlength=len(dataset.classes))
    commonest = np.argsort(-class_counts, kind="stable").tolist()
    is_binary = len(dataset.classes) == 2
    shown_classes = (
        [1] if is_binary else sorted(commonest[: min(MAX_CURVE_CLASSES, np.count_nonzero(class_counts))])
    )

    job.resources.report_progress("training the baselines")
    evaluations = {
        job.method: evaluation,
        "logistic regression": _evaluate_logistic_baseline(job, evaluation),
        "majority class": _evaluate_majority_baseline(dataset, evaluation),
    }
    job.resources.report_progress("measuring column importance")
    explainer = Explainer(dataset, evaluation, _IMPORTANCE_ROWS, job.resources)
    importances = explainer.compute_importances()
    important_columns = select_important_columns(importances)[:_DEPENDENCE_COLUMNS]
    dependences = list(map(explainer.compute_partial_dependence, important_columns))
    threshold = evaluation.predictor.threshold_
    return {
        "scores": {name: _score_with_intervals(dataset, each) for name, each in evaluations.items()},
        "commonest_classes": commonest,
        "curves": {
            dataset.classes[code]: _compute_curves(y_true == code, evaluation.probabilities[:, code], weights)
            for code in shown_classes
        },
        "thresholds": _tabulate_thresholds(y_true == 1, evaluation.probabilities[:, 1], weights, threshold)
        if is_binary
        else [],
        "importances": [item._asdict() for item in importances],
        "dependences": [
            {
                "column": item.column,
                "values": item.values,
                "probabilities": {
                    dataset.classes[code]: item.probabilities[:, code].tolist() for code in shown_classes
                },
            }
            for item in dependences
        ],
    }


def _evaluate_majority_baseline(dataset: Dataset, evaluation: Evaluation) -> Evaluation:
    weights = None if dataset.weights is None else dataset.weights[evaluation.train_rows]
    totals = np.bincount(dataset.y[evaluation.train_rows], weights, len(dataset.classes))
    row_count = len(evaluation.rows)
    probabilities = np.tile(totals / totals.sum(), (row_count, 1))
    return evaluation._replace(y_predicted=np.full(row_count, totals.argmax()), probabilities=probabilities)


def _evaluate_logistic_baseline(job: TrainingJob, evaluation: Evaluation) -> Evaluation:
    """Tune logistic regression on the model's training rows, with a threshold that maximises kappa."""
    dataset, rows = job.dataset, evaluation.train_rows
    rows = rows[sample_stratified(dataset.y[rows], _BASELINE_ROWS, make_generator(job.seed, "baseline"))]
    # Z-scores would let the rarest columns of sparse data dominate a linear model.
    scale = "none" if should_stay_sparse(dataset.table, "none") else "standard"
    settings = Settings(scale=scale, class_weight=job.settings.class_weight)
    task = Task(dataset, rows, settings=settings, seed=job.seed, resources=job.resources, allow_sparse=True)
    with serial_blas, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = adapt_model(LOGISTIC(task), task.data.y, len(dataset.classes))
    predictor = Predictor(dataset.classes, task.data.encoder, model)
    folds = np.zeros(len(evaluation.rows), int)
    y_predicted, probabilities = predict_by_fold(
        [predictor], folds, dataset.iterate_blocks(evaluation.rows), job.resources
    )
    if len(dataset.classes) == 2 and job.settings.class_weight is None:
        weights = np.ones(len(rows)) if task.data.weights is None else task.data.weights
        training_probabilities = predictor.compute_probabilities(dataset.select_rows(rows), job.resources)
        threshold = tune_threshold(training_probabilities, weights, get_metric("kappa"))
        y_predicted = 1 * (probabilities[:, 1] >= threshold)
    return evaluation._replace(y_predicted=y_predicted, probabilities=probabilities)


def _score_with_intervals(dataset: Dataset, evaluation: Evaluation) -> dict[str, Any]:
    """Return `summarize_score` with the log loss, and cluster bootstrap intervals of the other metrics."""
    y_true, probabilities = dataset.y[evaluation.rows], evaluation.probabilities
    weights = np.ones(len(y_true)) if dataset.weights is None else dataset.weights[evaluation.rows]
    is_correct = y_true == evaluation.y_predicted
    clusters, generator = assign_clusters(dataset, evaluation.rows), make_generator(0, "bootstrap")
    cluster_count = int(clusters.max()) + 1
    minority_count = max(1.0, cluster_count * (1 - np.bincount(y_true).max() / len(y_true)))

    def add_jeffreys_prior(fraction: float, count: float) -> float:
        """Return `fraction` of `count` observations with a random pseudo-count, so that 100% has a width."""
        successes, failures = generator.gamma(0.5, size=2)
        return float((fraction * count + successes) / (count + successes + failures))

    samples = []
    for _ in range(np.clip(2000 // len(dataset.classes), _MIN_RESAMPLES, _MAX_RESAMPLES)):
        # The Bayesian bootstrap reweights the clusters, so that no resample lacks a class.
        resampled = weights * generator.exponential(size=cluster_count)[clusters]
        accuracy = add_jeffreys_prior(float(np.average(is_correct, weights=resampled)), cluster_count)
        auc = add_jeffreys_prior(compute_auc(y_true, probabilities, resampled), minority_count)
        samples.append([accuracy, auc, compute_log_loss(y_true, probabilities, resampled)])
    intervals = np.quantile(samples, [0.025, 0.975], axis=0).T.tolist()
    log_loss = compute_log_loss(y_true, probabilities, weights)
    score = summarize_score(dataset, evaluation) | {"log_loss": log_loss}
    for name, (low, high) in zip(("accuracy", "auc", "log_loss"), intervals, strict=True):
        score[f"{name}_interval"] = [min(low, score[name]), max(high, score[name])]
    return score


def _compute_curves(
    is_positive: np.ndarray, p: np.ndarray, weights: np.ndarray
) -> dict[str, list[list[float]]]:
    """Return the x and y values of the ROC, precision-recall and calibration curves of one class."""
    false_positive_rate, true_positive_rate, _ = roc_curve(is_positive, p, sample_weight=weights)
    precision, recall, _ = precision_recall_curve(
        is_positive, p, sample_weight=weights, drop_intermediate=True
    )
    bins = np.array_split(np.argsort(p), np.clip(len(p) // 20, 2, 10))
    means = [
        [np.average(values[rows], weights=weights[rows]) for rows in bins] for values in (p, is_positive)
    ]
    return {
        "roc": [false_positive_rate.tolist(), true_positive_rate.tolist()],
        "precision_recall": [recall[:-1].tolist(), precision[:-1].tolist()],
        "calibration": np.array(means).tolist(),
    }


def _tabulate_thresholds(
    is_positive: np.ndarray, p: np.ndarray, weights: np.ndarray, model_threshold: float | None
) -> list[dict[str, Any]]:
    """Return the rows flagged, precision, recall and lift at each threshold that flags a different set."""
    quantiles = np.quantile(p, 1 - np.array(_FLAGGED_FRACTIONS))
    thresholds = {*_THRESHOLDS, *(float(f"{value:.2g}") for value in quantiles), model_threshold or 0.5}
    base_rate, rows = np.average(is_positive, weights=weights), []
    previous_count = 0
    for threshold in sorted((value for value in thresholds if 0 < value < 1), reverse=True):
        is_flagged = p >= threshold
        count = int(is_flagged.sum())
        if count == previous_count and threshold != model_threshold:
            continue
        previous_count = count
        precision = float(np.average(is_positive[is_flagged], weights=weights[is_flagged])) if count else None
        rows.append(
            {
                "threshold": threshold,
                "is_stored": threshold == model_threshold,
                "flagged": count,
                "flagged_fraction": count / len(p),
                "precision": precision,
                "recall": float(np.average(is_flagged[is_positive], weights=weights[is_positive])),
                "lift": precision and precision / base_rate,
            }
        )
    return rows
