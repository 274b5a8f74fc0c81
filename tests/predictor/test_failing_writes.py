import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore::dgt.runtime.errors.DgtWarning")
FIT = ("fit", "shop.csv", "--method", "dgs", "--C", "1", "-o")
PREDICT = ("predict", "shop.dgt", "shop.csv", "-o")
KILLED_BEFORE_THE_RENAME = (
    "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); import dgt.cli; dgt.cli.main()"
)


@pytest.fixture
def existing_output(fit_summary, tmp_path, arguments):
    (path := tmp_path / ("earlier.dgt" if arguments == FIT else "earlier")).write_text("earlier work")
    return path


@pytest.mark.parametrize("arguments", [FIT, PREDICT], ids=["fit", "predict"])
def test_a_full_disk_keeps_the_existing_output(cli, existing_output, arguments):
    cli(*arguments, "warm")
    before = sorted(existing_output.parent.iterdir())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # A write then fails midway, as on a full disk.
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        result = cli(*arguments, existing_output.name, code=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.stderr.endswith(f"error: {existing_output.name}: File too large\n")
    assert (existing_output.read_text(), sorted(existing_output.parent.iterdir())) == ("earlier work", before)


@pytest.mark.parametrize("arguments", [FIT, PREDICT], ids=["fit", "predict"])
def test_a_read_only_output_is_rejected(cli, existing_output, monkeypatch, arguments):
    existing_output.chmod(0o444)
    if os.geteuid() == 0:  # root may write anything
        monkeypatch.setattr(os, "access", lambda path, mode: bool(Path(path).stat().st_mode & mode << 6))
    assert (
        cli(*arguments, existing_output.name, code=1).stderr
        == f"error: {existing_output.name}: Permission denied\n"
    )
    assert existing_output.read_text() == "earlier work"


@pytest.mark.parametrize("arguments", [FIT, PREDICT], ids=["fit", "predict"])
def test_sigkill_keeps_the_existing_output(existing_output, arguments):
    process = subprocess.run(
        [sys.executable, "-c", KILLED_BEFORE_THE_RENAME, *arguments, existing_output.name],
        capture_output=True,
    )
    assert (process.returncode, existing_output.read_text()) == (-signal.SIGKILL, "earlier work")


@pytest.mark.parametrize("arguments", [PREDICT], ids=["predict"])
def test_an_invalid_last_row_keeps_the_existing_output(cli, existing_output):
    with Path("shop.csv").open("a") as file:
        file.write("z,oops,basic,2020-01-01,1,NA\n")
    assert "line 242, column 'spend'" in cli(*PREDICT, existing_output.name, code=1).stderr
    assert existing_output.read_text() == "earlier work"


def test_a_closed_pipe_exits_without_a_message(fit_summary):
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run(
        [sys.executable, "-m", "dgt", *PREDICT[:-1]], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (process.returncode, process.stderr) == (1, b"")


@pytest.mark.parametrize(
    ("arguments", "target"), [(FIT, "shop.csv"), (PREDICT, "shop.csv"), (PREDICT, "shop.dgt")]
)
def test_output_never_replaces_an_input(cli, fit_summary, arguments, target):
    before = Path(shutil.copy(target, "copy")).read_bytes()
    Path("link").symlink_to(target)
    for output in (target, "link"):
        assert "is also an input" in cli(*arguments, output, code=2).stderr
    assert Path(target).read_bytes() == before


def test_a_missing_directory_is_reported_before_training(cli, shop):
    result = cli(*FIT, "nowhere/m.dgt", code=1)
    assert (result.stdout, result.stderr) == ("", "error: nowhere/m.dgt: No such file or directory\n")
