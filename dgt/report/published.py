"""The figures that the text of the DGT paper states, and Table VII, which shows them next to ours."""

from operator import attrgetter
from typing import NamedTuple

from dgt.report.layout import make_metric_cell, make_time_cell
from dgt.report.notes import (
    describe_machines,
    describe_provenance,
    describe_seeds,
    find_main_machine,
    format_label,
)
from dgt.report.request import MissingResultsError, ReportRequest
from dgt.report.results import Result, select_common_seeds
from dgt.report.selectors import MethodSelector
from dgt.report.table import ReportTable, TableCell, make_mean_cell
from dgt.runtime.grouping import group_by

# By table, row label, and (quantity, method). The kappas of Table III are those of the paper's Section III-A.
PUBLISHED_AVERAGES = {
    "table-2": {
        "Published average of 30": {
            ("Δ\N{GREEK SMALL LETTER GAMMA}", ""): "0.037",
            ("ΔD", ""): "0.012",
            ("Δκ", ""): "0.8",
        }
    },
    "table-3": {
        "Published average of 30": {("κ", "dgs"): "79.7", ("κ", "gs"): "80.3", ("κ", "dms"): "80.7"},
        "Published mean ratio": {("T1", "dms"): "16.3", ("T2", "gs"): "10.9"},
    },
    "table-6": {
        "Published average of 20": {("κ", "dgl"): "62.6", ("κ", "lsvm"): "35.8", ("κ", "dml"): "59.6"},
        "Published mean ratio": {("T1", "dml"): "907", ("T2", "lsvm"): "3.3"},
    },
}
PUBLISHED_AVERAGES_NOTE = (
    "Published rows are from the text of Isla-Cernadas et al. (2024), on its own data sets and machine."
)


class PublishedResult(NamedTuple):
    """Numbers as printed in Section III-C. An empty string is a number that the text does not state."""

    method: str
    error: str = ""
    kappa: str = ""
    seconds: str = ""


# The first entry of each data set is the paper's own method.
PUBLISHED_RESULTS = {
    "ion": [PublishedResult("DGS", seconds="0.02"), PublishedResult("Bat algorithm", seconds="645.3")],
    "nursery": [PublishedResult("DGL", "", "100", "8.21"), PublishedResult("ICVM", "", "59.2", "170.36")],
    "grid": [PublishedResult("DGL", "", "98", "2.59"), PublishedResult("ICVM", "", "73", "88.0")],
    "magic": [PublishedResult("DGL", "", "70", "1.4"), PublishedResult("ICVM", "", "28.5", "115.26")],
    "adult": [
        PublishedResult("DGL", "20.44", "", "74.9"),
        PublishedResult("Dynamic PSO", "15.55", "", "5287"),
    ],
    "ijcnn1": [PublishedResult("DGL", seconds="7.7"), PublishedResult("IKT", seconds="384")],
    "hepmass": [PublishedResult("DGL", "", "66.8", "1078"), PublishedResult("FSVC", "", "59.8", "599")],
    "kitsune": [PublishedResult("DGL", "", "77.4", "2793"), PublishedResult("FSVC", "", "27.9", "6015")],
}
_NOTES = [
    "Published figures are those stated in the text of Isla-Cernadas et al. (2024), Section III-C; "
    "a blank is a figure that it does not state. They come from other machines and, for other methods, "
    "other protocols. Our time is T2 per fold.",
    "ICVM: indefinite core vector machine. PSO: particle swarm optimization. IKT: ideal kernel tuning. "
    "FSVC: fast support vector classifier.",
]


def build_published_table(request: ReportRequest) -> list[ReportTable]:
    """Return Table VII. Data sets match by source, so that a user's adult.csv is not the paper's adult."""
    results_by_source = group_by(request.select_results("dgs", "dgl"), lambda result: result.dataset.source)
    shown_results, commands = {}, []
    for name in filter(results_by_source.__contains__, PUBLISHED_RESULTS):
        method = PUBLISHED_RESULTS[name][0].method.lower()
        result = min(
            results_by_source[name],
            key=lambda result: (result.method != method, bool(result.failure), result.variant.sort_key),
        )
        result = shown_results[name] = result.select_seeds(select_common_seeds([result])) or result
        if result.failure or result.method != method:
            commands.append(f"dgt run --dataset {name} --method {method}")
    if not shown_results:
        raise MissingResultsError(
            "no records of a data set with published figures; run: dgt run --dataset adult --method dgl"
        )
    results = list(shown_results.values())
    sections = [
        [
            _make_measured_row(request, result, find_main_machine(results)),
            *(_make_published_row(name, published) for published in PUBLISHED_RESULTS[name]),
        ]
        for name, result in shown_results.items()
    ]
    notes = [
        *_NOTES,
        *describe_seeds(results),
        *describe_machines(results),
        *describe_provenance(request, results),
    ]
    if "grid" in shown_results:
        notes.append(
            "We drop grid's stab column, which determines the label; the published figures may include it."
        )
    header = ["Data set", "Method", "Source", "Error (%)", "κ (%)", "Time (s)"]
    title = "Table VII. Our results and published ones"
    return [ReportTable("table-7", title, header, sections, notes, commands, text_column_count=3)]


def _make_measured_row(
    request: ReportRequest, result: Result, main_machine: frozenset[str]
) -> list[TableCell]:
    return [
        TableCell(result.dataset.label),
        TableCell(format_label(request.get_label(MethodSelector(result.method)), result.variant)),
        TableCell("measured"),
        make_mean_cell(result, lambda record: 100 * (1 - (record.metrics["accuracy"] or 0)), ".2f"),
        make_metric_cell(request, result),
        make_time_cell(result, attrgetter("t2"), main_machine),
    ]


def _make_published_row(name: str, published: PublishedResult) -> list[TableCell]:
    texts = (published.error, published.kappa, published.seconds)
    number_cells = (TableCell(text, float(text) if text else None) for text in texts)
    return [TableCell(name), TableCell(published.method), TableCell("published"), *number_cells]
