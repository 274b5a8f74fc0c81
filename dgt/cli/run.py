"""`dgt run`: measure methods on data sets."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import click

from dgt.bench import store
from dgt.bench.config import Config, Suite, load_config
from dgt.bench.identity import describe_run
from dgt.bench.plan import RunSpec, plan_runs
from dgt.bench.record import Record, serialize_record
from dgt.bench.sources import DatasetSpec
from dgt.bench.values import parse_assignments, parse_value
from dgt.cli.multivalue import MultiValueCommand
from dgt.cli.options import jobs_option, memory_option, run_interruptibly, seed_type
from dgt.cli.output import describe_error, print_diagnostic
from dgt.cli.progress import Progress
from dgt.cli.reading import add_file_options, categorical_option, drop_option, label_option
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import UsageError, escape_control_characters, warn
from dgt.runtime.memory import MemoryBudget
from dgt.runtime.resources import Resources

_DIRECTORY_TYPE = click.Path(file_okay=False, path_type=Path)


@click.command("run", cls=MultiValueCommand)
@click.option(
    "--dataset", "datasets", multiple=True, metavar="NAME|FILE|DIR...", help="For names, see `dgt datasets`."
)
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="NAME...",
    help="dgs, dgl, dms, dml, gs, lsvm, scale, median, random, smo, chunk-seq, chunk-tree, auto, logistic, "
    "forest, boosting, knn, a classifier's module:Class, or your own module:function.",
)
@click.option(
    "--config", "config_name", metavar="NAME|FILE", help="A suite, such as quick, small, large, paper."
)
@click.option("--test", metavar="FILE", help="Train on all rows of the data set, and score this file.")
@click.option(
    "--split",
    type=click.Choice(["random", "official"]),
    help="Random folds, or the publisher's test rows.  [default: random]",
)
@click.option("--engine", metavar="NAME", help="libsvm or native.  [default: libsvm; native for auto]")
@click.option("--kernel", metavar="NAME", help="rbf, laplacian, absdiff or sentropic.  [default: rbf]")
@click.option("--C", "C", metavar="NUMBER|grid", help="The penalty.  [default: the method's own]")
@click.option("--gamma", type=float, metavar="NUMBER", help="A fixed gamma.  [default: the method's own]")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE...", help="Any other setting.")
@label_option
@drop_option
@click.option("--group", metavar="COLUMN", help="Keep rows that share this column's value in one fold.")
@categorical_option
@click.option("--scale", metavar="NAME", help="standard, none or simplex.  [default: standard]")
@add_file_options
@click.option("--seed", "seeds", multiple=True, type=seed_type, metavar="N...", help="[default: 0]")
@jobs_option
@memory_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on Dask: local, or tcp://HOST:PORT.")
@click.option(
    "--results",
    "results_directory",
    type=_DIRECTORY_TYPE,
    default=store.DEFAULT_DIRECTORY,
    metavar="DIR",
    help="[default: results/runs]",
)
@click.option(
    "--pack",
    "pack_directory",
    type=_DIRECTORY_TYPE,
    metavar="DIR",
    help="Also merge the records into one file for each data set in this directory.",
)
@click.option("--force", is_flag=True, help="Recompute cached runs.")
@click.option("--dry-run", is_flag=True, help="List the runs and estimate their time, without running them.")
@click.option("--trace", is_flag=True, help="Show what each chunk kept and passed on.")
@click.option("--json", "as_json", is_flag=True, help="Print each run's record as a line of JSON.")
def command(
    datasets: tuple[str, ...],
    methods: tuple[str, ...],
    config_name: str | None,
    assignments: tuple[str, ...],
    options: ReadOptions,
    seeds: tuple[int, ...],
    jobs: int,
    memory: int,
    scheduler: str | None,
    results_directory: Path,
    pack_directory: Path | None,
    force: bool,
    dry_run: bool,
    trace: bool,
    as_json: bool,
    **setting_options: Any,
) -> None:
    """Measure methods on data sets by the paper's four-fold protocol.

    Each run is stored when it finishes, and a repeated command skips the stored runs.

    \b
    dgt run --dataset adult --method dgl
    dgt run --dataset mine.csv --label outcome --method dgs gs forest
    dgt run --config quick
    """
    setting_options["C"] = setting_options["C"] and parse_value(setting_options["C"])
    values = parse_assignments(assignments) | options.get_overrides()
    values |= {key: value for key, value in setting_options.items() if value not in (None, ())}
    config = load_config(config_name) if config_name else Config()
    config = config.apply_overrides(Suite(datasets, methods, seeds, values, scheduler=scheduler))

    json_stream = sys.stdout if as_json else None
    with redirect_stdout(sys.stderr):  # a plug-in's output must not mix with the results
        runs = plan_runs(config, memory)
    planned_records = [run.planned_record for run in runs]
    if dry_run:
        _print_dry_run(planned_records, results_directory, force, as_json)
        return

    records = {} if force else store.reuse_cached(results_directory, planned_records)
    if records:
        counts = f"{len(records)} of {len(runs)} runs"
        print_diagnostic(f"skipped {counts}, already in {results_directory}; --force recomputes them")
    printer = _OrderedJsonPrinter([run.key for run in runs], json_stream, results_directory)
    for record in records.values():
        printer.add_record(record)
    if pending_runs := [run for run in runs if run.key not in records]:
        resources = Resources(jobs, MemoryBudget(memory))
        with redirect_stdout(sys.stderr):
            records |= _execute_runs(pending_runs, config, results_directory, resources, printer.add_record)
    printer.flush_records()

    ordered_records = [records[run.key] for run in runs if run.key in records]
    if pack_directory:
        store.pack_records(pack_directory, ordered_records)
    if trace:
        _print_traces(ordered_records, print_diagnostic if as_json else click.echo)
    if ordered_records and not as_json:
        from dgt.cli.summary import print_summary

        print_summary(ordered_records)
    if sum(record.succeeded for record in ordered_records) < len(runs):
        sys.exit(1)


def _print_dry_run(planned_records: Sequence[Record], directory: Path, force: bool, as_json: bool) -> None:
    from dgt.bench.estimates import summarize_plan
    from dgt.cli.summary import print_plan

    cached_keys = set() if force else set(store.find_cached(directory, planned_records))
    earlier_records = [store.load_records(path) for path in (directory, store.get_reference_directory())]
    planned_results = summarize_plan(planned_records, cached_keys, earlier_records)
    if as_json:
        for planned_result in planned_results:
            click.echo(json.dumps(planned_result.to_json()))
    else:
        print_plan(planned_results)


def _execute_runs(
    runs: Sequence[RunSpec],
    config: Config,
    directory: Path,
    resources: Resources,
    on_record: Callable[[Record], None],
) -> dict[str, Record]:
    """Execute `runs`, store each record in `directory` as it arrives, and return the records by key."""
    from dgt.bench.runner import Runner

    records: dict[str, Record] = {}
    printed_errors: set[str] = set()

    def handle_record(record: Record) -> None:
        store.save_record(directory, record)
        records[record.key] = record
        on_record(record)
        if record.succeeded:
            kappa = "undefined" if record.kappa is None else f"{100 * record.kappa:.1f}"
            progress.finish_step(f"{describe_run(record)}: kappa {kappa}")
        elif (message := f"{record.dataset} {record.method}: {record.error}") not in printed_errors:
            printed_errors.add(message)
            print_diagnostic(f"error: {message}")
        if record.converged is False:
            warn(f"{record.dataset} {record.method}: a fit stopped at its iteration limit, unconverged")

    def handle_data_error(spec: DatasetSpec, error: Exception) -> None:
        if isinstance(error, UsageError):
            raise error
        message = describe_error(error)
        print_diagnostic(f"error: {message}" if spec.name in message else f"error: {spec.name}: {message}")

    store.create_directory(directory)
    with Progress(len(runs)) as progress:
        resources = replace(resources, progress=progress.show_message)
        runner = Runner(resources, handle_record, handle_data_error, config.one_fold_at_a_time)
        try:
            run_interruptibly(lambda: runner.execute_runs(runs))
        finally:
            resources.cancellation.cancel()
    return records


class _OrderedJsonPrinter:
    """Prints records to `stream` in the order of `keys`, each as soon as its predecessors are printed."""

    def __init__(self, keys: Sequence[str], stream: TextIO | None, results_directory: Path) -> None:
        self._stream = stream
        self._results_directory = results_directory
        self._pending_keys = list(reversed(keys)) if stream else []
        self._records: dict[str, Record] = {}

    def add_record(self, record: Record) -> None:
        self._records[record.key] = record
        while self._pending_keys and self._pending_keys[-1] in self._records:
            self._print_next_record()

    def flush_records(self) -> None:
        while self._pending_keys:
            self._print_next_record()

    def _print_next_record(self) -> None:
        if record := self._records.get(self._pending_keys.pop()):
            print(
                json.dumps(serialize_record(record, self._results_directory)), file=self._stream, flush=True
            )


def _print_traces(records: Sequence[Record], print_line: Callable[[str], None]) -> None:
    from dgt.solvers.chunking.trace import format_trace

    traced_records = [record for record in records if record.details.get("trace")]
    for record in traced_records:
        for line in [
            escape_control_characters(describe_run(record)),
            *format_trace(record.details["trace"]),
            "",
        ]:
            print_line(line)
    if not traced_records:
        warn("--trace has no effect: only chunk-seq and chunk-tree store a trace")
