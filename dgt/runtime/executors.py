"""The interface for running independent jobs, and its implementation on this process's threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from dgt.runtime.resources import Resources

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor(Protocol):
    name: str

    def map(
        self,
        function: Callable[[Any, Item, Resources], Result],
        shared: Any,
        items: Sequence[Item],
        resources: Resources,
        on_result: Callable[[Result], None] | None = None,
    ) -> list[Result]:
        """Return `function(shared, item, job_resources)` for each of `items`, in order.

        `on_result` receives each result as it arrives, in this process and never concurrently. On a cluster,
        the arguments must be picklable, and `shared` is sent to each worker once.
        """

    def upload_items(self, items: Sequence[Any]) -> list[Any]:
        """Return handles that `map` accepts instead of `items`, so that several calls send them only once."""

    def prepare(self, function: Callable[[], object]) -> None:
        """Call `function` once in every process that runs jobs, before its next job."""


class ThreadExecutor:
    name = "threads"

    def map(
        self,
        function: Callable[[Any, Item, Resources], Result],
        shared: Any,
        items: Sequence[Item],
        resources: Resources,
        on_result: Callable[[Result], None] | None = None,
    ) -> list[Result]:
        job_resources = resources.split_threads(len(items))
        callback_lock = threading.Lock()

        def run_job(item: Item) -> Result:
            result = function(shared, item, job_resources)
            if on_result:
                with callback_lock:
                    on_result(result)
            return result

        return resources.map(run_job, items)

    def upload_items(self, items: Sequence[Any]) -> list[Any]:
        return list(items)

    def prepare(self, function: Callable[[], object]) -> None:
        function()


@contextmanager
def open_executor(scheduler: str | None, worker_count: int) -> Iterator[Executor]:
    """Yield an executor for `scheduler`: None (threads), "local" (`worker_count` processes) or an address."""
    if scheduler is None:
        yield ThreadExecutor()
        return
    from dgt.runtime.dask_client import open_client
    from dgt.runtime.dask_executor import DaskExecutor

    with open_client(scheduler, worker_count) as client:
        yield DaskExecutor(client)
