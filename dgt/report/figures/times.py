"""Figures of times across the large data sets."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from matplotlib.figure import Figure

from dgt.bench.record import Record
from dgt.report.figures.canvas import NamedFigure, add_legend, create_figure, get_series_style, set_log_scale
from dgt.report.matrix import ResultMatrix, Row
from dgt.report.notes import find_main_machine, format_label, mark_other_machine
from dgt.report.paper import GAMMA
from dgt.report.request import MissingResultsError, ReportRequest
from dgt.report.results import Getter
from dgt.runtime.errors import escape_control_characters

_STAGE_LABELS = {"sample": "Sampling", "gamma": f"Finding {GAMMA}", "train": "Training", "test": "Test"}


class _Series(NamedTuple):
    label: str
    column_index: int
    getter: Getter

    def get_seconds(self, row: Row) -> float | None:
        return row.compute_means(self.getter)[self.column_index]


def _plot_series(
    request: ReportRequest, title: str, matrix: ResultMatrix, series: Sequence[_Series]
) -> Figure:
    """Plot each of `series` that has values against the data sets. A line joins the rows of one variant."""
    series = [each for each in series if any(map(each.get_seconds, matrix.rows))]
    if not series:
        raise MissingResultsError("no finished records of dgl; run: dgt run --config large")
    row_groups = [
        [row for row in group.rows if any(each.get_seconds(row) for each in series)]
        for group in matrix.groups
    ]
    labels = [format_label(row.dataset.label, row.variant) for rows in row_groups for row in rows]
    figure = create_figure(request, title, width=min(16, max(7, 2 + 0.25 * len(labels))), height=4.6)
    axes = figure.subplots()
    main_machine = find_main_machine(matrix.results)
    for index, each in enumerate(series):
        results = [result for row in matrix.rows if (result := row.results[each.column_index])]
        label, start = mark_other_machine(each.label, results, main_machine), 0
        for rows in filter(None, row_groups):
            seconds = [each.get_seconds(row) or math.nan for row in rows]
            x = range(start, start + len(rows))
            axes.plot(x, seconds, gid=None if start else label, **get_series_style(index))
            start += len(rows)
    tick_labels = list(map(escape_control_characters, labels))
    axes.set_xticks(range(len(labels)), tick_labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set(xlabel="Data sets, by rows times features", ylabel="Time per fold (s)")
    set_log_scale(axes, "y")
    add_legend(figure, axes)
    return figure


def plot_gamma_times(request: ReportRequest) -> Iterator[NamedFigure]:
    matrix = request.build_large_matrix("dgl", "dml")
    series = [_Series(label, index, attrgetter("t1")) for index, label in enumerate(matrix.labels)]
    yield NamedFigure("figure-4", _plot_series(request, f"T1, the time to find {GAMMA}", matrix, series))


def _get_stage_seconds(stage: str, record: Record) -> float | None:
    return record.stages.get(stage)


def plot_stage_times(request: ReportRequest) -> Iterator[NamedFigure]:
    matrix = request.build_large_matrix("dgl")
    indices = sorted({index for group in matrix.groups for index in group.scored_columns})
    series = [
        _Series(
            f"{matrix.labels[index]}: {label}" if len(indices) > 1 else label,
            index,
            partial(_get_stage_seconds, stage),
        )
        for index in indices
        for stage, label in _STAGE_LABELS.items()
    ]
    title = f"The stages of {', '.join(matrix.labels[index] for index in indices)}"
    yield NamedFigure("figure-5", _plot_series(request, title, matrix, series))
