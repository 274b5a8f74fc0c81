"""The summary of a plan for `dgt run --dry-run`, with times estimated from earlier records."""

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from dgt.bench.identity import describe_method, get_variant
from dgt.bench.record import Record
from dgt.runtime.grouping import group_by


class PlannedResult(NamedTuple):
    """The runs of one method and variant on one data set, over all seeds."""

    dataset: str
    method: str
    run_count: int
    cached_count: int
    seconds: float | None  # for the runs that are not cached; None if no earlier record matches

    @property
    def pending_count(self) -> int:
        return self.run_count - self.cached_count

    def to_json(self) -> dict[str, Any]:
        return dict(zip(("dataset", "method", "runs", "cached", "estimated_seconds"), self, strict=True))


def _get_workload(record: Record) -> tuple:
    return record.checksum, record.method, get_variant(record)


def summarize_plan(
    planned_records: Sequence[Record], cached_keys: Collection[str], histories: Sequence[Sequence[Record]]
) -> list[PlannedResult]:
    """Return the counts and estimates of `planned_records`.

    An estimate comes from the first of `histories` with records of the same data, method and variant, of any
    seed or version. It is their mean wall time, divided by the number of runs that were concurrent.
    """
    indexes = [group_by((each for each in history if each.t_total), _get_workload) for history in histories]
    planned_results = []
    for workload, records in group_by(planned_records, _get_workload).items():
        cached_count = sum(record.key in cached_keys for record in records)
        earlier_records = next((index[workload] for index in indexes if workload in index), [])
        run_seconds = [(each.t_total or 0) / max(1, each.parallel_folds) for each in earlier_records]
        seconds = (len(records) - cached_count) * fmean(run_seconds) if run_seconds else None
        method = describe_method(records[0])
        planned_results.append(PlannedResult(records[0].dataset, method, len(records), cached_count, seconds))
    return planned_results
