"""Errors and warnings on stderr."""

import sys
from collections.abc import Callable
from contextlib import suppress

from dgt.runtime.errors import escape_control_characters


def print_diagnostic(message: str) -> None:
    """Print `message` as one line on stderr. A closed stderr is not an error."""
    if sys.stderr:
        with suppress(OSError):
            print(escape_control_characters(message), file=sys.stderr, flush=True)


def describe_error(error: Exception) -> str:
    """Return the message to print for `error`."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory: {error}" if str(error) else "out of memory"
    return str(error)


def make_warning_printer() -> Callable[..., None]:
    """Return a replacement for `warnings.showwarning` that prints each distinct warning once."""
    printed_messages = set()

    def print_warning(message: Warning | str, *args: object, **kwargs: object) -> None:
        if str(message) not in printed_messages:
            printed_messages.add(str(message))
            print_diagnostic(f"warning: {message}")

    return print_warning
