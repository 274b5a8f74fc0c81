from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score
from sklearn.svm import SVC

from dgt.bench.config import Config, Suite
from dgt.bench.fold import execute_run
from dgt.bench.plan import plan_runs
from dgt.bench.record import serialize_record
from dgt.bench.splits import RunData
from dgt.data.sampling import assign_folds
from dgt.learners import paper
from dgt.readers.opening import open_dataset
from dgt.runtime.errors import OutOfMemoryError
from dgt.runtime.resources import Resources

SMALL_GRIDS = ("--set", "gamma_grid=[0.01,0.1,1]", "C_grid=0.5,8")


def test_the_protocol_equals_a_plain_script(cli, make_blobs, data_path):
    X, y = make_blobs(120, 3)
    row_folds = assign_folds(y, 4, 7)
    records = cli("run", "--dataset", data_path, "--method", "dgs", "--C", 2, "--seed", 7, "--json").records
    assert [record["fold"] for record in records] == [0, 1, 2, 3]
    for fold, record in enumerate(records):
        test, validation = row_folds == fold, row_folds == (fold + 1) % 4
        train = ~test & ~validation
        Z = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
        oracle = SVC(gamma=record["gamma"], C=2).fit(Z[train], y[train])
        for name, rows in {"kappa": test, "validation_kappa": validation}.items():
            assert record[name] == pytest.approx(cohen_kappa_score(y[rows], oracle.predict(Z[rows])))
        kernel = np.exp(-record["gamma"] * np.square(Z[train][:, None] - Z[train]).sum(axis=2))
        squared_error = np.square(kernel - (y[train][:, None] == y[train]))[np.triu_indices(60, 1)]
        assert record["d_gamma"] == pytest.approx(squared_error.mean())
        assert (record["n_train"], record["status"], record["converged"]) == (60, "ok", True)


def test_dgl_on_magic_gives_the_papers_kappa(cli):
    records = cli("run", "--dataset", "magic", "--method", "dgl", "--json").records
    assert np.mean([record["kappa"] for record in records]) == pytest.approx(0.70, abs=0.015)


def test_times_are_sums_of_stages_and_T2_excludes_the_search(cli, data_path):
    for record in cli("run", "--dataset", data_path, "--method", "dgs", "gs", *SMALL_GRIDS, "--json").records:
        stages = record["stages"]
        assert set(stages) == {"read", "prepare", "sample", "gamma", "search", "train", "test"}
        assert (record["t1"], record["t3"]) == (stages["gamma"], stages["read"])
        assert record["t_total"] == pytest.approx(sum(stages.values()), abs=1e-5)
        assert record["t2"] == pytest.approx(record["t_total"] - stages["search"], abs=1e-5)
    assert np.shape(record["details"]["kappa_map"]) == (3, 2)
    assert len(record["details"]["d_curve"]) == 3


@pytest.mark.parametrize("engine", ["libsvm", "native"])
def test_jobs_change_no_score(engine, cli, data_path, drop_times):
    arguments = [
        "run",
        "--dataset",
        data_path,
        "--method",
        "gs",
        "dgl",
        "lsvm",
        *SMALL_GRIDS,
        "--engine",
        engine,
    ]
    serial, parallel = (cli(*arguments, "--force", "--json", "--jobs", jobs).records for jobs in (1, 5))
    assert drop_times(serial) == drop_times(parallel)
    assert (serial[0]["parallel_folds"], parallel[0]["parallel_folds"]) == (1, 5)


def test_a_rerun_skips_and_reports_cached_runs(cli, data_path):
    arguments = ["run", "--dataset", data_path, "--method", "dgl", "--json"]
    first = cli(*arguments)
    repeated = cli(*arguments, "--C", 100, "--kernel", "rbf", "--set", "chunk_size=9")
    assert repeated.records == first.records
    assert "skipped 4 of 4" in repeated.stderr
    assert "none of these methods uses chunk_size" in repeated.stderr
    for change in (["--force"], ["--C", 5], ["--seed", 1], ["--set", "L=20"], ["--drop", "x0"]):
        assert "skipped" not in cli(*arguments, *change).stderr
    data_path.write_text(data_path.read_text() + "0.5,0.5,0.5,c0\n")
    assert "skipped" not in cli(*arguments).stderr


def test_packed_records_are_cache_hits(cli, data_path):
    arguments = ["run", "--dataset", data_path, "--json", "--method"]
    records = [
        record for name in ("dgl", "lsvm") for record in cli(*arguments, name, "--pack", "packed").records
    ]
    assert [path.name for path in Path("packed").glob("[!.]*")] == ["blobs.jsonl"]
    packed_records = cli(*arguments, "dgl", "lsvm", "--results", "packed").records
    assert packed_records == [record | {"source": "../blobs.csv"} for record in records]


def test_a_failed_run_is_recorded_isolated_and_retried(cli, data_path, monkeypatch, load_current):
    def raise_out_of_memory(byte_count, job):
        raise OutOfMemoryError(f"{job} needs too much")

    arguments = ["run", "--dataset", data_path, "--method", "lsvm", "dgl"]
    with monkeypatch.context() as patch:
        patch.setattr(paper, "require_memory", raise_out_of_memory)
        failed = cli(*arguments, code=1)
    assert failed.stderr.count("error: blobs lsvm: Liblinear on 60 rows needs too much") == 1
    assert "out-of-memory" in failed.stdout
    assert sorted(record.status for record in load_current()) == ["ok"] * 4 + ["out-of-memory"] * 4
    assert "skipped 4 of 8" in cli(*arguments).stderr
    assert [record.status for record in load_current()] == ["ok"] * 8


def test_an_unreadable_dataset_does_not_abort_other_runs(cli, data_path, tmp_path):
    (tmp_path / "empty.csv").touch()
    result = cli("run", "--dataset", "empty.csv", data_path, "--method", "dgl", "--json", code=1)
    assert [record["status"] for record in result.records] == ["ok"] * 4


def test_an_unconverged_fit_is_marked(cli, data_path, monkeypatch):
    fit = paper.fit_linear
    monkeypatch.setattr(paper, "fit_linear", lambda *arguments: replace(fit(*arguments), converged=False))
    result = cli("run", "--dataset", data_path, "--method", "lsvm")
    assert "* unconverged" in result.stdout
    assert result.stderr.count("iteration limit") == 1


def test_a_class_with_fewer_rows_than_folds_runs_and_is_named(cli, make_blobs, write_csv_file):
    X, y = make_blobs(80)
    y[0] = 9
    result = cli("run", "--dataset", write_csv_file(X, y), "--method", "dgs", "dgl", "lsvm", "--json")
    assert result.stderr.count("'c9' (1)") == 1
    assert sum(sum(record["confusion"][2]) for record in result.records) == 3


def test_a_group_column_prevents_subject_leakage(cli, write_csv_file):
    generator = np.random.default_rng(0)
    subject = np.repeat(np.arange(40), 8)
    X = generator.normal(size=(40, 6))[subject] + 0.01 * generator.normal(size=(320, 6))
    path = write_csv_file(X, subject % 2, subject=[f"s{n}" for n in subject])
    arguments = ["run", "--dataset", path, "--method", "smo", "--json"]
    ungrouped = cli(*arguments, "--drop", "subject").records
    grouped = cli(*arguments, "--group", "subject").records
    assert np.mean([record["kappa"] for record in ungrouped]) > 0.9
    assert np.mean([record["kappa"] for record in grouped]) < 0.4
    assert grouped[0]["overrides"] == {"group": "subject"}


def test_a_streamed_file_gives_the_same_record_in_two_passes_a_fold(
    make_blobs, write_csv_file, drop_times, monkeypatch
):
    X, y = make_blobs(2000, 3)
    path = str(write_csv_file(X[np.argsort(y)], np.sort(y)))
    run = plan_runs(Config([Suite([path], ["dgl"], values={"L": 90})]))[1]
    in_memory, streamed = open_dataset(path), open_dataset(path, memory=1000)
    run_data = [RunData(each, each.classes, 0.0, each.row_hashes) for each in (in_memory, streamed)]
    passes, select = [], type(streamed.stream).select_rows
    monkeypatch.setattr(
        type(streamed.stream), "select_rows", lambda *arguments: passes.append(1) or select(*arguments)
    )
    records = [serialize_record(execute_run(run, data, Resources(1)), Path()) for data in run_data]
    assert records[0]["status"] == "ok"
    assert drop_times(records[:1]) == drop_times(records[1:])
    assert len(passes) == 2


def test_the_summary_escapes_markup_and_control_characters(cli, make_blobs, write_csv_file):
    result = cli(
        "run", "--dataset", write_csv_file(*make_blobs(), name="[red]x\x1b[2J.csv"), "--method", "dgl"
    )
    assert "[red]x\\x1b[2J" in result.stdout
    assert "\x1b" not in result.output


@pytest.mark.parametrize(
    "arguments, code, message",
    [
        ("--dataset adlut --method dgl", 2, "did you mean 'adult'"),
        ("--dataset adult --method dlg", 2, "unknown method 'dlg'; did you mean"),
        ("--dataset adult --method nowhere:f", 2, "No module named 'nowhere'"),
        ("--dataset adult --method dgl --C much", 2, "C must be"),
        ("--dataset adult --method dgl --set L", 2, "KEY=VALUE"),
        ("--dataset adult --method dgl --engine natve", 2, "did you mean 'native'"),
        ("--dataset adult", 2, "give --dataset and --method"),
        ("--config qick", 2, "did you mean 'quick'"),
        ("--dataset blobs.csv --method dgl --label knid", 2, "did you mean 'kind'"),
        ("--dataset absent.csv --method dgl", 1, "absent.csv: no such file"),
        ("--dataset blobs.csv --method dgl --results blobs.csv/runs", 1, "Not a directory"),
    ],
)
def test_a_usage_error_prints_one_line(arguments, code, message, cli, data_path):
    result = cli("run", *arguments.split(), code=code)
    assert message in result.stderr
    assert (len(result.stderr.splitlines()), result.stdout) == (1, "")


@pytest.mark.parametrize(
    "rows, message",
    [
        ([], "empty"),
        ([f"{n % 7},{n % 5},a" for n in range(40)], "one class"),
        ([f"1,2,{'ab'[n % 2]}" for n in range(40)], "constant"),
        (["inf,1,a", *(f"{n % 7},{n % 5},{'ab'[n % 2]}" for n in range(40))], "infinite"),
        (["1,2,a", "2,5,b", "3,1,a"], "too few"),
    ],
)
def test_invalid_data_prints_one_error_and_stores_no_record(rows, message, cli, tmp_path, load_current):
    (tmp_path / "bad.csv").write_text("\n".join(["u,v,kind", *rows]) if rows else "")
    result = cli("run", "--dataset", "bad.csv", "--method", "dgs", "lsvm", code=1)
    assert message in result.stderr
    assert (len(result.stderr.splitlines()), result.stdout) == (1, "")
    assert not load_current()


def test_an_undefined_kappa_is_marked_and_excluded_from_the_mean(cli, write_csv_file):
    y = np.array([0] * 37 + [1] * 3)  # one fold has no row of class 1
    X = np.random.default_rng(0).normal(size=(40, 2)) * 0.01 + 5 * y[:, None]
    arguments = ["run", "--dataset", write_csv_file(X, y), "--method", "smo"]
    records = cli(*arguments, "--json").records
    assert sorted(str(record["kappa"]) for record in records) == ["1.0", "1.0", "1.0", "None"]
    assert ["kappa", "auc"] in [record["undefined_metrics"] for record in records]
    assert "undefined" in cli(*arguments).stdout
    for text in (cli(*arguments).stdout, cli("table", "compare").stdout):
        assert "100.0§" in text
    assert cli("verify", "--all").stdout.splitlines()[-1].startswith("OK")


def test_the_fraction_of_duplicated_test_rows_is_recorded_and_printed(cli, make_blobs, write_csv_file):
    X, y = make_blobs(200)
    X[100:160] = X[:60]
    arguments = ["run", "--dataset", write_csv_file(X, y), "--method", "smo"]
    row_folds = assign_folds(y, 4, 0)
    expected = []
    for fold in range(4):
        train_rows = {tuple(row) for row in X[(row_folds != fold) & (row_folds != (fold + 1) % 4)]}
        expected.append(np.mean([tuple(row) in train_rows for row in X[row_folds == fold]]))
    assert [record["duplicate_fraction"] for record in cli(*arguments, "--json").records] == expected
    assert f"blobs: {np.mean(expected):.1%} of test rows duplicate a training row" in cli(*arguments).stdout


def test_the_summary_and_the_table_give_the_same_mean_and_deviation_over_seeds(
    cli, make_blobs, write_csv_file
):
    arguments = ["run", "--dataset", write_csv_file(*make_blobs()), "--method", "dgl", "--seed", 0, 1, 2]
    seed_means = 100 * np.reshape([each["kappa"] for each in cli(*arguments, "--json").records], (3, 4)).mean(
        1
    )
    expected = f"{seed_means.mean():.1f} ± {seed_means.std(ddof=1):.1f}"
    assert expected in cli(*arguments).stdout
    assert expected in cli("table", "compare").stdout


def test_a_dry_run_counts_cached_runs_estimates_known_ones_and_writes_nothing(cli, data_path, tmp_path):
    arguments = ["run", "--dataset", data_path, "--method", "dgl"]
    assert "4 runs to compute, 0 cached; no estimate for 4 runs" in cli(*arguments, "--dry-run").stdout
    assert not (tmp_path / "results").exists()
    records = cli(*arguments, "--json", "--jobs", 1).records
    dgl, lsvm = cli(*arguments, "lsvm", "--seed", 0, 1, 2, "--dry-run", "--json").records
    assert (dgl["runs"], dgl["cached"], lsvm["cached"], lsvm["estimated_seconds"]) == (12, 4, 0, None)
    assert dgl["estimated_seconds"] == pytest.approx(2 * sum(record["t_total"] for record in records))
    assert "by earlier records" in cli("run", "--dataset", "adult", "--method", "dgl", "--dry-run").stdout
