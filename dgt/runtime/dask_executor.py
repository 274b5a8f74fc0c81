"""The `Executor` that runs jobs on a Dask cluster."""

import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

from dgt.runtime.cancellation import CancellationToken
from dgt.runtime.errors import DgtError
from dgt.runtime.memory import MemoryBudget
from dgt.runtime.resources import Resources

Item = TypeVar("Item")
Result = TypeVar("Result")

RESTART_TIMEOUT_SECONDS = 60  # for a cluster that has lost every worker
_POLL_SECONDS = 0.5


class DaskExecutor:
    """Runs jobs through a `distributed.Client`.

    Data is embedded in the tasks and never scattered, so that the scheduler keeps a copy and can reassign
    the jobs of a worker that dies.
    """

    name = "dask"

    def __init__(self, client: Any) -> None:
        self.client = client
        self._initializers: dict[str, Callable[[], object]] = {}

    def map(
        self,
        function: Callable[[Any, Item, Resources], Result],
        shared: Any,
        items: Sequence[Item],
        resources: Resources,
        on_result: Callable[[Result], None] | None = None,
    ) -> list[Result]:
        finished_futures: queue.SimpleQueue = queue.SimpleQueue()
        results: dict[int, Result] = {}
        pending_indices: dict[Any, int] = {}
        with _translate_errors():
            context = self._upload_value(
                _JobContext(function, shared, resources.memory.total, dict(self._initializers))
            )
            try:
                for index, item in enumerate(items):
                    argument = item.future if isinstance(item, _RemoteHandle) else _OpaquePayload(item)
                    future = self._submit_task(_run_job, context, argument)
                    pending_indices[future] = index
                    future.add_done_callback(finished_futures.put)
                while pending_indices:
                    future = self._wait_for_future(finished_futures, resources)
                    result = results[pending_indices.pop(future)] = future.result()
                    future.release()
                    if on_result:
                        on_result(result)
            finally:
                for future in [context, *pending_indices]:
                    future.release()
        return [results[index] for index in range(len(items))]

    def upload_items(self, items: Sequence[Any]) -> list[Any]:
        """Return a handle for each of `items`. The workers keep an item until its handle is deleted."""
        with _translate_errors():
            return [_RemoteHandle(self._upload_value(item)) for item in items]

    def prepare(self, function: Callable[[], object]) -> None:
        """Call `function` on the current workers, and before the first job of any that starts later."""
        self._initializers[uuid.uuid4().hex] = function
        with _translate_errors():
            self.client.run(_initialize_worker, self._initializers)

    def _upload_value(self, value: object) -> Any:
        return self._submit_task(_OpaquePayload, _OpaquePayload(value))

    def _submit_task(self, function: Callable, *arguments: object) -> Any:
        # With its default keys, Dask would run identical jobs once, and so time them once.
        return self.client.submit(function, *arguments, key=f"dgt-{uuid.uuid4().hex}")

    def _wait_for_future(self, finished_futures: queue.SimpleQueue, resources: Resources) -> Any:
        last_worker_time = time.monotonic()
        while True:
            resources.check_cancelled()
            try:
                return finished_futures.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if self.client.status != "running":
                    raise CancelledError from None
                if self.client.nthreads():
                    last_worker_time = time.monotonic()
                elif time.monotonic() - last_worker_time > RESTART_TIMEOUT_SECONDS:
                    raise DgtError(f"the cluster has had no worker for {RESTART_TIMEOUT_SECONDS} s") from None


class _RemoteHandle(NamedTuple):
    future: Any


class _JobContext(NamedTuple):
    function: Callable[[Any, Any, Resources], object]
    shared: Any
    memory: int
    initializers: dict[str, Callable[[], object]]


class _OpaquePayload:
    """Wraps `value`, because Dask searches lists and tuples for callables."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, _OpaquePayload) else value


@dataclass(frozen=True)
class _TaskCancellationToken(CancellationToken):
    """Stops `task` once no client needs it. Dask itself never interrupts a running task."""

    task: Any = None  # the worker's `TaskState`

    def check(self) -> None:
        super().check()
        if self.task.state == "cancelled":
            from distributed import Reschedule

            raise Reschedule  # any other exception would become the result, if the task is requested again


_initializer_lock = threading.Lock()
_finished_initializers: set[str] = set()


def _initialize_worker(initializers: dict[str, Callable[[], object]]) -> None:
    with _initializer_lock:
        for key, initializer in initializers.items():
            if key not in _finished_initializers:
                initializer()
                _finished_initializers.add(key)


@cache
def _get_worker_budget(memory: int) -> MemoryBudget:
    """Return the budget of `memory` bytes that all of this worker's threads share."""
    return MemoryBudget(memory)


def _run_job(payload: _OpaquePayload, item: _OpaquePayload) -> object:
    from distributed import get_worker

    context: _JobContext = payload.value
    _initialize_worker(context.initializers)
    worker = get_worker()
    token = _TaskCancellationToken(task=worker.state.tasks[worker.get_current_task()])
    resources = Resources(1, _get_worker_budget(context.memory), cancellation=token)
    return context.function(context.shared, item.value, resources)


@contextmanager
def _translate_errors() -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker:
        raise DgtError("a task killed every Dask worker that ran it; they may be out of memory") from None
    except (CancelledError, CommClosedError):
        raise DgtError("lost the connection to the Dask scheduler") from None
