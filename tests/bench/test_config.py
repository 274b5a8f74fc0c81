import re
from pathlib import Path

import pytest

from dgt.bench.config import Suite, list_configs, load_config
from dgt.bench.plan import plan_runs
from dgt.bench.values import format_value, parse_assignments, parse_value
from dgt.learners.settings import SETTING_KEYS
from dgt.readers import catalogue
from dgt.runtime.errors import UsageError


def list_pairs(run_config):
    return {(run.data.name, run.learner.name) for run in plan_runs(run_config)}


@pytest.mark.parametrize("name", list_configs())
def test_every_shipped_config_expands_to_runs(name):
    assert plan_runs(load_config(name))


def test_the_shipped_configs_match_the_papers_experiments():
    small, large = (load_config(name).suites[0].datasets for name in ("small", "large"))
    assert len(set(small)) == 30
    assert {"voting", "ion", "nursery", "grid"} <= set(small)
    assert max(catalogue.get_entry(name).row_count for name in small) < 15_000
    assert set(large) == {
        name for name in catalogue.list_datasets() if catalogue.get_entry(name).row_count > 15_000
    }
    assert len(plan_runs(load_config("seeds"))) == 7 * 20 * 4
    assert load_config("paper").one_fold_at_a_time
    assert all(catalogue.get_entry(name).is_bundled for name, _ in list_pairs(load_config("quick")))


def test_a_listed_name_narrows_a_config_and_another_replaces(data_path):
    quick = load_config("quick")
    assert list_pairs(quick.apply_overrides(Suite(["magic"]))) == {
        ("magic", m) for m in ("dgl", "dml", "lsvm")
    }
    assert list_pairs(quick.apply_overrides(Suite([str(data_path)], ["dms", "gs"]))) == {
        ("blobs", "dms"),
        ("blobs", "gs"),
    }


def test_a_sweep_is_a_product_and_files_are_resolved_against_the_config(data_path, tmp_path):
    path = tmp_path / "mine.toml"
    text = 'datasets = ["blobs.csv"]\nmethods = ["dgl", "lsvm"]\nonly_folds = [2]\nset.C = 3\n'
    path.write_text(text + "[[suite]]\nsweep = {L = [10, 20], U = [5, 1000]}\n", "utf-8-sig", newline="\r\n")
    runs = plan_runs(load_config(str(path)))
    assert {run.fold for run in runs} == {2}
    assert [(run.learner.name, run.planned_record.overrides) for run in runs] == [
        ("dgl", {"C": 3, "L": 10, "U": 5}),
        ("lsvm", {"C": 3}),
        ("dgl", {"C": 3, "L": 10}),
        ("dgl", {"C": 3, "L": 20, "U": 5}),
        ("dgl", {"C": 3, "L": 20}),
    ]


def test_one_fold_at_a_time_gives_each_fold_every_thread(cli, data_path, tmp_path):
    (tmp_path / "sequential.toml").write_text("one_fold_at_a_time = true")
    result = cli(
        "run", "--config", "sequential.toml", "--dataset", data_path, "--method", "dgl", "-j", 3, "--json"
    )
    assert {(record["parallel_folds"], record["threads"]) for record in result.records} == {(1, 3)}


@pytest.mark.parametrize(
    "text, message",
    [
        ('method = ["dgl"]', "unknown key 'method'; did you mean 'methods'"),
        ("[[suite]]\nseed = [1]", "did you mean 'seeds'"),
        ('methods = "dgl"', "methods must be a list"),
        ("seeds = [-1]", "a seed must be"),
        ("sweep.L = 5", "sweep.L must be a list"),
        ("set.gama = 1", "did you mean 'gamma'"),
        ("only_folds = [4]", "there is no fold 4"),
        ('include = ["mine.toml"]', "includes itself"),
        ("methods = [", "mine.toml"),
    ],
)
def test_an_invalid_config_raises_a_usage_error(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        plan_runs(load_config(str(tmp_path / "mine.toml")).apply_overrides(Suite(["cmc"], ["dgl"])))


def test_assignments_are_parsed_as_toml_or_text():
    arguments = [
        "C=grid",
        "tol=1e-4",
        "L_share=.5",
        "exact=True",
        "C_grid=1,2",
        "label=01",
        "params.a=1",
        "params.b=x",
    ]
    assert parse_assignments([*arguments, "class_weight={yes=2}"]) == {
        "C": "grid",
        "tol": 1e-4,
        "L_share": 0.5,
        "exact": True,
        "C_grid": [1, 2],
        "label": "01",
        "params.a": 1,
        "params.b": "x",
        "class_weight": {"yes": 2},
    }


def test_the_docs_list_every_setting_and_their_config_runs(cli, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "run.md").read_text()
    assert all(f"`{key}`" in page for key in SETTING_KEYS)
    (tmp_path / "example.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.S)[1])
    assert len(cli("run", "--config", "example.toml", "--json").records) == 2 * (2 * 2 * 2 + 4)


@pytest.mark.parametrize("value", [3, 0.5, "rbf", None, True, [1, 2.5], ["a b", "c,d"], {"yes": 2}])
def test_a_formatted_value_parses_to_the_same_value(value):
    assert parse_value(format_value(value)) == value


def test_a_sweep_over_params_keeps_the_fixed_params(tmp_path, write_module):
    write_module("def fit_model(task): ...")
    path = tmp_path / "sweep.toml"
    path.write_text(
        'datasets = ["cmc"]\nmethods = ["mine:fit_model", "dgl"]\nonly_folds = [0]\n'
        "set.params.a = 1\n[[suite]]\nset.params.b = 2\nsweep.params.c = [3, 4]"
    )
    assert [run.settings.params for run in plan_runs(load_config(str(path)))] == [
        {"a": 1, "b": 2, "c": 3},
        None,
        {"a": 1, "b": 2, "c": 4},
    ]


@pytest.mark.parametrize("pattern", ["data", "data/*", "**/[ab].csv*"])
def test_a_directory_or_a_glob_selects_its_data_files(pattern, tmp_path):
    directory = tmp_path / "study [1]"
    (directory / "data").mkdir(parents=True)
    for name in ["a.csv", "b.csv.gz", ".hidden.csv", "README.txt", "~$lock.xlsx"]:
        (directory / "data" / name).write_text(name)
    (directory / "study.toml").write_text(f'datasets = ["{pattern}"]\nmethods = ["dgl"]')
    assert list_pairs(load_config(str(directory / "study.toml"))) == {("a", "dgl"), ("b", "dgl")}
