"""Wall-clock time by stage."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stopwatch:
    """Accumulates `seconds` by stage name, for one thread. An inner stage pauses the outer one."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.seconds: dict[str, float] = {}
        self._clock = clock
        self._active_stages: list[str] = []
        self._last_update_time = 0.0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._record_elapsed_time()
        self._active_stages.append(name)
        try:
            yield
        finally:
            self._record_elapsed_time()
            self._active_stages.pop()

    def add_seconds(self, name: str, seconds: float) -> None:
        self.seconds[name] = self.seconds.get(name, 0.0) + seconds

    def _record_elapsed_time(self) -> None:
        now = self._clock()
        if self._active_stages:
            self.add_seconds(self._active_stages[-1], now - self._last_update_time)
        self._last_update_time = now
