"""Opening a catalogue data set or a file as a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from dgt.data.dataset import Dataset
from dgt.readers import catalogue
from dgt.readers.options import ReadOptions
from dgt.runtime.memory import DEFAULT_MEMORY

_CAPACITY_DIVISOR = 8  # rows may take this fraction of the memory budget, because joins and folds copy them


class ResolvedSource(NamedTuple):
    entry: catalogue.CatalogueEntry | None
    paths: list[Path]
    options: ReadOptions


def resolve_source(source: str, options: ReadOptions) -> ResolvedSource:
    """Return the files of `source`, and `options` completed by its catalogue entry if it has one."""
    entry = catalogue.find_entry(source)
    if entry is None:
        return ResolvedSource(None, [Path(source)], options)
    options = ReadOptions(**{"header": entry.header, **entry.read_options, **options.get_overrides()})
    return ResolvedSource(entry, entry.fetch_paths(), options)


def open_dataset(
    source: str,
    *,
    label: str | None = None,
    drop: Sequence[str] = (),
    group: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    infer_group: bool = False,
    memory: int = DEFAULT_MEMORY,
    options: ReadOptions | None = None,
    threads: int = 1,
    checksum: bool = True,
) -> Dataset:
    """Read the catalogue data set or the file `source`. Columns are names, or positions from 1."""
    from dgt.readers.formats import FileReader
    from dgt.readers.roles import ColumnRoles
    from dgt.readers.scan import scan_dataset

    entry, paths, options = resolve_source(source, options or ReadOptions())
    label_suffix = entry.label_suffix if entry else ""
    if entry:
        label, group, drop = label or entry.label, group or entry.group, (*entry.drop, *drop)
        infer_group = infer_group and bool(entry.local_paths)  # a published data set keeps its features
    digest = catalogue.compute_checksum(source) if checksum else ""

    start_time = perf_counter()
    roles = ColumnRoles(
        label, tuple(drop), group, options.categorical, label_suffix, weight, time, infer_group
    )
    dataset = scan_dataset(FileReader(paths, options, threads, memory), roles, memory // _CAPACITY_DIVISOR)
    return replace(
        dataset,
        name=entry.name if entry else catalogue.get_dataset_name(paths[0]),
        source=source if entry else str(Path(source).resolve()),
        checksum=digest,
        read_seconds=perf_counter() - start_time,
    )
