import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from dgt import DGTClassifier, DgtError, load_model
from dgt.models.calibrated import CalibratedModel
from dgt.models.linear import LinearModel
from dgt.models.sigmoids import extract_calibration_data, fit_sigmoids


def make_rare_class_data(row_count, seed):
    random = np.random.default_rng(seed)
    y = 1 * (random.random(row_count) < 0.08)
    return random.normal(size=(row_count, 2)) + y[:, None], y


@pytest.mark.parametrize("method", ["auto", "dgs", "lsvm"])
def test_predictions_above_the_threshold_are_calibrated_with_class_weights(method):
    classifier = DGTClassifier(method, C=1.0, class_weight="balanced", probability=True)
    classifier.fit(*make_rare_class_data(3000, 0))
    X, y = make_rare_class_data(20_000, 1)
    p, is_flagged = classifier.predict_proba(X)[:, 1], classifier.predict(X) == 1
    assert np.array_equal(is_flagged, p >= classifier.threshold_)
    assert classifier.threshold_ < 0.4
    assert p[is_flagged].mean() == pytest.approx(y[is_flagged].mean(), abs=0.06)


@pytest.mark.parametrize("labels", [(0, 1), ("10", "2")])
def test_the_threshold_parameter_sets_labels_and_decision_function(labels):
    X, y = make_rare_class_data(800, 0)
    classifier = DGTClassifier("dgs", C=1.0, class_weight="balanced", probability=True, threshold=0.2)
    classifier.fit(X, np.array(labels)[y])
    is_flagged = classifier.predict(X) == labels[1]
    assert classifier.threshold_ == 0.2
    assert 0 < is_flagged.sum() < 400
    assert np.array_equal(is_flagged, classifier.predict_proba(X)[:, 1] >= 0.2)
    assert np.array_equal(is_flagged, classifier.decision_function(X) > 0)


@pytest.mark.parametrize(
    ("threshold", "class_count", "message"), [(0, 2, "above 0"), (50, 2, "below 1"), (0.5, 3, "two classes")]
)
def test_an_invalid_threshold_is_rejected(make_blobs, threshold, class_count, message):
    with pytest.raises(DgtError, match=message):
        DGTClassifier(threshold=threshold).fit(*make_blobs(60, class_count))


def test_the_threshold_is_printed_stored_and_overridden(cli, make_blobs, write_csv_file):
    path = write_csv_file(*make_blobs(300))
    summary = cli("fit", path, "-o", "m.dgt", "--method", "dgs", "--threshold", 0.9).stdout
    assert "predicts c1 where p(c1) >= 0.9" in summary
    assert load_model("m.dgt").threshold_ == 0.9
    for threshold, arguments in [(0.9, []), (0.1, ["--threshold", 0.1])]:
        output = pd.read_csv(io.StringIO(cli("predict", "m.dgt", path, "--probabilities", *arguments).stdout))
        assert ((output.prediction == "c1") == (output["p(c1)"] >= threshold)).all()
        assert cli("predict", "m.dgt", path, *arguments).stdout.split()[1:] == output.prediction.tolist()


def test_a_sigmoid_equals_weighted_logistic_regression():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(20_000, 1)), random.random(20_000)
    is_first = random.random(20_000) < special.expit(3 * values[:, 0] - 1)
    expected = LogisticRegression(C=1e9).fit(values, is_first, weights)
    y, rows = np.where(is_first, 1, 2), np.arange(20_000)
    actual = fit_sigmoids(extract_calibration_data(values, np.array([1, 2]), 3, y, rows, weights), 3)[2]
    np.testing.assert_allclose(actual, [expected.coef_[0, 0], expected.intercept_[0]], atol=0.01)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(0, 999), arrays(float, (6, 2), elements=st.floats(0.1, 4)))
def test_the_label_is_the_most_probable_class(seed, sigmoids):
    X = np.random.default_rng(seed).normal(size=(50, 4))
    base = LinearModel(1.0, np.arange(4), np.eye(4), np.zeros(4), True)
    model = CalibratedModel.from_sigmoids(base, sigmoids - [0, 2])
    probabilities = model.compute_probabilities(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.array_equal(probabilities.argmax(axis=1), model.predict(X))
    assert np.array_equal(model.compute_scores(X).argmax(axis=1), model.predict(X))


def test_consistent_pairwise_odds_give_the_softmax():
    X = np.random.default_rng(0).normal(size=(50, 4))
    base = LinearModel(1.0, np.arange(4), np.eye(4), np.zeros(4), True)
    model = CalibratedModel.from_sigmoids(base, np.tile([1.0, 0.0], (6, 1)))
    np.testing.assert_allclose(model.compute_probabilities(X), special.softmax(X, axis=1))


def test_sample_weights_equal_those_of_svc(make_blobs):
    X, y = make_blobs(300)
    weights = np.random.default_rng(0).integers(4, size=300) / 2
    parameters = {"gamma": 0.3, "C": 2.0, "class_weight": {1: 3}}
    actual = DGTClassifier("smo", scale=None, **parameters).fit(X, y, weights).decision_function(X)
    is_used = weights > 0
    expected = SVC(**parameters).fit(X[is_used], y[is_used], weights[is_used]).decision_function(X)
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_rows_of_weight_zero_influence_nothing(make_blobs):
    X, y = make_blobs(240, 3)
    expected = DGTClassifier("dgs", probability=True).fit(X[y != 1], y[y != 1]).predict_proba(X)
    classifier = DGTClassifier("dgs", probability=True).fit(
        np.where(y[:, None] == 1, 1e6, X), y, 1.0 * (y != 1)
    )
    np.testing.assert_allclose(classifier.predict_proba(X), np.insert(expected, 1, 0, axis=1), atol=1e-4)


def test_groups_is_keyword_only(make_blobs):
    X, y = make_blobs()
    with pytest.raises(TypeError):
        DGTClassifier().fit(X, y, None, np.arange(120) // 5)
