"""Escaping of CSV fields that a spreadsheet would evaluate as formulas."""

import re

_FORMULA_START = re.compile(r"\s*[-+=@\N{FULLWIDTH EQUALS SIGN}]|[\t\r]")
_SIGN_OR_NUMBER = re.compile(r"\s*(?:[-+]+|[-+]\$?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?%?)")


def escape_formula(text: str) -> str:
    """Return `text` with a leading apostrophe if it would be a formula. `-1` and a bare sign are not."""
    return f"'{text}" if _FORMULA_START.match(text) and not _SIGN_OR_NUMBER.fullmatch(text) else text
