"""The memory that is available, and the budget that concurrent fits share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from dgt.runtime.errors import OutOfMemoryError
from dgt.runtime.process_limits import BASE_ADDRESS_SPACE, get_address_space_limit, get_memory_limit

MB = 2**20
GB = 2**30
MIN_MEMORY = 64 * MB
MAX_DEFAULT_MEMORY = 4 * GB
_INTERPRETER_MEMORY = 256 * MB


def compute_default_memory() -> int:
    """Return `MAX_DEFAULT_MEMORY`, or less if the machine or this process's limits require it."""
    resident_limit = min(psutil.virtual_memory().total, get_memory_limit()) - _INTERPRETER_MEMORY
    virtual_limit = get_address_space_limit() - BASE_ADDRESS_SPACE  # shared with the threads' buffers
    budget = min(MAX_DEFAULT_MEMORY, 0.75 * resident_limit, 0.5 * virtual_limit)
    return max(MIN_MEMORY, int(budget) // MIN_MEMORY * MIN_MEMORY)


DEFAULT_MEMORY = compute_default_memory()


def require_memory(byte_count: int, description: str) -> None:
    """Raise `OutOfMemoryError` if `byte_count` exceeds what the machine or this process's limits leave."""
    usage = psutil.Process().memory_info()
    available = min(
        psutil.virtual_memory().available,
        get_memory_limit() - usage.rss,
        get_address_space_limit() - usage.vms,
    )
    if byte_count > (available := max(0, available)):
        raise OutOfMemoryError(
            f"{description} needs {byte_count / GB:.1f} GB of memory and {available / GB:.1f} GB is free"
        )


class MemoryBudget:
    """A limit of `total` bytes, from which concurrent fits reserve kernel storage.

    A fit plans against the full budget and blocks until its reservation is available, so that its result
    does not depend on the number of concurrent fits.
    """

    def __init__(self, total: int = DEFAULT_MEMORY) -> None:
        self.total = total
        self.for_kernels = total * 4 // 5  # the remainder is for the data and the interpreter
        self._reserved = 0
        self._condition = threading.Condition()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return MemoryBudget, (self.total,)

    @contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """Block until `size` bytes are available, and hold them for the duration of the context."""
        with self._condition:
            self._condition.wait_for(lambda: not self._reserved or self._reserved + size <= self.for_kernels)
            self._reserved += size
        try:
            yield
        finally:
            with self._condition:
                self._reserved -= size
                self._condition.notify_all()
