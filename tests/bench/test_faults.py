"""`dgt run` as a subprocess, under signals, resource limits and closed pipes."""

import os
import pty
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from dgt.bench import store

TIMEOUT_SECONDS = 120
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def start_run(tmp_path):
    processes = []

    def start_process(*arguments, **options):
        command = [sys.executable, "-m", "dgt", "run", "--jobs", "1", *map(str, arguments)]
        processes.append(subprocess.Popen(command, cwd=tmp_path, **{**PIPES, **options}))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def many_runs(data_path):
    return ["--dataset", data_path, "--method", "dgl", "--seed", *range(12)]


def test_a_run_resumed_after_sigkill_equals_an_uninterrupted_run(
    start_run, load_current, cli, many_runs, drop_times
):
    generator, previous_records = random.Random(0), {}
    for _ in range(2):
        process = start_run(*many_runs)
        next((line for line in process.stderr if line.startswith("[")), None)  # a run has finished
        time.sleep(generator.uniform(0, 0.02))
        process.kill()
        process.wait()
        records = {record.key: record for record in load_current()}
        assert records
        assert all(records[key] == record for key, record in previous_records.items())
        previous_records = records
    resumed = cli("run", *many_runs, "--json")
    assert f"skipped {len(previous_records)} of 48" in resumed.stderr
    assert drop_times(resumed.records) == drop_times(
        cli("run", *many_runs, "--json", "--results", "uninterrupted").records
    )


def test_two_runs_share_a_directory_with_no_terminal(start_run, load_current, many_runs):
    processes = [
        start_run(*many_runs, "--force", stdin=subprocess.DEVNULL, start_new_session=True) for _ in range(2)
    ]
    for process in processes:
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        assert (process.returncode, stdout.count("dgl seed=")) == (0, 12), stderr
        assert "\x1b" not in stdout + stderr
    assert [record.status for record in load_current()] == ["ok"] * 48


def test_sigint_interrupts_a_libsvm_fit_on_a_terminal_and_keeps_finished_runs(
    start_run, load_current, data_path, tmp_path
):
    # The fit takes minutes, so an exit within the timeout shows that Ctrl-C interrupted it.
    (tmp_path / "slow.py").write_text(
        "import numpy as np\nfrom dgt.solvers.trainer import Trainer\n"
        "from dgt.kernels.definitions import Kernel\n"
        "def fit_slowly(task):\n    X = np.random.default_rng(0).normal(size=(30_000, 4))\n"
        "    trainer = Trainer('libsvm', X, np.arange(len(X)) % 2, task.resources)\n"
        "    print('fitting')\n    trainer.fit(Kernel('rbf', 1.0), 1e9)\n"
    )
    controller_fd, terminal_fd = pty.openpty()
    arguments = ["--dataset", data_path, "--method", "dgl", "slow:fit_slowly", "--memory", "200MB"]
    process = start_run(*arguments, stderr=terminal_fd, env={**os.environ, "TERM": "xterm"})
    os.close(terminal_fd)
    output = b""
    while b"fitting" not in output:
        output += os.read(controller_fd, 4096)
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 130
    with suppress(OSError):
        while chunk := os.read(controller_fd, 4096):
            output += chunk
    os.close(controller_fd)
    assert b"interrupted" in output
    assert output.rfind(b"\x1b[?25h") > output.rfind(b"\x1b[?25l") >= 0  # the cursor is restored
    assert len(load_current()) == 4


def test_sigint_terminates_the_process_even_if_an_import_catches_it(start_run, data_path, tmp_path):
    (tmp_path / "uninterruptible.py").write_text(
        "import time\nwhile True:\n    try:\n"
        "        print('importing', flush=True)\n        time.sleep(600)\n"
        "    except KeyboardInterrupt:\n        pass\n"
    )
    process = start_run("--dataset", data_path, "--method", "uninterruptible:f")
    assert process.stderr.readline() == "importing\n"
    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT_SECONDS) == 130


def test_a_failed_write_prints_one_error_and_preserves_records(
    start_run, load_current, cli, data_path, tmp_path
):
    arguments = ["--dataset", data_path, "--method", "dgl"]
    cli("run", *arguments)
    initial_records = load_current()
    process = start_run(
        *arguments,
        "--force",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, len(stderr.splitlines())) == (1, 1)
    assert "File too large" in stderr
    assert load_current() == initial_records
    assert len(list((tmp_path / store.DEFAULT_DIRECTORY).iterdir())) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_memory_limit_is_recorded_for_the_method_that_exceeds_it(start_run, load_current, tmp_path):
    # The file is small, but its dense training matrix exceeds 2 GB, and Liblinear's copy 4 GB.
    rows = (f"{n % 2} {1 + n % 2}:1 {3 + 3 * n}:0.5 {4 + 3 * n}:0.5\n" for n in range(10_000))
    (tmp_path / "wide.svm").write_text("".join(rows))
    arguments = [
        "--dataset",
        "wide.svm",
        "--method",
        "lsvm",
        "dgl",
        "--set",
        "L=20",
        "folds=50",
        "search_rows=9",
    ]
    (tmp_path / "one.toml").write_text("only_folds = [0]")
    process = start_run(
        *arguments,
        "--config=one.toml",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30, 3 * 2**30)),
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 1
    assert "GB of memory" in stderr
    assert {record.method: record.status for record in load_current()} == {
        "lsvm": "out-of-memory",
        "dgl": "ok",
    }


@pytest.mark.parametrize("format_options", [["--json"], []])
def test_a_closed_pipe_exits_without_a_message_and_keeps_records(
    format_options, start_run, load_current, data_path
):
    process = start_run("--dataset", data_path, "--method", "dgl", *format_options)
    process.stdout.close()
    assert all(line.startswith("[") for line in process.stderr)
    assert process.wait(TIMEOUT_SECONDS) == 1
    assert load_current()


def test_a_cached_rerun_loads_no_reader_and_no_solver(start_run, cli, data_path):
    arguments = ["--dataset", data_path, "--method", "dgl", "--engine", "libsvm"]
    cli("run", *arguments)
    stdout, stderr = start_run(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).communicate(
        timeout=TIMEOUT_SECONDS
    )
    imported = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert "mean" in stdout
    assert "click" in imported
    assert not imported & {"numba", "pandas", "scipy", "libsvm", "liblinear"}
