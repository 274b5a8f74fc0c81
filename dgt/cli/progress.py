"""Progress on stderr: a live bar on a terminal, and plain lines in a log."""

import re
import sys
import threading
import time
from contextlib import suppress

from dgt.cli.output import print_diagnostic
from dgt.runtime.errors import escape_control_characters

LOG_DELAY_SECONDS = 2.0  # a shorter job logs no stage
LOG_REPEAT_SECONDS = 30.0


class Progress:
    """Displays progress. A log gets a line for each of `total` steps or, with no `total`, for each stage."""

    def __init__(self, total: int | None = None) -> None:
        self._total = total
        self._finished_count = 0
        self._bar = None
        self._stage_log: _StageLog | None = None
        if sys.stderr and sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.BarColumn(20),
                *([progress.MofNCompleteColumn()] if total else []),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                transient=True,
                refresh_per_second=4,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> "Progress":
        if self._bar:
            self._bar.start()
        elif self._total is None:
            self._stage_log = _StageLog()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        elif self._stage_log:
            self._stage_log.cancel_timer()

    def show_message(self, message: str) -> None:
        """Display `message` as the current activity."""
        if self._bar:
            self._bar.update(self._task, description=escape_control_characters(message))
        elif self._stage_log:
            self._stage_log.add_message(message)

    def finish_step(self, description: str) -> None:
        """Count the step with `description` as finished."""
        self._finished_count += 1
        if self._bar:
            self._bar.advance(self._task)
        else:
            print_diagnostic(f"[{self._finished_count}/{self._total}] {description}")


class _StageLog:
    """Prints the first message of each stage, and the latest message every `LOG_REPEAT_SECONDS`.

    Messages that differ only in their numbers belong to one stage. Lines are buffered for the first
    `LOG_DELAY_SECONDS`.
    """

    def __init__(self) -> None:
        self._start_time = self._last_line_time = time.monotonic()
        self._stages: set[str] = set()
        self._buffered_lines: list[str] | None = []
        self._lock = threading.Lock()
        self._timer = threading.Timer(LOG_DELAY_SECONDS, self._flush_buffer)
        self._timer.daemon = True
        with suppress(RuntimeError):  # the system refused a new thread
            self._timer.start()

    def add_message(self, message: str) -> None:
        stage, now = re.sub(r"\d[\d,.]*(e[-+]\d+)?|\binf\b", "", message), time.monotonic()
        with self._lock:
            if stage in self._stages and now - self._last_line_time < LOG_REPEAT_SECONDS:
                return
            self._stages.add(stage)
            self._last_line_time = now
            line = f"[{now - self._start_time:.1f} s] {message}"
            if self._buffered_lines is None:
                print_diagnostic(line)
            else:
                self._buffered_lines.append(line)

    def cancel_timer(self) -> None:
        self._timer.cancel()

    def _flush_buffer(self) -> None:
        with self._lock:
            for line in self._buffered_lines or []:
                print_diagnostic(line)
            self._buffered_lines = None
