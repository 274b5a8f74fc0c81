"""Runs the examples in the README and docs/. tests/bench covers run.md's config and own-method.md."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SLOW_DATASETS = re.compile(r"\b(adult|magic|ijcnn1|skin)\b")


def read_page(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.fixture
def run_page(cli, make_blobs, write_csv_file):
    """A function that returns the stdout of each `dgt` command of a page, after `edit` has rewritten it."""
    for seed, name in enumerate(["data.csv", "all_train.csv", "all_test.csv"]):
        write_csv_file(*make_blobs(seed=seed), name)
    write_csv_file(*make_blobs(seed=3), "new.csv", id=range(120))

    def run_commands(name, edit=str):
        blocks = re.findall(r"```sh\n.*?```|^    [^\n]*\n", read_page(name), re.S | re.M)
        lines = re.findall(r"^ *(dgt .*)", "".join(blocks), re.M)
        commands = [edit(command) for line in lines for command in line.split(" && ")]
        return [cli(*shlex.split(command, comments=True)[1:]).stdout for command in commands]

    return run_commands


def substitute_german(command):
    command = SLOW_DATASETS.sub("german", command)
    return re.sub(r"--config \S+", r"\g<0> --dataset german", command)


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
def test_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "".join(re.findall(r"```python\n(.*?)```", read_page(name), re.S))
    assert "assert" in code
    exec(code, {})


def test_readme_commands_run(run_page):
    outputs = run_page("README.md")
    assert outputs[1].startswith("prediction\n") and "german" in outputs[3]


def test_fit_commands_write_predictions(run_page, tmp_path):
    run_page("docs/fit.md")
    assert (tmp_path / "predictions.csv").read_text().startswith("id,prediction,p(c0),p(c1)\n0,")


def test_run_commands_print_results(run_page):
    assert ["german" in text for text in run_page("docs/run.md", substitute_german)] == [True] * 3


def test_table_commands_write_files(run_page, tmp_path):
    assert "Table VII" in run_page("docs/tables.md")[0]
    assert {"table-3.tex", "table-6.tex", "figure-1.pdf"} <= {path.name for path in tmp_path.glob("paper/*")}


def test_chunking_commands_write_figures(run_page, tmp_path):
    run_page("docs/chunking.md", substitute_german)
    assert len(list(tmp_path.glob("results/figures/*"))) == 2


def test_dataset_commands_register_a_dataset(run_page, tmp_path, monkeypatch):
    monkeypatch.setenv("DGT_DATA_HOME", str(tmp_path / "home"))

    def substitute_test_files(command):
        return substitute_german(command).replace(".csv.gz", ".csv").replace("--label 1", "--label 4")

    assert "hepmass" in run_page("docs/data.md", substitute_test_files)[-1]


def test_tls_cluster_commands_write_records(tmp_path):
    pytest.importorskip("distributed")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    script = textwrap.dedent("".join(re.findall(r"^    .*\n", read_page("docs/distributed.md"), re.M)))
    # The page assumes separate shells.
    script = re.sub(r"^(dask .*)", r"\1 &", substitute_german(script), flags=re.M)
    for documented, replacement in {
        "HOST": "127.0.0.1",
        "8786": port,
        "8787": "0",
        "nworkers 8": "nworkers 1",
    }.items():
        script = script.replace(documented, replacement)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (log := tmp_path / "log").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script.rstrip() + " --set chunk_size=100"],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait(120) == 0, log.read_text()
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
    assert len(list(tmp_path.glob("results/runs/german.*"))) == 4
