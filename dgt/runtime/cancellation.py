"""Cooperative cancellation of a job, on request or at a deadline."""

import math
import threading
import time
from dataclasses import dataclass, field, replace


class DeadlineExceeded(Exception):
    """A job ran past the deadline of its `CancellationToken`."""


@dataclass(frozen=True)
class CancellationToken:
    """Shared by the threads of a job, which call `check` between units of work."""

    deadline: float = math.inf  # on the clock of `time.monotonic`
    _cancelled: threading.Event = field(default_factory=threading.Event)

    def cancel(self) -> None:
        """Cancel this token and every token related to it by `with_deadline`."""
        self._cancelled.set()

    def check(self) -> None:
        """Raise `KeyboardInterrupt` after `cancel`, or `DeadlineExceeded` after `deadline`."""
        if self._cancelled.is_set():
            raise KeyboardInterrupt
        if time.monotonic() > self.deadline:
            raise DeadlineExceeded

    def with_deadline(self, deadline: float) -> "CancellationToken":
        """Return a token that is cancelled with this one and expires no later than `deadline`."""
        return replace(self, deadline=min(self.deadline, deadline))
