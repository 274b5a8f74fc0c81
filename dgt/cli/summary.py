"""The tables that `dgt run` prints: the summary of finished runs, and the plan of `--dry-run`."""

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from statistics import fmean, stdev
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dgt.bench.estimates import PlannedResult
from dgt.bench.identity import describe_method, get_result_key
from dgt.bench.record import Record
from dgt.data.metrics import METRICS
from dgt.report.results import Getter
from dgt.report.table import SIGNIFICANT, UNCONVERGED, UNDEFINED_FOLDS, format_number
from dgt.runtime.errors import escape_control_characters
from dgt.runtime.grouping import group_by

MAX_FOLD_ROWS = 12  # with more runs, only the mean of each result is shown


class _Column(NamedTuple):
    heading: str
    getter: Getter
    number_format: str
    is_averaged: bool = True

    def format_mean(self, records: Sequence[Record]) -> str:
        values = [value for value in map(self.getter, records) if value is not None]
        if len(records) > 1 and not self.is_averaged:
            return ""
        return format(fmean(values), self.number_format) if len(values) == len(records) else "-"


_COLUMNS = [
    _Column("gamma", attrgetter("gamma"), ".3g", is_averaged=False),
    _Column("C", attrgetter("C"), "g", is_averaged=False),
    _Column("rows", attrgetter("train_count"), ",.0f"),
    _Column("SVs", attrgetter("support_count"), ",.0f"),
    _Column("T1 s", attrgetter("t1"), ".4f"),
    _Column("T2 s", attrgetter("t2"), ".2f"),
]
_TOTAL_TIME_COLUMN = _Column("total s", attrgetter("t_total"), ".2f")


def _print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], bold_indices: Sequence[int] = ()
) -> None:
    """Print `rows`, whose first two columns are the data set and the method."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in ("data", "method"):
        table.add_column(heading, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    for index, row in enumerate(rows):
        cells = (Text(escape_control_characters(text)) for text in row)
        table.add_row(*cells, style="bold" if index in bold_indices else None)
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # disables wrapping in a file
    console.print(table)


def _print_note(text: str) -> None:
    print(escape_control_characters(text))


def print_summary(records: Sequence[Record]) -> None:
    """Print each result's mean over its folds, each fold if there are few, and the mean over seeds."""
    shows_folds = len(records) <= MAX_FOLD_ROWS
    columns = [column for column in _COLUMNS if shows_folds or column.is_averaged]
    if any(record.t_total != record.t2 for record in records):
        columns.append(_TOTAL_TIME_COLUMN)

    rows: list[list[str]] = []
    bold_indices = []

    def add_row(labels: Sequence[str], fold_label: str, seed_records: Sequence[Sequence[Record]]) -> None:
        members = [record for folds in seed_records for record in folds]
        if len(seed_records) > 1 or (shows_folds and len(members) > 1):
            bold_indices.append(len(rows))
        values = [column.format_mean(members) for column in columns]
        rows.append([*labels, *[fold_label] * shows_folds, _format_kappa(seed_records), *values])

    for result_records in group_by(records, lambda record: get_result_key(record)._replace(seed=0)).values():
        dataset, method = result_records[0].dataset, describe_method(result_records[0])
        folds_by_seed = group_by(result_records, lambda record: record.seed)
        for seed, folds in folds_by_seed.items():
            labels = [dataset, f"{method} seed={seed}" if seed or len(folds_by_seed) > 1 else method]
            for record in folds if shows_folds and len(folds) > 1 else []:
                add_row(labels, str(record.fold), [[record]])
                labels = ["", ""]
            add_row(labels, "mean" if len(folds) > 1 else str(folds[0].fold), [folds])
        if len(folds_by_seed) > 1:
            add_row([dataset, f"{method}, {len(folds_by_seed)} seeds"], "mean", list(folds_by_seed.values()))

    headings = [*["fold"] * shows_folds, "kappa %", *(column.heading for column in columns)]
    _print_table(headings, rows, bold_indices)
    for note in _list_notes(records):
        _print_note(note)


def _format_kappa(seed_records: Sequence[Sequence[Record]]) -> str:
    """Return the mean kappa over the defined folds of each seed, and its deviation over several seeds."""
    records = [record for folds in seed_records for record in folds]
    if failed_statuses := [record.status for record in records if not record.succeeded]:
        return failed_statuses[0]
    seed_kappas = [[100 * r.kappa for r in folds if r.kappa is not None] for folds in seed_records]
    if not all(seed_kappas):
        return "undefined"
    means = list(map(fmean, seed_kappas))
    text = format_number(fmean(means), ".1f") + (f" ± {stdev(means):.1f}" if len(means) > 1 else "")
    text += UNCONVERGED.symbol * any(record.converged is False for record in records)
    return text + UNDEFINED_FOLDS.symbol * any(record.kappa is None for record in records)


def _list_notes(records: Sequence[Record]) -> Iterator[str]:
    if any(record.converged is False for record in records):
        yield f"{UNCONVERGED.symbol} unconverged: a solver stopped at its iteration limit"
    if any(math.isnan(record.get_score(METRICS["kappa"]) or 0) for record in records):
        yield f"{UNDEFINED_FOLDS.symbol} excludes undefined folds, whose labels and predictions are one class"
    for (name, _), members in group_by(records, lambda record: (record.dataset, record.checksum)).items():
        fractions = [each.duplicate_fraction for each in members if each.duplicate_fraction is not None]
        if any(fractions):
            percentage = f"{fmean(fractions):.1%}" if fmean(fractions) >= 0.001 else "under 0.1%"
            yield f"{name}: {percentage} of test rows duplicate a training row"


def print_plan(planned_results: Sequence[PlannedResult]) -> None:
    """Print the run counts and the estimated time of each of `planned_results`, and their totals."""
    rows = [
        [
            planned.dataset,
            planned.method,
            *map(str, (planned.run_count, planned.cached_count, planned.pending_count)),
            "unknown" if planned.seconds is None else format_number(planned.seconds, SIGNIFICANT),
        ]
        for planned in planned_results
    ]
    _print_table(["runs", "cached", "to run", "estimate s"], rows)
    pending_count = sum(planned.pending_count for planned in planned_results)
    unknown_count = sum(planned.pending_count for planned in planned_results if planned.seconds is None)
    summary = f"{pending_count} runs to compute, {sum(each.cached_count for each in planned_results)} cached"
    if unknown_count < pending_count:
        seconds = sum(planned.seconds or 0 for planned in planned_results)
        summary += f"; about {format_number(seconds, SIGNIFICANT)} s by earlier records"
    _print_note(summary + (f"; no estimate for {unknown_count} runs" if unknown_count else ""))
