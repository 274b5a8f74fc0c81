"""New rows are read with the types that training stored."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dgt import DGTClassifier, load_model
from dgt.readers.matching import UNLABELLED, PredictionReader
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import DgtError, DgtWarning

pytestmark = pytest.mark.filterwarnings("ignore::dgt.runtime.errors.DgtWarning")


def make_classifier(**parameters):
    return DGTClassifier("smo", gamma=0.3, C=10, n_jobs=1, **parameters)


@pytest.mark.parametrize(
    ("training_rows", "options", "new_text", "expected"),
    [
        (["6,25", "7,5"], {}, "1,250", 1.25),
        (["6.25", "7.5"], {}, "1,250", 1250),
        (["6.25", "7.5"], {}, "1,5", 1.5),
        (["1.200", "300"], {"decimal": ","}, "2.500", 2500),
        (["13/01/1970", "14/01/1970"], {}, "01/02/1970", 31),
        (["01/13/1970", "01/14/1970"], {}, "01/02/1970", 1),
        (["01/13/70", "01/14/52"], {}, "1970-01-05", 4),
        (["1950-01-01", "1990-01-01"], {}, "12/31/68", -366),
        (["1.5", "2.5", "3.5", "pending"], {}, "Pending", None),
        (["04889", "10001"], {}, "4889.0", "04889"),
        (["11", "12", "x", "y"], {}, "11.0", "11"),
        (["Oslo", "Rome"], {}, "OSLO.", "Oslo"),
        (["Oslo", "Rome", ""], {}, "NA", None),
        (["NA", "EU", ""], {}, "NA", "NA"),
        (["a", "b"], {}, "A", "A"),
    ],
)
def test_reads_one_row_as_in_training(
    read_dataset, read_new_rows, training_rows, options, new_text, expected
):
    content = "v;y\n" + "".join(f"{text};{label}\n" for text in training_rows * 5 for label in "ab")
    dataset = read_dataset(content, options=options)
    assert read_new_rows(dataset, f"v;y\n{new_text};a\n") == [[expected]]
    assert read_new_rows(dataset, f"v\n{new_text}\n") == [[expected]]


def test_stores_column_types_in_model_file(cli, write_file, tmp_path):
    rows = [
        f"{index % 7},5;3/14/{40 + index * 7 % 50};0{index % 3};{'ab'[index % 2]}\n" for index in range(60)
    ]
    path = write_file("x;born;code;y\n" + "".join(rows) + "tbd;3/14/52;01;a\n" * 2)
    cli("fit", path, "-o", "model.dgt", "--method", "smo", "--split", "random")
    x, born, code = load_model(tmp_path / "model.dgt").schema.features
    assert (x.decimal, x.placeholder, code.levels) == (",", "tbd", ("00", "01", "02"))
    assert (born.date_format, born.first_year) == ("%m/%d/%y", 1915)


def test_ignores_excluded_and_empty_columns(read_dataset, read_new_rows, people):
    dataset = read_dataset(people.assign(blank=None, id=range(60)), label="label")
    new_rows = people[:2].assign(blank=["inf", "text"], id="?x")
    assert read_new_rows(dataset, new_rows) == read_new_rows(dataset, people[:2])
    X = people.drop(columns="label")
    classifier = make_classifier().fit(X.assign(blank=np.nan), people.label)
    assert (classifier.predict(X.assign(blank="text")) == classifier.predict(X)).all()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n,\n1,2\n\n,\n", [[None, None], [1, 2], [None, None]]),
        ('a,b\n"1",2\n"",""\n3,\n', [[1, 2], [None, None], [3, None]]),
        (",\n1,2\n", [[None, None], [1, 2]]),
        ("1,\n", [[1, None]]),
        ("a,b\n,\n", [[None, None]]),
    ],
)
def test_keeps_rows_of_missing_values(read_dataset, read_new_rows, content, expected):
    assert read_new_rows(read_dataset("a,b,y\n" + "1,2,u\n3,5,v\n" * 3), content) == expected


def test_keeps_blank_lines_of_single_column(read_dataset, read_new_rows):
    assert read_new_rows(read_dataset("a,y\n" + "1,u\n3,v\n" * 3), "a\n1\n\n2\n\n\n") == [[1], [None], [2]]


def test_matches_numeric_header_by_name(read_dataset, read_new_rows):
    dataset = read_dataset("400,550,y\n" + "1.5,2,u\n3,5,v\n" * 3, options={"header": True})
    assert read_new_rows(dataset, "550,400\n7,8\n") == [[8, 7]]
    assert read_new_rows(dataset, "7,8\n") == [[7, 8]]


def test_keeps_ascending_first_row_without_header(read_dataset, read_new_rows):
    dataset = read_dataset("1.5,7,2,u\n3,5,9.5,v\n" * 3)
    assert read_new_rows(dataset, "0,1,2\n0.5,2,1\n") == [[0, 1, 2], [0.5, 2, 1]]


@pytest.mark.parametrize("names", [[400, 550, 700], [0, 1, 2], [2, 0, 1]])
def test_matches_integer_frame_columns_by_name(names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=names)
    classifier = make_classifier().fit(X, X[names[0]] > 0)
    expected = classifier.decision_function(X.to_numpy())
    for order in (names[::-1], sorted(names)):
        np.testing.assert_array_equal(classifier.decision_function(X[order]), expected)
    np.testing.assert_array_equal(classifier.decision_function(X.reindex(columns=[9, *names])), expected)


def test_rejects_ambiguous_column_count(read_dataset, read_new_rows):
    dataset = read_dataset(
        "id,a,b,y\n" + "".join(f"{row},{row % 7},{row % 5},{row % 2}\n" for row in range(40))
    )
    with pytest.raises(DgtError, match=r"count 3 is ambiguous.*\(id, a, b\) or \(a, b, y\)"):
        read_new_rows(dataset, "1,2,0\n")
    assert read_new_rows(dataset, "1,2\n") == read_new_rows(dataset, "9,1,2,0\n") == [[1, 2]]


def test_matches_label_spellings(read_dataset, write_file):
    dataset = read_dataset("a,y\n" + "1,low\n3,high\n" * 3)
    path = write_file("a,y\n1,low.\n1,HIGH\n1,?\n1,other\n", "new.csv")
    (batch,) = PredictionReader.from_file(path, dataset.schema, ReadOptions())
    assert batch.encode_labels(dataset.classes).tolist() == [1, 0, UNLABELLED, 2]


@pytest.mark.parametrize("memory", [0, 2**30])
def test_omits_unused_libsvm_indices(read_dataset, read_new_rows, list_rows, small_blocks, memory):
    dataset = read_dataset("0 3999999:2\n" * 30 + "1 7:4\n" * 30, memory=memory)
    assert (list(dataset.table.number_names), dataset.moments.mean.round(9).tolist()) == (
        ["7", "3999999"],
        [2, 1],
    )
    assert list_rows(dataset, np.array([0, 59])) == [[0, 2, "0"], [4, 0, "1"]]
    assert read_new_rows(dataset, "1 7:1 8:5\n") == [[1, 0]]


def test_omits_unused_columns_of_wide_sparse_matrix():
    rows = np.arange(40)
    X = sparse.csr_array((np.ones(40), (rows, rows % 2 * 999_999)), shape=(40, 2**20))
    serialized = pickle.dumps(make_classifier().fit(X, rows % 2))
    assert len(serialized) < 50_000
    assert pickle.load(io.BytesIO(serialized)).predict(X).tolist() == (rows % 2).tolist()


def test_warns_of_unscaled_ranges():
    X = np.random.default_rng(0).random((40, 2)) * [1, 1e6]
    with pytest.warns(DgtWarning, match="not scaled, and the typical range of column '2'"):
        make_classifier(scale=None).fit(X, X[:, 0] > 0.5)
