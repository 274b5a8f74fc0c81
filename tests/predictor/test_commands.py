import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from dgt import direct_gamma, load_model
from dgt.data.encoder import Encoder
from dgt.predictor import training
from dgt.readers import opening
from dgt.readers.formats import input_file
from dgt.readers.opening import open_dataset

pytestmark = pytest.mark.filterwarnings("ignore::dgt.runtime.errors.DgtWarning")


def parse_csv(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


@pytest.mark.parametrize("classes", [2, 4])
def test_fit_and_predict_work_with_default_options(cli, make_blobs, write_csv_file, classes):
    X, y = make_blobs(300, classes, inputs=4)
    write_csv_file(X[:200], y[:200], "old.csv")
    write_csv_file(X[200:], y[200:], "new.csv")
    assert "trained on 200 of 200 rows" in cli("fit", "old.csv", "-o", "m.dgt").stdout
    result = cli("predict", "m.dgt", "new.csv")
    accuracy = np.mean(parse_csv(result.stdout).prediction == [f"c{code}" for code in y[200:]])
    assert accuracy > 0.8
    assert f"accuracy {100 * accuracy:.1f}%, on 100 rows" in result.stderr


def test_fit_reports_the_inferred_schema(cli, shop, fit_summary):
    assert fit_summary["columns"] == {
        "spend": "number",
        "plan": "category",
        "since": "date",
        "visits": "number",
    }
    assert fit_summary["classes"] == shop.tier.value_counts().to_dict()
    assert fit_summary["missing"] == {"visits": shop.visits.isna().sum()}
    assert list(fit_summary["left_out"]) == ["ref"]
    assert (fit_summary["held_out"]["rows"], fit_summary["n_train"]) == (60, 240)
    assert fit_summary["kappa"] > 0.85


def test_held_out_rows_influence_no_choice(cli, make_blobs, write_csv_file, monkeypatch):
    training_rows, task_type = [], training.Task
    monkeypatch.setattr(
        training,
        "Task",
        lambda data, rows, **extra: training_rows.append(rows) or task_type(data, rows, **extra),
    )
    X, y = make_blobs(200)
    first = cli("fit", write_csv_file(X, y), "-o", "m.dgt", "--method", "gs", "--json").records[0]
    held_out = np.setdiff1d(np.arange(200), training_rows[0])
    X[held_out] = X[held_out[::-1]] * 9
    second = cli("fit", write_csv_file(X, y), "-o", "m.dgt", "--method", "gs", "--json").records[0]
    assert len(held_out) == first["held_out"]["rows"]
    assert (first["gamma"], first["C"]) == (second["gamma"], second["C"])
    assert first["kappa"] > second["kappa"]


def test_streaming_a_sorted_file_changes_nothing_and_keeps_a_rare_class(
    cli, make_blobs, write_csv_file, monkeypatch
):
    X, y = make_blobs(400)
    y[:2] = 2
    path = write_csv_file(X[np.argsort(y)], np.sort(y))
    fit = ("fit", path, "-o", "m.dgt", "--method", "dgl", "--json")
    held_out = cli(*fit).records
    monkeypatch.setattr(input_file, "BLOCK_CHARACTERS", 900)
    monkeypatch.setattr(opening, "_CAPACITY_DIVISOR", 2**40)
    assert open_dataset(str(path)).is_streamed
    assert cli(*fit).records == held_out
    assert load_model("m.dgt").model.classes.tolist() == [0, 1, 2]


def test_a_group_is_never_on_both_sides(cli, write_csv_file):
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(100), 4)  # each subject's rows are alike, and its label is arbitrary
    path = write_csv_file(
        random.normal(size=(100, 8))[who] + 0.01 * random.normal(size=(400, 8)), who % 2, who=who
    )
    fit = ("fit", path, "-o", "m.dgt", "--method", "dgs", "--C", 1000, "--json")
    assert cli(*fit, "--drop", "who").records[0]["kappa"] > 0.8
    assert cli(*fit, "--group", "who").records[0]["kappa"] < 0.4


@pytest.mark.parametrize("weight", ["balanced", "c1=9"])
def test_class_weights_favour_the_rare_class(cli, write_csv_file, weight):
    y = 1 * (np.arange(400) % 10 == 0)
    path = write_csv_file(np.random.default_rng(0).normal(size=(400, 2)) + y[:, None], y)
    fit = ("fit", path, "-o", "m.dgt", "--method", "dgs", "--C", 1, "--json")
    plain, weighted = (cli(*fit, *extra).records[0]["held_out"] for extra in ((), ("--class-weight", weight)))
    assert weighted["confusion"][1][1] > plain["confusion"][1][1] + 2


@pytest.mark.parametrize("labels", ["ab", "aab", "aabb", "aaaaaabc"])
def test_fit_handles_very_few_rows(cli, tmp_path, labels):
    (tmp_path / "few.csv").write_text(
        "x,y\n" + "".join(f"{i * i}.5,{label}\n" for i, label in enumerate(labels))
    )
    if labels == "ab":
        assert "labels in y are distinct" in cli("fit", "few.csv", "-o", "m.dgt", code=1).stderr
    else:
        cli("fit", "few.csv", "-o", "m.dgt")
        assert len(parse_csv(cli("predict", "m.dgt", "few.csv", "--probabilities").stdout)) == len(labels)


def test_predict_streams_in_order_with_ids_and_exact_labels(cli, shop, fit_summary, monkeypatch, tmp_path):
    monkeypatch.setattr(input_file, "BLOCK_CHARACTERS", 900)
    shop["ref"] = shop.ref.str[:-1]
    shop[["visits", "since", "ref", "plan", "spend"]].assign(extra=1).to_csv(
        "new.csv", index=False, sep=";", decimal=","
    )
    result = cli("predict", "shop.dgt", "new.csv", "--keep", "ref", "--probabilities", "-o", "out.csv.gz")
    out = pd.read_csv(tmp_path / "out.csv.gz", dtype=str, keep_default_na=False)
    assert result.stdout == ""
    assert out.ref.tolist() == shop.ref.tolist()
    assert np.mean(out.prediction == shop.tier) > 0.95
    assert out.prediction.tolist() == load_model("shop.dgt").predict(shop).tolist()
    assert out.iloc[:, 2:].astype(float).idxmax(axis=1).tolist() == [
        f"p({label})" for label in out.prediction
    ]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("rows", [1, 2, 30])
def test_predict_reads_few_rows_with_or_without_a_header(cli, shop, fit_summary, rows, header):
    shop[:rows].drop(columns="tier").to_csv("new.csv", index=False, header=header)
    expected = load_model("shop.dgt").predict(shop[:rows])
    assert parse_csv(cli("predict", "shop.dgt", "new.csv").stdout).prediction.tolist() == expected.tolist()


def test_a_missing_column_is_named(cli, shop, fit_summary):
    shop.drop(columns="spend").to_csv("new.csv", index=False)
    result = cli("predict", "shop.dgt", "new.csv", code=1)
    assert (result.stdout, result.stderr) == (
        "",
        "error: new.csv lacks the column 'spend', which the model requires\n",
    )


def test_unseen_categories_predict_with_one_warning(cli, shop, fit_summary, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK_CHARACTERS", 900)
    shop.assign(plan=shop.ref, tier="tin").to_csv("new.csv", index=False)
    result = cli("predict", "shop.dgt", "new.csv")
    assert len(parse_csv(result.stdout)) == 240
    assert result.stderr.count("warning") == 1
    assert "accuracy 0.0%" in result.stderr


def test_libsvm_files_keep_their_labels_and_index_base(cli, make_blobs, tmp_path):
    X, y = make_blobs()
    lines = [f"{('-1', '+1')[c]} 1:{a} 2:{b} 4:{d}\n" for (a, b, d), c in zip(X, y, strict=True)]
    (tmp_path / "old").write_text("".join(lines))
    (tmp_path / "narrow").write_text("1 2:2.5\n-1 1:2.5\n")
    (tmp_path / "shifted").write_text("1 0:2.5\n")
    cli("fit", "old", "-o", "m.dgt", "--method", "dgs")
    result = cli("predict", "m.dgt", "narrow")
    assert result.stdout == "prediction\n+1\n-1\n"
    assert "accuracy 100.0%" in result.stderr
    assert "from 0" in cli("predict", "m.dgt", "shifted", code=1).stderr


@pytest.mark.parametrize("scale", ["standard", "none"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_gamma_streams_to_the_same_value(cli, shop, monkeypatch, kernel, scale):
    monkeypatch.setattr(input_file, "BLOCK_CHARACTERS", 900)
    shop.assign(constant=0.1, word="w").to_csv("shop.csv", index=False)
    dataset = open_dataset("shop.csv", label="tier")
    X = Encoder.fit(dataset.table, scale).transform(dataset.table)
    output = cli(
        "gamma", "shop.csv", "--label", "tier", "--kernel", kernel, "--scale", scale, "--json"
    ).records[0]
    assert output["gamma"] == pytest.approx(direct_gamma(X, dataset.y, kernel), rel=1e-10)
    assert 2 * output["gamma"] * output["sigma"] ** 2 == pytest.approx(1)


def test_gamma_prints_libsvm_and_scikit_learn_usage(cli, make_blobs, write_csv_file):
    X, y = make_blobs()
    gamma = f"{direct_gamma(X, y):.6g}"
    output = cli("gamma", write_csv_file(X, y), "--scale", "none").stdout
    assert f"svm-train -t 2 -g {gamma} FILE" in output
    assert f'SVC(kernel="rbf", gamma={gamma})' in output


@pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs libsvm-tools")
@pytest.mark.parametrize("labels", [("+1", "-1"), ("a", "b", "c", "d", "e")])
def test_svm_predict_agrees_with_an_export(cli, shop, labels):
    shop["tier"] = np.random.default_rng(0).choice(labels, 240)  # noise, so that votes tie
    shop[:120].to_csv("old.csv", index=False)
    shop.to_csv("new.csv", index=False)
    cli("fit", "old.csv", "-o", "m.dgt", "--method", "dgs", "--C", 10)
    cli("export", "m.dgt", "new.csv", "-o", "out")
    subprocess.run(["svm-predict", "-q", "out/rows.libsvm", "out/model.libsvm", "theirs"], check=True)
    key = pd.read_csv("out/classes.csv", dtype={"label": str}, index_col="number").label
    libsvm_labels = key[np.loadtxt("theirs", int)].tolist()
    assert libsvm_labels == load_model("m.dgt").predict("new.csv").tolist()
    assert set(libsvm_labels) == set(labels)


def test_only_rbf_exports(cli, shop):
    cli("fit", "shop.csv", "-o", "m.dgt", "--method", "lsvm")
    assert "--kernel rbf" in cli("export", "m.dgt", "-o", "out", code=1).stderr
