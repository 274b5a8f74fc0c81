import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.svm import SVC

from dgt.kernels.definitions import Kernel
from dgt.runtime.resources import Resources
from dgt.solvers.chunking import chunk as chunk_module
from dgt.solvers.chunking.chunk import VIOLATORS, Chunk, ChunkingConfig, assign_row_sets, process_chunk
from dgt.solvers.chunking.duals import build_warm_start, compute_margins, extract_alphas
from dgt.solvers.chunking.passing import PassPercentages
from dgt.solvers.chunking.reduction import redistribute_alphas, reduce_support
from dgt.solvers.trainer import ENGINES, Trainer

CONFIG = ChunkingConfig(kernel=Kernel("rbf", 0.5), C=2.0, tol=1e-6)
ONE_THREAD = Resources(threads=1)


def make_chunk(X, y):
    return Chunk(X, y, None, csr_matrix((len(y), y.max() + 1)), 1, 0)


def fit_model(X, y, engine="libsvm", weights=None):
    return Trainer(engine, X, y, ONE_THREAD, weights, CONFIG.tol).fit(CONFIG.kernel, CONFIG.C)


def test_row_sets_match_scikit_learn_and_pass_their_percentages(make_blobs):
    X, y = make_blobs(300)
    reference = SVC(C=2, gamma=0.5, tol=1e-6).fit(X, y)
    alphas = np.zeros(300)
    alphas[reference.support_] = abs(reference.dual_coef_[0])
    sets = {"support": (alphas > 0) & (alphas < 2), "penalty": alphas == 2, "polarization": alphas == 0}
    passing = PassPercentages(50, 25, 10)
    passed = process_chunk(replace(CONFIG, passing=passing), make_chunk(X, y), ONE_THREAD)
    for name, is_member in sets.items():
        assert passed.trace_entry[name] == is_member.sum() > 0
        assert is_member[passed.indices].sum() == math.ceil(is_member.sum() * getattr(passing, name) / 100)
    assert passed.alphas.toarray().sum(axis=1) == pytest.approx(alphas[passed.indices], abs=1e-3)


def test_support_vectors_nearest_the_hyperplane_are_passed_first(make_blobs):
    X, y = make_blobs(300)
    passed = process_chunk(
        replace(CONFIG, passing=PassPercentages(50, 0), alpha_cutoff=0.4), make_chunk(X, y), ONE_THREAD
    )
    model = reduce_support(fit_model(X, y), 0.4, None, ONE_THREAD)
    free = model.rows[abs(model.coef.toarray()[0]) < 2]
    nearest = free[np.argsort(abs(model.compute_decision_values(X[free])[:, 0]))]
    assert set(passed.indices) == set(nearest[: math.ceil(len(free) / 2)])


def test_a_chunk_of_one_class_passes_all_its_rows():
    passed = process_chunk(CONFIG, make_chunk(np.eye(5), np.ones(5, int)), ONE_THREAD)
    assert (len(passed.indices), passed.trace_entry["polarization"]) == (5, 5)


def test_unconverged_model_has_kkt_violators(make_blobs):
    X, y = make_blobs(200)
    model = fit_model(X, y)
    unconverged = replace(model, bias=model.bias + 0.2, converged=False)
    sets = assign_row_sets(replace(CONFIG, tol=1e-3), make_chunk(X, y), unconverged, unconverged, ONE_THREAD)
    margin = (1 - 2 * y) * unconverged.compute_decision_values(X)[:, 0]
    alpha = extract_alphas(model, 200, 2).toarray().sum(axis=1)
    expected = ((margin < 0.999) & (alpha < 2)) | ((margin > 1.001) & (alpha > 0))
    assert expected.any() and np.array_equal(sets == VIOLATORS, expected)


def test_margins_match_independently_trained_pairs(make_blobs):
    X, y = make_blobs(200, 4, 4)
    margins = compute_margins(fit_model(X, 3 * y), X, 3 * y, ONE_THREAD)
    for own, other in [(0, 3), (3, 1), (2, 1)]:
        pair = np.isin(y, [own, other])
        pair_model = SVC(C=2, gamma=0.5, tol=1e-6).fit(X[pair], y[pair] == own)
        assert margins[y == own, other] == pytest.approx(pair_model.decision_function(X[y == own]), abs=1e-3)


def test_a_warm_start_restores_the_alphas_and_stays_feasible_when_rows_are_dropped(make_blobs):
    X, y = make_blobs(200, 4, 4)
    model = fit_model(X, y)
    alphas = extract_alphas(model, 200, 4)
    assert build_warm_start(alphas, X, y, model.kernel, 2.0).coef.toarray() == pytest.approx(
        model.coef.toarray()
    )
    start = build_warm_start(alphas[:90], X[:90], y[:90], model.kernel, 2.0)
    assert abs(start.coef.sum(axis=1)).max() < 1e-9 and 0 < abs(start.coef).max() <= 2


def test_the_native_engine_starts_from_the_alphas_passed_on(train_chunked, make_blobs, monkeypatch):
    starts = []

    class RecordingTrainer(Trainer):
        def fit(self, kernel, C, start=None):
            starts.append(start)
            return super().fit(kernel, C, start)

    monkeypatch.setattr(chunk_module, "Trainer", RecordingTrainer)
    _, trace = train_chunked("sequential", *make_blobs(180), engine="native")
    assert starts[0] is None
    assert [start.n_support for start in starts[1:]] == [entry["passed"] for entry in trace[:-1]]


@pytest.mark.parametrize(
    ("alphas", "expected"),
    [
        ([0.6, 0.5, 0.1, 0.05, 0.02], [0.72, 0.55, 0, 0, 0]),  # round-robin, largest first
        ([1.0, 0.95, 0.5, 0.1], [1.0, 1.0, 0.55, 0]),  # the excess over a bound goes to the next alpha
        ([1.0, 0.1, 0.05], [1.0, 0.15, 0]),  # the alphas above the cutoff are at their bounds
        ([0.1, 0.05], [0.15, 0]),  # no alpha is above the cutoff
    ],
)
def test_alphas_below_the_cutoff_are_redistributed(alphas, expected):
    assert redistribute_alphas(np.array(alphas), np.ones(len(alphas)), 0.15) == pytest.approx(expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("cutoff", [0.15, 1.0, 50.0])
def test_reduction_keeps_the_constraints_and_the_mean_decision(make_blobs, engine, cutoff):
    X, y = make_blobs(300, 3)
    weights = np.array([1.0, 0.5, 2.0])[y]
    before = fit_model(X, y, engine, weights)
    after = reduce_support(before, cutoff, weights, ONE_THREAD)
    coef = after.coef.toarray()
    assert after.n_support < before.n_support
    assert abs(coef.sum(axis=1)).max() < 1e-9
    assert (abs(coef) <= 2 * weights[after.rows]).all()
    for pair, (first, second) in enumerate([(0, 1), (0, 2), (1, 2)]):
        assert set(after.labels[coef[pair] > 0]) == {first} and set(after.labels[coef[pair] < 0]) == {second}
        vectors = before.vectors[before.coef[pair].indices]
        means = [model.compute_decision_values(vectors)[:, pair].mean() for model in (before, after)]
        assert means[0] == pytest.approx(means[1], abs=1e-9)
