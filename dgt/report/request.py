"""The input of every table and figure: the results and the user's options."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from dgt.bench.record import Record
from dgt.data.metrics import METRICS, Metric
from dgt.report.matrix import ResultMatrix, align_results
from dgt.report.results import METHOD_LABELS, Result
from dgt.report.selectors import MethodSelector, expand_selectors
from dgt.runtime.errors import DgtError, UsageError
from dgt.runtime.grouping import group_by

Output = TypeVar("Output")

SMALL_METHODS = ("dgs", "gs", "dms")  # the columns of Table III
LARGE_METHODS = ("dgl", "lsvm", "dml")  # the columns of Table VI


class MissingResultsError(DgtError):
    """The records are insufficient for a report. The message gives the command that adds them."""


class UnsupportedOptionError(UsageError):
    """A report cannot honour an option."""


@dataclass(frozen=True)
class ReportRequest:
    results: list[Result]
    superseded: Sequence[Record] = ()
    methods: Sequence[MethodSelector] = ()
    control: MethodSelector | None = None
    labels: Mapping[MethodSelector, str] = field(default_factory=dict)
    requested_metric: Metric | None = None
    seeds: Sequence[int] = ()
    show_all: bool = False
    show_titles: bool = True

    @property
    def metric(self) -> Metric:
        return self.requested_metric or METRICS["kappa"]

    @property
    def metric_scale(self) -> int:
        return 100 if self.metric.is_percentage else 1

    @property
    def metric_heading(self) -> str:
        """The metric and its unit, such as "kappa (%)"."""
        return self.metric.title + " (%)" * self.metric.is_percentage

    @property
    def metric_symbol(self) -> str:
        return "κ" if self.metric.name == "kappa" else self.metric.title

    def get_score(self, record: Record) -> float | None:
        """Return the test metric of `record` in the unit of `metric_heading`."""
        score = record.get_score(self.metric)
        return None if score is None else self.metric_scale * score

    def get_validation_score(self, record: Record) -> float | None:
        score = record.get_validation_score(self.metric)
        return None if score is None else self.metric_scale * score

    def get_label(self, column: MethodSelector) -> str:
        """Return the `--name` of `column`, or else its method's label followed by its settings."""
        label = self.labels.get(
            MethodSelector(column.method), METHOD_LABELS.get(column.method, column.method)
        )
        return self.labels.get(column, f"{label} ({column.settings})" if column.settings else label)

    def select_results(self, *methods: str) -> list[Result]:
        return [result for result in self.results if result.method in methods]

    def list_columns(self, *methods: str) -> list[MethodSelector]:
        """Return the columns of `methods`, followed by those of `--method`."""
        return expand_selectors([*map(MethodSelector, methods), *self.methods], self.results)

    def build_matrix(self, columns: Sequence[MethodSelector]) -> ResultMatrix:
        labels = [self.get_label(column) for column in columns]
        return align_results(self.results, columns, labels, self.get_score, self.show_all)

    def build_paper_matrix(self, *methods: str, config_name: str) -> ResultMatrix:
        """Return the matrix of `--method` and of the paper's `methods`, which `config_name` runs."""
        results_by_dataset = group_by(self.results, lambda result: result.dataset)
        # `--method` adds rows only for data sets of the report's size class, if there are any.
        is_large = config_name == "large"
        relevant_results = [
            result
            for dataset, results in results_by_dataset.items()
            if dataset.is_large == is_large or any(result.method in methods for result in results)
            for result in results
        ]
        columns = self.list_columns(*methods)
        for results in (relevant_results, self.results):
            matrix = replace(self, results=results).build_matrix(columns)
            if matrix.groups:
                return matrix
        raise MissingResultsError(
            f"no records of {' or '.join(methods)}; run: dgt run --config {config_name}"
        )

    def list_small_dgl_datasets(self) -> list[str]:
        """Return the small data sets on which DGL is the only large-data method, if there are large ones."""
        methods = {*LARGE_METHODS, *(selector.method for selector in self.methods)}
        results_by_dataset = group_by(self.select_results(*methods), lambda result: result.dataset)
        if not any(dataset.is_large for dataset in results_by_dataset):
            return []
        return [
            dataset.label
            for dataset, results in results_by_dataset.items()
            if not dataset.is_large and {result.method for result in results} == {"dgl"}
        ]

    def build_large_matrix(self, *methods: str) -> ResultMatrix:
        """Return `build_paper_matrix` for large data, without the data sets of `list_small_dgl_datasets`."""
        excluded_labels = self.list_small_dgl_datasets()
        results = [result for result in self.results if result.dataset.label not in excluded_labels]
        return replace(self, results=results).build_paper_matrix(*methods, config_name="large")

    def find_control(self, matrix: ResultMatrix) -> int | None:
        """Return the column index of `--control` in `matrix`, or None if the option was not given."""
        if self.control is None:
            return None
        columns = (
            [self.control] if self.control in matrix.columns else self.control.expand_columns(self.results)
        )
        if len(columns) > 1:
            raise UsageError(f"--control matches {len(columns)} columns; select one with METHOD@KEY=VALUE")
        if columns[0] not in matrix.columns:
            raise UnsupportedOptionError(f"--control {self.control.method} is not among its methods")
        return matrix.columns.index(columns[0])


@dataclass(frozen=True)
class Report(Generic[Output]):
    """A registered table or figure: its function, and the options that it honours beyond the filters."""

    build: Callable[[ReportRequest], Iterable[Output]]
    options: Sequence[str] = ()
