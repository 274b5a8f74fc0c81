"""Table 4.1 of the chapter on SVM chunking that docs/chunking.md cites."""

import math
from collections.abc import Sequence
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from dgt.bench.identity import Variant
from dgt.bench.record import Record
from dgt.data.metrics import compute_recall, compute_specificity
from dgt.report.layout import TableRows, make_metric_cell, make_time_cell
from dgt.report.matrix import MIN_SWEEP_POINTS
from dgt.report.notes import (
    describe_machines,
    describe_provenance,
    describe_seeds,
    find_main_machine,
    format_count,
    format_label,
)
from dgt.report.request import MissingResultsError, ReportRequest
from dgt.report.results import PendingRun, Result, align_seeds, format_commands
from dgt.report.selectors import MethodSelector
from dgt.report.table import ReportTable, TableCell, make_mean_cell
from dgt.runtime.grouping import group_by

SWEPT_SETTINGS = ("pass_support", "pass_polarization")
_CHUNK_SETTINGS = (
    "chunk_size",
    *SWEPT_SETTINGS,
    "pass_penalty",
    "pass_violators",
    "exact",
    "max_chunks",
    "memory",
)
_CHAPTER_CUTOFF = "0.15"
_METHOD_LABELS = {"smo": "SMO, unchunked", "chunk-seq": "Sequential", "chunk-tree": "Tree"}


class RowType(NamedTuple):
    is_distributed: bool
    is_reduced: bool
    method: str

    @classmethod
    def from_result(cls, result: Result) -> "RowType":
        settings = dict(result.variant)
        return cls("scheduler" in settings, "alpha_cutoff" in settings, result.method)

    def format_label(self, request: ReportRequest) -> str:
        label = request.labels.get(MethodSelector(self.method), _METHOD_LABELS[self.method])
        return label + ", distributed" * self.is_distributed + ", SV reduction" * self.is_reduced


# SN, SP, their mean and the time in seconds. Our copy of the chapter lacks the distributed row.
_PUBLISHED_ROWS = {
    RowType(False, False, "smo"): ("0.87", "0.84", "0.86", "47.708"),
    RowType(False, False, "chunk-seq"): ("0.84", "0.86", "0.85", "27.515"),
    RowType(False, False, "chunk-tree"): ("0.88", "0.78", "0.83", "7.855"),
    RowType(False, True, "smo"): ("0.91", "0.81", "0.86", "43.662"),
    RowType(False, True, "chunk-seq"): ("0.90", "0.82", "0.86", "18.479"),
    RowType(False, True, "chunk-tree"): ("0.85", "0.83", "0.84", "5.232"),
}
_CHAPTER_ROW_TYPES = [*_PUBLISHED_ROWS, RowType(True, True, "chunk-tree")]
_PUBLISHED_NOTE = (
    "Published: the chapter's own Table 4.1, on its DNA hairpin data (1,600 rows) and its machine. "
    "Our copy lacks the values of its distributed row."
)


class Rates(NamedTuple):
    sensitivity: float
    specificity: float

    @property
    def mean(self) -> float:
        return fmean(self)


def compute_rates(record: Record) -> Rates:
    """Return the rates of the second of two classes, or else their one-vs-rest means. NaN if undefined."""
    confusion = record.confusion or []
    pairs = list(zip(compute_recall(confusion), compute_specificity(confusion), strict=True))
    defined_pairs = [pair for pair in (pairs[1:] if len(pairs) == 2 else pairs) if not math.isnan(sum(pair))]
    return (
        Rates(*map(fmean, zip(*defined_pairs, strict=True))) if defined_pairs else Rates(math.nan, math.nan)
    )


def find_sweeps(results: Sequence[Result], min_points: int = MIN_SWEEP_POINTS) -> list[list[Result]]:
    """Return the groups of at least `min_points` results that differ only in SWEPT_SETTINGS."""
    families = group_by(results, lambda r: (r.dataset, r.method, r.variant.drop_settings(*SWEPT_SETTINGS)))
    return [family for family in families.values() if len(family) >= min_points]


def _get_chunk_settings(result: Result) -> Variant:
    return result.variant.select_settings(*_CHUNK_SETTINGS)


def _get_common_settings(result: Result) -> Variant:
    return result.variant.drop_settings(*_CHUNK_SETTINGS, "alpha_cutoff", "scheduler")


def _drop_sweeps(results: list[Result]) -> list[Result]:
    """Return `results` without sweep points, except those whose settings a result outside a sweep shares."""

    def get_settings(result: Result) -> tuple:
        return result.dataset, _get_common_settings(result), _get_chunk_settings(result)

    sweep_points = {result for family in find_sweeps(results) for result in family}
    table_settings = {get_settings(r) for r in results if r not in sweep_points and r.method != "smo"}
    return [r for r in results if r not in sweep_points or get_settings(r) in table_settings]


def build_chunking_table(request: ReportRequest) -> list[ReportTable]:
    all_results = request.select_results(*_METHOD_LABELS)
    results = all_results if request.show_all else _drop_sweeps(all_results)
    if all(RowType.from_result(result) == RowType(False, False, "smo") for result in results):
        raise MissingResultsError(
            "no records of chunk-seq or chunk-tree outside a sweep; run: dgt run --config chunking"
        )
    omitted_count = len(all_results) - len(results)
    results.sort(key=lambda result: (result.dataset, _get_common_settings(result).sort_key))
    blocks = [
        align_seeds(members)
        for members in group_by(
            results, lambda result: (result.dataset, _get_common_settings(result))
        ).values()
    ]
    results = [result for block in blocks for result in block]

    sections, pending_runs = [], []
    notes = [
        "Means per fold. SN: sensitivity, TP / (TP + FN). SP: specificity, TN / (TN + FP). The time is T2."
    ]
    for number, block in enumerate(blocks, 1):
        dataset, classes = block[0].dataset, block[0].records[0].classes
        is_repeated = sum(other[0].dataset == dataset for other in blocks) > 1
        label = f"{dataset.label} ({number})" if is_repeated else dataset.label
        section = _build_section(request, block, find_main_machine(results))
        sections.append([[TableCell(label), *row] for row in section.rows])
        pending_runs += section.pending_runs
        rate_definition = (
            f"positive class: {classes[1]}" if len(classes) == 2 else "SN and SP are class means"
        )
        notes.append(f"{label}: {str(section.shared_settings) or 'default settings'}; {rate_definition}.")
    sections.append([_make_published_row(request, row_type) for row_type in _PUBLISHED_ROWS])
    notes.append(_PUBLISHED_NOTE)
    if omitted_count:
        notes.append(f"Not shown: {format_count(omitted_count, 'sweep point')} (--all shows them).")
    notes += [*describe_seeds(results), *describe_machines(results), *describe_provenance(request, results)]
    score_header = request.metric_symbol + " (%)" * request.metric.is_percentage
    header = ["Data set", "Method", "SN", "SP", "(SN + SP) / 2", score_header, "Support vectors", "Time (s)"]
    title = "Table 4.1. Chunking and support-vector reduction"
    commands = format_commands(pending_runs)
    return [ReportTable("chunking", title, header, sections, notes, commands, text_column_count=2)]


class _Section(NamedTuple):
    rows: TableRows
    pending_runs: list[PendingRun]
    shared_settings: Variant


def _build_section(request: ReportRequest, results: list[Result], main_machine: frozenset[str]) -> _Section:
    """Return the rows of `results`, which have one data set and the same common settings."""
    results_by_type = group_by(results, RowType.from_result)
    chunk_variants = [_get_chunk_settings(result) for result in results if result.method != "smo"]
    chunk_settings = min(chunk_variants, key=lambda variant: variant.sort_key, default=Variant())
    cutoffs = sorted({value for result in results if (value := result.variant.get_value("alpha_cutoff"))})
    cutoff = (("alpha_cutoff", cutoffs[0] if cutoffs else _CHAPTER_CUTOFF),)
    common_settings = _get_common_settings(results[0])
    shared_chunk_settings = (item for item in chunk_settings if all(item in each for each in chunk_variants))
    shared_settings = Variant((*common_settings, *shared_chunk_settings, *cutoff * (len(cutoffs) == 1)))

    section = _Section([], [], shared_settings)
    for row_type in _CHAPTER_ROW_TYPES + sorted(set(results_by_type) - set(_CHAPTER_ROW_TYPES)):
        label = row_type.format_label(request)
        for result in results_by_type.get(row_type, []):
            own_settings = Variant(
                i for i in result.variant.drop_settings("scheduler") if i not in shared_settings
            )
            cells = _make_value_cells(request, result, main_machine)
            section.rows.append([TableCell(format_label(label, own_settings)), *cells])
            if result.failure:
                section.pending_runs.append(PendingRun.from_result(result))
        if row_type not in results_by_type:
            section.rows.append([TableCell(label), *_make_value_cells(request, None, main_machine)])
            variant = common_settings.merge_settings(
                chunk_settings * (row_type.method != "smo")
                + cutoff * row_type.is_reduced
                + (("scheduler", "local"),) * row_type.is_distributed
            )
            section.pending_runs.append(
                PendingRun.from_result(results[0])._replace(method=row_type.method, variant=variant)
            )
    return section


def _make_value_cells(
    request: ReportRequest, result: Result | None, main_machine: frozenset[str]
) -> list[TableCell]:
    return [
        make_mean_cell(result, lambda record: compute_rates(record).sensitivity, ".3f"),
        make_mean_cell(result, lambda record: compute_rates(record).specificity, ".3f"),
        make_mean_cell(result, lambda record: compute_rates(record).mean, ".3f"),
        make_metric_cell(request, result),
        make_mean_cell(result, attrgetter("support_count"), ",.0f"),
        make_time_cell(result, attrgetter("t2"), main_machine),
    ]


def _make_published_row(request: ReportRequest, row_type: RowType) -> list[TableCell]:
    *rate_cells, time_cell = (TableCell(text, float(text)) for text in _PUBLISHED_ROWS[row_type])
    label_cells = [TableCell("Published"), TableCell(row_type.format_label(request))]
    return [*label_cells, *rate_cells, TableCell(), TableCell(), time_cell]
