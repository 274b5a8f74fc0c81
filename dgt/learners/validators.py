"""Validators of settings. Each takes a key and a value, and returns the value in canonical form."""

import json
import math
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from dgt.runtime.errors import UsageError, make_unknown_name_error

Validator = Callable[[str, Any], Any]

MAX_GRID_SIZE = 1000


def make_value_error(key: str, value: object, expected: str) -> UsageError:
    return UsageError(f"{key} must be {expected}, not {value!r:.60}")


def make_float_validator(expected: str, predicate: Callable[[float], bool]) -> Validator:
    def validate_float(key: str, value: Any) -> float:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        # Compared as a Python number, because NumPy would cast the bound to a float32 value's type.
        number = value if not is_number or isinstance(value, Integral) else float(value)
        if not (is_number and abs(number) < 1e300 and predicate(number)):
            raise make_value_error(key, value, expected)
        return float(number)

    return validate_float


validate_positive = make_float_validator("a number above 0", lambda value: value > 0)
validate_non_negative = make_float_validator("a number, 0 or more", lambda value: value >= 0)
validate_percentage = make_float_validator("a percentage from 0 to 100", lambda value: 0 <= value <= 100)
validate_fraction = make_float_validator("above 0 and at most 1", lambda value: 0 < value <= 1)
validate_threshold = make_float_validator("a probability above 0 and below 1", lambda value: 0 < value < 1)
_validate_fixed_C = make_float_validator("a number above 0, or 'grid'", lambda value: value > 0)


def make_integer_validator(minimum: int, maximum: float = math.inf) -> Validator:
    expected = f"an integer, {minimum} " + ("or more" if maximum == math.inf else f"to {maximum}")

    def validate_integer(key: str, value: Any) -> int:
        is_integer = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
        if isinstance(value, bool) or not is_integer or not minimum <= value <= maximum:
            raise make_value_error(key, value, expected)
        return int(value)

    return validate_integer


def validate_boolean(key: str, value: object) -> bool:
    if value not in (True, False):
        raise make_value_error(key, value, "true or false")
    return bool(value)


def make_name_validator(registry: str) -> Validator:
    """Return a validator of the names in `registry`, a `module:attribute` that is imported on first use."""

    def validate_name(key: str, value: object) -> str:
        names = pkgutil.resolve_name(registry)
        if str(value) not in names:
            raise make_unknown_name_error(key, str(value), names)
        return str(value)

    return validate_name


def validate_scale(key: str, value: object) -> str:
    if value not in (None, "none", "standard", "simplex"):
        raise make_value_error(key, value, "'standard', 'none' or 'simplex'")
    return str(value or "none")


def validate_C(key: str, value: object) -> float | str:
    return "grid" if isinstance(value, str) and value == "grid" else _validate_fixed_C(key, value)


def validate_grid(key: str, values: object) -> tuple[float, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    ascending = tuple(sorted({validate_positive(f"each value of {key}", value) for value in values}))
    if not 1 <= len(ascending) <= MAX_GRID_SIZE:
        raise make_value_error(key, values, f"a list of 1 to {MAX_GRID_SIZE} numbers")
    return ascending


def validate_class_weight(key: str, value: object) -> str | dict[str, float]:
    if isinstance(value, Mapping):
        return {
            str(name): validate_positive(f"the weight of class {name!r}", weight)
            for name, weight in value.items()
        }
    if not isinstance(value, str) or value != "balanced":
        raise make_value_error(key, value, "'balanced' or a table of weights by class")
    return value


def validate_json_table(key: str, value: Any) -> dict[str, Any]:
    try:
        return json.loads(json.dumps({**value}, allow_nan=False))
    except (TypeError, ValueError):
        raise make_value_error(key, value, "a table of numbers, strings and lists") from None
