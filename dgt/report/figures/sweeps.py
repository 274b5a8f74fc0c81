"""Figures of a score as one setting varies."""

from collections.abc import Iterator
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from matplotlib.figure import Figure

from dgt.bench.record import Record
from dgt.report import chunking
from dgt.report.figures.canvas import NamedFigure, add_legend, create_figure, get_series_style, set_log_scale
from dgt.report.notes import find_main_machine, format_label, mark_other_machine
from dgt.report.request import MissingResultsError, ReportRequest
from dgt.report.results import Getter, Result, align_seeds
from dgt.runtime.grouping import group_by


def _select_scored_results(results: list[Result], getter: Getter) -> list[Result]:
    """Return `results` on their common seeds, without those that have no current mean of `getter`."""
    return [r for r in align_seeds(results) if not r.is_outdated and r.compute_mean(getter) is not None]


def _collect_curves(request: ReportRequest, setting: str) -> dict[str, list[Result]]:
    """Return by label the results of DGL and of `--method` that differ only in `setting`."""
    curves = {}
    for column in request.list_columns("dgl"):
        results = filter(column.matches_result, request.results)
        families = group_by(results, lambda result: (result.dataset, result.variant.drop_settings(setting)))
        prefix = f"{request.get_label(column)}: " if request.methods else ""
        for (dataset, variant), family in families.items():
            if len(points := _select_scored_results(family, request.get_score)) > 1:
                curves[
                    prefix + format_label(dataset.label, variant.drop_settings(*dict(column.settings)))
                ] = points
    if not curves:
        raise MissingResultsError(
            f"no sweep over {setting} has a score; run: dgt run --config sweep-{setting.lower()}"
        )
    return curves


def _plot_sweep(
    request: ReportRequest, setting: str, subject: str, get_size: Getter, size_label: str
) -> Figure:
    """Return a figure of the score against T2 and against `get_size`, as `setting` varies."""
    curves = _collect_curves(request, setting)
    methods = "Methods" if request.methods else request.get_label(request.list_columns("dgl")[0])
    figure = create_figure(request, f"{methods} as {subject} grows", height=6.5)
    time_axes, size_axes = figure.subplots(2)
    main_machine = find_main_machine(result for results in curves.values() for result in results)
    for index, (label, results) in enumerate(curves.items()):
        results.sort(key=lambda result: result.compute_mean(get_size) or 0)
        scores, seconds, sizes = (
            [result.compute_mean(getter) for result in results]
            for getter in (request.get_score, attrgetter("t2"), get_size)
        )
        label = mark_other_machine(label, results, main_machine)
        time_axes.plot(seconds, scores, gid=label, **get_series_style(index))
        size_axes.plot(sizes, scores, **get_series_style(index))
    for axes, label in ((time_axes, "T2 (s)"), (size_axes, size_label)):
        axes.set(xlabel=label, ylabel=f"Test {request.metric_heading}")
        set_log_scale(axes, "x")
    add_legend(figure, time_axes)
    return figure


def plot_training_size_sweep(request: ReportRequest) -> Iterator[NamedFigure]:
    def get_training_fraction(record: Record) -> float:
        return (record.train_count or 0) / record.available_train_count

    yield NamedFigure(
        "figure-2", _plot_sweep(request, "L", "the training sample L", get_training_fraction, "L / N")
    )


def plot_gamma_sample_sweep(request: ReportRequest) -> Iterator[NamedFigure]:
    figure = _plot_sweep(
        request, "U", "the sample U for gamma", lambda record: record.settings["U"], "U (rows)"
    )
    yield NamedFigure("figure-3", figure)


class _SweepPoint(NamedTuple):
    support_percent: float
    polarization_percent: float
    score: float


def plot_chunking_sweep(
    method: str, number: str, title: str, request: ReportRequest
) -> Iterator[NamedFigure]:
    def get_score(record: Record) -> float | None:
        return request.get_score(record) if request.requested_metric else chunking.compute_rates(record).mean

    sweeps = chunking.find_sweeps(request.select_results(method), min_points=2)
    results = max((_select_scored_results(sweep, get_score) for sweep in sweeps), key=len, default=[])
    if len(results) < 2:
        raise MissingResultsError(f"no sweep of {method} has a score; run: dgt run --config chunking-sweep")
    points = sorted(
        _SweepPoint(
            result.records[0].settings["pass_support"],
            result.records[0].settings["pass_polarization"],
            result.compute_mean(get_score) or 0,
        )
        for result in results
    )

    common_settings = results[0].variant.drop_settings(*chunking.SWEPT_SETTINGS)
    figure = create_figure(request, f"{title}: {format_label(results[0].dataset.label, common_settings)}")
    axes = figure.subplots()
    points_by_support = group_by(points, lambda point: point.support_percent)
    means = [fmean(point.score for point in members) for members in points_by_support.values()]
    axes.plot(
        list(points_by_support), means, c="0.4", zorder=1, label="Mean over the polarization percentages"
    )
    support_percents, polarization_percents, scores = zip(*points, strict=True)
    markers = axes.scatter(support_percents, scores, c=polarization_percents, vmin=0, vmax=100, s=22)
    figure.colorbar(markers, label="Polarization set passed (%)")
    score_label = f"Test {request.metric_heading}" if request.requested_metric else "(SN + SP) / 2"
    axes.set(xlabel="Support vectors passed (%)", ylabel=score_label)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center")
    yield NamedFigure(f"figure-{number}", figure)
