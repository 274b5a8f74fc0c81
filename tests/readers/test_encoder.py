import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse
from scipy.spatial.distance import pdist

from dgt.data.encoder import Encoder
from dgt.data.moments import Moments
from dgt.readers.arrays import from_arrays
from dgt.readers.matrices import make_numeric_table
from dgt.runtime.errors import DgtError


def test_matches_scikit_learn_on_training_rows(read_dataset, people):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    people.loc[50, ["city", "income"]] = "Lima", np.nan
    dataset = read_dataset(people)
    encoder = Encoder.fit(dataset.select_rows(np.arange(40)))
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), ["age", "income", "ratio"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["city"]),
    )
    filled = people.fillna({"city": ""})
    oracle = make_pipeline(columns, StandardScaler()).fit(filled[:40])
    X = encoder.transform(dataset.table)

    np.testing.assert_allclose(X, oracle.transform(filled), atol=1e-12)
    assert X.flags.c_contiguous
    assert encoder.names[2:] == ["ratio", "city=", "city=New York", "city=Oslo", "city=Zürich"]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=9),
        elements=st.sampled_from([0, 0, 0.1, -3, 7, np.nan]),
    ),
    st.sampled_from(["standard", "none"]),
)
def test_encodes_sparse_and_dense_equally(X, scale):
    filled = pd.DataFrame(X).fillna(pd.DataFrame(X).median().fillna(0)).to_numpy()
    if scale == "standard":
        filled = (filled - filled.mean(axis=0)) / np.where(np.ptp(filled, axis=0), filled.std(axis=0), 1)
    for table in (make_numeric_table(X), make_numeric_table(sparse.coo_array(X))):
        np.testing.assert_allclose(Encoder.fit(table, scale).transform(table), filled, atol=1e-9)


def test_accumulates_moments_despite_offset():
    X = np.random.default_rng(0).normal(size=(999, 3)) * [1, 1, 0] + [0, 1e8, 0.1]
    moments = Moments()
    for block in np.array_split(X, 7):
        moments.add_rows(block)
    np.testing.assert_allclose(moments.sum_of_squares[:2], 999 * X.var(axis=0)[:2], rtol=1e-7)
    assert moments.sum_of_squares[2] == 0


def test_normalizes_rows_to_simplex():
    table = make_numeric_table([[1, 3], [0, 0]])
    assert Encoder.fit(table, "simplex").transform(table).tolist() == [[0.25, 0.75], [0.5, 0.5]]
    with pytest.raises(DgtError, match="column '2' has negative values"):
        Encoder.fit(table, "simplex").transform(make_numeric_table([[1, -3]]))


def test_neither_copies_nor_modifies_array():
    X = np.array([[3.0], [np.nan], [1.0]])
    dataset = from_arrays(X, ["b", "a", "b"])
    Encoder.fit(dataset.table).transform(dataset.table)
    assert dataset.select_rows(np.arange(3)).numbers is X
    np.testing.assert_array_equal(X, [[3], [np.nan], [1]])
    assert (dataset.classes, dataset.y.tolist()) == (["a", "b"], [1, 0, 1])


def test_reads_array_without_pandas():
    code = (
        "import sys, dgt.readers.arrays as d; d.from_arrays([[1], [2]], [0, 1]);"
        + "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_reads_frame_like_file(people, list_rows, expected_rows):
    assert list_rows(from_arrays(people.drop(columns="label"), people.label)) == expected_rows
    assert (
        list_rows(from_arrays(people.drop(columns="label").convert_dtypes(), people.label)) == expected_rows
    )
    assert list_rows(from_arrays(people.drop(columns="label").to_numpy(), people.label)) == expected_rows


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [np.inf]], [0, 1], "infinite"),
        ([[1], [2]], [0, 0], "one class"),
        ([[1], [2]], [0, 1, 1], "expected y of shape \\(2,\\)"),
        ([[1], [2]], ["a", None], "missing"),
        ([1, 2], [0, 1], "n_samples, n_features"),
    ],
)
def test_rejects_invalid_arrays(X, y, message):
    with pytest.raises(DgtError, match=message):
        from_arrays(X, y)


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_encodes_many_levels_sparsely_with_same_distances(scale):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({name: pd.Categorical(generator.integers(0, 500, 900)) for name in "ab"})
    frame["x"] = np.where(np.arange(900) % 9, 1e9 + generator.normal(size=900), np.nan)
    table = from_arrays(frame, np.arange(900) % 2).table
    training_rows, new_rows = table.select_rows(slice(800)), table.select_rows(slice(780, None))
    X_sparse, X_dense = (
        Encoder.fit(training_rows, scale, flag, marks_missing=True).transform(new_rows)
        for flag in (True, False)
    )
    assert X_sparse.nnz <= 4 * 120
    assert X_sparse.has_canonical_format
    np.testing.assert_allclose(pdist(X_sparse.toarray()), pdist(X_dense))


def test_ignores_column_that_was_empty_in_training():
    encoder = Encoder.fit(make_numeric_table([[1, np.nan], [3, np.nan]]))
    assert encoder.transform(make_numeric_table([[3, 500]])).tolist() == [[1, 0]]
