import pickle

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from dgt import DGTClassifier
from dgt.runtime.errors import DgtError

pytestmark = pytest.mark.filterwarnings("ignore::dgt.runtime.errors.DgtWarning")


def list_expected_failures(estimator):
    repetition = "as in SVC, a weight equals repeated rows only for fixed gamma, C and scaling"
    failures = {f"check_sample_weight_equivalence_on_{kind}_data": repetition for kind in ("dense", "sparse")}
    if estimator.C is None or estimator.probability:
        reason = "it expects weights of 10^7 to 1 to silence a class, which a search or a calibration undoes"
        failures["check_class_weight_classifiers"] = reason
    return failures


@parametrize_with_checks(
    [DGTClassifier(), DGTClassifier("dgs", C=1.0, probability=True)],
    expected_failed_checks=list_expected_failures,
)
def test_scikit_learn_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("engine", ["native", "libsvm"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
def test_a_plain_svm_equals_svc(make_blobs, engine, class_weight):
    X, y = make_blobs(301)
    parameters = {"gamma": 0.3, "C": 2.0, "class_weight": class_weight}
    classifier = DGTClassifier("smo", scale=None, engine=engine, **parameters).fit(X, y.astype(float))
    np.testing.assert_allclose(
        classifier.decision_function(X), SVC(**parameters).fit(X, y).decision_function(X), atol=0.01
    )


def test_text_columns_work_in_cross_validation_and_in_any_order(shop):
    X = shop.drop(columns="tier")
    assert cross_val_score(DGTClassifier("dgs"), X, shop.tier, cv=3).mean() > 0.9
    classifier = pickle.loads(pickle.dumps(DGTClassifier("dgs").fit(X, shop.tier)))
    assert np.array_equal(classifier.predict(X[X.columns[::-1]]), classifier.predict(X))
    with pytest.raises(DgtError, match="lacks the column 'plan'"):
        classifier.predict(X.drop(columns="plan"))


def test_the_estimator_works_in_a_pipeline_and_a_grid_search(make_blobs):
    search = GridSearchCV(
        make_pipeline(MinMaxScaler(), DGTClassifier("dgs")), {"dgtclassifier__C": [1, 9]}, cv=2
    )
    assert search.fit(*make_blobs()).best_score_ > 0.85


def test_sparse_equals_dense(make_blobs):
    X, y = make_blobs(90, 3)
    X[X < 0.5] = 0
    classifier = DGTClassifier("dgs", C=1.0)
    dense = clone(classifier).fit(X, y).decision_function(X)
    stored = sparse.csc_matrix(X)
    np.testing.assert_allclose(classifier.fit(stored, y).decision_function(stored), dense, atol=0.01)


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_near_the_true_ones(make_blobs, classes):
    X, y = make_blobs(1200, classes, inputs=4)
    new, _ = make_blobs(1000, classes, inputs=4, seed=1)
    plain = DGTClassifier("dgs", C=1.0)
    classifier = clone(plain).set_params(probability=True).fit(X, y)
    probabilities = classifier.predict_proba(new)
    expected = special.softmax(2.5 * new[:, :classes], axis=1)  # Bayes' rule for these Gaussians
    assert np.abs(probabilities - expected).mean() < 0.03
    if classes == 2:
        assert np.array_equal(probabilities[:, 1] >= classifier.threshold_, plain.fit(X, y).predict(new))
    else:
        assert np.array_equal(probabilities.argmax(axis=1), classifier.predict(new))


@pytest.mark.filterwarnings("error")
def test_float32_parameters_give_no_warning(make_blobs):
    assert DGTClassifier("smo", C=np.float32(2), gamma=np.float32(0.5)).fit(*make_blobs()).C_ == 2
