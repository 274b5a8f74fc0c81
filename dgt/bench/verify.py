"""Verification: which stored runs are missing, which can be recomputed, and their recomputation."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dgt.bench.comparison import find_differences, is_near_tie
from dgt.bench.fold import execute_run
from dgt.bench.identity import get_result_key
from dgt.bench.plan import RunSpec
from dgt.bench.record import Record, is_file_source
from dgt.bench.runner import choose_concurrency
from dgt.bench.sources import DatasetSpec, locate_file
from dgt.bench.splits import RunData, load_run_data
from dgt.learners.registry import list_methods
from dgt.learners.task import Hyperparameters
from dgt.readers import catalogue
from dgt.runtime.executors import ThreadExecutor
from dgt.runtime.grouping import group_by
from dgt.runtime.memory import MemoryBudget
from dgt.runtime.resources import Resources

QUICK_BUDGET_SECONDS = 30  # on one core, by the stored times
RUN_OVERHEAD_SECONDS = 0.2  # outside the timed stages
# The quick subset covers each value of these fields, in this order.
_COVERAGE_FIELDS = (["method"], ["method", "engine", "kernel"], ["source"], ["source", "method"], ["key"])


class Verification(NamedTuple):
    record: Record
    differences: list[str]


def find_missing_runs(records: Sequence[Record]) -> Iterator[Record]:
    """Yield a placeholder for each fold that a result among the current `records` lacks."""
    for result_records in group_by(records, get_result_key).values():
        stored_folds = {record.fold for record in result_records}
        for fold in sorted(set(range(result_records[0].fold_count)) - stored_folds):
            yield replace(result_records[0], fold=fold)


def get_skip_reason(method: str, allowed_methods: Collection[str]) -> str | None:
    """Return why `method` cannot be recomputed, or None. A record alone never causes an import."""
    if ":" in method:
        return None if method in allowed_methods else f"pass --allow {method} to import its code"
    return None if method in list_methods() else "the method is not installed"


def locate_data_files(records: Sequence[Record], results_directory: Path) -> list[Record]:
    """Return `records` with the path of each moved file replaced by a nearby file that has its checksum."""
    locate = cache(locate_file)
    return [
        replace(
            record,
            source=locate(record.source, record.checksum, results_directory),
            test_source=record.test_source
            and locate(record.test_source, record.test_checksum, results_directory),
        )
        for record in records
    ]


def is_in_catalogue(source: str) -> bool:
    return source in catalogue.list_datasets()


def is_available_locally(source: str) -> bool:
    """Return True if `source` is an existing file, a bundled data set or a registered one."""
    if is_file_source(source):
        return Path(source).is_file()
    entry = catalogue.get_entry(source) if is_in_catalogue(source) else None
    return bool(entry and (entry.is_bundled or entry.local_paths))


def select_quick_subset(records: Sequence[Record]) -> list[Record]:
    """Return the cheapest `records` that cover the methods and data sets within QUICK_BUDGET_SECONDS."""
    cheapest_first = sorted(records, key=_estimate_seconds)
    selected: dict[int, Record] = {}
    remaining_seconds = float(QUICK_BUDGET_SECONDS)
    for field_names in _COVERAGE_FIELDS:
        covered = {tuple(getattr(record, name) for name in field_names) for record in selected.values()}
        for index, record in enumerate(cheapest_first):
            values = tuple(getattr(record, name) for name in field_names)
            if values not in covered and (_estimate_seconds(record) <= remaining_seconds or not selected):
                selected[index] = record
                covered.add(values)
                remaining_seconds -= _estimate_seconds(record)
    return list(selected.values())


def _estimate_seconds(record: Record) -> float:
    return (record.t_total or 0.0) * record.threads + RUN_OVERHEAD_SECONDS


def recompute_records(
    spec: DatasetSpec,
    records: Sequence[Record],
    resources: Resources,
    on_result: Callable[[Verification], None],
) -> None:
    """Recompute the `records` of the data set `spec`, and pass each comparison to `on_result`."""
    runs = [RunSpec.from_record(record, spec, resources.memory.total) for record in records]
    data = load_run_data(spec, resources)
    concurrency = choose_concurrency(runs, data.dataset, resources)
    run_resources = resources.split_threads(concurrency)
    budgets = {run.memory: MemoryBudget(run.memory) for run in runs}

    def verify_run(data: RunData, index: int, _: Resources) -> Verification:
        run, record = runs[index], records[index]
        return _verify_record(record, run, data, replace(run_resources, memory=budgets[run.memory]))

    ThreadExecutor().map(
        verify_run, data, range(len(runs)), replace(resources, threads=concurrency), on_result
    )


def _verify_record(record: Record, run: RunSpec, data: RunData, resources: Resources) -> Verification:
    recomputed = execute_run(run, data, resources)
    differences = list(find_differences(record, recomputed))
    if differences and is_near_tie(record, recomputed):
        # Rounding can change which candidate a search selects. The stored one must give the stored scores.
        selected = Hyperparameters(record.gamma, record.C, record.details.get("choice"))
        refitted = execute_run(run, data, resources, selected=selected)
        if not any(find_differences(record, replace(refitted, details=recomputed.details))):
            return Verification(record, [])
    return Verification(record, differences)
