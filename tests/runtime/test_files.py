import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from dgt.runtime.files import write_atomically

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX modes and signals")

WRITER = """
import os, sys, time
from pathlib import Path
from dgt.cli.options import run_interruptibly
from dgt.cli.process import run_as_process
from dgt.runtime.files import write_atomically

def write_file():
    with write_atomically(Path("output")) as temporary_path:
        temporary_path.write_text("new")
        os.kill(os.getpid(), int(sys.argv[1]))
        time.sleep(60)
"""


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_temporary_file_has_the_target_mode_before_it_is_written(tmp_path, mode):
    (path := tmp_path / "output").touch()
    path.chmod(mode)
    with write_atomically(path) as temporary_path:
        assert stat.S_IMODE(temporary_path.stat().st_mode) == mode
        temporary_path.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_new_file_has_the_default_mode_and_signal_handlers_are_restored(tmp_path):
    original_handler = signal.getsignal(signal.SIGTERM)
    (tmp_path / "plain").touch()
    with write_atomically(tmp_path / "atomic"):
        pass
    assert (tmp_path / "atomic").stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert signal.getsignal(signal.SIGTERM) == original_handler


@pytest.mark.parametrize("call", ["write_file()", "run_as_process(lambda: run_interruptibly(write_file))"])
def test_sigterm_removes_the_temporary_file(tmp_path, call):
    (tmp_path / "output").write_text("old")
    result = subprocess.run([sys.executable, "-c", WRITER + call, str(int(signal.SIGTERM))], cwd=tmp_path)
    assert result.returncode == -signal.SIGTERM
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"output": "old"}


@pytest.mark.parametrize("open_mode", ["a", "w"])
def test_write_to_a_descriptor_continues_at_its_offset(tmp_path, open_mode):
    with (tmp_path / "log").open(open_mode) as log:
        os.write(log.fileno(), b"before ")
        with write_atomically(Path(f"/dev/fd/{log.fileno()}")) as temporary_path:
            temporary_path.write_text("output ")
        os.write(log.fileno(), b"after")
    assert (tmp_path / "log").read_text() == "before output after"
