"""An executor that limits how many jobs of another executor run concurrently."""

from collections.abc import Callable, Sequence
from typing import Any

from dgt.runtime.executors import Executor, Item, Result
from dgt.runtime.resources import Resources


class BatchedExecutor:
    """Submits jobs to `executor` in consecutive batches of at most `batch_size`."""

    def __init__(self, executor: Executor, batch_size: int) -> None:
        self.name = executor.name
        self._executor = executor
        self._batch_size = batch_size

    def map(
        self,
        function: Callable[[Any, Item, Resources], Result],
        shared: Any,
        items: Sequence[Item],
        resources: Resources,
        on_result: Callable[[Result], None] | None = None,
    ) -> list[Result]:
        results = []
        for start in range(0, len(items), self._batch_size):
            batch = items[start : start + self._batch_size]
            results += self._executor.map(function, shared, batch, resources, on_result)
        return results

    def upload_items(self, items: Sequence[Any]) -> list[Any]:
        return self._executor.upload_items(items)

    def prepare(self, function: Callable[[], object]) -> None:
        self._executor.prepare(function)
