import tracemalloc

import numpy as np
import pytest
from libsvm import svmutil

from dgt.kernels.definitions import KERNELS, Kernel
from dgt.models.pairs import ClassPairs
from dgt.models.svm import SVM
from dgt.runtime.resources import Resources
from dgt.solvers.trainer import Trainer


@pytest.mark.parametrize("class_count", [2, 5])
def test_predictions_match_libsvm_including_tied_votes(oracle, class_count):
    X, y = oracle.make_data(300, 4, class_count, noise=3)
    X, y = X[np.argsort(y)], np.sort(y)  # LibSVM breaks ties by the order in which it met the classes
    X_test = oracle.make_data(700, seed=1)[0]
    reference = svmutil.svm_train(y, X, "-q -c 10 -g 0.25")
    labels, _, values = svmutil.svm_predict([], X_test, reference, "-q")
    model = Trainer("libsvm", X, y).fit(Kernel("rbf", 0.25), 10)
    assert np.array_equal(model.predict(X_test), labels)
    np.testing.assert_allclose(model.compute_decision_values(X_test), values, atol=1e-6)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("feature_count", [3, 170])
def test_decision_values_are_the_kernel_expansion(oracle, name, feature_count):
    X, y = oracle.make_data(230, feature_count, 3, name)
    model = Trainer("native", X[:130], y[:130]).fit(Kernel(name, 1 / feature_count), 10)
    expected = oracle.compute_kernel(model.kernel, X, model.vectors) @ model.coef.T + model.bias
    np.testing.assert_allclose(model.compute_decision_values(X), expected, atol=1e-9)


def test_boundary_and_distant_rows_get_the_float64_prediction(oracle):
    X, y = oracle.make_data(400)
    model = Trainer("native", X, y).fit(Kernel("rbf", 0.2), 1000)
    inside = model.compute_decision_values(X)[:, 0] > 0
    low, high = X[inside][:100], X[~inside][:100]
    for _ in range(24):
        middle = (low + high) / 2
        is_inside = model.compute_decision_values(middle) > 0
        low, high = np.where(is_inside, middle, low), np.where(is_inside, high, middle)
    assert not model.predict(low).any() and model.predict(high).all()
    assert (model.predict(X * 1e35) == (model.bias[0] <= 0)).all()


def test_prediction_memory_is_bounded(oracle):
    X, y = oracle.make_data(150_000)
    model = Trainer("native", X[:600], y[:600]).fit(Kernel("rbf", 0.2), 1)
    model.predict(X[:10])
    tracemalloc.start()
    model.predict(X, Resources(threads=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


def test_arrays_round_trip_and_are_validated(oracle):
    X, y = oracle.make_data(90, class_count=3)
    model = Trainer("native", X, y).fit(Kernel("laplacian", 0.2), 5)
    arrays = model.to_arrays()
    assert np.array_equal(
        SVM.from_arrays(arrays).compute_decision_values(X), model.compute_decision_values(X)
    )
    assert model.predict(X[:0]).shape == (0,)
    with pytest.raises(ValueError, match="indices"):
        SVM.from_arrays(arrays | {"coef_vectors": arrays["coef_vectors"] + 1000})


@pytest.mark.parametrize("operation", [np.add, np.minimum])
@pytest.mark.parametrize(("row_count", "class_count"), [(9, 2), (9, 3), (5, 11), (0, 4)])
def test_reduction_by_class_equals_that_of_the_pairwise_matrix(operation, row_count, class_count):
    pairs = ClassPairs(class_count)
    values = np.random.default_rng(0).normal(size=(row_count, len(pairs)))
    expected = operation.reduce(pairs.build_pairwise_matrix(values), axis=2)
    np.testing.assert_allclose(pairs.reduce_by_class(operation, values), expected, atol=1e-14)
