"""Record files: one `.json` file for each run, or one packed `.jsonl` file for each data set."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dgt.bench.identity import get_result_key, mark_reused
from dgt.bench.record import Record, deserialize_record, serialize_record
from dgt.runtime.errors import DgtError, warn
from dgt.runtime.files import get_resource_path, write_atomically
from dgt.runtime.garbage import pause_garbage_collection
from dgt.runtime.grouping import group_by

DEFAULT_DIRECTORY = Path("results/runs")
REFERENCE_NAME = "reference"


def get_reference_directory() -> Path:
    return get_resource_path("results/reference")


def resolve_directory(name: str | os.PathLike[str]) -> Path:
    """Return the results directory `name`. The string "reference" selects the results that ship with dgt."""
    if name == REFERENCE_NAME:
        if _list_files(Path(name)) and Path(name).resolve() != get_reference_directory().resolve():
            warn("`reference` means the results that ship with dgt; write ./reference for your directory")
        return get_reference_directory()
    if not Path(name).is_dir():
        raise DgtError(
            f"{name}: no such results directory; --results reference selects the reference results"
        )
    return Path(name)


def resolve_directories(names: Sequence[str]) -> list[Path]:
    """Return the directories `names`; by default the user's runs, or the reference if there are none."""
    if names:
        return list(dict.fromkeys(map(resolve_directory, names)))
    return [DEFAULT_DIRECTORY if _list_files(DEFAULT_DIRECTORY) else get_reference_directory()]


def load_records(directory: Path, on_error: Callable[[str], None] = warn) -> list[Record]:
    """Return the records of every version in `directory`. `on_error` receives each unreadable one."""
    with pause_garbage_collection():  # records hold no cycles, and collections would double the load time
        return [record for path in _list_files(directory) for record in _read_file(path, on_error)]


def find_cached(directory: Path, planned_records: Sequence[Record]) -> dict[str, Record]:
    """Return by key the successful records of `planned_records`, reading only files that can hold them."""
    paths = {_get_packed_path(directory, record.dataset) for record in planned_records}
    paths |= {_get_record_path(directory, record) for record in planned_records}
    keys = {record.key for record in planned_records}
    records = [record for path in sorted(paths) if path.is_file() for record in _read_file(path, warn)]
    records.sort(key=lambda record: record.last_used_at)
    return {record.key: record for record in records if record.key in keys and record.succeeded}


def reuse_cached(directory: Path, planned_records: Sequence[Record]) -> dict[str, Record]:
    """Return `find_cached`'s records, after storing them as the current version with the planned paths."""
    cached = find_cached(directory, planned_records)
    if not cached:
        return cached
    relocated = [
        replace(cached[planned.key], source=planned.source, test_source=planned.test_source)
        for planned in planned_records
        if planned.key in cached
    ]
    for record in mark_reused(relocated, load_records(directory, on_error=lambda message: None)):
        if record != cached[record.key]:
            save_record(directory, record)
            cached[record.key] = record
    return cached


def save_record(directory: Path, record: Record) -> None:
    """Write `record` atomically. A failure does not replace a success with the same key."""
    if record.succeeded or not find_cached(directory, [record]):
        _write_lines(_get_record_path(directory, record), [_encode_record(record, directory)])


class _PackedLine(NamedTuple):
    record: Record
    content: bytes


def pack_records(directory: Path, records: Iterable[Record]) -> None:
    """Merge `records` into one file for each data set, under a lock that serializes concurrent processes."""
    from filelock import FileLock

    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / ".pack.lock"):
        records = mark_reused(list(records), load_records(directory, on_error=lambda message: None))
        records_by_path = group_by(records, lambda record: _get_packed_path(directory, record.dataset))
        for path, new_records in records_by_path.items():
            _merge_into_file(path, new_records)


def _merge_into_file(path: Path, new_records: list[Record]) -> None:
    """Add `new_records` to `path`. Every line is kept verbatim, unless a later record has its key."""
    lines, unreadable_lines = [], []
    for content in filter(bytes.strip, path.read_bytes().splitlines() if path.exists() else []):
        try:
            lines.append(_PackedLine(_decode_record(content, _get_absolute_parent(path)), content))
        except ValueError as error:
            warn(f"{path}: kept an unreadable record unchanged: {error}")
            unreadable_lines.append(content)
    lines += [_PackedLine(record, _encode_record(record, path.parent)) for record in new_records]
    lines.sort(key=lambda line: (line.record.succeeded, line.record.last_used_at))
    unique_lines = {(get_result_key(line.record), line.record.fold, line.record.key): line for line in lines}
    _write_lines(path, [unique_lines[key].content for key in sorted(unique_lines)] + unreadable_lines)


def create_directory(directory: Path) -> None:
    """Create `directory`, so that a missing permission is reported before the first run."""
    directory.mkdir(parents=True, exist_ok=True)
    if not os.access(directory, os.W_OK | os.X_OK):
        raise DgtError(f"{directory}: no write permission for the results directory")


def _make_file_stem(dataset: str) -> str:
    return re.sub(r"[^a-z0-9-]+", "_", dataset.lower())[:60]


def _get_record_path(directory: Path, record: Record) -> Path:
    return directory / f"{_make_file_stem(record.dataset)}.{record.key}.json"


def _get_packed_path(directory: Path, dataset: str) -> Path:
    return directory / f"{_make_file_stem(dataset)}.jsonl"


def _get_absolute_parent(path: Path) -> Path:
    return path.absolute().parent


def _list_files(directory: Path) -> list[Path]:
    """Return the record files of `directory`. Packed files come first, so a run's own file overrides them."""
    return sorted(directory.glob("[!.]*.jsonl")) + sorted(directory.glob("[!.]*.json"))


def _encode_record(record: Record, directory: Path) -> bytes:
    return json.dumps(serialize_record(record, directory), separators=(",", ":"), allow_nan=False).encode()


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not a finite number")


_DECODER = json.JSONDecoder(parse_constant=_reject_constant)


def _decode_record(content: bytes, directory: Path) -> Record:
    return deserialize_record(_DECODER.decode(content.decode("utf-8-sig")), directory)


def _write_lines(path: Path, lines: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"".join(line + b"\n" for line in lines))


def _read_file(path: Path, on_error: Callable[[str], None]) -> Iterator[Record]:
    try:
        content = path.read_bytes()
    except OSError as error:
        on_error(f"skipped {path}: {error.strerror}")
        return
    is_packed, directory = path.suffix == ".jsonl", _get_absolute_parent(path)
    for line_number, line in enumerate(content.splitlines() if is_packed else [content], 1):
        if is_packed and not line.strip():
            continue
        try:
            yield _decode_record(line, directory)
        except ValueError as error:
            location = f"{path}, line {line_number}" if is_packed else path
            on_error(f"skipped the unreadable record {location}: {error}")
