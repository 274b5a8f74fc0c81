"""The paths of packaged resources, and atomic writes."""

import os
import shutil
import signal
import stat
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_MAX_SYMLINK_DEPTH = 40
_temporary_files: dict[Path, int] = {}  # each with the ID of its process, since a fork copies the dictionary


def get_resource_path(directory: str) -> Path:
    """Return the path of `directory`, such as `configs`, inside the wheel or at the top of the checkout."""
    package = Path(__file__).parents[1]
    in_wheel = package / "shipped"
    return (in_wheel if in_wheel.is_dir() else package.parent) / directory


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` once it is complete and flushed to disk.

    A pipe or a device is written directly, and a descriptor such as `/dev/stdout` keeps its offset.
    """
    try:
        if path.exists() and not path.is_file():
            yield path
        elif (descriptor := find_descriptor(path)) is not None:
            with _create_temporary_file(Path(tempfile.gettempdir()), 0o600) as temporary_path:
                yield temporary_path
                with temporary_path.open("rb") as source, os.fdopen(os.dup(descriptor), "wb") as target:
                    shutil.copyfileobj(source, target)
        else:
            with _replace_file(path.resolve()) as temporary_path:
                yield temporary_path
    except OSError as error:
        if error.filename is None or str(error.filename).endswith(".partial"):
            error.filename = str(path)
        raise


def find_descriptor(path: Path) -> int | None:
    """Return the file descriptor that `path` names, such as 1 for `/dev/stdout`, or None."""
    for _ in range(_MAX_SYMLINK_DEPTH):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def remove_temporary_files() -> None:
    """Delete the files of this process's unfinished writes, before it exits without unwinding."""
    for path, process_id in list(_temporary_files.items()):
        if process_id == os.getpid():
            with suppress(OSError):
                path.unlink()


@contextmanager
def clean_up_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP call `remove_temporary_files`, unless the program handles or ignores them."""

    def terminate_process(signal_number: int, _: object) -> None:
        remove_temporary_files()
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)
        os._exit(128 + signal_number)  # a container's first process ignores signals with the default action

    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = [
        each for each in _TERMINATION_SIGNALS if is_main_thread and signal.getsignal(each) == signal.SIG_DFL
    ]
    for signal_number in signal_numbers:
        signal.signal(signal_number, terminate_process)
    try:
        yield
    finally:
        for signal_number in signal_numbers:
            signal.signal(signal_number, signal.SIG_DFL)


@contextmanager
def _replace_file(target: Path) -> Iterator[Path]:
    """Yield a temporary path that has `target`'s permissions from the start, then rename it to `target`."""
    original = target.stat() if target.exists() else None
    with _create_temporary_file(target.parent, 0o600 if original else 0o666) as temporary_path:
        if original:
            _copy_ownership(original, temporary_path)
            temporary_path.chmod(original.st_mode | stat.S_IRUSR | stat.S_IWUSR)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if original:
            temporary_path.chmod(original.st_mode)
        temporary_path.replace(target)


def _copy_ownership(original: os.stat_result, path: Path) -> None:
    """Give `path` the group and the owner of `original`, each if this user may."""
    for user_id, group_id in ((-1, original.st_gid), (original.st_uid, -1)):
        if hasattr(os, "chown"):
            with suppress(OSError):
                os.chown(path, user_id, group_id)


@contextmanager
def _create_temporary_file(directory: Path, mode: int) -> Iterator[Path]:
    path = directory / f".{uuid.uuid4().hex}.partial"
    with clean_up_on_termination():
        _temporary_files[path] = os.getpid()
        try:
            path.touch(mode, exist_ok=False)
            yield path
        finally:
            with suppress(OSError):
                path.unlink()
            del _temporary_files[path]
