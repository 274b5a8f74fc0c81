"""The argument that gives a job its threads, memory budget, progress callback and cancellation token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from dgt.runtime.cancellation import CancellationToken
from dgt.runtime.memory import MemoryBudget
from dgt.runtime.progress import ProgressCallback, ignore_progress
from dgt.runtime.threads import count_available_cores, map_in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Resources:
    threads: int = field(default_factory=count_available_cores)
    memory: MemoryBudget = field(default_factory=MemoryBudget)
    progress: ProgressCallback = ignore_progress
    cancellation: CancellationToken = field(default_factory=CancellationToken)

    def __reduce__(self) -> tuple[type, tuple[int, MemoryBudget]]:
        return Resources, (self.threads, self.memory)

    def split_threads(self, job_count: int) -> "Resources":
        """Return the resources of each of `job_count` concurrent jobs."""
        return replace(self, threads=max(1, self.threads // max(1, job_count)))

    def with_deadline(self, deadline: float) -> "Resources":
        """Return resources whose `check_cancelled` raises once `time.monotonic()` exceeds `deadline`."""
        return replace(self, cancellation=self.cancellation.with_deadline(deadline))

    def check_cancelled(self) -> None:
        """Raise `KeyboardInterrupt` if the job was cancelled, or `DeadlineExceeded` after its deadline."""
        self.cancellation.check()

    def report_progress(self, message: str) -> None:
        self.progress(message)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Return `function(item)` for each of `items`, on up to `threads` threads. Ctrl-C cancels the job."""
        try:
            return map_in_threads(function, items, self.threads)
        except KeyboardInterrupt:
            self.cancellation.cancel()
            raise
