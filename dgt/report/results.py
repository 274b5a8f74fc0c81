"""Records grouped into results: one method on one data set with one variant, over its seeds and folds."""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import NamedTuple

from dgt.bench.identity import READING_KEYS, Variant, format_source, get_variant, get_version
from dgt.bench.record import Record
from dgt.runtime.grouping import group_by

MIN_LARGE_ROWS = 15_000
METHOD_LABELS = {name: name.upper() for name in ("dgs", "gs", "dms", "dgl", "lsvm", "dml")} | {
    name: name
    for name in (
        *("scale", "median", "random", "auto", "smo", "chunk-seq", "chunk-tree"),
        *("logistic", "forest", "boosting", "knn"),
    )
}

# A value of one fold. None means unavailable, and NaN means undefined on that fold.
Getter = Callable[[Record], float | None]


def get_method_order(method: str) -> tuple[int, str]:
    """Return the sort key of `method`: the order of METHOD_LABELS, then the name."""
    return list(METHOD_LABELS).index(method) if method in METHOD_LABELS else len(METHOD_LABELS), method


class DatasetInfo(NamedTuple):
    """A data set in a report. Instances sort by rows times features, as in the paper's tables."""

    size: int
    label: str  # the name, with a prefix of the checksum if another data set has that name
    name: str
    checksum: str
    source: str
    row_count: int
    options: Variant  # the reading options, if all of its records have the same

    @property
    def is_large(self) -> bool:
        return self.row_count >= MIN_LARGE_ROWS


@dataclass(frozen=True, eq=False)
class Result:
    dataset: DatasetInfo
    method: str
    variant: Variant
    folds_by_seed: dict[int, list[Record]] = field(repr=False)  # seeds and folds ascend
    latest_method_version: str = ""  # over all results of this method
    reference_keys: Collection[str] = field(default=(), repr=False)  # of the reference records

    @cached_property
    def records(self) -> list[Record]:
        return [record for folds in self.folds_by_seed.values() for record in folds]

    @property
    def seeds(self) -> list[int]:
        return list(self.folds_by_seed)

    @cached_property
    def failure(self) -> str | None:
        """The reason why this result has no values, or None."""
        return next(filter(None, map(_describe_failure, self.folds_by_seed.values())), None)

    @property
    def is_unconverged(self) -> bool:
        return any(record.converged is False for record in self.records)

    @cached_property
    def is_outdated(self) -> bool:
        """Whether the plug-in's source code has been edited and run since this result was computed."""
        return any(record.method_version != self.latest_method_version for record in self.records)

    @property
    def is_reference(self) -> bool:
        return self.records[0].key in self.reference_keys

    @cached_property
    def machines(self) -> frozenset[str]:
        return frozenset(map(_describe_machine, self.records))

    def select_seeds(self, seeds: Collection[int]) -> "Result | None":
        """Return this result on `seeds`, or None if it has none of them."""
        folds_by_seed = {seed: folds for seed, folds in self.folds_by_seed.items() if seed in seeds}
        return replace(self, folds_by_seed=folds_by_seed) if folds_by_seed else None

    def split_seeds(self) -> list["Result"]:
        return [replace(self, folds_by_seed={seed: folds}) for seed, folds in self.folds_by_seed.items()]

    def compute_seed_means(self, getter: Getter) -> list[float] | None:
        """Return each seed's mean over the folds where `getter` is defined, or None if there is no mean."""
        if self.failure:
            return None
        means = []
        for folds in self.folds_by_seed.values():
            values = [getter(record) for record in folds]
            defined_values = [value for value in values if value is not None and math.isfinite(value)]
            if None in values or not defined_values:
                return None
            means.append(fmean(defined_values))
        return means

    def compute_mean(self, getter: Getter) -> float | None:
        means = self.compute_seed_means(getter)
        return fmean(means) if means else None

    def compute_deviation(self, getter: Getter) -> float | None:
        """Return the sample standard deviation of the seeds' means, or None with one seed."""
        means = self.compute_seed_means(getter) if len(self.folds_by_seed) > 1 else None
        return stdev(means) if means else None

    def count_undefined_folds(self, getter: Getter) -> int:
        return sum(value is not None and math.isnan(value) for value in map(getter, self.records))


def _describe_failure(folds: Sequence[Record]) -> str | None:
    if statuses := {record.status for record in folds if not record.succeeded}:
        return "out of memory" if statuses == {"out-of-memory"} else "failed"
    return f"{len(folds)} of {folds[0].fold_count} folds" if len(folds) < folds[0].fold_count else None


def _describe_machine(record: Record) -> str:
    machine = record.machine
    model = machine.get("cpu_model")
    generation = f" {'/'.join(map(str, model))}" if isinstance(model, list) and all(model) else ""
    if model is None:  # as in the first reference records, whose code versions ran on different CPUs
        generation = f" (of code {record.code_version[:6]})"
    resources = f"{machine.get('cores', '?')} cores, {machine.get('memory_gb', '?')} GB"
    return f"{machine.get('cpu') or 'unknown CPU'}{generation}, {resources}, {machine.get('system', '?')}"


def collect_results(records: Iterable[Record], reference_keys: Collection[str] = ()) -> list[Result]:
    """Return the results of the current `records`, in an order that is independent of theirs."""
    oldest_first = sorted(records, key=lambda record: (record.last_used_at, record.key))
    latest_versions = {record.method: record.method_version for record in oldest_first}
    records_by_dataset = group_by(oldest_first, lambda record: (record.dataset, record.checksum))
    name_counts = Counter(name for name, _ in records_by_dataset)
    results = []
    for (name, checksum), dataset_records in records_by_dataset.items():
        groups = group_by(dataset_records, lambda record: (record.method, get_variant(record)))
        readings = {variant.select_settings(*READING_KEYS) for _, variant in groups}
        options = readings.pop() if len(readings) == 1 else Variant()
        latest = groups[min(groups, key=lambda key: (key[1].sort_key, key[0]))][-1]
        dataset = DatasetInfo(
            size=latest.row_count * latest.feature_count,
            label=f"{name} ({checksum[:6]})" if name_counts[name] > 1 else name,
            name=name,
            checksum=checksum,
            source=dataset_records[-1].source,
            row_count=latest.row_count,
            options=options,
        )
        for (method, variant), members in groups.items():
            folds_by_seed = group_by(sorted(members, key=lambda r: (r.seed, r.fold)), lambda r: r.seed)
            variant = variant.drop_settings(*dict(options))
            version = latest_versions[method]
            results.append(Result(dataset, method, variant, folds_by_seed, version, reference_keys))
    return sorted(results, key=lambda r: (r.dataset, get_method_order(r.method), r.variant.sort_key))


def select_common_seeds(results: Sequence[Result]) -> list[int]:
    """Return the seeds on which to compare `results`: those that the most results finished.

    Of those, only seeds with the same code versions as the latest are kept, so that no mean mixes versions.
    """
    all_seeds = sorted({seed for result in results for seed in result.seeds})

    def list_finished(seed: int) -> tuple[Result, ...]:
        folds_by_result = ((result, result.folds_by_seed.get(seed)) for result in results)
        return tuple(result for result, folds in folds_by_result if folds and not _describe_failure(folds))

    seeds_by_coverage = group_by(all_seeds, list_finished)
    finished = max(seeds_by_coverage, key=len)
    if not finished:
        return all_seeds[:1]
    first_folds = {
        seed: [result.folds_by_seed[seed][0] for result in finished] for seed in seeds_by_coverage[finished]
    }
    seed_groups = group_by(first_folds, lambda seed: tuple(map(get_version, first_folds[seed])))
    return max(
        seed_groups.values(),
        key=lambda seeds: max(record.last_used_at for seed in seeds for record in first_folds[seed]),
    )


def align_seeds(results: Sequence[Result]) -> list[Result]:
    """Return `results` on their common seeds, without those that have none of these seeds."""
    seeds = select_common_seeds(results) if results else []
    return [selected for result in results if (selected := result.select_seeds(seeds))]


class PendingRun(NamedTuple):
    """A result that a report lacks."""

    dataset: DatasetInfo
    method: str
    variant: Variant
    seeds: tuple[int, ...]

    @classmethod
    def from_result(cls, result: Result) -> "PendingRun":
        return cls(result.dataset, result.method, result.variant, tuple(result.seeds))

    @property
    def options(self) -> tuple[str, ...]:
        variant = self.variant.merge_settings(self.dataset.options).drop_settings("seed")
        seed_options = ["--seed", *map(str, self.seeds)] if self.seeds != (0,) else []
        return (*variant.format_options(), *seed_options)


def format_commands(pending_runs: Iterable[PendingRun]) -> list[str]:
    """Return a short list of `dgt run` commands that compute `pending_runs` and nothing else."""
    runs_by_dataset = group_by(dict.fromkeys(pending_runs), lambda run: (run.dataset, run.options))
    batches = group_by(
        runs_by_dataset.values(), lambda runs: (tuple(run.method for run in runs), runs[0].options)
    )
    commands = []
    for (methods, options), batch in batches.items():
        sources = [format_source(runs[0].dataset.source) for runs in batch]
        commands.append(shlex.join(["dgt", "run", "--dataset", *sources, "--method", *methods, *options]))
    return commands
