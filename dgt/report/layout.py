"""The layout that most tables share: a row for each data set, followed by averages and ratios."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean, median, stdev
from typing import NamedTuple

from dgt.bench.identity import Variant
from dgt.report.matrix import ResultMatrix, Row, RowGroup
from dgt.report.notes import describe_matrix, find_main_machine, format_label
from dgt.report.request import ReportRequest
from dgt.report.results import Getter, PendingRun, Result, format_commands
from dgt.report.table import (
    OTHER_MACHINE,
    SIGNIFICANT,
    ReportTable,
    TableCell,
    format_number,
    make_mean_cell,
    make_number_cell,
    make_placeholder,
    make_score_cell,
)

TableRows = list[list[TableCell]]


@dataclass(frozen=True)
class TableColumn:
    header: str
    make_cell: Callable[[Row], TableCell]
    number_format: str = SIGNIFICANT
    method_index: int = 0  # the column of the matrix that it reads
    score_getter: Getter | None = None  # set for scores, the best of which is bold in each row
    ratio_base: "TableColumn | None" = None  # the divisor in the ratio rows


def get_score_format(request: ReportRequest) -> str:
    return ".1f" if request.metric.is_percentage else ".3f"


def predates_metric(request: ReportRequest, result: Result | None) -> bool:
    """Return True if `result` was stored before records held the requested metric."""
    metric = request.metric
    if result is None or result.failure or not metric.needs_scores:
        return False
    return any(metric.name not in record.metrics for record in result.records)


def make_metric_cell(request: ReportRequest, result: Result | None) -> TableCell:
    """Return the cell of the requested test metric for `result`."""
    if predates_metric(request, result):
        return make_placeholder("missing")
    return make_score_cell(result, request.get_score, get_score_format(request))


def make_score_columns(request: ReportRequest, matrix: ResultMatrix, prefix: str = "") -> list[TableColumn]:
    """Return a column of the test metric for each method, with `prefix` before its label."""

    def make_column(index: int) -> TableColumn:
        return TableColumn(
            prefix + matrix.labels[index],
            lambda row: make_metric_cell(request, row.results[index]),
            get_score_format(request),
            index,
            request.get_score,
        )

    return [make_column(index) for index in range(len(matrix.columns))]


def make_mean_column(
    header: str, index: int, getter: Getter, number_format: str = SIGNIFICANT
) -> TableColumn:
    return TableColumn(
        header, lambda row: make_mean_cell(row.results[index], getter, number_format), number_format, index
    )


def make_time_cell(result: Result | None, getter: Getter, main_machine: frozenset[str]) -> TableCell:
    is_other_machine = result is not None and result.machines != main_machine
    return make_mean_cell(result, getter).add_mark(OTHER_MACHINE, is_other_machine)


def make_time_columns(
    matrix: ResultMatrix, name: str, getter: Getter, indices: Sequence[int]
) -> list[TableColumn]:
    """Return the time `name` of the methods at `indices`. The first is the base of the others' ratios."""
    main_machine = find_main_machine(matrix.results)

    def make_column(index: int) -> TableColumn:
        return TableColumn(
            f"{name} {matrix.labels[index]}",
            lambda row: make_time_cell(row.results[index], getter, main_machine),
            method_index=index,
        )

    base, *others = map(make_column, indices)
    return [base, *(replace(column, ratio_base=base) for column in others)]


def make_difference_column(header: str, first: TableColumn, second: TableColumn) -> TableColumn:
    def make_cell(row: Row) -> TableCell:
        first_value, second_value = first.make_cell(row).value, second.make_cell(row).value
        if first_value is None or second_value is None:
            return TableCell()
        return make_number_cell(abs(first_value - second_value), first.number_format)

    return TableColumn(header, make_cell, first.number_format)


def build_table(
    request: ReportRequest,
    matrix: ResultMatrix,
    columns: Sequence[TableColumn],
    *,
    name: str,
    title: str,
    notes: Sequence[str] = (),
    make_footer: Callable[[RowGroup], TableRows] = lambda group: [],
) -> ReportTable:
    """Return the table of `columns`, with a section of data sets and a summary for each group of `matrix`."""
    columns = [replace(column, make_cell=cache(column.make_cell)) for column in columns]
    sections: list[TableRows] = []
    for group in matrix.groups:
        rows = [
            _LabelledRow(format_label(row.dataset.label, row.variant), [c.make_cell(row) for c in columns])
            for row in group.rows
        ]
        summary = []
        if group.complete_rows and len(group.rows) > 1:
            label = format_label(f"Average of {len(group.complete_rows)}", group.variant)
            summary.append(_LabelledRow(label, [_average_column(c, group.complete_rows) for c in columns]))
        summary += _make_ratio_rows(group, columns, matrix.labels[0])
        sections.append([row.format_cells(columns, request) for row in rows])
        sections.append([row.format_cells(columns, request) for row in summary] + make_footer(group))
    sections.append(
        [row.format_cells(columns, request) for row in _average_engines(request, matrix, columns)]
    )

    stale_results = [result for result in matrix.results if predates_metric(request, result)]
    return ReportTable(
        name,
        title,
        ["Data set", *(column.header for column in columns)],
        [section for section in sections if section],
        [*notes, *describe_matrix(request, matrix)],
        format_commands([*matrix.list_pending_runs(), *map(PendingRun.from_result, stale_results)]),
    )


class _LabelledRow(NamedTuple):
    label: str
    cells: list[TableCell]

    def format_cells(self, columns: Sequence[TableColumn], request: ReportRequest) -> list[TableCell]:
        """Return the label and the cells, with the best score in bold. Equal printed scores are all bold."""
        scores = {
            index: request.metric.sign * float(format_number(cell.value, column.number_format))
            for index, (column, cell) in enumerate(zip(columns, self.cells, strict=True))
            if column.score_getter and cell.value is not None
        }
        best_indices = [i for i in scores if len(scores) > 1 and scores[i] == max(scores.values())]
        cells = (replace(cell, is_bold=index in best_indices) for index, cell in enumerate(self.cells))
        return [TableCell(self.label), *cells]


def _average_column(column: TableColumn, rows: Sequence[Row]) -> TableCell:
    """Return the mean of `column` over `rows`, or an empty cell if one of them has no current value."""
    cells = [column.make_cell(row) for row in rows]
    values = [cell.value for cell in cells if cell.value is not None]
    results = [result for row in rows if (result := row.results[column.method_index])]
    if len(values) < len(rows) or any(result.is_outdated for result in results):
        return TableCell()
    deviation = None
    if column.score_getter and len({row.seeds for row in rows}) == 1 and len(rows[0].seeds) > 1:
        seed_means = [result.compute_seed_means(column.score_getter) or [] for result in results]
        deviation = stdev(map(fmean, zip(*seed_means, strict=True)))
    has_other_machine = any(OTHER_MACHINE in cell.marks for cell in cells)
    return make_number_cell(fmean(values), column.number_format, deviation).add_mark(
        OTHER_MACHINE, has_other_machine
    )


def _average_engines(
    request: ReportRequest, matrix: ResultMatrix, columns: Sequence[TableColumn]
) -> Iterator[_LabelledRow]:
    """Yield the mean scores over groups that differ only in their engine, with each data set counted once."""
    rows_by_variant: dict[Variant, list[Row]] = {}
    for row in matrix.rows:
        rows_by_variant.setdefault(row.variant.drop_settings("engine"), []).append(row)
    for variant, rows in rows_by_variant.items():
        if len({row.variant for row in rows}) == 1:
            continue
        complete_rows = RowGroup.from_rows(variant, rows, request.get_score).complete_rows
        unique_rows = list({row.dataset: row for row in reversed(complete_rows)}.values())
        if len({row.variant for row in unique_rows}) > 1:
            cells = [_average_column(c, unique_rows) if c.score_getter else TableCell() for c in columns]
            yield _LabelledRow(format_label(f"Average of {len(unique_rows)}, all engines", variant), cells)


def _make_ratio_rows(group: RowGroup, columns: Sequence[TableColumn], base_label: str) -> list[_LabelledRow]:
    """Return the mean and the median of the per-data-set time ratios, and how many ratios exceed 1."""
    column_ratios = [list(_iterate_ratios(column, group.rows)) for column in columns]
    if not any(column_ratios):
        return []
    summaries: dict[str, Callable[[list[float]], TableCell]] = {
        "Mean ratio": lambda ratios: make_number_cell(fmean(ratios), SIGNIFICANT),
        "Median ratio": lambda ratios: make_number_cell(median(ratios), SIGNIFICANT),
        f"{base_label} faster on": lambda ratios: TableCell(f"{sum(r > 1 for r in ratios)} of {len(ratios)}"),
    }
    return [
        _LabelledRow(
            format_label(label, group.variant),
            [summarize(ratios) if ratios else TableCell() for ratios in column_ratios],
        )
        for label, summarize in summaries.items()
    ]


def _iterate_ratios(column: TableColumn, rows: Sequence[Row]) -> Iterator[float]:
    """Yield the ratio of `column` to its base in each row where one machine timed both."""
    base = column.ratio_base
    if base is None:
        return
    for row in rows:
        result, base_result = row.results[column.method_index], row.results[base.method_index]
        if not (result and base_result) or result.is_outdated:
            continue
        value, base_value = column.make_cell(row).value, base.make_cell(row).value
        if value is not None and base_value and len(result.machines | base_result.machines) == 1:
            yield value / base_value
