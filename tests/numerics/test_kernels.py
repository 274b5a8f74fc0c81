import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

import dgt
from dgt.kernels import definitions
from dgt.kernels.base import Distance
from dgt.kernels.blocks import compute_full_block, compute_kernel_block
from dgt.kernels.definitions import KERNELS, Kernel, KernelFunction
from dgt.kernels.gamma import compute_ideal_kernel_gap, compute_median_gamma
from dgt.kernels.packing import pack_columns
from dgt.kernels.pairwise import compute_kernel_matrix, distances
from dgt.kernels.precision import estimate_float32_errors
from dgt.kernels.preparation import KernelPreprocessor, count_operations_per_value
from dgt.models.transform import FeatureTransform
from dgt.solvers.trainer import ENGINES, Trainer


def compute_pairwise_gamma(oracle, X, y, kernel):
    upper = np.triu_indices(len(X), 1)
    return -np.log((y[:, None] == y)[upper].mean()) / oracle.compute_distances(kernel, X, X)[upper].mean()


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("feature_count", [2, 37, 200])
def test_kernel_matrix_matches_its_definition(oracle, name, feature_count):
    X, _ = oracle.make_data(170, feature_count, kernel=name)
    kernel = Kernel(name, 1 / oracle.compute_distances(name, X, X).mean())
    A, B = X[:100], X[100:]
    np.testing.assert_allclose(
        compute_kernel_matrix(kernel, A, B), oracle.compute_kernel(kernel, A, B), rtol=1e-11
    )
    np.testing.assert_allclose(
        distances(name, A, B), oracle.compute_distances(name, A, B), rtol=1e-9, atol=1e-13
    )


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
@pytest.mark.parametrize("feature_count", [2, 30, 300])
@pytest.mark.parametrize("factor", [1e-4, 1, 30])
def test_float32_sums_are_within_their_error_bound(oracle, name, feature_count, factor):
    generator = np.random.default_rng(1)
    X = generator.standard_t(3, size=(500, feature_count)) + 1e4
    kernel = Kernel(name, factor / oracle.compute_distances(name, X, X).mean())
    prepared, indices = KernelPreprocessor.fit(name, X).transform(X, np.float32), np.arange(500)
    block = np.empty((500, 512), np.float32)
    compute_kernel_block(
        prepared, indices, pack_columns(prepared, indices), 0, 512, kernel.shifted_function, block
    )
    coef = generator.permutation(np.repeat([-1.0, 1.0], 250))  # y * alpha sums to zero
    error = coef @ (block[:, :500] - (oracle.compute_kernel(kernel, X, X) - 1))
    assert np.abs(error).max() < np.linalg.norm(estimate_float32_errors(kernel, prepared))


@pytest.mark.parametrize(
    "kernel",
    [
        Kernel("linear", 1),
        Kernel("poly", 0.1, 2, 1),
        Kernel("poly", 0.1, 5, -1),
        Kernel("sigmoid", 0.02, coef0=-1),
    ],
)
@pytest.mark.parametrize("feature_count", [2, 30, 300])
@pytest.mark.parametrize("offset", [0, 3])
def test_inner_product_kernels_are_within_their_error_bound(kernel, feature_count, offset):
    generator = np.random.default_rng(1)
    X = generator.normal(size=(300, feature_count)) + offset
    parameters = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    expected = pairwise_kernels(X, metric=kernel.name, filter_params=True, **parameters)
    np.testing.assert_allclose(
        compute_kernel_matrix(kernel, X, X), expected, atol=1e-13 * np.abs(expected).max()
    )
    prepared = KernelPreprocessor.fit(kernel.name, X).transform(X, np.float32)
    error = generator.permutation(np.repeat([-1.0, 1.0], 150)) @ (
        compute_full_block(prepared, prepared, kernel.function) - expected
    )
    assert np.abs(error).max() < np.linalg.norm(estimate_float32_errors(kernel, prepared))


@pytest.mark.parametrize("engine", ENGINES)
def test_registered_distance_is_trained_and_evaluated(oracle, monkeypatch, engine):
    class HellingerDistance(Distance):
        def map_features(self, X):
            return np.sqrt(X)

    monkeypatch.setitem(definitions.DISTANCES, "hellinger", HellingerDistance())
    monkeypatch.setattr(definitions, "KERNELS", tuple(definitions.DISTANCES))
    X, y = oracle.make_data(80, kernel="sentropic")
    gamma = dgt.direct_gamma(X, y, "hellinger")
    assert gamma == pytest.approx(compute_pairwise_gamma(oracle, np.sqrt(X), y, "rbf"))
    model = Trainer(engine, X, y, tol=1e-6).fit(Kernel("hellinger", gamma), 3)
    expected = SVC(C=3, gamma=gamma, tol=1e-6).fit(np.sqrt(X), y).decision_function(np.sqrt(X))
    np.testing.assert_allclose(-model.compute_decision_values(X)[:, 0], expected, atol=1e-4)


def test_one_hot_columns_are_stored_sparsely():
    X = np.eye(50)[np.random.default_rng(0).integers(50, size=400)]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    prepared = KernelPreprocessor.fit("rbf", X).transform(X)
    assert count_operations_per_value(prepared) < 1.1
    assert not compute_full_block(prepared, prepared, KernelFunction()).diagonal().any()


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    row_count=st.integers(8, 150),
    feature_count=st.integers(2, 40),
    class_count=st.integers(2, 4),
    seed=st.integers(0, 99),
)
def test_gamma_equals_the_pairwise_sum(oracle, kernel, row_count, feature_count, class_count, seed):
    X, y = oracle.make_data(row_count, feature_count, class_count, kernel, seed)
    assert dgt.direct_gamma(X, y, kernel) == pytest.approx(
        compute_pairwise_gamma(oracle, X, y, kernel), rel=1e-9
    )


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "absdiff"])
def test_gamma_is_invariant_to_a_large_offset(oracle, kernel):
    X, y = oracle.make_data(400)
    expected = compute_pairwise_gamma(oracle, X, y, kernel)
    assert dgt.direct_gamma(X + np.array([1e8, 0, 0, 0]), y, kernel) == pytest.approx(expected, rel=1e-6)


def test_sampled_absdiff_gamma_is_within_one_percent(oracle):
    X, y = oracle.make_data(3000)
    assert dgt.direct_gamma(X, y, "absdiff") == pytest.approx(
        compute_pairwise_gamma(oracle, X, y, "absdiff"), rel=0.01
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_gamma_accepts_sparse_matrices_integers_lists_and_string_labels(kernel):
    X = np.random.default_rng(0).poisson(0.4, (60, 20)).astype(np.uint8)
    y = np.arange(60) % 3
    expected = dgt.direct_gamma(X.astype(float), y, kernel)
    labels = np.array(["a", "b", "c"], dtype=object)[y]
    for matrix in (X, X.tolist(), scipy.sparse.csr_array(X), scipy.sparse.coo_matrix(X)):
        assert dgt.direct_gamma(matrix, labels, kernel) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [2], [3]], [0, 0, 0], "one class"),
        ([[1], [2], [3]], [0, 1, 2], "labels in y are distinct"),
        ([[0.1], [0.1], [0.1]], [0, 0, 1], "constant"),
        ([[1], [np.inf], [3]], [0, 0, 1], "infinite"),
        ([[1], [np.nan], [3]], [0, 0, 1], "missing"),
        ([[1], [2], [3]], [0, np.nan, 1], "labels are missing"),
        ([[1], [2], [3]], [0, 1], "expected X of shape"),
        ([["a"], ["b"], ["c"]], [0, 0, 1], "numbers"),
    ],
)
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "absdiff"])
def test_gamma_rejects_invalid_arguments(X, y, message, kernel):
    with pytest.raises(dgt.DgtError, match=message):
        dgt.direct_gamma(X, y, kernel)


@pytest.mark.parametrize("name", KERNELS)
def test_ideal_kernel_gap_and_median_gamma_match_brute_force(oracle, name):
    X, y = oracle.make_data(150, class_count=3, kernel=name)
    upper, gammas = np.triu_indices(150, 1), [2.0**-20, 0.3, 2.0**20]
    ideal = (y[:, None] == y)[upper]
    expected = [
        np.mean((oracle.compute_kernel(Kernel(name, gamma), X, X)[upper] - ideal) ** 2) for gamma in gammas
    ]
    np.testing.assert_allclose(compute_ideal_kernel_gap(X, y, name, gammas), expected, rtol=1e-9)
    assert compute_median_gamma(X, name) == pytest.approx(
        1 / np.median(oracle.compute_distances(name, X, X)[upper])
    )


@pytest.mark.parametrize("row_count", [3, 50, 700])
def test_feature_transform_matches_numpy_interpolation(row_count):
    generator = np.random.default_rng(row_count)
    X = np.column_stack(
        [generator.normal(size=row_count), np.arange(row_count) % 3, np.arange(row_count) % 2]
    )
    X_test = np.vstack([X, 3 * generator.normal(size=(300, 3))])
    knots = np.sort(X[:, :2], axis=0)[:: 1 + row_count // 256].T
    transform = FeatureTransform(np.array([2.0, 0.5, 3.0]), np.arange(2), knots, np.tanh(knots))
    expected = X_test * transform.weights
    for column in range(2):
        expected[:, column] = np.interp(X_test[:, column], knots[column], np.tanh(knots[column]))
        expected[:, column] *= transform.weights[column]
    np.testing.assert_allclose(transform(X_test), expected, rtol=1e-13)
