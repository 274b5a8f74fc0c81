"""Data sets known by name: those in datasets/catalogue.toml, and copies that the user has registered."""

import hashlib
import json
import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from dgt.readers.cache import RemoteFile, get_data_home
from dgt.readers.compression import OPENERS
from dgt.runtime.errors import DgtError, UsageError, make_unknown_name_error
from dgt.runtime.files import get_resource_path, write_atomically

NOT_DISTRIBUTED = ("wisdm", "record", "baiot", "kitsune", "hepmass")  # in the paper; users register a copy

# The key of each field in the catalogue and in a stored registration. `remote_files` is stored as "parts".
_ENTRY_KEYS = {
    "title": "title",
    "rows": "row_count",
    "inputs": "feature_count",
    "classes": "class_count",
    "test_rows": "test_row_count",
    "origin": "origin",
    "creators": "creators",
    "licence": "licence",
    "note": "note",
    "bundled": "is_bundled",
    "local": "local_paths",
    "header": "header",
    "reading": "read_options",
    "label": "label",
    "drop": "drop",
    "group": "group",
    "label_suffix": "label_suffix",
}


@dataclass(frozen=True, kw_only=True)
class CatalogueEntry:
    name: str
    title: str
    row_count: int
    feature_count: int
    class_count: int
    test_row_count: int = 0  # this many last labelled rows are the official test split
    origin: str = ""
    creators: str = ""
    licence: str = ""
    note: str = ""
    is_bundled: bool = False
    remote_files: tuple[RemoteFile, ...] = ()
    local_paths: tuple[str, ...] = ()  # of a registered copy
    header: bool | None = False
    read_options: dict[str, Any] = field(default_factory=dict)  # the ReadOptions of a registered copy
    label: str | None = None
    drop: tuple[str, ...] = ()
    group: str | None = None
    label_suffix: str = ""  # removed from each label

    @property
    def is_downloadable(self) -> bool:
        return bool(self.remote_files) and all(file.urls for file in self.remote_files)

    def fetch_paths(self) -> list[Path]:
        """Return the paths of the data set's files, after downloading any that are absent."""
        if self.is_bundled:
            return [get_resource_path("datasets") / "bundled" / f"{self.name}.csv.gz"]
        if self.local_paths:
            return [Path(path) for path in self.local_paths]
        from dgt.readers.download import fetch_file

        return [fetch_file(self.name, file) for file in self.remote_files]


def list_datasets() -> list[str]:
    return [*_load_catalogue(), *_list_registrations()]


def get_entry(name: str) -> CatalogueEntry:
    if name in _load_catalogue():
        return _load_catalogue()[name]
    if path := _list_registrations().get(name):
        try:
            return _parse_entry(name, json.loads(path.read_bytes()))
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            raise DgtError(f"{path} is damaged; register {name} again") from error
    if name in NOT_DISTRIBUTED:
        raise DgtError(f"dgt cannot fetch {name}; download it, then run: dgt datasets register {name} FILE")
    raise make_unknown_name_error("data set", name, list_datasets())


def find_entry(source: str) -> CatalogueEntry | None:
    """Return the entry that `source` names, or None if it is a file. `./NAME` is always a file."""
    if source in _load_catalogue() or source in _list_registrations():
        return get_entry(source)
    path = Path(source)
    if path.is_file():
        return None
    if path.exists():
        raise DgtError(f"{source} is {'a directory' if path.is_dir() else 'a pipe or a device'}, not a file")
    if path.suffix or path.name != source:
        raise DgtError(f"{source}: no such file")
    return get_entry(source)


def get_dataset_name(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).stem


def compute_checksum(source: str) -> str:
    """Return a hash of the data and the options of `source`, without parsing or downloading it."""
    entry = find_entry(source)
    if entry is None:
        return _hash_file(Path(source))
    if entry.is_bundled or entry.local_paths:
        hashes = [_hash_file(path) for path in entry.fetch_paths()]
    else:
        hashes = [file.sha256 for file in entry.remote_files]
    options: list[object] = [
        entry.header,
        entry.read_options,
        entry.label,
        entry.drop,
        entry.group,
        entry.label_suffix,
    ]
    if entry.local_paths and entry.test_row_count:
        options.append(entry.test_row_count)
    return hashlib.sha256(json.dumps([hashes, options]).encode()).hexdigest()


def check_new_name(name: str) -> None:
    if name in _load_catalogue():
        raise UsageError(f"{name} is already in the catalogue; choose another name")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise UsageError(f"invalid data set name {name!r}; use lower-case letters, digits, - and _")


def register_entry(entry: CatalogueEntry) -> None:
    check_new_name(entry.name)
    path = get_data_home() / "registered" / f"{entry.name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = {key: getattr(entry, field_name) for key, field_name in _ENTRY_KEYS.items()}
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(stored, indent=2), encoding="utf-8")


def _hash_file(path: Path) -> str:
    status = path.stat()
    return _hash_file_version(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _hash_file_version(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _load_catalogue() -> dict[str, CatalogueEntry]:
    records = tomllib.loads((get_resource_path("datasets") / "catalogue.toml").read_text(encoding="utf-8"))
    return {name: _parse_entry(name, record) for name, record in records.items()}


def _list_registrations() -> dict[str, Path]:
    return {path.stem: path for path in sorted((get_data_home() / "registered").glob("*.json"))}


def _parse_entry(name: str, stored: dict[str, Any]) -> CatalogueEntry:
    values = {field_name: stored[key] for key, field_name in _ENTRY_KEYS.items() if key in stored}
    values |= {field_name: tuple(values.get(field_name, ())) for field_name in ("drop", "local_paths")}
    remote_files = tuple(
        RemoteFile(
            part["name"],
            part["sha256"],
            tuple(filter(None, [stored.get("archive"), part.get("url")])),
            part.get("published_sha256"),
        )
        for part in stored.get("parts", ())
    )
    return CatalogueEntry(name=name, remote_files=remote_files, **values)
