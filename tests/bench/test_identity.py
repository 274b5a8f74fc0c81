"""`run`, `table` and `verify` agree on which records are current."""

import csv
import io

import numpy as np
import pytest

from dgt.bench.config import Config, Suite
from dgt.bench.plan import plan_runs

METHOD = "mine:fit_model"
METHOD_SOURCE = "def fit_model(task):\n    task.training()\n    return task.train({gamma}, 1)\n"


@pytest.fixture
def run_kappa(cli):
    """A function that runs METHOD and returns its mean kappa in percent."""

    def compute_mean_kappa(*arguments):
        records = cli("run", "--method", METHOD, "--json", *arguments).records
        return pytest.approx(100 * np.mean([record["kappa"] for record in records]))

    return compute_mean_kappa


@pytest.fixture
def read_table(cli):
    """A function that returns the rows of `dgt table compare` by their label."""

    def read_rows(*arguments):
        text = cli("table", "compare", "--format", "csv", *arguments).stdout.split("\n\n")[0]
        return {row["Data set"]: row for row in csv.DictReader(io.StringIO(text))}

    return read_rows


def test_the_table_follows_a_method_that_is_edited_and_reverted(
    write_module, run_kappa, read_table, data_path
):
    kappas = []
    for gamma in (0.3, 900, 0.3):
        write_module(METHOD_SOURCE.format(gamma=gamma))
        expected = run_kappa("--dataset", data_path)
        kappas.append(float(read_table()["blobs"][METHOD]))
        assert kappas[-1] == expected
    assert kappas[0] == kappas[2] > kappas[1]


def test_folds_of_two_versions_are_never_averaged(
    cli, write_module, run_kappa, read_table, data_path, tmp_path
):
    write_module(METHOD_SOURCE.format(gamma=0.3))
    run_kappa("--dataset", data_path)
    write_module(METHOD_SOURCE.format(gamma=900))
    (tmp_path / "half.toml").write_text("only_folds = [0, 1]")
    run_kappa("--dataset", data_path, "--config", "half.toml")
    assert read_table()["blobs"]["Remarks"] == f"{METHOD}: 2 of 4 folds"
    assert "superseded" in cli("table", "compare").stdout
    assert "missing 2" in cli("verify", "--allow", METHOD, code=1).stdout


def test_an_outdated_method_version_is_excluded_from_averages(
    write_module, run_kappa, read_table, make_blobs, write_csv_file
):
    write_module(METHOD_SOURCE.format(gamma=900))
    run_kappa("--dataset", write_csv_file(*make_blobs(seed=1), "first.csv"))
    write_module(METHOD_SOURCE.format(gamma=0.3))
    expected = run_kappa("--dataset", write_csv_file(*make_blobs(seed=2), "second.csv"))
    rows = read_table()
    assert rows["first"]["Remarks"] == f"{METHOD}: outdated"
    assert float(rows["Average of 1"][METHOD]) == expected


def test_editing_an_imported_module_recomputes_the_method(cli, write_module, data_path):
    write_module("from constants import GAMMA\n" + METHOD_SOURCE.format(gamma="GAMMA"))
    for gamma in (0.5, 0.25):
        write_module(f"GAMMA = {gamma}", "constants")
        assert cli("run", "--dataset", data_path, "--method", METHOD, "--json").records[0]["gamma"] == gamma


def test_an_edited_file_replaces_its_earlier_version(cli, read_table, data_path):
    original_text = data_path.read_text()
    for text, row_count in [(original_text, 120), (original_text + "0,0,0,c0\n", 121), (original_text, 120)]:
        data_path.write_text(text)
        cli("run", "--dataset", data_path, "--method", "dgl")
        assert list(read_table()) == ["blobs"]
        assert f"blobs,{row_count}," in cli("table", 1, "--format", "csv").stdout
    assert "ignored 4 superseded records" in cli("verify", "--all").stdout


@pytest.mark.parametrize(
    ("method", "values", "depends_on_memory"),
    [
        ("auto", {}, True),
        ("chunk-tree", {}, True),
        ("chunk-tree", {"chunk_size": 50}, False),
        ("dgl", {}, False),
    ],
)
def test_the_key_includes_the_memory_budget_only_where_it_affects_results(method, values, depends_on_memory):
    config = Config([Suite(["cmc"], [method], values=values)])
    small, large = (plan_runs(config, memory)[0].key for memory in (2**26, 2**32))
    assert (small != large) == depends_on_memory


def test_each_value_of_params_is_a_column(write_module, run_kappa, read_table, data_path):
    write_module(METHOD_SOURCE.format(gamma="task.settings.params['gamma']"))
    expected = {
        f"{METHOD} (params.gamma={gamma})": run_kappa(
            "--dataset", data_path, "--set", f"params.gamma={gamma}"
        )
        for gamma in (0.3, 900)
    }
    selectors = [f"{METHOD}@params.gamma=.3", f"{METHOD}@params.gamma=9e2"]
    for row in (read_table()["blobs"], read_table("--method", *selectors)["blobs"]):
        assert {label: float(row[label]) for label in expected} == expected


def test_reference_results_are_available_after_a_run(cli, data_path):
    cli("run", "--dataset", data_path, "--method", "dgl")
    assert "--results reference" in cli("table", 3, code=1).stderr
    assert "Average of 24" in cli("table", 3, "--results", "reference").stdout


def test_a_method_joins_the_reference_results_of_its_data(cli, write_module):
    write_module(METHOD_SOURCE.format(gamma=0.125))
    cli("run", "--dataset", "cmc", "--method", METHOD, "--engine", "native")
    text = cli("table", 2, 3, "--method", METHOD, "--format", "csv").stdout
    gammas, scores = (next(csv.DictReader(io.StringIO(table))) for table in text.split("\n\n"))
    reference_text = cli("table", 3, "--results", "reference", "--dataset", "cmc", "--format", "csv").stdout
    assert scores["kappa GS"] == next(csv.DictReader(io.StringIO(reference_text)))["kappa GS"]
    assert gammas[f"gamma {METHOD}"] == "0.125" and float(gammas[f"D {METHOD}"]) > 0
    assert f"T2 {METHOD}: other machine" in scores["Remarks"]
