import re
import shlex
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "own-method.md").read_text()


def test_the_documented_examples_run(cli, write_module):
    write_module("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.S)))
    outputs = [cli(*shlex.split(line)).stdout for line in re.findall(r"^dgt (.*)", PAGE, re.M)]
    assert all("mine:fit_nearest_enemy" in text for text in (*outputs[1:3], outputs[-1]))
    assert "DecisionTreeClassifier params.max_depth=3" in outputs[0]
    assert "mine:fit_neighbours" in outputs[3]


def test_an_entry_point_gets_the_same_folds_and_search(cli, write_module, data_path, tmp_path, monkeypatch):
    write_module("from dgt.learners.paper import fit_dgs as method")
    metadata = tmp_path / "mine-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[dgt.methods]\ncustom = mine:method\n")
    monkeypatch.syspath_prepend(tmp_path)
    records = cli("run", "--dataset", data_path, "--method", "dgs", "custom", "--json").records
    scores = [[record[name] for name in ("gamma", "C", "confusion", "d_gamma")] for record in records]
    assert scores[:4] == scores[4:]
    assert records[4]["method"] == "custom"


def test_editing_a_method_recomputes_it_and_its_output_goes_to_stderr(cli, write_module, data_path):
    arguments = ["run", "--dataset", data_path, "--method", "mine:fit_model", "--set", "params.n=3", "--json"]
    for gamma in (0.5, 0.25):
        write_module(
            "def fit_model(task):\n    X, y = task.training()\n    print('hello')\n"
            "    task.details.update(n=task.settings.params['n'], first=y[:1] * 0, odd=float('nan'))\n"
            f"    return task.train({gamma}, C=1)"
        )
        record = cli(*arguments).records[0]
        assert (record["gamma"], record["details"]) == (gamma, {"n": 3, "first": [0], "odd": None})


@pytest.mark.parametrize(
    "body, message",
    [
        ("1 / 0", "ZeroDivisionError: division by zero (mine.py, line 4)"),
        ("raise SystemExit(3)", "SystemExit"),
        ("return None", "must return a model"),
        ("return SimpleNamespace(predict=lambda X: X[:, 0])", "one class code, 0 to 2"),
        ("task.details['x'] = task; return task.train(1, 1)", "task.details must hold"),
    ],
)
def test_a_method_error_is_stored_as_a_failed_run(body, message, cli, write_module, data_path):
    write_module(f"from types import SimpleNamespace\ndef fit_model(task):\n    task.training()\n    {body}")
    records = cli("run", "--dataset", data_path, "--method", "mine:fit_model", "--json", code=1).records
    assert all(record["status"] == "failed" and message in record["error"] for record in records)


def test_a_model_with_only_predict_has_no_auc(cli, write_module, data_path):
    write_module(
        "from types import SimpleNamespace\ndef fit_model(task):\n    task.training()\n"
        "    return SimpleNamespace(predict=lambda X: X.argmax(axis=1))"
    )
    record = cli("run", "--dataset", data_path, "--method", "mine:fit_model", "--json").records[0]
    assert (record["auc"], record["log_loss"], record["undefined_metrics"]) == (None, None, [])
    assert record["balanced_accuracy"] > 0.7
