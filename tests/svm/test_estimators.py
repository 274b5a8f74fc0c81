"""`dgt.svm` against scikit-learn's estimators of the same names."""

import inspect
import pickle

import numpy as np
import pytest
import sklearn
from scipy.sparse import csr_array, issparse
from scipy.sparse import random as make_sparse_matrix
from sklearn import svm as reference_svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels
from sklearn.model_selection import cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

import dgt
from dgt import svm
from dgt.svm.probability import couple_probabilities

every_estimator = pytest.mark.parametrize("name", svm.__all__)
KERNEL_PARAMETERS = {
    "rbf": {},
    "linear": {},
    "poly": {"degree": 3, "coef0": 1.0},
    "sigmoid": {"gamma": 0.01, "coef0": -0.5},
}


def make_data(name, row_count, class_count=3, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(row_count, 5)) + 0.5
    X[:, 4] = X[:, 4] > 1
    y = X[:, 0] * X[:, 1] + X[:, 2] + generator.normal(size=row_count) / 2
    return X, np.argsort(np.argsort(y)) * class_count // row_count if name == "SVC" else y


def compute_outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def create_pair(name, **parameters):
    """Return dgt's estimator `name` and scikit-learn's, both with `parameters`."""
    parameters |= {"decision_function_shape": "ovo"} if name == "SVC" else {}
    return getattr(svm, name)(**parameters), getattr(reference_svm, name)(**parameters | {"tol": 1e-6})


def list_expected_failures(estimator):
    reason = "As in scikit-learn, gamma='scale' is computed from the unweighted rows."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [svm.SVC(), svm.SVR(), svm.OneClassSVM()], expected_failed_checks=list_expected_failures
)
def test_estimator_checks_pass(estimator, check):
    check(estimator)


@every_estimator
def test_integer_weights_equal_repeated_rows(name):
    X, y = make_data(name, 60)
    counts = np.random.default_rng(0).integers(4, size=60)
    weighted = getattr(svm, name)(gamma=0.3).fit(X, y, sample_weight=counts)
    repeated = getattr(svm, name)(gamma=0.3).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(compute_outputs(weighted, X), compute_outputs(repeated, X), atol=1e-7)


@every_estimator
def test_parameters_and_defaults_match_scikit_learn(name):
    actual, expected = getattr(svm, name)().get_params(), getattr(reference_svm, name)().get_params()
    assert actual.keys() == expected.keys() | {"n_jobs"}
    assert all(actual[key] == expected[key] for key in expected.keys() - {"probability"})
    assert list(inspect.signature(getattr(svm, name).fit).parameters) == ["self", "X", "y", "sample_weight"]


@every_estimator
@pytest.mark.parametrize("kernel", KERNEL_PARAMETERS)
@pytest.mark.parametrize("row_count", [150, 1900])
def test_weighted_model_matches_scikit_learn(name, kernel, row_count):
    X, y = make_data(name, row_count)
    weights = np.random.default_rng(1).uniform(0.2, 2, row_count)
    model, reference = create_pair(name, kernel=kernel, **KERNEL_PARAMETERS[kernel])
    X_test = make_data(name, 200, seed=2)[0]
    expected = compute_outputs(reference.fit(X, y, sample_weight=weights), X_test)
    actual = compute_outputs(model.fit(X, y, sample_weight=weights), X_test)
    np.testing.assert_allclose(actual, expected, atol=0.02, rtol=0.01)
    np.testing.assert_allclose(compute_outputs(model, X_test[:2]), actual[:2], atol=1e-9)
    assert np.mean(np.abs(model.predict(X_test) - reference.predict(X_test)) < 0.05) >= 0.99


@every_estimator
def test_fitted_attributes_match_scikit_learn(name):
    X, y = make_data(name, 90, class_count=4)
    model, reference = (estimator.fit(X, y) for estimator in create_pair(name))
    for attribute in (
        key for key in dir(reference) if key.endswith("_") and not key.startswith(("_", "prob"))
    ):
        if hasattr(reference, attribute):
            actual, expected = getattr(model, attribute), getattr(reference, attribute)
            assert type(actual) is type(expected) and np.asarray(actual).dtype == np.asarray(expected).dtype
            assert np.shape(actual) == np.shape(expected)
            if attribute != "n_iter_":
                np.testing.assert_allclose(actual, expected, atol=1e-3, err_msg=attribute)


@every_estimator
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_large_model_meets_the_kkt_conditions_on_any_thread_count(name, kernel):
    X, y = make_data(name, 3200, class_count=2)
    X[:, 3] = 20 + X[:, 3]
    parameters = {"kernel": kernel, "gamma": 0.2 if kernel == "rbf" else 0.01}
    model, other = (getattr(svm, name)(**parameters, n_jobs=count).fit(X, y) for count in (1, 3))
    assert np.array_equal(model.dual_coef_, other.dual_coef_) and model.intercept_ == other.intercept_
    coef = np.zeros(len(X))
    coef[model.support_] = model.dual_coef_[0]
    matrix = pairwise_kernels(
        X, model.support_vectors_, kernel, filter_params=True, gamma=parameters["gamma"], coef0=0
    )
    values = matrix @ model.dual_coef_[0] + model.intercept_
    if name == "SVR":
        slack = np.abs(y - values) - model.epsilon
    else:
        slack = 1 - (2 * y - 1) * values if name == "SVC" else -values
    assert coef.sum() == pytest.approx(len(X) / 2 if name == "OneClassSVM" else 0, abs=1e-8)
    assert np.abs(coef).max() <= 1 and slack[np.abs(coef) < 1].max() < 1e-3 and slack[coef != 0].min() > -1e-3


@every_estimator
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_wide_sparse_input_matches_scikit_learn(name, kernel):
    X = csr_array(make_sparse_matrix(120, 3000, density=0.004, random_state=0))
    y = np.arange(120) % 3
    model, reference = (estimator.fit(X, y) for estimator in create_pair(name, kernel=kernel, coef0=1))
    assert issparse(model.support_vectors_) and issparse(model.dual_coef_)
    for rows in (X, X[:1], X[:9].toarray()):
        np.testing.assert_allclose(compute_outputs(model, rows), compute_outputs(reference, rows), atol=1e-3)


@every_estimator
def test_callable_precomputed_and_builtin_kernels_agree(name):
    X, y = make_data(name, 100)
    estimator = getattr(svm, name)
    expected = compute_outputs(estimator(kernel="laplacian", gamma=0.2).fit(X, y), X[:30])
    precomputed = estimator(kernel="precomputed").fit(laplacian_kernel(X), y)
    np.testing.assert_allclose(compute_outputs(precomputed, laplacian_kernel(X[:30], X)), expected, atol=1e-5)
    np.testing.assert_allclose(
        compute_outputs(estimator(kernel=laplacian_kernel).fit(X, y), X[:30]), expected, atol=1e-5
    )


@pytest.mark.parametrize("break_ties", [False, True])
def test_class_weights_and_one_vs_rest_scores_match_scikit_learn(break_ties):
    X, y = make_data("SVC", 200, class_count=5)
    labels = np.array(list("edcba"))[np.minimum(y, 3)]
    model, reference = (
        module.SVC(class_weight="balanced", break_ties=break_ties, tol=1e-7).fit(X[:140], labels[:140])
        for module in (svm, reference_svm)
    )
    np.testing.assert_allclose(model.decision_function(X), reference.decision_function(X), atol=1e-4)
    assert np.array_equal(model.predict(X), reference.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_classes_with_zero_weight_are_never_predicted(kernel):
    X, y = make_data("SVC", 120, class_count=4)
    is_kept = y % 2 == 1
    model = svm.SVC(kernel=kernel, gamma=0.3).fit(X, y, sample_weight=is_kept)
    expected = reference_svm.SVC(kernel=kernel, gamma=0.3, tol=1e-6).fit(X[is_kept], y[is_kept])
    assert np.array_equal(model.predict(X), expected.predict(X))


def test_direct_gamma_is_the_closed_form():
    X, y = make_data("SVC", 80)
    expected = svm.SVC(gamma=dgt.direct_gamma(X, y)).fit(X, y).decision_function(X)
    assert np.array_equal(svm.SVC(gamma="direct").fit(X, y).decision_function(X), expected)
    for estimator in (svm.SVR(gamma="direct"), svm.SVC(gamma="direct", kernel="poly")):
        with pytest.raises(ValueError, match="gamma='direct' requires"):
            estimator.fit(X, y)


def test_infinite_C_gives_the_hard_margin_or_a_warning():
    X, y = np.array([[0.0], [1e-3], [1.0]]), [0, 1, 1]
    model = svm.SVC(kernel="linear", C=np.inf).fit(X, y)
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((2000, -1), rel=1e-6)
    with pytest.warns(ConvergenceWarning):
        svm.SVC(kernel="linear", C=np.inf).fit(X, [0, 1, 0])


@every_estimator
def test_iteration_limit_warns(name):
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = getattr(svm, name)(max_iter=3).fit(*make_data(name, 100))
    assert model.fit_status_ == 1 and np.max(model.n_iter_) == 3


@pytest.mark.parametrize(
    "parameters",
    [{"C": 0}, {"gamma": -1}, {"kernel": "cubic"}, {"degree": 1.5}, {"tol": np.nan}, {"n_jobs": 0}],
)
def test_invalid_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=f"The '{next(iter(parameters))}' parameter of SVC must be"):
        svm.SVC(**parameters).fit(*make_data("SVC", 20))


def test_coupling_recovers_consistent_probabilities():
    expected = np.random.default_rng(0).dirichlet(np.ones(4), 30)
    first, second = np.triu_indices(4, 1)
    np.testing.assert_allclose(
        couple_probabilities(np.log(expected[:, first] / expected[:, second]), 4), expected
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("class_count", [2, 4])
def test_probabilities_have_the_log_loss_of_scikit_learns(class_count):
    X, y = make_data("SVC", 900, class_count)
    actual, expected = (
        log_loss(
            y[400:], module.SVC(probability=True, random_state=0).fit(X[:400], y[:400]).predict_proba(X[400:])
        )
        for module in (svm, reference_svm)
    )
    assert actual == pytest.approx(expected, abs=0.02)


@every_estimator
def test_pickle_refers_only_to_the_estimator_class(name):
    X, y = make_data(name, 60)
    model = getattr(svm, name)().fit(X, y)
    expected, content = compute_outputs(model, X), pickle.dumps(model)
    assert content.count(b"dgt.") == 1
    assert np.array_equal(compute_outputs(pickle.loads(content), X), expected)


def test_sample_weight_is_routed():
    X, y = make_data("SVC", 90)
    with sklearn.config_context(enable_metadata_routing=True):
        model = svm.SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        results = cross_validate(model, X, y, params={"sample_weight": 1.0 * (y > 0)}, return_estimator=True)
    assert all(fitted.n_support_[0] == 0 for fitted in results["estimator"])
