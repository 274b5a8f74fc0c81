from itertools import pairwise

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC

from dgt.kernels.definitions import KERNELS, Kernel
from dgt.solvers.chunking.passing import PassPercentages
from dgt.solvers.chunking.trace import format_trace
from dgt.solvers.trainer import ENGINES, Trainer

every_topology = pytest.mark.parametrize("topology", ["sequential", "tree"])
SET_NAMES = PassPercentages._fields


@every_topology
@pytest.mark.parametrize("engine", ENGINES)
def test_passing_all_rows_with_random_labels_gives_the_unchunked_model(
    train_chunked, compute_objectives, topology, engine
):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(400, 3)), generator.integers(0, 2, 400)
    model, trace = train_chunked(topology, X, y, engine=engine, passing=PassPercentages(100, 100, 100, 100))
    assert (trace[-1]["size"], len(trace)) == (400, 7 if topology == "tree" else 6)
    assert compute_objectives(model) == pytest.approx(
        compute_objectives(Trainer("libsvm", X, y).fit(model.kernel, 10)), rel=1e-4
    )


@every_topology
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_exact_reaches_the_unchunked_optimum(
    train_chunked, compute_objectives, make_blobs, topology, engine, kernel
):
    X, y = make_blobs(420, 3)
    X = np.exp(X) / np.exp(X).sum(axis=1, keepdims=True) if kernel == "sentropic" else X
    # An indefinite sentropic kernel can have several optima, which a small C avoids.
    kernel, C = Kernel(kernel, 0.3), 0.5 if kernel == "sentropic" else 10
    model, trace = train_chunked(
        topology,
        X,
        y,
        kernel=kernel,
        C=C,
        engine=engine,
        passing=PassPercentages(40, 20),
        max_violator_fraction=0,
    )
    assert any("fed_back" in entry for entry in trace)
    assert compute_objectives(model) == pytest.approx(
        compute_objectives(Trainer("libsvm", X, y).fit(kernel, C)), rel=1e-4
    )
    assert np.array_equal(model.vectors, X[model.rows])


@every_topology
def test_exact_with_weights_matches_scikit_learn(train_chunked, make_blobs, topology):
    X, y = make_blobs(500)
    weights = np.where(y, 3.0, 0.5) * (np.arange(500) % 7 > 0)
    model, _ = train_chunked(topology, X, y, weights, max_violator_fraction=0, tol=1e-5)
    expected = SVC(C=10, gamma=0.3, tol=1e-5).fit(X, y, sample_weight=weights).decision_function(X)
    assert -model.compute_decision_values(X)[:, 0] == pytest.approx(expected, abs=1e-3)


def test_sequential_chunks_grow_by_what_is_passed_and_the_last_takes_the_remainder(train_chunked, make_blobs):
    _, trace = train_chunked("sequential", *make_blobs(265))
    carried = [0] + [entry["passed"] for entry in trace[:-1]]
    assert [entry["size"] - old for entry, old in zip(trace, carried, strict=True)] == [60, 60, 60, 85]


def test_tree_adds_levels_while_the_pool_has_two_chunks(train_chunked, make_blobs):
    _, trace = train_chunked("tree", *make_blobs(1230), passing=PassPercentages(80, 80))
    levels = [
        [entry for entry in trace if entry["level"] == level] for level in range(1, trace[-1]["level"] + 1)
    ]
    assert [entry["size"] for entry in levels[0]] == [60] * 19 + [90]
    assert len(levels) > 2 and trace[-1]["size"] < 120
    for level, next_level in pairwise(levels):
        assert sum(entry["passed"] for entry in level) == sum(entry["size"] for entry in next_level)


@settings(
    derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    topology=st.sampled_from(["sequential", "tree"]),
    engine=st.sampled_from(ENGINES),
    counts=st.lists(st.sampled_from([1, 2, 9, 40]), min_size=2, max_size=4),
    chunk_size=st.sampled_from([2, 7, 30, 1000]),
    percentages=st.tuples(*[st.sampled_from([0, 35, 100])] * 4),
    alpha_cutoff=st.sampled_from([0, 0.5, 1e9]),
)
def test_any_settings_end_with_every_class_and_feasible_alphas(
    train_chunked, topology, engine, counts, chunk_size, percentages, alpha_cutoff
):
    y = 2 * np.repeat(range(len(counts)), counts)  # codes with gaps, sorted by class
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + y[:, None] / 2
    options = {
        "chunk_size": chunk_size,
        "passing": PassPercentages(*percentages),
        "alpha_cutoff": alpha_cutoff,
    }
    model, trace = train_chunked(topology, X, y, engine=engine, **options)
    assert np.array_equal(model.classes, np.unique(y))
    assert abs(model.coef.sum(axis=1)).max() < 1e-8 and abs(model.coef).max() <= 10
    assert all(sum(entry[name] for name in SET_NAMES) == entry["size"] for entry in trace)


@every_topology
def test_feedback_preserves_a_class_absent_from_most_chunks(train_chunked, make_blobs, topology):
    X, y = make_blobs(900)
    X[:3], y[:3] = X[:3] / 4 - 2, 2
    model, _ = train_chunked(topology, X, y, max_violator_fraction=0.05)
    unchunked = Trainer("libsvm", X, y).fit(model.kernel, 10)
    assert np.mean(model.predict(X) == unchunked.predict(X)) > 0.995
    assert model.predict(X[:3]).tolist() == [2, 2, 2]


def test_trace_is_formatted_by_level():
    sets = {"support": 300, "penalty": 10, "polarization": 90, "violators": 0}
    trace = [{"level": 1, "size": 400, **sets, "passed": 200}] * 2 + [
        {"level": 2, "size": 400, **sets, "passed": 0}
    ]
    assert format_trace(trace) == [
        "level 1   [400] [400]  600 support, 20 penalty, 180 polarization, 0 violators",
        "           | 400 passed on",
        "final     [400]  300 support, 10 penalty, 90 polarization, 0 violators",
    ]
