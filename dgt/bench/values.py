"""Conversion between setting values and their command-line text."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from dgt.runtime.errors import UsageError

_PYTHON_LITERALS = {"True": True, "False": False, "None": None, "null": None}
_TEXT_KEYS = ("label", "group", "test", "sheet", "encoding", "decimal")  # never parsed as numbers or lists


def parse_value(text: str) -> Any:
    """Return `text` as a TOML value, a Python literal, a comma-separated list, or else unchanged."""
    import tomllib

    if text in _PYTHON_LITERALS:
        return _PYTHON_LITERALS[text]
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        try:
            return float(text)  # TOML rejects ".5"
        except ValueError:
            return [parse_value(item.strip()) for item in text.split(",")] if "," in text else text


def format_value(value: object) -> str:
    """Return `value` as `--set` accepts it. Equal numbers, such as 10 and 10.0, have the same text."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_format_item, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}={_format_item(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, str):
        return value
    return str(value).removesuffix(".0") if isinstance(value, float) else json.dumps(value)


def _format_item(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else format_value(value)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the values of `KEY=VALUE` strings by key. A dotted key stays dotted."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, separator, text = (token.strip() for token in assignment.partition("="))
        if not (key and separator and text):
            raise UsageError(f"--set requires KEY=VALUE; got {assignment!r}")
        values[key] = text if key in _TEXT_KEYS else parse_value(text)
    return values


def flatten_params(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` with each entry of its `params` table under the key `params.NAME`."""
    flattened = dict(values)
    if isinstance(flattened.get("params"), dict):
        flattened |= {f"params.{name}": value for name, value in flattened.pop("params").items()}
    return flattened


def nest_dotted_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` with each key `TABLE.NAME` moved into the dictionary under `TABLE`."""
    nested = {key: value for key, value in values.items() if "." not in key}
    for key, value in values.items():
        table_name, dot, name = key.partition(".")
        if dot:
            table = nested.get(table_name)
            nested[table_name] = {**(table if isinstance(table, dict) else {}), name: value}
    return nested
