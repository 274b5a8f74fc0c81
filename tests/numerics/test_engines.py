"""The contract that every engine satisfies with every kernel."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC, LinearSVC

from dgt.kernels.definitions import KERNELS, Kernel
from dgt.kernels.gamma import compute_closed_form_gamma
from dgt.runtime.errors import DgtError, OutOfMemoryError
from dgt.runtime.memory import MemoryBudget
from dgt.runtime.resources import Resources
from dgt.solvers.liblinear import fit_linear
from dgt.solvers.trainer import ENGINES, Trainer

TOL = 1e-3
every_engine = pytest.mark.parametrize("engine", ENGINES)
every_kernel = pytest.mark.parametrize("name", KERNELS)


def get_allowed_gap(engine, model):
    """Return `TOL`, plus for LibSVM the gradient error that its float32 kernel values cause."""
    return TOL + (2.0**-22 * np.linalg.norm(model.coef.data) if engine == "libsvm" else 0)


def compute_reference_objective(oracle, kernel, X, y, C, class_weights=None):
    total = 0.0
    for pair in combinations(np.unique(y), 2):
        rows = np.isin(y, pair)
        K = oracle.compute_kernel(kernel, X[rows], X[rows])
        weights = class_weights and {each: class_weights[each] for each in pair}
        reference = SVC(kernel="precomputed", C=C, tol=1e-5, class_weight=weights).fit(K, y[rows])
        coef = reference.dual_coef_[0]
        total += np.abs(coef).sum() - coef @ K[np.ix_(reference.support_, reference.support_)] @ coef / 2
    return total


def assert_optimal(oracle, engine, model, X, y, weights=None, C=None):
    assert model.converged
    assert oracle.compute_kkt_gap(model, X, y, weights, C) <= get_allowed_gap(engine, model)


@every_engine
@every_kernel
@pytest.mark.parametrize(("class_count", "C"), [(2, 0.1), (2, 100), (4, 10)])
def test_objective_matches_libsvm(oracle, engine, name, class_count, C):
    X, y = oracle.make_data(240, 5, class_count, name)
    kernel = Kernel(name, compute_closed_form_gamma(X, y, name))
    model = Trainer(engine, X, y).fit(kernel, C)
    assert_optimal(oracle, engine, model, X, y)
    assert model.gap == pytest.approx(oracle.compute_kkt_gap(model, X, y), abs=TOL / 2)
    if (name, C) == ("sentropic", 100):  # indefinite enough to have several optima, all meeting KKT
        assert np.linalg.eigvalsh(oracle.compute_kernel(kernel, X, X))[0] < -0.01
        return
    assert oracle.compute_objective(model, X, y) == pytest.approx(
        compute_reference_objective(oracle, kernel, X, y, C), rel=1e-4
    )


@every_engine
def test_two_rows_have_the_known_solution(engine):
    model = Trainer(engine, np.array([[0.0], [1.0]]), np.array([0, 1])).fit(Kernel("rbf", 1.0), 100)
    np.testing.assert_allclose(model.coef.toarray()[0], np.array([1, -1]) / (1 - np.exp(-1)), rtol=1e-6)
    assert model.bias[0] == pytest.approx(0, abs=1e-6)


@every_engine
@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    name=st.sampled_from(KERNELS),
    row_count=st.integers(4, 90),
    class_count=st.integers(2, 4),
    log_gamma=st.integers(-20, 20),
    log_C=st.integers(-7, 15),
    decimal_count=st.integers(0, 3),
    seed=st.integers(0, 999),
)
def test_any_small_problem_meets_the_kkt_conditions(
    oracle, engine, name, row_count, class_count, log_gamma, log_C, decimal_count, seed
):
    X, y = oracle.make_data(row_count, 3, class_count, name, seed, noise=2)
    X = X.round(decimal_count)  # makes duplicates, with equal and opposite labels
    weights = np.random.default_rng(seed).uniform(0.3, 3, class_count)[y]
    model = Trainer(engine, X, y, weights=weights).fit(Kernel(name, 2.0**log_gamma), 2.0**log_C)
    assert_optimal(oracle, engine, model, X, y, weights)


@every_engine
@every_kernel
def test_path_matches_independent_fits(oracle, engine, name):
    X, y = oracle.make_data(160, 4, 3, name)
    kernel, Cs = Kernel(name, compute_closed_form_gamma(X, y, name)), [0.01, 0.3, 1, 50, 2.0**12, 2.0**15]
    trainer = Trainer(engine, X, y)
    path = trainer.fit_path(kernel, Cs)
    for C, model, predicted in zip(Cs, path, path.predict(X), strict=True):
        assert_optimal(oracle, engine, model, X, y, C=C)
        assert np.array_equal(predicted, model.predict(X))
        if name != "sentropic":  # indefinite, so it may have several optima
            independent = trainer.fit(kernel, C)
            assert oracle.compute_objective(model, X, y) == pytest.approx(
                oracle.compute_objective(independent, X, y), rel=1e-4
            )


@every_engine
def test_path_stops_once_no_alpha_is_at_its_bound(oracle, engine):
    X, y = oracle.make_data(80, noise=0)
    path = Trainer(engine, X, y).fit_path(Kernel("rbf", 1.0), 2.0 ** np.arange(-7, 16))
    assert path[-1] is path[-5] and path[0] is not path[1]
    assert_optimal(oracle, engine, path[-1], X, y, C=2.0**15)


@pytest.mark.parametrize(("row_count", "old_C"), [(200, 3), (200, 300), (1500, 10)])
def test_warm_start_from_other_rows_and_C_reaches_the_optimum(oracle, row_count, old_C):
    X, y = oracle.make_data(row_count, 4, 2 if row_count > 200 else 3)
    kernel = Kernel("rbf", 0.2)
    previous = Trainer("native", X[:120], y[:120]).fit(kernel, old_C)
    trainer = Trainer("native", X, y)
    model = trainer.fit(kernel, 10, start=previous)
    assert_optimal(oracle, "native", model, X, y)
    assert oracle.compute_objective(model, X, y) == pytest.approx(
        oracle.compute_objective(trainer.fit(kernel, 10), X, y), rel=1e-4
    )
    refitted = trainer.fit(kernel, 10, start=model)
    assert abs(refitted.coef - model.coef).max() < 1e-9


@pytest.mark.parametrize(("engine", "row_count"), [("libsvm", 150), ("native", 150), ("native", 1500)])
def test_random_labels_converge_at_the_largest_C(oracle, engine, row_count):
    X, y = oracle.make_data(row_count, noise=1e9)
    assert_optimal(oracle, engine, Trainer(engine, X, y).fit(Kernel("rbf", 0.1), 2.0**15), X, y)


@every_engine
def test_fit_accepts_a_single_row_class_and_absent_class_codes(oracle, engine):
    X, y = oracle.make_data(100)
    y[0], X[0] = 5, 9
    model = Trainer(engine, X, y).fit(Kernel("rbf", 0.3), 100)
    assert_optimal(oracle, engine, model, X, y)
    assert model.classes.tolist() == [0, 1, 5] and model.predict(X[:1]) == 5


@every_engine
@pytest.mark.parametrize("name", ["rbf", "laplacian", "absdiff"])
@pytest.mark.parametrize(("factor", "offset"), [(1, 1e8), (1e-30, 0), (1e30, 0)])
def test_fit_is_optimal_for_any_feature_offset_and_scale(oracle, engine, name, factor, offset):
    X, y = oracle.make_data(150)
    X = X * factor + offset
    model = Trainer(engine, X, y).fit(Kernel(name, compute_closed_form_gamma(X, y, name)), 100)
    assert_optimal(oracle, engine, model, X, y)
    assert np.array_equal(model.predict(X), model.compute_decision_values(X)[:, 0] <= 0)


@every_engine
def test_class_weights_match_libsvm(oracle, engine):
    X, y = oracle.make_data(200, class_count=3)
    kernel, class_weights = Kernel("rbf", 0.2), [0.5, 4.0, 1.3]
    model = Trainer(engine, X, y, weights=np.array(class_weights)[y]).fit(kernel, 3)
    expected = compute_reference_objective(oracle, kernel, X, y, 3, class_weights)
    assert oracle.compute_objective(model, X, y) == pytest.approx(expected, rel=1e-4)


@every_engine
@pytest.mark.parametrize(
    ("row_count", "feature_count", "megabytes"),
    [(2600, 3, 4096), (2600, 3, 1), (1400, 200, 4096), (1400, 70, 6)],
)
def test_large_fit_is_optimal_and_independent_of_thread_count(
    oracle, engine, row_count, feature_count, megabytes
):
    X, y = oracle.make_data(row_count, feature_count)
    kernel, budget = Kernel("rbf", compute_closed_form_gamma(X, y)), MemoryBudget(megabytes * 2**20)
    one, two = (Trainer(engine, X, y, Resources(threads, budget)).fit(kernel, 30) for threads in (1, 2))
    assert_optimal(oracle, engine, one, X, y)
    assert (one.coef != two.coef).nnz == 0 and one.bias == two.bias


@every_engine
@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_many_small_classes_are_optimal(oracle, engine, name):
    X, y = oracle.make_data(170, 3, 42)
    weights = 1 + y % 3
    for model in Trainer(engine, X, y, weights=weights).fit_path(Kernel(name, 0.5), [0.5, 50]):
        assert_optimal(oracle, engine, model, X, y, weights)
        assert model.gap == pytest.approx(oracle.compute_kkt_gap(model, X, y, weights), abs=TOL / 10)


def test_newton_steps_on_an_updated_factor_are_optimal(oracle):
    X, y = oracle.make_data(1800, 6, noise=2)
    paths = [
        Trainer("native", X, y, Resources(count)).fit_path(Kernel("rbf", 0.1), 4.0 ** np.arange(3, 8))
        for count in (1, 2)
    ]
    for model, other in zip(*paths, strict=True):
        assert_optimal(oracle, "native", model, X, y)
        assert (model.coef != other.coef).nnz == 0


def test_fit_converges_with_more_free_variables_than_smo_can_index(oracle):
    X, y = oracle.make_data(17_000, 50)
    model = Trainer("native", X, y, Resources(memory=MemoryBudget(2**34))).fit(Kernel("rbf", 0.2), 10)
    assert model.converged and model.n_support == len(y)
    values = (
        oracle.compute_kernel(model.kernel, X[::50], X[model.rows]) @ model.coef.toarray()[0] + model.bias[0]
    )
    np.testing.assert_allclose(values, 1 - 2 * y[::50], atol=TOL)


def test_shrunken_fit_meets_the_kkt_conditions(oracle):
    X, y = oracle.make_data(15_000, 3, noise=0.02)
    for model in Trainer("native", X, y).fit_path(Kernel("rbf", 0.5), [10, 1e4]):
        assert_optimal(oracle, "native", model, X, y)


@every_engine
@pytest.mark.parametrize("name", ["rbf", "absdiff"])
def test_grid_with_stored_distances_is_optimal(oracle, engine, name):
    X, y = oracle.make_data(130, 60, 3)
    for model in Trainer(engine, X, y).fit_grid(
        name, [2.0**-20, 0.01, 0.3, 2.0**20], [1, 64], lambda path: path[1]
    ):
        assert_optimal(oracle, engine, model, X, y)


def test_unattainable_tolerance_is_reported_as_unconverged(oracle):
    X, y = oracle.make_data(60)
    model = Trainer("native", X, y, tol=1e-30).fit(Kernel("rbf", 0.2), 100)
    assert not model.converged and 0 < model.gap < 1e-6


def test_libsvm_at_its_iteration_limit_is_unconverged(oracle, capfd):
    X, y = oracle.make_data(40, 2, noise=1e9)
    model = Trainer("libsvm", X, y).fit(Kernel("rbf", 0.05), 1e10)
    assert "max number of iterations" in capfd.readouterr().err and not model.converged


def test_fit_reports_progress_and_can_be_cancelled(oracle):
    X, y = oracle.make_data(8000)
    messages = []

    def record_message(message):
        messages.append(message)
        if "KKT gap" in message:
            resources.cancellation.cancel()

    resources = Resources(progress=record_message)
    with pytest.raises(KeyboardInterrupt):
        Trainer("native", X, y, resources).fit(Kernel("rbf", 0.2), 100)
    assert sum("KKT gap" in message for message in messages) == 1


@every_engine
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e200])
def test_non_finite_features_raise_an_error(oracle, engine, value):
    X, y = oracle.make_data(20)
    X[3, 1] = value
    with pytest.raises(DgtError, match=r"X must be finite.* at row 3, column 1"):
        Trainer(engine, X, y)


def test_libsvm_rejects_a_matrix_above_the_memory_budget(oracle):
    X, y = oracle.make_data(600)
    with pytest.raises(OutOfMemoryError, match="--engine native"):
        Trainer("libsvm", X, y, Resources(memory=MemoryBudget(2**20))).fit(Kernel("laplacian", 1), 1)


@pytest.mark.parametrize("class_count", [2, 4])
def test_liblinear_agrees_with_scikit_learn(class_count):
    generator = np.random.default_rng(0)
    y = generator.integers(class_count, size=400)
    X = generator.normal(size=(400, 4)) + 2 * np.eye(4)[y] + 1
    ours, reference = fit_linear(X, y, 1.0), LinearSVC(C=1.0, dual=False).fit(X, y)
    assert ours.converged and np.mean(ours.predict(X) == reference.predict(X)) > 0.98
