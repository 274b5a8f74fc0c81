import math

import numpy as np
import pytest
from sklearn import metrics as oracle

from dgt.data import metrics
from dgt.data.metrics import METRICS

pytestmark = pytest.mark.filterwarnings("ignore:y_pred contains classes")


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("class_count", "absent_count"), [(2, 0), (3, 1), (5, 0), (5, 1), (100, 3)])
def test_each_metric_equals_scikit_learn(class_count, absent_count, is_weighted):
    generator = np.random.default_rng(class_count)
    y_true = generator.integers(absent_count, class_count, size=1500).astype(np.int8)
    counts = generator.integers(4, size=(1500, class_count)) + 2 * np.eye(class_count)[y_true] + 1
    counts[0, y_true[0]] = 0  # a probability of 0 tests the clipping
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    y_predicted = probabilities.argmax(axis=1).astype(np.uint8)
    weights = generator.random(1500) if is_weighted else None

    options = {"sample_weight": weights}
    areas = [oracle.roc_auc_score(y_true == k, probabilities[:, k], **options) for k in np.unique(y_true)]
    expected = {
        "kappa": oracle.cohen_kappa_score(y_true, y_predicted, **options),
        "accuracy": oracle.accuracy_score(y_true, y_predicted, **options),
        "balanced_accuracy": oracle.balanced_accuracy_score(y_true, y_predicted, **options),
        "f1_macro": oracle.f1_score(y_true, y_predicted, average="macro", **options),
        "auc": np.mean(areas),
        "log_loss": oracle.log_loss(y_true, probabilities, labels=range(class_count), **options),
    }
    actual = {
        name: METRICS[name].compute(
            y_true, y_predicted, class_count, probabilities=probabilities, weights=weights
        )
        for name in expected
    }
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist])
def test_per_class_rates_equal_scikit_learn_for_arrays_and_lists(convert):
    y_true, y_predicted = np.random.default_rng(0).integers(4, size=(2, 200))
    confusion = convert(metrics.compute_confusion_matrix(y_true, y_predicted, 4))
    precision, recall, *_ = oracle.precision_recall_fscore_support(y_true, y_predicted)
    assert np.array_equal(confusion, oracle.confusion_matrix(y_true, y_predicted))
    assert metrics.compute_recall(confusion) == pytest.approx(recall)
    assert metrics.compute_precision(confusion) == pytest.approx(precision)
    specificity = oracle.recall_score(y_true != 0, y_predicted != 0)
    assert metrics.compute_specificity(confusion)[0] == pytest.approx(specificity)
    assert metrics.compute_kappa(confusion) == metrics.compute_label_kappa(y_true, y_predicted)


def test_undefined_kappa_is_zero_for_searches_and_nan_for_reports():
    assert metrics.compute_kappa([[7, 0], [0, 0]]) == 0
    assert math.isnan(METRICS["kappa"].function([[7, 0], [0, 0]]))


def test_kappa_of_large_counts_is_exact():
    assert metrics.compute_kappa(np.array([[20, 5], [10, 15]]) * 10**10) == 0.4


def test_score_metrics_are_nan_without_their_input_or_with_one_class():
    y, scores = np.array([0, 1]), np.array([[1.0, -1.0], [-2.0, 2.0]])
    assert METRICS["auc"].compute(y, y, 2, scores=scores) == 1
    assert math.isnan(METRICS["log_loss"].compute(y, y, 2, scores=scores))
    assert math.isnan(METRICS["auc"].compute(y, y, 2))
    assert math.isnan(METRICS["auc"].compute(0 * y, y, 2, scores=scores))
