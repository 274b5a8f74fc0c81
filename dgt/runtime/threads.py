"""The default thread count, the thread pool, and the limits on the threads of BLAS and OpenMP."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from dgt.runtime.process_limits import BASE_ADDRESS_SPACE, get_address_space_limit, get_cpu_quota

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 256
_THREAD_ADDRESS_SPACE = 160 * 2**20  # a stack, a malloc arena and two BLAS buffers


def count_usable_cpus() -> int:
    """Return the number of CPUs that this process's affinity mask and CPU quota allow."""
    cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cpu_count, get_cpu_quota()))


def count_available_cores() -> int:
    """Return the default thread count. joblib passes each worker's share in `OMP_NUM_THREADS`."""
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    requested_count = int(share) if share.isdecimal() else 0
    return min(count_usable_cpus(), requested_count or MAX_THREADS, _get_max_thread_count())


def _get_max_thread_count() -> int:
    """Return the number of threads that fit in a third of the address space that the libraries leave."""
    spare_bytes = max(0, get_address_space_limit() - BASE_ADDRESS_SPACE)
    return int(min(MAX_THREADS, 1 + spare_bytes / 3 / _THREAD_ADDRESS_SPACE))


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor | None:
    """Return the pool of `process_id`, since threads do not survive a fork. Threads start on demand."""
    worker_count = _get_max_thread_count() - 1
    return ThreadPoolExecutor(worker_count, thread_name_prefix="dgt") if worker_count else None


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> list[Result]:
    """Return `function(item)` for each of `items`, using this thread and up to `thread_count - 1` others.

    After an exception no item starts. It is raised once the running items finish, or at once for Ctrl-C.
    """
    helper_count = min(thread_count, len(items)) - 1
    if helper_count < 1 or not (pool := _get_thread_pool(os.getpid())):
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    pending_indices = deque(range(len(items)))
    helper_locks = [threading.Lock() for _ in range(helper_count)]

    def process_items(lock: Any) -> None:
        with lock:
            while not errors:
                try:
                    index = pending_indices.popleft()
                except IndexError:
                    return
                try:
                    results[index] = function(items[index])
                except BaseException as error:
                    errors.append(error)

    futures = []
    with suppress(RuntimeError):  # the system refused a new thread, so continue with fewer
        for lock in helper_locks:
            futures.append(pool.submit(process_items, lock))
    process_items(nullcontext())
    for future in futures:
        future.cancel()  # a queued call would keep `function`'s data alive
    if interrupt := next((error for error in errors if isinstance(error, KeyboardInterrupt)), None):
        raise interrupt
    for lock in helper_locks:
        with lock:  # a helper that starts after this has no item to process
            pass
    if errors:
        raise errors[0]
    return results


def call_with_openmp_threads(library: Any, thread_count: int, function: Callable[[], Result]) -> Result:
    """Return `function()`, in which the ctypes `library` uses `thread_count` OpenMP threads.

    OpenMP's setting and pool belong to the calling thread, and a pool hangs the child of a fork. A parallel
    call therefore runs on a temporary thread, which neither uses nor leaves a pool on the caller's.
    """
    if not hasattr(library, "omp_set_num_threads"):
        return function()

    def call_function(count: int) -> Result:
        original_count = library.omp_get_max_threads()
        library.omp_set_num_threads(count)
        try:
            return function()
        finally:
            library.omp_set_num_threads(original_count)

    thread_count = min(thread_count, _get_max_thread_count())
    if thread_count == 1:
        return call_function(1)
    with ThreadPoolExecutor(1) as executor:
        try:
            future = executor.submit(call_function, thread_count)
        except RuntimeError:  # the system refused a new thread
            return call_function(1)
        try:
            return future.result()
        finally:
            while not future.done():  # after Ctrl-C, `function` still reads memory that the caller owns
                with suppress(KeyboardInterrupt):
                    future.exception()


@cache
def _list_blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _get_thread_setter(library: Any) -> Callable[[int], object]:
    # In threadpoolctl 3.8, `set_num_threads` is thread-local for MKL, and for OpenBLAS it ignores every
    # thread but the one that called it first.
    process_wide_setter = getattr(library.dynlib, "MKL_Set_Num_Threads", None)
    return process_wide_setter or getattr(library, "_real_set_num_threads", library.set_num_threads)


class _SerialBlas:
    """Limits BLAS to one thread while any thread is in this context, so that results are reproducible."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0
        self._original_counts: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                self._original_counts = [(each, each.num_threads) for each in _list_blas_libraries()]
                for library, _ in self._original_counts:
                    _get_thread_setter(library)(1)
            self._entry_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entry_count = max(0, self._entry_count - 1)
            if not self._entry_count:
                self._restore_counts()

    def reset_after_fork(self) -> None:
        """Discard the lock and the entries of threads that do not exist in the child."""
        self._lock, self._entry_count = threading.Lock(), 0
        self._restore_counts()

    def _restore_counts(self) -> None:
        while self._original_counts:
            library, thread_count = self._original_counts.pop()
            _get_thread_setter(library)(thread_count)


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset_after_fork)
