"""The comparison of any methods, with ranks and significance tests."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from dgt.report import statistics
from dgt.report.layout import TableRows, build_table, make_score_columns
from dgt.report.matrix import ResultMatrix, RowGroup
from dgt.report.notes import format_label
from dgt.report.request import MissingResultsError, ReportRequest, UnsupportedOptionError
from dgt.report.results import get_method_order
from dgt.report.table import ReportTable, TableCell, make_number_cell, make_placeholder
from dgt.runtime.grouping import group_by

_MIN_SIGNED_RANK_DIFFERENCES = 6  # the smallest count for which p can be below 0.05


class Comparison(NamedTuple):
    suffix: str  # of the file name
    subject: str
    matrix: ResultMatrix
    omitted_methods: Sequence[str] = ()


def list_comparisons(request: ReportRequest) -> list[Comparison]:
    """Return one comparison of the `--method` columns, or else one for small data and one for large."""
    if request.methods:
        matrix = request.build_matrix(request.list_columns())
        if not matrix.groups:
            raise MissingResultsError(f"no records of {' or '.join(matrix.labels)}")
        return [Comparison("", "the data sets", matrix)]
    comparisons = []
    for is_large, results in sorted(group_by(request.results, lambda each: each.dataset.is_large).items()):
        dataset_counts = Counter(method for method, _ in {(each.method, each.dataset) for each in results})
        methods = sorted(dataset_counts, key=get_method_order)
        control_method = request.control and request.control.method
        if control_method and control_method not in methods:
            continue
        # A built-in method that ran on few data sets would restrict every average to those.
        optional_methods = {each.method for each in results if each.records[0].traits.is_built_in}
        omitted_methods = [
            method
            for method in methods
            if method in optional_methods - {control_method}
            and 2 * dataset_counts[method] < max(dataset_counts.values())
        ]
        subset = replace(request, results=results)
        matrix = subset.build_matrix(subset.list_columns(*(m for m in methods if m not in omitted_methods)))
        size = "large" if is_large else "small"
        comparisons.append(Comparison(f"-{size}", f"the {size} data sets", matrix, omitted_methods))
    if not comparisons:
        raise UnsupportedOptionError("the method of --control has no records")
    return comparisons


def select_utilities(request: ReportRequest, group: RowGroup, indices: Sequence[int]) -> list[list[float]]:
    """Return `group.select_scores(indices)`, negated for a metric whose lower values are better."""
    return [[request.metric.sign * score for score in row] for row in group.select_scores(indices)]


def build_comparison_tables(request: ReportRequest) -> Iterator[ReportTable]:
    for comparison in list_comparisons(request):
        yield from _build_comparison(request, comparison)


def _build_comparison(request: ReportRequest, comparison: Comparison) -> list[ReportTable]:
    matrix = comparison.matrix
    indices = range(len(matrix.columns))

    def make_rank_row(group: RowGroup) -> TableRows:
        utilities = select_utilities(request, group, group.scored_columns)
        if len(group.scored_columns) < 2 or len(utilities) < 2:
            return []
        ranks = dict(zip(group.scored_columns, statistics.compute_mean_ranks(utilities), strict=True))
        cells = [
            make_number_cell(ranks[index], ".2f") if index in ranks else TableCell() for index in indices
        ]
        return [[TableCell(format_label("Mean rank", group.variant)), *cells]]

    notes = [] if request.metric.greater_is_better else [f"Lower {request.metric.title} is better."]
    notes += [
        _describe_friedman_test(request, group)
        for group in matrix.groups
        if len(group.scored_columns) > 2 and len(group.rows) > 1
    ]
    if comparison.omitted_methods:
        names = ", ".join(comparison.omitted_methods)
        notes.append(f"Not shown, because they ran on few of these data sets: {names} (--method adds one).")
    table = build_table(
        request,
        matrix,
        make_score_columns(request, matrix),
        name=f"compare{comparison.suffix}",
        title=f"Test {request.metric_heading} on {comparison.subject}",
        notes=notes,
        make_footer=make_rank_row,
    )
    return append_test_table(request, table, matrix, list(combinations(indices, 2)), comparison.subject)


def _describe_friedman_test(request: ReportRequest, group: RowGroup) -> str:
    prefix = f"With {group.variant}: " if group.variant else ""
    try:
        test = statistics.run_friedman_test(select_utilities(request, group, group.scored_columns))
    except statistics.InsufficientDataError as error:
        return f"{prefix}{error}"
    summary = f"{prefix}Friedman's test gives chi-square = {test.statistic:.2f}, p = {test.p_value:.2g}"
    level = statistics.SIGNIFICANCE_LEVEL
    if not test.is_significant:
        return f"{summary}: the mean ranks do not differ at the {level} level."
    post_hoc = test.select_post_hoc_test(has_control=request.control is not None)
    return (
        f"{summary}. The {post_hoc.name} critical difference in mean rank is "
        f"{post_hoc.critical_difference:.2f} at the {level} level."
    )


@dataclass(frozen=True, eq=False)
class _PairTest:
    label: str
    first_scores: Sequence[float]
    second_scores: Sequence[float]

    @property
    def tally(self) -> statistics.Tally:
        return statistics.count_wins(self.first_scores, self.second_scores)


def append_test_table(
    request: ReportRequest,
    table: ReportTable,
    matrix: ResultMatrix,
    pairs: Sequence[tuple[int, int]],
    subject: str,
) -> list[ReportTable]:
    """Return `table`, and a table of Wilcoxon tests of the column `pairs`, or of `--control` against each."""
    control_index = request.find_control(matrix)
    if control_index is not None:
        pairs = [(control_index, index) for index in range(len(matrix.columns)) if index != control_index]
    families = [
        tests for group in matrix.groups if (tests := _list_pair_tests(request, matrix, group, pairs))
    ]
    if not families:
        if pairs:
            table.notes.append(
                "No Wilcoxon tests: they require two methods that both finished two data sets."
            )
        return [table]
    header = ["Methods", "Sets", "Wins", "Ties", "Losses"]
    header += ["Rank-sum p", "Rank-sum Holm", "Signed-rank p", "Signed-rank Holm"]
    notes = [
        "Wins are the first method's. The Wilcoxon rank-sum test is the paper's, as Octave computes it, "
        "and is unpaired. The Wilcoxon signed-rank test pairs the methods by data set, which suits this "
        "design. Both are two-sided; Holm's correction covers the rows between two rules."
    ]
    difference_counts = [test.tally.wins + test.tally.losses for tests in families for test in tests]
    if 0 in difference_counts:
        notes.append("Two methods that tie on every data set are not tested.")
    if any(0 < count < _MIN_SIGNED_RANK_DIFFERENCES for count in difference_counts):
        notes.append("The signed-rank test cannot reach 0.05 where fewer than 6 data sets differ.")
    title = f"Wilcoxon tests of test {request.metric.title} on {subject}"
    return [
        table,
        ReportTable(f"{table.name}-tests", title, header, list(map(_make_test_rows, families)), notes),
    ]


def _list_pair_tests(
    request: ReportRequest, matrix: ResultMatrix, group: RowGroup, pairs: Sequence[tuple[int, int]]
) -> list[_PairTest]:
    tests = []
    for pair in pairs:
        utilities = select_utilities(request, group, pair)
        if len(utilities) > 1:
            label = format_label(" vs ".join(matrix.labels[index] for index in pair), group.variant)
            tests.append(_PairTest(label, *zip(*utilities, strict=True)))
    return tests


def _make_test_rows(tests: Sequence[_PairTest]) -> TableRows:
    """Return a row for each of `tests`, which form one family for Holm's correction."""
    untied_tests = [test for test in tests if test.tally.wins or test.tally.losses]
    p_cells: dict[_PairTest, list[TableCell]] = {test: [] for test in untied_tests}
    for compute_p_value in (statistics.compute_rank_sum_p, statistics.compute_signed_rank_p):
        p_values = [compute_p_value(test.first_scores, test.second_scores) for test in untied_tests]
        for test, *values in zip(
            untied_tests, p_values, statistics.apply_holm_correction(p_values), strict=True
        ):
            p_cells[test] += [make_number_cell(value, "#.2g") for value in values]
    return [
        [
            TableCell(test.label),
            *(make_number_cell(count, "d") for count in (sum(test.tally), *test.tally)),
            *p_cells.get(test, [make_placeholder("all tied")] * 4),
        ]
        for test in tests
    ]
