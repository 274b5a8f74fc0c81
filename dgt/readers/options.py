"""The options that describe a file. None means that dgt infers the value."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ReadOptions:
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    categorical: tuple[str, ...] = ()  # columns whose numbers are codes
    expected_names: tuple[str, ...] | None = None  # a model's feature names, which identify the header

    def get_overrides(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(ReadOptions, name)}
