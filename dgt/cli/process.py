"""Process-wide setup for the `dgt` command: signals, resource limits and the exit."""

import gc
import math
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from dgt.runtime.errors import OutOfMemoryError
from dgt.runtime.files import clean_up_on_termination, remove_temporary_files
from dgt.runtime.process_limits import BASE_ADDRESS_SPACE, get_address_space_limit, get_cpu_quota

INTERRUPTED_EXIT_CODE = 130
CLEANUP_TIMEOUT_SECONDS = 1.0  # after Ctrl-C
_LOW_ADDRESS_SPACE = 2 * 2**30
_M_ARENA_MAX = -8  # from glibc's malloc.h


def run_as_process(main: Callable[[], Any]) -> Any:
    """Return `main()`. After Ctrl-C or a failure, exit without waiting for other threads."""
    gc.set_threshold(50_000)  # imports create many objects and no garbage, so collections only cost time
    _limit_blas_pool()
    interrupted = _install_interrupt_handler()
    with clean_up_on_termination():
        try:
            return main()
        except BaseException as error:
            if interrupted.is_set():
                _exit_immediately(INTERRUPTED_EXIT_CODE)
            if isinstance(error, SystemExit) and isinstance(error.code, int) and error.code:
                _exit_immediately(error.code)
            gc.freeze()  # skips the collection at exit
            raise


def reserve_address_space() -> None:
    """Under a low `ulimit -v`, allocate OpenBLAS's buffers first, since it retries a failure forever.

    Raises `OutOfMemoryError` if the limit is below `BASE_ADDRESS_SPACE`.
    """
    if (limit := get_address_space_limit()) < BASE_ADDRESS_SPACE:
        raise OutOfMemoryError(
            f"the address space limit (ulimit -v) must be at least {BASE_ADDRESS_SPACE >> 10} KB; "
            f"got {int(limit) >> 10} KB"
        )
    if limit < _LOW_ADDRESS_SPACE:
        import ctypes

        import numpy as np
        from scipy.linalg.blas import dgemm

        with suppress(AttributeError):  # only glibc reserves 64 MB for each thread's arena
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
        matrix = np.ones((256, 256))
        dgemm(1, matrix @ matrix, matrix)  # NumPy and SciPy each have their own OpenBLAS


def _limit_blas_pool() -> None:
    """Size OpenBLAS's pool before it loads. By default it allocates a buffer for each CPU of the host."""
    if math.isfinite(get_address_space_limit()):
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
    elif math.isfinite(quota := get_cpu_quota()) and "OMP_NUM_THREADS" not in os.environ:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", str(math.ceil(quota)))


def _install_interrupt_handler() -> threading.Event:
    """Return an event that Ctrl-C sets. The process then exits even if a library swallows the exception."""
    interrupted = threading.Event()

    def handle_interrupt(*_: object) -> None:
        interrupted.set()
        threading.Timer(CLEANUP_TIMEOUT_SECONDS, _exit_immediately, [INTERRUPTED_EXIT_CODE]).start()
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle_interrupt)
    return interrupted


def _exit_immediately(exit_code: int) -> NoReturn:
    """Exit with `exit_code` without joining threads, which may be in a native call that cannot be stopped."""
    remove_temporary_files()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(exit_code)
