"""Scheduling of runs: one data set at a time, with as many concurrent runs as threads and memory allow."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dgt.bench.fold import execute_run, warm_up_engine
from dgt.bench.plan import RunSpec
from dgt.bench.record import Record
from dgt.bench.sources import DatasetSpec
from dgt.bench.splits import RunData, load_run_data
from dgt.data.dataset import Dataset
from dgt.data.sampling import check_fold_count
from dgt.runtime.errors import DgtError, warn
from dgt.runtime.executors import Executor, ThreadExecutor, open_executor
from dgt.runtime.grouping import group_by
from dgt.runtime.progress import prefix_progress
from dgt.runtime.resources import Resources
from dgt.runtime.threads import count_available_cores, serial_blas

_MAX_LISTED_CLASSES = 8


@dataclass(frozen=True)
class Runner:
    resources: Resources
    on_record: Callable[[Record], None]  # never called concurrently
    on_data_error: Callable[[DatasetSpec, Exception], None]  # the runs of that data set are not started
    one_fold_at_a_time: bool = False

    def execute_runs(self, runs: Sequence[RunSpec]) -> None:
        for scheduler, scheduler_runs in group_by(runs, lambda run: run.scheduler).items():
            with open_executor(scheduler, self.resources.threads) as executor:
                for spec, dataset_runs in group_by(scheduler_runs, lambda run: run.data).items():
                    self._execute_dataset(spec, dataset_runs, executor)

    def _execute_dataset(self, spec: DatasetSpec, runs: list[RunSpec], executor: Executor) -> None:
        try:
            data = load_run_data(spec, self.resources)
            _check_folds(data.dataset, max(run.fold_count for run in runs))
        except (DgtError, OSError, MemoryError) as error:
            self.on_data_error(spec, error)
            return
        for engine, kernel in {(run.planned_record.engine, run.planned_record.kernel) for run in runs}:
            self.resources.check_cancelled()
            self.resources.report_progress("loading the solver")
            executor.prepare(partial(warm_up_engine, engine, kernel))

        for run in runs:
            if run.distributes_chunks:
                resources = _label_progress(run, self.resources)
                self.on_record(execute_run(run, data, resources, executor=executor))
        runs = [run for run in runs if not run.distributes_chunks]
        if isinstance(executor, ThreadExecutor):
            self._execute_on_threads(data, runs)
            return
        for batch in [[run] for run in runs] if self.one_fold_at_a_time else filter(None, [runs]):
            execute = partial(_execute_on_worker, min(len(batch), self.resources.threads))
            executor.map(execute, data, batch, self.resources, self.on_record)

    def _execute_on_threads(self, data: RunData, runs: list[RunSpec]) -> None:
        concurrency = 1 if self.one_fold_at_a_time else choose_concurrency(runs, data.dataset, self.resources)
        run_resources = self.resources.split_threads(concurrency)

        def execute_job(data: RunData, run: RunSpec, _: Resources) -> Record:
            return execute_run(run, data, _label_progress(run, run_resources), parallel_folds=concurrency)

        with serial_blas if run_resources.threads < count_available_cores() else nullcontext():
            pool_resources = replace(self.resources, threads=concurrency)
            ThreadExecutor().map(execute_job, data, runs, pool_resources, self.on_record)


def _label_progress(run: RunSpec, resources: Resources) -> Resources:
    label = f"{run.data.name} {run.learner.name} fold {run.fold}"
    return replace(resources, progress=prefix_progress(resources.progress, label))


def _execute_on_worker(concurrency: int, data: RunData, run: RunSpec, resources: Resources) -> Record:
    return execute_run(run, data, resources, parallel_folds=concurrency)


def choose_concurrency(runs: Sequence[RunSpec], dataset: Dataset, resources: Resources) -> int:
    """Return how many of `runs` fit in the threads and the memory budget of `resources` at one time."""
    holds_rows = not (dataset.is_streamed and all(run.learner.traits.samples_rows for run in runs))
    # An estimate of a run's memory apart from its kernels: row indices and copies of its rows.
    bytes_per_run = dataset.row_count * (16 + 12 * dataset.feature_count * holds_rows)
    memory_limit = (resources.memory.total - resources.memory.for_kernels) // bytes_per_run
    return max(1, min(len(runs), resources.threads, memory_limit))


def _check_folds(dataset: Dataset, fold_count: int) -> None:
    """Raise `DgtError` if `dataset` cannot fill `fold_count` folds, and warn of classes that cannot."""
    check_fold_count(dataset.row_count, "rows", fold_count)
    if dataset.groups is not None:
        check_fold_count(int(np.count_nonzero(np.bincount(dataset.groups))), "groups", fold_count)
    class_sizes = zip(dataset.classes, np.bincount(dataset.y, minlength=len(dataset.classes)), strict=True)
    rare_classes = [f"{name!r} ({size})" for name, size in class_sizes if size < fold_count]
    if rare_classes:
        unlisted_count = len(rare_classes) - _MAX_LISTED_CLASSES
        listing = ", ".join(rare_classes[:_MAX_LISTED_CLASSES])
        listing += f" and {unlisted_count} more" if unlisted_count > 0 else ""
        warn(f"{dataset.name}: these classes have fewer rows than the {fold_count} folds: {listing}")
