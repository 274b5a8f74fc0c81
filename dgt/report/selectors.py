"""Method selectors such as `dgs@kernel=laplacian,C=10`, each of which defines one column of a report."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dgt.bench.identity import Variant
from dgt.bench.record import MethodTraits
from dgt.bench.values import flatten_params, format_value, parse_value
from dgt.report.results import Result
from dgt.runtime.errors import UsageError

_PROTOCOL_DEFAULTS = MethodTraits()


class MethodSelector(NamedTuple):
    """A method, and the settings that it has in every row of its column."""

    method: str
    settings: Variant = Variant()

    @classmethod
    def parse_text(cls, text: str) -> "MethodSelector":
        method, _, assignments = text.partition("@")
        settings = {}
        # A comma separates settings only before `KEY=` and outside braces, so a value can be a list.
        for assignment in filter(None, re.split(r",(?=\s*[\w.]+\s*=)(?![^{]*\})", assignments)):
            name, separator, value = (token.strip() for token in assignment.partition("="))
            if not separator:
                raise UsageError(f"expected METHOD@KEY=VALUE,...; got {text!r}")
            settings[name] = parse_value(value)
        return cls(
            method, Variant.from_mapping({k: format_value(v) for k, v in flatten_params(settings).items()})
        )

    def matches_result(self, result: Result) -> bool:
        """Return True if `result` belongs to this column."""
        return self._has_settings(result) and set(get_column_settings(result)) <= set(self.settings)

    def expand_columns(self, results: Iterable[Result]) -> list["MethodSelector"]:
        """Return one selector for each combination of column settings among the `results` that it selects."""
        variants = {
            self.settings.merge_settings(get_column_settings(result))
            for result in results
            if self._has_settings(result)
        }
        ordered_variants = sorted(variants, key=lambda variant: variant.sort_key)
        return [MethodSelector(self.method, variant) for variant in ordered_variants] or [self]

    def _has_settings(self, result: Result) -> bool:
        return result.method == self.method and all(
            get_effective_setting(result, name) == value for name, value in self.settings
        )


def expand_selectors(selectors: Iterable[MethodSelector], results: Sequence[Result]) -> list[MethodSelector]:
    """Return the distinct columns of `selectors`, in order."""
    return list(dict.fromkeys(column for each in selectors for column in each.expand_columns(results)))


def list_independent_settings(result: Result) -> list[str]:
    """Return which of engine and kernel a row does not impose on the method of `result`.

    The method does not use such a setting, or has a default of its own for it.
    """
    traits = result.records[0].traits
    is_independent = {
        "engine": traits.default_engine != _PROTOCOL_DEFAULTS.default_engine,
        "kernel": traits.default_kernel != _PROTOCOL_DEFAULTS.default_kernel,
    }
    return [name for name in is_independent if is_independent[name]]


def get_column_settings(result: Result) -> Variant:
    """Return the settings of `result` that define a column: `params.*` and the independent settings."""
    names = list_independent_settings(result)
    return Variant(item for item in result.variant if item[0] in names or item[0].startswith("params."))


def get_effective_setting(result: Result, name: str) -> str:
    """Return the text of the setting `name` in `result`, whether or not it is the default."""
    record = result.records[0]
    if name == "seed":
        return str(record.seed)
    values = flatten_params(record.settings) | {"kernel": record.kernel, "scheduler": "none"}
    return result.variant.get_value(name) or format_value(values.get(name))
