"""`dgt fit` as a real process, under the failures of docs/faults.md."""

import os
import random
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from dgt import load_model

TIMEOUT_SECONDS = 120
FAST_OPTIONS = ("--method", "dgs", "--C", "1")


@pytest.fixture
def model(tmp_path, make_blobs, write_csv_file):
    write_csv_file(*make_blobs(2000))
    (path := tmp_path / "m.dgt").write_text("earlier work")
    return path


@pytest.fixture
def start_fit(tmp_path):
    processes = []

    def start_process(*arguments, data="blobs.csv", **options):
        command = [
            sys.executable,
            "-m",
            "dgt",
            "fit",
            data,
            "-o",
            "m.dgt",
            "--jobs",
            "1",
            *map(str, arguments),
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, cwd=tmp_path, **pipes, **options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def test_sigkill_at_a_random_time_leaves_the_old_or_the_new_model(start_fit, model):
    process = start_fit(*FAST_OPTIONS)
    process.stdout.readline()  # the file has been read
    start_time = time.monotonic()
    assert process.wait(TIMEOUT_SECONDS) == 0
    seconds = time.monotonic() - start_time
    expected = load_model(model).model.base.coef.data
    generator = random.Random(0)
    for _ in range(4):
        model.write_text("earlier work")
        process = start_fit(*FAST_OPTIONS)
        process.stdout.readline()
        time.sleep(seconds * generator.uniform(0.5, 1))
        process.kill()
        process.wait()
        assert model.read_bytes() == b"earlier work" or np.array_equal(
            load_model(model).model.base.coef.data, expected
        )


def test_two_fits_share_a_model_file_with_no_terminal(start_fit, model):
    both = [
        start_fit("--method", "dgs", "--C", C, stdin=subprocess.DEVNULL, start_new_session=True)
        for C in (1, 2)
    ]
    for process in both:
        out, err = process.communicate(timeout=TIMEOUT_SECONDS)
        assert (process.returncode, "wrote m.dgt" in out, "\x1b" in out + err) == (0, True, False)
    assert load_model(model).about["C"] in (1, 2)
    assert sorted(path.name for path in model.parent.iterdir()) == ["blobs.csv", "m.dgt"]


def test_sigint_keeps_the_existing_model(start_fit, model, write_csv_file):
    write_csv_file(np.random.default_rng(0).normal(size=(20_000, 4)), np.arange(20_000) % 2, "noise.csv")
    process = start_fit("--method", "smo", "--C", "1e9", data="noise.csv")  # a fit of minutes
    process.stdout.readline()
    time.sleep(1.5)
    process.send_signal(signal.SIGINT)
    assert (process.wait(20), model.read_text()) == (130, "earlier work")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_an_address_space_limit_gives_a_one_line_error(start_fit, model, tmp_path):
    (tmp_path / "wide.svm").write_text(
        "".join(f"{n % 2} {1 + n % 2}:1 {3 + 3 * n}:1 {4 + 3 * n}:1\n" for n in range(10_000))
    )
    process = start_fit(
        "--method=lsvm",
        data="wide.svm",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30, 3 * 2**30)),
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    _, err = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, model.read_text()) == (1, "earlier work")
    assert "GB of memory" in err.splitlines()[-1] and "Traceback" not in err  # progress lines may precede it


def test_the_model_is_saved_after_stdout_closes(start_fit, model):
    process = start_fit(*FAST_OPTIONS)
    process.stdout.close()
    assert process.stderr.read() == ""
    process.wait(TIMEOUT_SECONDS)
    assert load_model(model).about["C"] == 1
