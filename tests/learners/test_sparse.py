"""Wide data that is mostly zeros stays sparse. The dense strategy and scikit-learn are the oracles."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import dump_svmlight_file
from sklearn.svm import SVC

from dgt import DGTClassifier, DgtError, load_model
from dgt.data.encoder import Encoder
from dgt.data.rows import is_sparse
from dgt.kernels.gamma import compute_mean_distance
from dgt.kernels.pairwise import distances
from dgt.kernels.preparation import INDEXED, KernelPreprocessor
from dgt.learners.auto.features import fit_feature_transform
from dgt.readers.matrices import make_numeric_table

METRICS = {"rbf": "sqeuclidean", "laplacian": "cityblock"}


def make_word_counts(rows, width, classes=2, word_count=8, seed=0):
    """Return signed counts of a few words a row. Three of them are drawn from the class's own twenty."""
    random, y = np.random.default_rng(seed), np.arange(rows) % classes
    columns = random.integers(width, size=(rows, word_count))
    columns[:, :3] = 20 * y[:, None] + random.integers(30, size=(rows, 3))
    values = random.integers(1, 4, columns.shape) * np.where(columns % 7, 1.0, -1.0)
    coordinates = np.repeat(np.arange(rows), word_count), columns.ravel()
    return csr_array((values.ravel(), [part.astype(np.int32) for part in coordinates]), (rows, width)), y


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(METRICS)),
    st.integers(2, 150),
    st.sampled_from([0.001, 0.004, 0.08]),
    st.sampled_from([0, 1e8]),
)
def test_distances_and_their_mean_match_brute_force(kernel, rows, density, offset):
    random = np.random.default_rng(rows)
    X = random_array((rows, 3000), density=density, rng=random, data_sampler=random.standard_normal).toarray()
    if offset:
        X[:, 5] = offset + random.normal(size=rows)
    actual = distances(kernel, csr_array(X), csr_array(X[::-1]))
    np.testing.assert_allclose(actual, cdist(X, X[::-1], METRICS[kernel]), rtol=1e-9, atol=1e-9)
    assert not actual[:, ::-1].diagonal().any()
    assert compute_mean_distance(csr_array(X), kernel) == pytest.approx(
        pdist(X, METRICS[kernel]).mean(), rel=1e-7
    )


@pytest.mark.parametrize("engine", ["native", "libsvm"])
@pytest.mark.parametrize(("width", "word_count", "indexed"), [(5000, 8, True), (300, 20, False)])
def test_a_plain_svm_matches_scikit_learn(engine, width, word_count, indexed):
    (X, y) = make_word_counts(2600, width, 3, word_count)
    (new, _) = make_word_counts(700, width, 3, word_count, seed=1)
    assert (KernelPreprocessor.fit("rbf", X).strategy == INDEXED) == indexed
    classifier = DGTClassifier("smo", gamma=0.02, C=3, scale=None, engine=engine).fit(X, y)
    peer = SVC(gamma=0.02, C=3, decision_function_shape="ovo").fit(X, y)
    assert is_sparse(classifier.model_.model.vectors)
    np.testing.assert_allclose(
        classifier.model_.model.compute_decision_values(new), peer.decision_function(new), atol=0.01
    )
    assert np.mean(classifier.predict(new) == peer.predict(new)) > 0.995
    assert np.array_equal(classifier.predict(new.toarray()), classifier.predict(new))


@pytest.mark.parametrize("scale", ["standard", None])
@pytest.mark.parametrize(
    ("method", "kernel"),
    [
        *((method, "rbf") for method in ("dgl", "dms", "scale", "median", "random", "chunk-tree", "lsvm")),
        *(("dgs", kernel) for kernel in ("laplacian", "absdiff", "sentropic")),
    ],
)
def test_methods_agree_with_the_same_rows_as_an_array(method, kernel, scale):
    X, y = make_word_counts(150, 600)
    X = abs(X) if kernel == "sentropic" else X
    X.data[::50] = np.nan
    sparse, dense = (
        DGTClassifier(method, kernel=kernel, C=10, scale=scale).fit(rows, y) for rows in (X, X.toarray())
    )
    assert sparse.gamma_ == pytest.approx(dense.gamma_)
    np.testing.assert_allclose(sparse.decision_function(X), dense.decision_function(X), atol=0.01)


def test_the_quantile_transform_keeps_zeros_and_dense_feature_distances():
    X = make_word_counts(200, 400)[0].toarray()
    X[:, 399] = np.random.default_rng(0).lognormal(size=200) * (np.arange(200) % 3 - 1)
    encoder = Encoder.fit(make_numeric_table(X), "none")
    transform = fit_feature_transform(csr_array(X), encoder)
    transformed = transform(csr_array(X))
    assert list(transform.mapped) == [399]
    np.testing.assert_allclose(transformed.toarray(), transform(X), atol=1e-12)
    np.testing.assert_allclose(
        np.diff(transformed.toarray()[:, 399]), np.diff(fit_feature_transform(X, encoder)(X)[:, 399])
    )


def test_auto_memory_does_not_grow_with_the_zeros():
    DGTClassifier().fit(*make_word_counts(50, 300))
    peaks = []
    for width in (10_000, 100_000):
        tracemalloc.start()
        classifier = DGTClassifier().fit(*make_word_counts(3000, width))
        assert classifier.score(*make_word_counts(1000, width, seed=1)) > 0.93
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 3000 * 90_000 * 8 / 20  # a twentieth of the added zeros, stored densely


def test_a_libsvm_file_fits_predicts_and_exports(cli, tmp_path):
    X, y = make_word_counts(400, 2000, 3)
    dump_svmlight_file(X, y, str(tmp_path / "words.svm"), zero_based=False)
    cli("fit", "words.svm", "-o", "m.dgt", "--kernel", "rbf")
    predicted = cli("predict", "m.dgt", "words.svm").stdout.split()[1:]
    assert np.mean(np.array(predicted, int) == y) > 0.9
    assert is_sparse(load_model("m.dgt").model.base.vectors)
    cli("export", "m.dgt", "words.svm", "-o", "out")
    from libsvm import svmutil

    labels, rows = svmutil.svm_read_problem("out/rows.libsvm")
    libsvm_labels = svmutil.svm_predict(labels, rows, svmutil.svm_load_model("out/model.libsvm"), "-q")[0]
    assert [f"{label:g}" for label in libsvm_labels] == predicted
    records = cli("run", "--dataset", "words.svm", "--method", "dgs", "auto", "--json").records
    assert all(record["kappa"] > 0.2 for record in records)


def test_a_hashed_vocabulary_gives_the_model_of_its_used_columns(cli):
    X, y = make_word_counts(90, 2**20)
    narrow = X[:, np.unique(X.indices)].toarray()
    expected = DGTClassifier("smo").fit(narrow, y)
    np.testing.assert_allclose(
        DGTClassifier("smo").fit(X, y).decision_function(X), expected.decision_function(narrow), atol=5e-3
    )
    dump_svmlight_file(X, y, "hashed.svm")
    assert cli("gamma", "hashed.svm", "--kernel", "laplacian", "--json").records[0]["rows_used"] == 90
    cli("fit", "hashed.svm", "-o", "m.dgt", "--method", "smo")
    assert cli("predict", "m.dgt", "hashed.svm").stdout.split()[1:] == list(
        map(str, expected.predict(narrow))
    )


@pytest.mark.parametrize(
    ("method", "width", "message"),
    [("smo", 4_000_001, "the limit is 4,000,000"), ("lsvm", 100_001, "dense rows.*the limit is 100,000")],
)
def test_the_column_limits_are_enforced(method, width, message):
    with pytest.raises(DgtError, match=message):
        DGTClassifier(method).fit(csr_array(np.ones((2, width))), [0, 1])
