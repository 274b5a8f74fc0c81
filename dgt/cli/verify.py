"""`dgt verify`: check that stored results are complete, consistent and reproducible."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click

from dgt.bench import store
from dgt.bench.identity import describe_run, format_source, select_current
from dgt.bench.record import Record
from dgt.cli.multivalue import MultiValueCommand
from dgt.cli.options import jobs_option, memory_option, run_interruptibly
from dgt.cli.output import describe_error
from dgt.cli.progress import Progress
from dgt.runtime.errors import DgtError, escape_control_characters
from dgt.runtime.grouping import group_by
from dgt.runtime.memory import MemoryBudget
from dgt.runtime.resources import Resources


@click.command("verify", cls=MultiValueCommand)
@click.option(
    "--results",
    "directory_names",
    multiple=True,
    metavar="DIR|reference...",
    help="The records to verify.  [default: results/runs, or else the reference]",
)
@click.option("--all", "verify_all", is_flag=True, help="Recompute every run, fetching data as needed.")
@click.option(
    "--allow",
    "allowed_methods",
    multiple=True,
    metavar="MODULE:NAME...",
    help="Let records import and run these methods.",
)
@jobs_option
@memory_option
def command(
    directory_names: tuple[str, ...],
    verify_all: bool,
    allowed_methods: tuple[str, ...],
    jobs: int,
    memory: int,
) -> None:
    """Recompute stored results and compare everything except times.

    Every record's scores are checked against its confusion matrices, and a quick subset that needs no
    download is recomputed. Exits 1 if a run differs or a fold is missing, and with --all if a run is skipped.
    """
    outcomes = []
    for directory in store.resolve_directories(directory_names):
        verifier = _DirectoryVerifier(directory, verify_all, allowed_methods)
        outcomes.append(verifier.verify_records(jobs, memory))
    if not all(outcomes):
        sys.exit(1)


def _print_line(text: str) -> None:
    click.echo(escape_control_characters(text))


@dataclass
class _DirectoryVerifier:
    directory: Path
    verify_all: bool
    allowed_methods: Collection[str]
    problem_count: int = 0
    recomputed: list[Record] = field(default_factory=list)
    skip_counts: Counter[str] = field(default_factory=Counter)  # by reason

    def verify_records(self, thread_count: int, memory: int) -> bool:
        """Print each problem and a summary, and return True if the directory passes."""
        from dgt.bench import verify

        is_reference = self.directory == store.get_reference_directory()
        _print_line(f"Verifying {'the reference results in ' * is_reference}{self.directory}")
        selection = select_current(store.load_records(self.directory, on_error=self._report_problem))
        if not selection.current:
            raise DgtError(f"{self.directory}: no records to verify")
        missing_runs = list(verify.find_missing_runs(selection.current))
        for record in missing_runs:
            _print_line(f"{describe_run(record)}: missing")

        records = self._select_records(selection.current)
        with Progress(len(records)) as progress:
            resources = Resources(thread_count, MemoryBudget(memory), progress.show_message)
            try:
                run_interruptibly(lambda: self._recompute_records(records, resources, progress.finish_step))
            finally:
                resources.cancellation.cancel()

        for reason, count in self.skip_counts.items():
            _print_line(f"skipped {count} {'run' if count == 1 else 'runs'}: {reason}")
        if selection.superseded:
            _print_line(f"ignored {len(selection.superseded)} superseded records of other code or data")
        skipped_count = self.skip_counts.total()
        has_failed = self.problem_count or missing_runs or not self.recomputed
        has_passed = not (has_failed or (self.verify_all and skipped_count))
        methods = ", ".join(sorted({record.method for record in self.recomputed})) or "no method"
        _print_line(
            f"{'OK' if has_passed else 'FAILED'}: {len(selection.current)} stored runs; "
            f"recomputed {len(self.recomputed)} ({methods}), skipped {skipped_count}, "
            f"missing {len(missing_runs)}; problems: {self.problem_count}"
        )
        return has_passed

    def _report_problem(self, message: str) -> None:
        self.problem_count += 1
        _print_line(message)

    def _select_records(self, records: Sequence[Record]) -> list[Record]:
        """Return the `records` to recompute, and count the others as skipped."""
        from dgt.bench import comparison, verify

        candidates = []
        for method, method_records in group_by(records, lambda record: record.method).items():
            method_reason = verify.get_skip_reason(method, self.allowed_methods)
            for record in method_records:
                if not record.succeeded:
                    self.skip_counts[f"{method} on {record.dataset} is stored as {record.status}"] += 1
                elif inconsistencies := list(comparison.find_inconsistencies(record)):
                    self._report_problem(f"{describe_run(record)}: {'; '.join(inconsistencies)}")
                    self.skip_counts["the stored scores are inconsistent"] += 1
                elif method_reason:
                    self.skip_counts[f"{method}: {method_reason}"] += 1
                else:
                    candidates.append(record)
        candidates = verify.locate_data_files(candidates, self.directory)
        if self.verify_all:
            return candidates
        local_records = []
        for source, source_records in group_by(candidates, lambda record: record.source).items():
            if verify.is_available_locally(source):
                local_records += source_records
            elif verify.is_in_catalogue(source):
                self.skip_counts["the data set is not bundled; --all fetches it"] += len(source_records)
            else:
                self.skip_counts[f"{format_source(source)} was not found"] += len(source_records)
        subset = verify.select_quick_subset(local_records)
        if len(subset) < len(local_records):
            self.skip_counts["outside the quick subset; --all recomputes them"] += len(local_records) - len(
                subset
            )
        return subset

    def _recompute_records(
        self, records: Sequence[Record], resources: Resources, advance_progress: Callable[[str], None]
    ) -> None:
        from dgt.bench.sources import DatasetSpec
        from dgt.bench.verify import Verification, recompute_records

        def handle_result(verification: Verification) -> None:
            record, differences = verification
            self.recomputed.append(record)
            advance_progress(f"{describe_run(record)}: {'differs' if differences else 'reproduced'}")
            if differences:
                self._report_problem(f"{describe_run(record)}: {'; '.join(differences)}")

        for spec, spec_records in group_by(records, DatasetSpec.from_record).items():
            target_count = len(self.recomputed) + len(spec_records)
            try:
                recompute_records(spec, spec_records, resources, handle_result)
            except (DgtError, OSError, MemoryError) as error:
                self._report_problem(f"{spec.name}: {describe_error(error)}")
                self.skip_counts[f"{spec.name} could not be recomputed"] += target_count - len(
                    self.recomputed
                )
