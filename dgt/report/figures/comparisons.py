"""Figures that compare all methods: score against time, and the critical-difference diagram."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from statistics import fmean, geometric_mean
from typing import NamedTuple

from matplotlib.axes import Axes

from dgt.report import statistics
from dgt.report.compare import Comparison, list_comparisons, select_utilities
from dgt.report.figures.canvas import (
    COLOURS,
    NamedFigure,
    add_legend,
    create_figure,
    get_series_style,
    set_log_scale,
)
from dgt.report.matrix import RowGroup
from dgt.report.notes import find_main_machine, format_count, format_label, mark_other_machine
from dgt.report.request import MissingResultsError, ReportRequest, UnsupportedOptionError
from dgt.runtime.errors import escape_control_characters


class RankInterval(NamedTuple):
    """A bar of the diagram. It joins the methods whose mean ranks it spans."""

    low: float
    high: float


def _select_largest_group(comparison: Comparison) -> RowGroup:
    return max(comparison.matrix.groups, key=lambda group: len(group.complete_rows))


def plot_tradeoff(request: ReportRequest) -> Iterator[NamedFigure]:
    comparisons = [each for each in list_comparisons(request) if _select_largest_group(each).complete_rows]
    if not comparisons:
        raise MissingResultsError("no data set has a score of every method; see `dgt table compare`")
    for comparison in comparisons:
        group = _select_largest_group(comparison)
        rows = group.complete_rows
        title = format_label(
            f"Test {request.metric.title} against time on {comparison.subject}", group.variant
        )
        figure = create_figure(
            request, f"{title}: {format_count(len(rows), 'set')} that every method finished"
        )
        axes = figure.subplots()
        main_machine = find_main_machine(result for row in rows for result in row.present_results)
        for index in group.scored_columns:
            results = [result for row in rows if (result := row.results[index])]
            score = fmean(result.compute_mean(request.get_score) or 0 for result in results)
            seconds = [result.compute_mean(attrgetter("t_total")) or 0 for result in results]
            if all(seconds):
                label = mark_other_machine(comparison.matrix.labels[index], results, main_machine)
                axes.plot(geometric_mean(seconds), score, ls="", ms=9, gid=label, **get_series_style(index))
        axes.set_xlabel("Time per fold with all searches (s), geometric mean")
        axes.set_ylabel(f"Mean test {request.metric_heading}")
        axes.margins(0.12)
        set_log_scale(axes, "x")
        add_legend(figure, axes)
        yield NamedFigure(f"tradeoff{comparison.suffix}", figure)


def plot_critical_difference(request: ReportRequest) -> Iterator[NamedFigure]:
    comparisons, errors = list_comparisons(request), []
    for comparison in comparisons:
        try:
            yield _plot_ranks(request, comparison)
        except statistics.InsufficientDataError as error:
            errors.append(str(error))
    if len(errors) == len(comparisons):
        raise MissingResultsError(errors[0])


def _plot_ranks(request: ReportRequest, comparison: Comparison) -> NamedFigure:
    group = _select_largest_group(comparison)
    utilities = select_utilities(request, group, group.scored_columns)
    test = statistics.run_friedman_test(utilities)
    ranks = dict(zip(group.scored_columns, statistics.compute_mean_ranks(utilities), strict=True))
    control_index = request.find_control(comparison.matrix)
    if control_index is not None and control_index not in ranks:
        raise UnsupportedOptionError("the method of --control has no scores")
    post_hoc = test.select_post_hoc_test(has_control=control_index is not None)
    difference, sorted_ranks = post_hoc.critical_difference, sorted(ranks.values())

    level = statistics.SIGNIFICANCE_LEVEL
    caption = f"{post_hoc.name} critical difference {difference:.2f}"
    if not test.is_significant:
        bars = [RankInterval(sorted_ranks[0], sorted_ranks[-1])]
        conclusion = caption = f"Friedman's test finds no difference at {level}"
    elif control_index is None:
        bars = find_cliques(sorted_ranks, difference)
        conclusion = f"A bar joins methods that do not differ at {level}"
    else:
        similar_ranks = [rank for rank in sorted_ranks if abs(rank - ranks[control_index]) < difference]
        bars = [RankInterval(similar_ranks[0], similar_ranks[-1])]
        control_label = comparison.matrix.labels[control_index]
        conclusion = f"The bar joins methods that do not differ from {control_label} at {level}"
    title = f"Mean rank by test {request.metric.title} on {len(utilities)} of {comparison.subject}"
    title = f"{format_label(title, group.variant)}. Friedman p = {test.p_value:.2g}. {conclusion}."
    figure = create_figure(request, title, height=1.9 + 0.22 * len(ranks))
    ranked_labels = sorted((rank, comparison.matrix.labels[index]) for index, rank in ranks.items())
    _draw_diagram(
        figure.subplots(), ranked_labels, bars, caption, difference if test.is_significant else None
    )
    return NamedFigure(f"ranks{comparison.suffix}", figure)


def find_cliques(ranks: Sequence[float], difference: float) -> list[RankInterval]:
    """Return the maximal intervals of the ascending `ranks` that span less than `difference`."""
    cliques: list[RankInterval] = []
    for index, low in enumerate(ranks[:-1]):
        members = [rank for rank in ranks[index:] if rank - low < difference]
        if len(members) > 1 and not (cliques and members[-1] <= cliques[-1].high):
            cliques.append(RankInterval(low, members[-1]))
    return cliques


def _draw_diagram(
    axes: Axes,
    ranked_labels: Sequence[tuple[float, str]],
    bars: Sequence[RankInterval],
    caption: str,
    difference: float | None,
) -> None:
    """Draw Demšar's layout, with the better half of the methods labelled on the left."""
    method_count = len(ranked_labels)
    margin, left_count = 0.04 * method_count, (method_count + 1) // 2
    for level, bar in enumerate(bars, 1):
        axes.plot(
            [bar.low - margin / 4, bar.high + margin / 4], [level / 2] * 2, c=COLOURS[1], lw=3.5, zorder=3
        )
    first_label_y = len(bars) / 2 + 1
    for index, (rank, label) in enumerate(ranked_labels):
        is_left = index < left_count
        x = 1 - margin if is_left else method_count + margin
        y = first_label_y + (index if is_left else method_count - 1 - index)
        axes.plot([rank, rank, x], [0, y, y], color="0.2", linewidth=0.9)
        text = f" {escape_control_characters(label)} ({rank:.2f}) "
        axes.text(x, y, text, ha="right" if is_left else "left", va="center")
    caption_y = first_label_y + left_count
    if difference is not None:
        axes.plot([1, 1 + difference], [caption_y] * 2, "|-", color="0.2")
    axes.text(1, caption_y + 0.2, caption, ha="left", va="top")
    axes.set(ylim=(caption_y + 1, 0), yticks=[], xticks=range(1, method_count + 1))
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, bounds=(1, method_count))
