"""Tables I to VI of the DGT paper."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from dgt.bench.identity import READING_KEYS
from dgt.bench.record import is_file_source
from dgt.report.compare import append_test_table
from dgt.report.layout import (
    TableColumn,
    build_table,
    get_score_format,
    make_difference_column,
    make_mean_column,
    make_metric_cell,
    make_score_columns,
    make_time_cell,
    make_time_columns,
    predates_metric,
)
from dgt.report.matrix import ResultMatrix, Row
from dgt.report.notes import describe_machines, describe_provenance, find_main_machine, format_label
from dgt.report.published import PUBLISHED_AVERAGES, PUBLISHED_AVERAGES_NOTE
from dgt.report.request import (
    LARGE_METHODS,
    SMALL_METHODS,
    MissingResultsError,
    ReportRequest,
    UnsupportedOptionError,
)
from dgt.report.results import MIN_LARGE_ROWS, PendingRun, Result, format_commands
from dgt.report.selectors import MethodSelector
from dgt.report.table import ReportTable, TableCell, make_number_cell, make_placeholder, make_score_cell
from dgt.runtime.grouping import group_by

GAMMA = "\N{GREEK SMALL LETTER GAMMA}"
PAPER_SEED_COUNT = 20


def build_dataset_table(request: ReportRequest, is_large: bool) -> list[ReportTable]:
    """Return Table IV if `is_large`, and otherwise Table I."""
    rows = []
    groups = group_by(
        request.results, lambda each: (each.dataset, each.variant.select_settings(*READING_KEYS))
    )
    for (dataset, reading_options), results in groups.items():
        if dataset.is_large == is_large:
            records = min(results, key=lambda result: result.variant.sort_key).records
            record = max(records, key=lambda record: record.available_train_count)
            train_count = record.available_train_count or None  # 0 if the run failed before the split
            sizes = (record.row_count, train_count, record.feature_count, len(record.classes))
            label = TableCell(format_label(dataset.label, reading_options))
            rows.append([label, *(make_number_cell(size, ",d") for size in sizes)])
    if not rows:
        size = "large" if is_large else "small"
        raise MissingResultsError(f"no records of a {size} data set; run: dgt run --config {size}")
    name, title = "table-1", f"Table I. Small data sets (under {MIN_LARGE_ROWS:,} rows)"
    if is_large:
        name, title = "table-4", f"Table IV. Large data sets ({MIN_LARGE_ROWS:,} rows or more)"
    note = "Q: rows. N: training rows. I: features, before one-hot encoding. C: classes. Sorted by Q times I."
    return [ReportTable(name, title, ["Data set", "Q", "N", "I", "C"], [rows], [note])]


def build_gamma_table(request: ReportRequest) -> list[ReportTable]:
    """Return Table II."""
    if request.metric.needs_scores:
        raise UnsupportedOptionError(f"records hold no {request.metric.title} of the validation fold")
    matrix = request.build_paper_matrix("dgs", "dms", config_name="small")
    score_getter, score_format = request.get_validation_score, get_score_format(request)

    def make_validation_column(index: int, label: str) -> TableColumn:
        return TableColumn(
            f"{request.metric_symbol} {label}",
            lambda row: make_score_cell(row.results[index], score_getter, score_format),
            score_format,
            index,
            score_getter,
        )

    labels = list(enumerate(matrix.labels))
    columns_by_symbol = {
        GAMMA: [make_mean_column(f"{GAMMA} {label}", i, attrgetter("gamma")) for i, label in labels],
        "D": [make_mean_column(f"D {label}", i, attrgetter("d_gamma"), ".3f") for i, label in labels],
        request.metric_symbol: [make_validation_column(index, label) for index, label in labels],
    }
    columns = []
    for symbol, (dgs, dms, *others) in columns_by_symbol.items():
        columns += [dgs, dms, make_difference_column(f"Δ{symbol}", dgs, dms), *others]
    quantities = f"{GAMMA}, D({GAMMA}) and validation {request.metric_heading}"
    table = build_table(
        request,
        matrix,
        columns,
        name="table-2",
        title=f"Table II. {quantities} of {_join_labels(matrix)}",
        notes=[
            "D is the mean squared difference from the ideal kernel. "
            f"Δ is the absolute difference between {matrix.labels[0]} and {matrix.labels[1]}."
        ],
    )
    return [_append_published_rows(request, matrix, table)]


def build_small_results_table(request: ReportRequest) -> list[ReportTable]:
    """Return Table III and its tests."""
    matrix = request.build_paper_matrix(*SMALL_METHODS, config_name="small")
    return _build_results_table(request, matrix, "table-3", "III")


def build_large_results_table(request: ReportRequest) -> list[ReportTable]:
    """Return Table VI and its tests."""
    matrix = request.build_large_matrix(*LARGE_METHODS)
    main_machine = find_main_machine(matrix.results)

    def make_read_time_cell(row: Row) -> TableCell:
        result = next((result for result in row.present_results if not result.failure), None)
        return make_time_cell(result, attrgetter("t3"), main_machine)

    notes = ["T3 reads the file."]
    if labels := request.list_small_dgl_datasets():
        notes.append(
            f"Not shown: small data sets that only DGL ran on: {', '.join(labels)} (--dataset shows one)."
        )
    return _build_results_table(
        request, matrix, "table-6", "VI", [TableColumn("T3", make_read_time_cell)], notes
    )


def _build_results_table(
    request: ReportRequest,
    matrix: ResultMatrix,
    name: str,
    numeral: str,
    extra_columns: Sequence[TableColumn] = (),
    extra_notes: Sequence[str] = (),
) -> list[ReportTable]:
    """Return scores and times. `matrix` starts with the closed form, T2's baseline and T1's baseline."""
    added_indices = range(3, len(matrix.columns))
    columns = [
        *make_score_columns(request, matrix, f"{request.metric_symbol} "),
        *make_time_columns(matrix, "T1", attrgetter("t1"), [0, 2, *added_indices]),
        *make_time_columns(matrix, "T2", attrgetter("t2"), [0, 1, *added_indices]),
        *extra_columns,
    ]
    table = build_table(
        request,
        matrix,
        columns,
        name=name,
        title=f"Table {numeral}. Test {request.metric_heading} and times (s) of {_join_labels(matrix)}",
        notes=[*_describe_times(matrix), *extra_notes],
    )
    pairs = [(0, index) for index in range(1, len(matrix.columns))]
    table = _append_published_rows(request, matrix, table)
    return append_test_table(request, table, matrix, pairs, f"the data sets of {matrix.labels[0]}")


def _join_labels(matrix: ResultMatrix) -> str:
    return f"{', '.join(matrix.labels[:-1])} and {matrix.labels[-1]}"


def _describe_times(matrix: ResultMatrix) -> Iterator[str]:
    yield (
        f"Means per fold. T1 finds {GAMMA}. T2 is the whole method, with C already chosen. A ratio is a time "
        f"divided by that of {matrix.labels[0]}, on each data set that both methods finished."
    )
    records = [record for result in matrix.results if not result.failure for record in result.records]
    if any(record.parallel_folds > 1 for record in records):
        yield "Some folds were timed while others ran; `dgt run --config paper` runs one at a time."
    yield from describe_machines(matrix.results)


def _append_published_rows(request: ReportRequest, matrix: ResultMatrix, table: ReportTable) -> ReportTable:
    """Add the paper's averages to `table` if it shows kappa and includes a data set of the catalogue."""
    if request.metric.name != "kappa" or all(is_file_source(row.dataset.source) for row in matrix.rows):
        return table

    def make_cells(values: Mapping[tuple[str, str], str]) -> list[TableCell]:
        texts = {
            f"{quantity} {request.get_label(MethodSelector(method))}" if method else quantity: text
            for (quantity, method), text in values.items()
        }
        return [TableCell(texts[h], float(texts[h])) if h in texts else TableCell() for h in table.header[1:]]

    rows = [
        [TableCell(label), *make_cells(values)] for label, values in PUBLISHED_AVERAGES[table.name].items()
    ]
    return replace(table, sections=[*table.sections, rows], notes=[*table.notes, PUBLISHED_AVERAGES_NOTE])


def build_seed_table(request: ReportRequest) -> list[ReportTable]:
    """Return Table V, for DGL and the methods of `--method`."""
    if len(set(request.seeds)) == 1:
        raise UnsupportedOptionError("it compares seeds, so --seed must give at least two")
    results_by_label = {
        request.get_label(column): results
        for column in request.list_columns("dgl")
        if (results := [each for each in request.results if column.matches_result(each) and each.seeds[1:]])
    }
    if not results_by_label:
        raise MissingResultsError(
            "no data set has records of dgl with two seeds; run: dgt run --config seeds"
        )
    sections = []
    for label, results in results_by_label.items():
        prefix = f"{label}: " if len(results_by_label) > 1 else ""
        results.sort(key=lambda result: result.variant.sort_key)
        for members in group_by(results, lambda result: result.variant).values():
            sections.append([_make_seed_row(request, result, prefix) for result in members])
    shown_results = [result for results in results_by_label.values() for result in results]
    notes = ["The seed draws the folds and the samples. The deviation is the sample standard deviation."]
    if any(len(result.seeds) < PAPER_SEED_COUNT for result in shown_results):
        notes.append(f"The paper uses {PAPER_SEED_COUNT} seeds, as `dgt run --config seeds` does.")
    pending_runs = [
        PendingRun.from_result(each)
        for result in shown_results
        for each in result.split_seeds()
        if each.failure or each.is_outdated or predates_metric(request, each)
    ]
    table = ReportTable(
        "table-5",
        f"Table V. Test {request.metric_heading} of {', '.join(results_by_label)} over random seeds",
        ["Data set", "Seeds", "Mean", "Deviation", "Lowest", "Highest"],
        sections,
        [*notes, *describe_provenance(request, shown_results)],
        format_commands(pending_runs),
    )
    return [table]


def _make_seed_row(request: ReportRequest, result: Result, prefix: str) -> list[TableCell]:
    getter, number_format = request.get_score, ".2f" if request.metric.is_percentage else ".4f"
    seeds = [
        each.seeds[0]
        for each in result.split_seeds()
        if not each.is_outdated and each.compute_mean(getter) is not None
    ]
    cells = [
        TableCell(prefix + format_label(result.dataset.label, result.variant)),
        make_number_cell(len(seeds), "d"),
    ]
    finished = result.select_seeds(seeds)
    if finished is None or len(seeds) < 2:
        return [*cells, *[make_placeholder("missing")] * 4]
    summary, means = make_metric_cell(request, finished), finished.compute_seed_means(getter) or []
    mean_cell = replace(make_number_cell(summary.value, number_format), marks=summary.marks)
    spread = (summary.deviation, min(means), max(means))
    return [*cells, mean_cell, *(make_number_cell(value, number_format) for value in spread)]
