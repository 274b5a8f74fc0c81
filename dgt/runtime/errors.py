"""Errors and warnings whose text is meant for the user."""

import difflib
import warnings
from collections.abc import Iterable

MAX_LISTED_NAMES = 30


class DgtError(ValueError):
    """Invalid data or a failed job. The command line prints it as one line."""

    exit_code = 1


class UsageError(DgtError):
    """An invalid name, option or setting."""

    exit_code = 2


class OutOfMemoryError(DgtError):
    """A job was rejected before it started, because it needs more memory than is available."""


class DgtWarning(UserWarning):
    pass


def warn(message: str) -> None:
    warnings.warn(message, DgtWarning, stacklevel=3)


def make_unknown_name_error(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """Return the error for a `name` that is not among `known`, with the closest match as a suggestion."""
    names = {each.lower(): each for each in known}
    matches = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    choices = ", ".join(list(names.values())[:MAX_LISTED_NAMES]) + (
        ", ..." if len(names) > MAX_LISTED_NAMES else ""
    )
    hint = f"did you mean {names[matches[0]]!r}?" if matches else f"choose from {choices}"
    return UsageError(f"unknown {kind} {name!r}; {hint}")


def escape_control_characters(text: str) -> str:
    """Return `text` with its control characters escaped, so that a terminal does not interpret them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
