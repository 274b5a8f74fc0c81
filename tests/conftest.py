import json

import numpy as np
import pytest
from click.testing import CliRunner

from dgt.cli import main


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment(tmp_path_factory):
    """No test reads or writes the user's downloads and registrations."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DGT_DATA_HOME", str(tmp_path_factory.mktemp("data-home")))
        patch.setattr("dgt.cli.progress.LOG_DELAY_SECONDS", 3600)  # stderr must not depend on the load
        patch.setattr("dgt.runtime.code_cache._is_announced", True)  # nor on the cache
        yield


@pytest.fixture
def make_blobs():
    """Return a generator of overlapping Gaussian classes: `X, y = make_blobs(rows, classes)`."""

    def generate_blobs(rows=120, classes=2, inputs=3, seed=0):
        y = np.arange(rows) % classes
        X = np.random.default_rng(seed).normal(size=(rows, inputs))
        return X + 2.5 * np.eye(classes, inputs)[y], y

    return generate_blobs


@pytest.fixture
def write_csv_file(tmp_path):
    """Return a function that writes `X`, `y` and extra columns as a CSV file in `tmp_path`."""

    def write_file(X, y, name="blobs.csv", **extra_columns):
        columns = {
            **extra_columns,
            **{f"x{j}": X[:, j] for j in range(X.shape[1])},
            "kind": [f"c{code}" for code in y],
        }
        lines = [",".join(columns), *(",".join(map(str, row)) for row in zip(*columns.values(), strict=True))]
        path = tmp_path / name
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return path

    return write_file


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `dgt` in this process, from `tmp_path`. The result's `records` are its lines of JSON."""
    monkeypatch.chdir(tmp_path)

    def invoke_cli(*arguments, code=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        if "--json" in arguments:
            result.records = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return invoke_cli
