"""Equivalence and order of the spellings of a label or a level."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal, InvalidOperation

from dgt.readers.parsing import parse_number
from dgt.runtime.errors import warn

_FLOAT_SUFFIX = re.compile(r"^(-?\d+)\.0+$")
_UNIT_SYMBOL = re.compile(r"[a-z][A-Z]")
_MAX_LISTED_MERGES = 5


def normalize_spelling(text: str) -> str:
    """Return `text` without letter case, Unicode form, spacing, a final full stop or an integer's ".0".

    Case is kept in codes of one letter, such as "a", "B2" or the genotype "Aa", and in symbols such as "mW".
    """
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = _FLOAT_SUFFIX.sub(r"\1", text).removesuffix(".") or text
    folded = text.casefold()
    is_ascii_code = text.isascii() and len(set(filter(str.isalpha, folded))) <= 1
    return text if len(text) == 1 or is_ascii_code or _UNIT_SYMBOL.fullmatch(text) else folded


def parse_exact_number(text: str) -> Decimal | str:
    """Return the exact value of the plain number `text`, or else `text` itself."""
    try:
        value = Decimal(text)
    except InvalidOperation:
        return text
    return value if value.is_finite() else text


def merge_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Return the commonest equivalent spelling of each key of `counts`."""
    commonest: dict[str, str] = {}
    ranked = sorted(counts, key=lambda text: (-counts[text], text))
    return {text: commonest.setdefault(normalize_spelling(text), text) for text in ranked}


def warn_of_merges(spellings: Mapping[str, str], subject: str) -> None:
    merges = [f"{text!r} as {merged!r}" for text, merged in spellings.items() if text != merged]
    if merges:
        omitted_count = len(merges) - _MAX_LISTED_MERGES
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        warn(f"{subject} has equivalent spellings; read {', '.join(merges[:_MAX_LISTED_MERGES])}{suffix}")


def match_spellings(texts: Sequence[str], known_texts: Sequence[str]) -> list[int | None]:
    """Return the index in `known_texts` of each of `texts`: by text, else by spelling, else by value."""
    indices: list[int | None] = [None] * len(texts)
    key_functions: tuple[Callable[[str], Hashable], ...] = (str, normalize_spelling, parse_exact_number)
    for get_key in key_functions:
        unmatched = [position for position, index in enumerate(indices) if index is None and texts[position]]
        if not unmatched:
            break
        known_indices: dict[Hashable, int | None] = {}
        for index, key in enumerate(map(get_key, known_texts)):
            known_indices[key] = None if key in known_indices else index  # a shared key is ambiguous
        for position in unmatched:
            indices[position] = known_indices.get(get_key(texts[position]))
    return indices


def sort_classes(labels: Iterable[str]) -> list[str]:
    """Return the distinct `labels` by value if all are numbers, and otherwise as text."""
    readings = {label: parse_number(label) for label in labels}
    if not all(readings.values()):
        return sorted(readings)
    return sorted(readings, key=lambda label: (next(iter(readings[label].values())), label))
