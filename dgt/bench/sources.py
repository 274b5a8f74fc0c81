"""The data of a run: how names, directories and patterns become files, and how moved files are found."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgt.bench.identity import DATA_KEYS
from dgt.bench.record import Record, is_file_source
from dgt.learners.validators import make_value_error, validate_boolean
from dgt.readers import catalogue
from dgt.readers.compression import OPENERS
from dgt.runtime.errors import DgtError, UsageError, warn

_DATA_SUFFIXES = {
    *(".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".arff", ".libsvm", ".svm", ".svmlight"),
    *(".parquet", ".pq", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".jsonl", ".ndjson"),
}
_DOCUMENT_STEMS = {"readme", "license", "licence", "notes", "requirements", "citation", "changelog"}
_LIST_KEYS = ("drop", "categorical")
_CHOICES = {"split": ("official", "random"), "decimal": (".", ",")}


@dataclass(frozen=True)
class DatasetSpec:
    """A data set, the options that it is read with, and its fixed test file if it has one."""

    source: str  # a catalogue name or an absolute path
    name: str
    checksum: str
    option_items: tuple[tuple[str, Any], ...] = ()
    test_source: str | None = None
    test_checksum: str | None = None

    @classmethod
    def from_name(cls, name: str, options: Mapping[str, Any]) -> "DatasetSpec":
        """Return the spec of a catalogue name or path, with `options` from `parse_data_options`."""
        entry = catalogue.find_entry(name)
        if options.get("split") and not (entry and entry.test_row_count):
            raise UsageError(
                f"{name} has no official split; use --test FILE, or `dgt datasets register --test`"
            )
        test_source = _make_absolute(options["test"]) if "test" in options else None
        if test_source and not Path(test_source).is_file():
            raise DgtError(f"{options['test']}: no such file")
        return cls(
            source=name if entry else _make_absolute(name),
            name=name if entry else catalogue.get_dataset_name(Path(name)),
            checksum=catalogue.compute_checksum(name),
            option_items=tuple(item for item in options.items() if item[0] != "test"),
            test_source=test_source,
            test_checksum=test_source and catalogue.compute_checksum(test_source),
        )

    @classmethod
    def from_record(cls, record: Record) -> "DatasetSpec":
        option_items = tuple(parse_data_options(record.settings).items())
        return cls(
            record.source,
            record.dataset,
            record.checksum,
            option_items,
            record.test_source,
            record.test_checksum,
        )

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.option_items)

    @property
    def has_fixed_test_set(self) -> bool:
        return bool(self.test_source) or "split" in self.options


def parse_data_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `values` that describe the data, validated and hashable, without those at their default."""
    options: dict[str, Any] = {}
    for key in DATA_KEYS:
        value = values.get(key)
        if value is None or value in ([], ()):
            continue
        if key in _CHOICES and value not in _CHOICES[key]:
            raise make_value_error(key, value, " or ".join(map(repr, _CHOICES[key])))
        if key in _LIST_KEYS:
            options[key] = tuple(sorted(map(str, value if isinstance(value, list | tuple) else [value])))
        elif (key, value) != ("split", "random"):
            options[key] = validate_boolean(key, value) if key == "header" else str(value)
    if "split" in options and "test" in options:
        raise UsageError("--test and --split official are mutually exclusive")
    return options


def is_glob(name: str) -> bool:
    return glob.escape(name) != name


def expand_datasets(names: Sequence[str]) -> list[str]:
    """Return `names` with each directory and glob pattern replaced by its data files, in sorted order."""
    catalogue_names = set(catalogue.list_datasets())
    expanded = []
    for name in names:
        if name not in catalogue_names and Path(name).is_dir():
            expanded += _select_data_files(name, sorted(Path(name).iterdir()))
        elif is_glob(name) and not Path(name).exists():
            matches = sorted(map(Path, glob.glob(name, recursive=True)))  # noqa: PTH207
            expanded += _select_data_files(name, matches)
        else:
            expanded.append(name)
    return expanded


def _select_data_files(name: str, paths: Sequence[Path]) -> list[str]:
    """Return the data files among `paths`, by suffix, and warn about other files that could hold data."""
    files = [
        path
        for path in paths
        if path.is_file()
        and not path.name.startswith((".", "~$"))
        and path.stem.lower() not in _DOCUMENT_STEMS
    ]
    data_files = [path for path in files if _has_data_suffix(path)]
    if not data_files:
        raise DgtError(f"{name}: found no file with a data suffix such as .csv, .arff or .parquet")
    if ignored_names := [path.name for path in files if not _has_data_suffix(path)]:
        suffix = f" and {len(ignored_names) - 5} more" if len(ignored_names) > 5 else ""
        warn(f"{name}: ignored files without a data suffix: {', '.join(ignored_names[:5])}{suffix}")
    return list(map(str, data_files))


def _has_data_suffix(path: Path) -> bool:
    uncompressed_path = path.with_suffix("") if path.suffix.lower() in OPENERS else path
    return uncompressed_path.suffix.lower() in _DATA_SUFFIXES or path.suffix.lower() == ".zip"


def _make_absolute(name: str) -> str:
    """Return an absolute path that keeps symbolic links, so that a study's relative paths stay inside it."""
    path = Path(name)
    return str(path.resolve() if os.pardir in path.parts else path.absolute())


def locate_file(source: str, checksum: str | None, results_directory: Path) -> str:
    """Return the first file with `checksum`: `source`, or a suffix of that path under a nearby directory."""
    if not is_file_source(source):
        return source
    results_directory = results_directory.resolve()
    roots = [results_directory, *results_directory.parents[:2], Path.cwd()]
    parts = Path(source).parts
    relocated_paths = (root.joinpath(*parts[start:]) for start in range(1, len(parts)) for root in roots)
    for path in (Path(source), *relocated_paths):
        if os.access(path, os.R_OK) and path.is_file() and catalogue.compute_checksum(str(path)) == checksum:
            return str(path)
    return source
