"""Progress callbacks. They only receive messages: `dgt.runtime.cancellation` stops a job."""

from collections.abc import Callable

ProgressCallback = Callable[[str], None]


def ignore_progress(message: str) -> None:
    """Discard `message`."""


def prefix_progress(callback: ProgressCallback, prefix: str) -> ProgressCallback:
    """Return a callback that passes `prefix: message` to `callback`."""
    return lambda message: callback(f"{prefix}: {message}")
