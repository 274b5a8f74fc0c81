"""Configs: TOML files that list data sets, methods, seeds and settings."""

import glob
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dgt.bench.sources import is_glob
from dgt.bench.values import flatten_params
from dgt.learners.validators import make_integer_validator, make_value_error
from dgt.readers import catalogue
from dgt.runtime.errors import UsageError, make_unknown_name_error
from dgt.runtime.files import get_resource_path

_SUITE_KEY_TYPES = {
    "datasets": list,
    "methods": list,
    "seeds": list,
    "only_folds": list,
    "scheduler": str,
    "set": dict,
    "sweep": dict,
}
_CONFIG_KEY_TYPES = {**_SUITE_KEY_TYPES, "include": list, "suite": list, "one_fold_at_a_time": bool}
_TYPE_NAMES = {list: "a list", dict: "a table", bool: "true or false", str: "a string"}
_validate_uint32 = make_integer_validator(0, 2**32 - 1)


@dataclass(frozen=True)
class Suite:
    """The Cartesian product of data sets, methods, seeds and swept values. `params` keys are dotted."""

    datasets: Sequence[str] = ()
    methods: Sequence[str] = ()
    seeds: Sequence[int] = ()  # empty means seed 0
    values: Mapping[str, Any] = field(default_factory=dict)
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    only_folds: Sequence[int] = ()
    scheduler: str | None = None


@dataclass(frozen=True)
class Config:
    suites: Sequence[Suite] = (Suite(),)
    one_fold_at_a_time: bool = False

    def apply_overrides(self, overrides: Suite) -> "Config":
        """Return this config with the values of `overrides`.

        A data set or method that a suite lists selects that suite. Any other name applies to every suite.
        """
        all_datasets = {name for suite in self.suites for name in suite.datasets}
        all_methods = {name for suite in self.suites for name in suite.methods}
        suites = [
            replace(
                _merge_suites(suite, overrides),
                datasets=_select_names(overrides.datasets, suite.datasets, all_datasets),
                methods=_select_names(overrides.methods, suite.methods, all_methods),
            )
            for suite in self.suites
        ]
        return replace(self, suites=suites)


def _merge_suites(base: Suite, overrides: Suite) -> Suite:
    values = flatten_params(overrides.values)
    remaining_sweep = {key: swept for key, swept in base.sweep.items() if key not in values}
    return Suite(
        datasets=overrides.datasets or base.datasets,
        methods=overrides.methods or base.methods,
        seeds=overrides.seeds or base.seeds,
        values={**base.values, **values},
        sweep={**remaining_sweep, **overrides.sweep},
        only_folds=overrides.only_folds or base.only_folds,
        scheduler=overrides.scheduler or base.scheduler,
    )


def _select_names(requested: Sequence[str], suite_names: Sequence[str], all_names: set[str]) -> Sequence[str]:
    if not requested:
        return suite_names
    return [name for name in requested if name in suite_names or name not in all_names]


def list_configs() -> list[str]:
    return sorted(path.stem for path in get_resource_path("configs").glob("*.toml"))


def load_config(name: str, directory: Path = Path(), include_chain: tuple[Path, ...] = ()) -> Config:
    """Return the shipped config `name`, or the file at that path relative to `directory`."""
    path = get_resource_path("configs") / f"{name}.toml" if name in list_configs() else directory / name
    if not path.is_file() and not path.suffix:
        raise make_unknown_name_error("config", name, list_configs())
    if path.resolve() in include_chain:
        raise UsageError(f"config {name} includes itself")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _validate_keys(table, _CONFIG_KEY_TYPES)
        include_chain = (*include_chain, path.resolve())
        included = [load_config(str(other), path.parent, include_chain) for other in table.get("include", [])]
        base = _parse_suite({key: table[key] for key in table if key in _SUITE_KEY_TYPES}, path.parent)
        suites = [_merge_suites(base, _parse_suite(suite, path.parent)) for suite in table.get("suite", [])]
    except (UsageError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path}: {error}") from None

    # Top-level keys override the included configs, as command-line options do.
    included_suites = [suite for config in included for suite in config.apply_overrides(base).suites]
    is_sequential = table.get("one_fold_at_a_time", any(config.one_fold_at_a_time for config in included))
    return Config(included_suites + suites or [base], is_sequential)


def _validate_keys(table: object, key_types: Mapping[str, type]) -> None:
    if not isinstance(table, dict):
        raise make_value_error("each suite", table, "a table")
    for key, value in table.items():
        if key not in key_types:
            raise make_unknown_name_error("key", key, key_types)
        if not isinstance(value, key_types[key]):
            raise make_value_error(key, value, _TYPE_NAMES[key_types[key]])


def _parse_suite(table: dict[str, Any], directory: Path) -> Suite:
    """Return the suite of a TOML `table`, with its paths resolved against the config's `directory`."""
    _validate_keys(table, _SUITE_KEY_TYPES)
    values, sweep = flatten_params(table.get("set", {})), flatten_params(table.get("sweep", {}))
    for key, swept in sweep.items():
        if not isinstance(swept, list) or not swept:
            raise make_value_error(f"sweep.{key}", swept, "a list of values")
    if "test" in values:
        values["test"] = str(directory / Path(str(values["test"])).expanduser())
    return Suite(
        datasets=[_resolve_dataset(str(name), directory) for name in table.get("datasets", [])],
        methods=[str(name) for name in table.get("methods", [])],
        seeds=[_validate_uint32("a seed", seed) for seed in table.get("seeds", [])],
        values=values,
        sweep=sweep,
        only_folds=[_validate_uint32("a fold", fold) for fold in table.get("only_folds", [])],
        scheduler=table.get("scheduler"),
    )


def _resolve_dataset(name: str, directory: Path) -> str:
    """Return a catalogue name unchanged, and a path or glob pattern joined to `directory`."""
    path = directory / Path(name).expanduser()
    if name in catalogue.list_datasets():
        return name
    if is_glob(name) and not path.exists():
        return str(glob.escape(str(directory)) / Path(name).expanduser())
    return str(path) if path.suffix or path.exists() else name
