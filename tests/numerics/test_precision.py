"""Convergence and prediction on data for which a kernel's expanded form or float32 is inaccurate."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from dgt.kernels import distances
from dgt.kernels.definitions import Kernel
from dgt.runtime.errors import OutOfMemoryError
from dgt.runtime.memory import MemoryBudget
from dgt.runtime.resources import Resources
from dgt.solvers.trainer import ENGINES, Trainer

TOL = 1e-3


def make_coded_data(oracle, row_count, feature_count, code, fraction):
    """Return data in which a `fraction` of feature 1 is replaced by the missing-value `code`."""
    X, y = oracle.make_data(row_count, feature_count)
    X[np.random.default_rng(1).random(row_count) < fraction, 1] = code
    return X, y


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["rbf", "laplacian", "absdiff"])
@pytest.mark.parametrize(("code", "fraction"), [(99_999, 0.3), (-999_999_999, 0.3), (1e18, 0.7)])
@pytest.mark.parametrize(("feature_count", "container"), [(4, np.array), (4, csr_array), (170, np.array)])
def test_distant_values_give_the_true_optimum(oracle, engine, name, code, fraction, feature_count, container):
    X, y = make_coded_data(oracle, 200, feature_count, code, fraction)
    model = Trainer(engine, container(X[:120]), y[:120]).fit(Kernel(name, 1 / feature_count), 10)
    assert model.converged and oracle.compute_kkt_gap(model, X[:120], y[:120]) < 1.01 * TOL
    expected = oracle.compute_kernel(model.kernel, X, X[model.rows]) @ model.coef.T + model.bias
    np.testing.assert_allclose(model.compute_decision_values(container(X)), expected, atol=1e-9)
    assert np.array_equal(model.predict(container(X)), expected[:, 0] <= 0)


@pytest.mark.parametrize("engine", ENGINES)
def test_distant_values_give_the_true_optimum_of_a_large_problem(oracle, engine):
    X, y = make_coded_data(oracle, 3100, 3, 999_999_999, 0.3)
    model = Trainer(engine, X, y).fit(Kernel("rbf", 0.5), 10)
    assert model.converged and oracle.compute_kkt_gap(model, X, y) < 1.01 * TOL


def test_libsvm_rejects_distant_values_without_memory_for_the_matrix(oracle):
    X, y = make_coded_data(oracle, 600, 3, 999_999_999, 0.3)
    with pytest.raises(OutOfMemoryError, match="--engine native"):
        Trainer("libsvm", X, y, Resources(memory=MemoryBudget(2**20))).fit(Kernel("rbf", 0.5), 0.1)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "absdiff"])
@pytest.mark.parametrize("density", [1, 0.002])
def test_distances_between_distant_rows_are_accurate(oracle, name, density):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(60, 2000)) * (generator.random((60, 2000)) < density)
    X[::3, 0] = 1e12 + X[::3, 1]
    rows = X if density == 1 else csr_array(X)
    np.testing.assert_allclose(distances(name, rows, rows), oracle.compute_distances(name, X, X), rtol=1e-9)


@pytest.mark.parametrize("C", [1e4, 1e6, 1e8])
@pytest.mark.parametrize(("row_count", "deviation"), [(300, 1e-7), (300, 1e-4), (1400, 1e-6)])
def test_near_duplicates_with_random_labels_converge(oracle, C, row_count, deviation):
    generator = np.random.default_rng(row_count)
    X = np.repeat(generator.normal(size=(row_count // 4, 3)), 4, axis=0)
    X, y = X + deviation * generator.normal(size=X.shape), generator.integers(2, size=row_count)
    model = Trainer("native", X, y).fit(Kernel("rbf", 1.0), C)
    assert model.converged and oracle.compute_kkt_gap(model, X, y) < TOL


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_refreshing_only_the_sums_near_the_margin_gives_the_true_gap(oracle, tol):
    X, y = oracle.make_data(3500, noise=0.2)
    path = Trainer("native", X, y, tol=tol).fit_path(Kernel("rbf", 0.5), 8.0 ** np.arange(2, 7))
    assert path.converged.all()
    assert max(oracle.compute_kkt_gap(model, X, y) for model in path) < tol


def test_libsvm_stopped_just_above_tol_is_unconverged(oracle, monkeypatch):
    from dgt.solvers.libsvm import engine

    def stop_early(rows, class_indices, class_weights, C, tol, thread_count):
        return train_libsvm(rows, class_indices, class_weights, C, 2 * tol, thread_count)

    X, y = oracle.make_data(200)
    trainer, kernel, train_libsvm = Trainer("libsvm", X, y), Kernel("rbf", 0.5), engine.train_libsvm
    assert trainer.fit(kernel, 2.0**15).converged
    monkeypatch.setattr(engine, "train_libsvm", stop_early)
    model = trainer.fit(kernel, 2.0**15)
    assert TOL < model.gap < 2 * TOL and not model.converged


def test_libsvm_with_its_own_kernel_converges_at_large_C(oracle):
    X, y = oracle.make_data(700, noise=0.1)
    trainer = Trainer("libsvm", X, y, Resources(memory=MemoryBudget(4 * 2**20)))
    assert trainer.fit_path(Kernel("rbf", 1.0), [2.0**10, 2.0**15]).converged.all()
