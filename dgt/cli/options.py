"""Options and helpers that several commands share."""

import math
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import click

from dgt.runtime.memory import DEFAULT_MEMORY, GB, MB, MIN_MEMORY
from dgt.runtime.threads import MAX_THREADS, count_available_cores

Result = TypeVar("Result")

_UNIT_SIZES = {"M": MB, "G": GB, "T": 2**40}


def _parse_memory_size(ctx: click.Context, param: click.Parameter, text: str) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([MGT])(?:I?B)?", text.strip().upper())
    byte_count = math.floor(float(match[1]) * _UNIT_SIZES[match[2]]) if match else 0
    if byte_count < MIN_MEMORY:
        raise click.BadParameter(f"expected a size of at least 64MB, such as 500MB or 8GB; got {text!r}")
    return byte_count


memory_option = click.option(
    "--memory",
    default=f"{DEFAULT_MEMORY // MB}MB",
    callback=_parse_memory_size,
    metavar="SIZE",
    help="Budget for data and kernel matrices.  [default: 4GB, or less under a memory limit]",
)
jobs_option = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1, MAX_THREADS),
    default=count_available_cores,
    metavar="N",
    help="Total number of threads.  [default: every available core]",
)
seed_type = click.IntRange(0, 2**32 - 1)


def run_interruptibly(function: Callable[[], Result]) -> Result:
    """Return `function()`, run on another thread so that this one receives Ctrl-C during native calls."""
    future: Future[Result] = Future()

    def call_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=call_function, daemon=True).start()
    except RuntimeError:  # the system refused a new thread
        return function()
    return future.result()
