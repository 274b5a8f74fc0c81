"""Fixed test sets and reading options."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.svm import SVC


def test_a_test_file_is_scored_by_a_model_of_all_training_rows(cli, make_blobs, write_csv_file):
    (X, y), (X_test, y_test) = make_blobs(100), make_blobs(70, seed=1)
    arguments = [
        "--dataset",
        write_csv_file(X, y),
        "--test",
        write_csv_file(X_test, y_test, "test.csv"),
        "--method",
        "smo",
    ]
    (record,) = cli("run", *arguments, "--C", 2, "--set", "tol=1e-8", "--json").records
    X, X_test = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (X, X_test))
    oracle = SVC(gamma=record["gamma"], C=2, tol=1e-8).fit(X, y)
    assert record["confusion"] == confusion_matrix(y_test, oracle.predict(X_test)).tolist()
    assert record["auc"] == pytest.approx(roc_auc_score(y_test, oracle.decision_function(X_test)))
    assert (record["n_train"], record["folds"], record["test_source"]) == (100, 1, "../../test.csv")
    assert "blobs [test=test.csv, tol=1e-08" in cli("table", "compare").stdout.replace("C=2, ", "")
    assert "recomputed 1" in cli("verify", "--all").stdout


def test_an_edited_test_file_is_scored_again_and_unknown_labels_are_errors(
    cli, make_blobs, write_csv_file, load_current
):
    X_test, y_test = make_blobs(40, seed=1)
    arguments = [
        "run",
        "--dataset",
        write_csv_file(*make_blobs()),
        "--test",
        write_csv_file(X_test, y_test, "test.csv"),
    ]
    cli(*arguments, "--method", "dgs")
    y_test[:3] = 7
    write_csv_file(X_test, y_test, "test.csv")
    assert "3 test rows have a label that blobs lacks" in cli(*arguments, "--method", "dgs").stderr
    (record,) = load_current()
    assert (sum(record.confusion[2]), record.confusion[2][2], np.sum(record.confusion)) == (3, 0, 40)


def test_the_official_split_has_the_publishers_row_counts(cli):
    (record,) = cli(
        "run", "--dataset", "satimage", "--split", "official", "--method", "lsvm", "--json"
    ).records
    assert (record["n_train"], np.sum(record["confusion"])) == (4435, 2000)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("--dataset cmc --split official", 2, "cmc has no official split"),
        ("--dataset adult --split official --test blobs.csv", 2, "mutually exclusive"),
        ("--dataset cmc german --test blobs.csv", 2, "--test requires one data set; got 2"),
        ("--dataset blobs.csv --test absent.csv", 1, "absent.csv: no such file"),
        ("--dataset blobs.csv --test unlabelled.csv", 1, "no values in the label column 'kind'"),
        ("--dataset empty", 1, "found no file with a data suffix"),
    ],
)
def test_an_invalid_data_option_prints_one_error(arguments, code, message, cli, data_path, tmp_path):
    (tmp_path / "unlabelled.csv").write_text("x0,x1,x2\n1,2,3\n")
    (tmp_path / "empty").mkdir()
    result = cli("run", "--method", "dgl", *arguments.split(), code=code)
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_reading_options_give_the_result_of_a_plain_file_and_verify(cli, data_path, tmp_path):
    text = data_path.read_text().replace(",", ";").replace(".", ",").replace("c0", "é")
    (tmp_path / "local.csv").write_text(text, encoding="cp1252")
    options = ["--encoding", "cp1252", "--decimal", ",", "--header"]
    local = cli("run", "--dataset", "local.csv", *options, "--method", "smo", "--json").records
    data_path.write_text(data_path.read_text().replace("c0", "é"))
    plain = cli("run", "--dataset", data_path, "--method", "smo", "--json").records
    assert [record["confusion"] for record in local] == [record["confusion"] for record in plain]
    assert "Average of 2" in cli("table", "compare").stdout
    assert "recomputed 8" in cli("verify", "--all").stdout


def test_the_test_file_of_a_registered_dataset_is_its_official_split(
    cli, make_blobs, write_csv_file, tmp_path, monkeypatch
):
    monkeypatch.setenv("DGT_DATA_HOME", str(tmp_path / "home"))
    train_path = write_csv_file(*make_blobs(90))
    test_path = write_csv_file(*make_blobs(50, seed=1), "test.csv")
    cli("datasets", "register", "mine", train_path, "--test", test_path)
    (registered,) = cli(
        "run", "--dataset", "mine", "--split", "official", "--method", "dgs", "--json"
    ).records
    (from_files,) = cli(
        "run", "--dataset", train_path, "--test", test_path, "--method", "dgs", "--json"
    ).records
    assert (registered["n_train"], registered["confusion"]) == (90, from_files["confusion"])
