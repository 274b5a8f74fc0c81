"""The identity of a run, shared by `run`, `table`, `plot`, `verify` and `load_results`.

A *result* is the folds of one method on one data set, with one variant of the settings and one seed. Its
*version* is the code that computed it. A directory can hold several versions of a result and of a data file.
The version that `dgt run` used last is current, and the others are superseded.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from dgt.bench.record import Record, is_file_source
from dgt.bench.values import flatten_params, format_value
from dgt.runtime.grouping import group_by

READING_KEYS = ("label", "drop", "categorical", "header", "decimal", "encoding", "sheet")
DATA_KEYS = (*READING_KEYS, "group", "split", "test")  # the settings that belong to the data, not the method
_OPTION_KEYS = ("engine", "kernel", "seed", "scheduler", "C", "gamma", "memory", "split", "test", "label")


class Variant(tuple[tuple[str, str], ...]):
    """The settings of a run that differ from their defaults, as sorted (name, text) pairs."""

    @classmethod
    def from_mapping(cls, values: Mapping[str, str]) -> "Variant":
        return cls(sorted(values.items()))

    def get_value(self, name: str) -> str | None:
        return dict(self).get(name)

    def drop_settings(self, *names: str) -> "Variant":
        return Variant(item for item in self if item[0] not in names)

    def select_settings(self, *names: str) -> "Variant":
        return Variant(item for item in self if item[0] in names)

    def merge_settings(self, other: Iterable[tuple[str, str]]) -> "Variant":
        return Variant.from_mapping(dict(self) | dict(other))

    @property
    def sort_key(self) -> tuple:
        """Orders variants by their setting count, and numbers by their value."""
        return len(self), [(name, _parse_number(value), value) for name, value in self]

    def __str__(self) -> str:
        return ", ".join(value if name in ("engine", "kernel") else f"{name}={value}" for name, value in self)

    def format_options(self) -> list[str]:
        """Return the arguments of `dgt run` that select this variant."""
        arguments = []
        for name, value in self:
            arguments += [f"--{name}", value] if name in _OPTION_KEYS else ["--set", f"{name}={value}"]
        return arguments


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return 0.0


class ResultKey(NamedTuple):
    """What the folds of a result share, in every version."""

    dataset: str
    checksum: str
    method: str
    variant: Variant
    seed: int


class Version(NamedTuple):
    code: str
    method: str


def format_source(source: str) -> str:
    """Return `source` as `--dataset` accepts it in the working directory."""
    if not is_file_source(source):
        return source
    relative_path = os.path.relpath(source)
    return relative_path if "." in relative_path else f"./{relative_path}"


def get_variant(record: Record) -> Variant:
    """Return the settings of `record` that affect its result and differ from its method's defaults."""
    values = {name: format_value(value) for name, value in flatten_params(record.overrides).items()}
    if record.engine and record.traits.default_engine not in (None, record.engine):
        values["engine"] = record.engine
    if record.kernel and record.traits.default_kernel not in (None, record.kernel):
        values["kernel"] = record.kernel
    if record.details.get("executor") == "dask":
        values["scheduler"] = "local"
    if isinstance(record.overrides.get("memory"), int):
        values["memory"] = f"{format_value(record.overrides['memory'] / 2**20)}MB"
    if record.test_source:
        values["test"] = format_source(record.test_source)
    return Variant.from_mapping(values)


def get_result_key(record: Record) -> ResultKey:
    return ResultKey(record.dataset, record.checksum, record.method, get_variant(record), record.seed)


def get_version(record: Record) -> Version:
    return Version(record.code_version, record.method_version)


def compute_key(record: Record) -> str:
    """Return the cache key of `record`: a hash of its result key, version, fold and default settings.

    The test file enters by its checksum, so the key is unchanged when files are moved.
    """
    result_key = get_result_key(record)
    result_key = result_key._replace(variant=result_key.variant.drop_settings("test"))
    identity = [result_key, record.test_checksum, get_version(record), record.fold, record.settings]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]


def describe_method(record: Record) -> str:
    """Return the method of `record`, followed by its variant."""
    return " ".join([record.method, *(str(Variant([item])) for item in get_variant(record))])


def describe_result(record: Record) -> str:
    return f"{record.dataset} {describe_method(record)}" + (f" seed={record.seed}" if record.seed else "")


def describe_run(record: Record) -> str:
    return f"{describe_result(record)} fold {record.fold}"


class Selection(NamedTuple):
    current: list[Record]  # at most one record for each fold of a result, all of one version
    superseded: list[Record]


def select_current(records: Iterable[Record]) -> Selection:
    """Split `records` into those of the latest data and version of each result, and the rest."""
    oldest_first = sorted(records, key=lambda record: (record.last_used_at, record.key))
    latest_data = {(each.dataset, each.source): (each.dataset, each.checksum) for each in oldest_first}
    latest_tests = {each.test_source: each.test_checksum for each in oldest_first}
    data_versions, test_versions = set(latest_data.values()), set(latest_tests.values())

    selection = Selection([], [])
    for result_records in group_by(oldest_first, get_result_key).values():
        candidates = [
            record
            for record in result_records
            if (record.dataset, record.checksum) in data_versions and record.test_checksum in test_versions
        ]
        version = get_version(candidates[-1]) if candidates else None
        candidates.sort(key=lambda record: record.succeeded)  # a failed retry does not replace a success
        by_fold = {record.fold: record for record in candidates if get_version(record) == version}
        selection.current.extend(by_fold[fold] for fold in sorted(by_fold))
        # A copy of a current record, as in a packed file, is not another version.
        current_keys = {record.key for record in by_fold.values()}
        others = {record.key: record for record in result_records if record.key not in current_keys}
        selection.superseded.extend(others.values())
    return selection


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def mark_reused(records: Sequence[Record], stored_records: Iterable[Record]) -> list[Record]:
    """Return `records`, with `reused_at` set where another version of the method or data was used later.

    After a user reverts an edit, this makes the cached records of the restored version current again.
    """

    def get_scopes(record: Record) -> dict[tuple, object]:
        return {
            ("method", record.method): get_version(record),
            ("data", record.source): record.checksum,
            ("test", record.test_source): record.test_checksum,
        }

    last_uses: dict[tuple, dict[object, str]] = {}
    for record in sorted(stored_records, key=lambda record: record.last_used_at):
        for scope, version in get_scopes(record).items():
            last_uses.setdefault(scope, {})[version] = record.last_used_at

    def has_later_version(record: Record) -> bool:
        return any(
            other_version != version and last_used_at > record.last_used_at
            for scope, version in get_scopes(record).items()
            for other_version, last_used_at in last_uses.get(scope, {}).items()
        )

    timestamp = get_timestamp()
    return [replace(each, reused_at=timestamp) if has_later_version(each) else each for each in records]
