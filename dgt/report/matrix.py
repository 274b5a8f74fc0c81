"""Alignment of results into a matrix: which results share a row, and which rows are averaged together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dgt.bench.identity import DATA_KEYS, Variant
from dgt.report.results import DatasetInfo, Getter, PendingRun, Result, select_common_seeds
from dgt.report.selectors import MethodSelector, get_effective_setting, list_independent_settings
from dgt.runtime.grouping import group_by

SWEPT_SETTINGS = ("L", "U", "pass_support", "pass_polarization")
MIN_SWEEP_POINTS = 4  # this many rows that differ only in SWEPT_SETTINGS are a sweep, which a figure shows


class Row(NamedTuple):
    dataset: DatasetInfo
    variant: Variant
    results: tuple[Result | None, ...]  # by column

    @property
    def present_results(self) -> list[Result]:
        return [result for result in self.results if result]

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuple(sorted({seed for result in self.present_results for seed in result.seeds}))

    def compute_means(self, getter: Getter) -> list[float | None]:
        """Return each column's mean, or None where it must stay out of averages and tests."""
        return [
            result.compute_mean(getter) if result and not result.is_outdated else None
            for result in self.results
        ]


@dataclass(frozen=True)
class RowGroup:
    """The rows of one variant, with each row's mean score by column."""

    variant: Variant
    rows: list[Row]
    scores: list[list[float | None]]

    @classmethod
    def from_rows(cls, variant: Variant, rows: list[Row], getter: Getter) -> "RowGroup":
        return cls(variant, rows, [row.compute_means(getter) for row in rows])

    @property
    def scored_columns(self) -> list[int]:
        """The indices of the columns that have a score in at least one row."""
        return [index for index, column in enumerate(zip(*self.scores, strict=True)) if set(column) != {None}]

    @property
    def complete_rows(self) -> list[Row]:
        """The rows that have a score in each of `scored_columns`."""
        indices = self.scored_columns
        pairs = zip(self.rows, self.scores, strict=True)
        return [row for row, scores in pairs if indices and all(scores[i] is not None for i in indices)]

    def select_scores(self, column_indices: Sequence[int]) -> list[list[float]]:
        """Return the scores of `column_indices`, in the rows that have all of them."""
        rows = ([scores[index] for index in column_indices] for scores in self.scores)
        return [[score for score in row if score is not None] for row in rows if row and None not in row]


@dataclass(frozen=True)
class ResultMatrix:
    columns: list[MethodSelector]
    labels: list[str]  # by column
    groups: list[RowGroup]
    omitted_sweep_count: int
    omitted_seeds: list[Result]  # one for each seed that a shown result has and its row does not use

    @property
    def rows(self) -> list[Row]:
        return [row for group in self.groups for row in group.rows]

    @property
    def results(self) -> list[Result]:
        return [result for row in self.rows for result in row.present_results]

    def list_pending_runs(self) -> list[PendingRun]:
        """Return the runs that would complete the matrix."""
        pending_runs = [PendingRun.from_result(result) for result in self.omitted_seeds if result.failure]
        for row in self.rows:
            for column, result in zip(self.columns, row.results, strict=True):
                if result is None or result.failure or result.is_outdated:
                    variant = result.variant if result else row.variant.merge_settings(column.settings)
                    pending_runs.append(PendingRun(row.dataset, column.method, variant, row.seeds))
        return pending_runs


def align_results(
    results: Sequence[Result],
    columns: Sequence[MethodSelector],
    labels: Sequence[str],
    getter: Getter,
    show_all: bool = False,
) -> ResultMatrix:
    """Return the matrix of `results`, scored by `getter`. `show_all` keeps sweeps and splits seeds."""
    methods = {column.method for column in columns}
    results = [result for result in results if result.method in methods]
    if show_all:
        results = [_add_seed_to_variant(each) for result in results for each in result.split_seeds()]
    rows, omitted_seeds, omitted_sweep_count = [], [], 0
    for dataset_results in group_by(results, lambda result: result.dataset).values():
        all_rows = _merge_reference_rows(_build_rows(dataset_results, columns))
        shown_rows = all_rows if show_all else _drop_sweeps(all_rows)
        omitted_sweep_count += len(all_rows) - len(shown_rows)
        for row in shown_rows:
            seeds = select_common_seeds(row.present_results)
            rows.append(
                row._replace(results=tuple(each and each.select_seeds(seeds) for each in row.results))
            )
            seed_results = (each for result in row.present_results for each in result.split_seeds())
            omitted_seeds += [result for result in seed_results if result.seeds[0] not in seeds]
    rows_by_variant = group_by(sorted(rows, key=lambda row: row.variant.sort_key), lambda row: row.variant)
    groups = [RowGroup.from_rows(variant, members, getter) for variant, members in rows_by_variant.items()]
    return ResultMatrix(list(columns), list(labels), groups, omitted_sweep_count, omitted_seeds)


def _add_seed_to_variant(result: Result) -> Result:
    (seed,) = result.seeds
    return replace(result, variant=result.variant.merge_settings([("seed", str(seed))])) if seed else result


class _ColumnIndex:
    """The results of one column on one data set, indexed by the settings that rows can impose."""

    def __init__(self, results: Sequence[Result], column: MethodSelector) -> None:
        results = [result for result in results if column.matches_result(result)]
        self.results_by_variant = {
            result.variant.drop_settings(*dict(column.settings)): result for result in results
        }
        self._used_names = {*DATA_KEYS, "seed"}
        for result in results:
            record = result.records[0]
            self._used_names |= {*record.settings, *dict(result.variant), "folds"}
            self._used_names |= {"scheduler"} if record.traits.uses_scheduler else set()
            self._used_names -= {*list_independent_settings(result), *dict(column.settings)}

    def find_result(self, row_variant: Variant) -> Result | None:
        """Return the result that has each setting of `row_variant` that the method uses, and no other."""
        required = row_variant.select_settings(*self._used_names)
        if required in self.results_by_variant:
            return self.results_by_variant[required]
        # A setting of the row can be this method's default, such as C=100.
        for variant, result in self.results_by_variant.items():
            has_values = all(get_effective_setting(result, name) == value for name, value in required)
            if has_values and set(variant) <= set(required):
                return result
        return None


def _build_rows(results: Sequence[Result], columns: Sequence[MethodSelector]) -> list[Row]:
    """Return the rows of one data set's `results`, without those that only repeat cells of a fuller row."""
    indexes = [_ColumnIndex(results, column) for column in columns]
    variants = {variant for index in indexes for variant in index.results_by_variant}
    rows = [
        Row(results[0].dataset, variant, tuple(index.find_result(variant) for index in indexes))
        for variant in sorted(variants, key=lambda variant: variant.sort_key)
    ]
    shown_results: set[Result] = set()
    kept_rows = []
    for row in sorted(rows, key=lambda row: row.results.count(None)):
        if not shown_results.issuperset(row.present_results):
            shown_results.update(row.present_results)
            kept_rows.append(row)
    return kept_rows


def _merge_reference_rows(rows: list[Row]) -> list[Row]:
    """Merge a user's row into a reference row that differs only in the engine, which affects only times."""

    def has_reference_results(row: Row) -> bool:
        return any(
            result.is_reference and "engine" not in list_independent_settings(result)
            for result in row.present_results
        )

    merged_rows = []
    for family in group_by(rows, lambda row: row.variant.drop_settings("engine")).values():
        if len(family) == 2 and sum(map(has_reference_results, family)) == 1:
            own_row, reference_row = sorted(family, key=has_reference_results)
            pairs = list(zip(own_row.results, reference_row.results, strict=True))
            if all(None in pair or pair[0] is pair[1] for pair in pairs):
                family = [reference_row._replace(results=tuple(own or other for own, other in pairs))]
        merged_rows += family
    return merged_rows


def _drop_sweeps(rows: list[Row]) -> list[Row]:
    """Return `rows` with each sweep reduced to its row with the fewest non-default settings."""
    kept_rows = []
    for family in group_by(rows, lambda row: row.variant.drop_settings(*SWEPT_SETTINGS)).values():
        is_sweep = len(family) >= MIN_SWEEP_POINTS
        kept_rows += [min(family, key=lambda row: row.variant.sort_key)] if is_sweep else family
    return kept_rows
