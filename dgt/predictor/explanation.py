"""What a model depends on: permutation importance and partial dependence of the user's own columns."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.moments import Moments
from dgt.data.rows import as_dense, as_sparse
from dgt.data.sampling import make_generator, sample_stratified
from dgt.data.table import Table
from dgt.predictor.evaluation import Evaluation
from dgt.runtime.cancellation import DeadlineExceeded
from dgt.runtime.resources import Resources

MAX_TESTED_COLUMNS = 200
_SCREENING_ROWS = 10_000
_QUICK_ROWS = 400
_MIN_RELATIVE_IMPORTANCE = 0.01
_GRID_SIZE = 12
_DEPENDENCE_ROWS = 300
_MIN_PROBABILITY = 1e-4  # bounds the loss of one row, which would otherwise dominate a column's importance


class Importance(NamedTuple):
    column: str
    loss_increase: float  # of the held-out log loss when the column is permuted
    standard_error: float


class PartialDependence(NamedTuple):
    column: str
    values: list[Any]  # numbers, or the levels of a category
    probabilities: np.ndarray  # (values, classes): the mean over the rows, with the column set to the value


class Explainer:
    """Evaluates the scored model on up to `row_count` of its held-out rows, with one column altered."""

    def __init__(
        self, dataset: Dataset, evaluation: Evaluation, row_count: int, resources: Resources
    ) -> None:
        self._dataset, self._evaluation, self._resources = dataset, evaluation, resources
        rows = _sample_rows(dataset, evaluation.rows, row_count)
        self._table, self._y = dataset.select_rows(rows), dataset.y[rows]
        self._weights = None if dataset.weights is None else dataset.weights[rows]
        self._names = [*self._table.number_names, *self._table.category_names]

    def compute_importances(self) -> list[Importance]:
        """Return the importance of up to MAX_TESTED_COLUMNS columns, in descending order."""
        base_losses = self._compute_losses(self._table)
        order = make_generator(0, "permutation").permutation(len(self._y))
        importances = []
        for index in self._screen_columns():
            self._resources.check_cancelled()
            permuted = _replace_column(self._table, index, _get_column(self._table, index)[order])
            increases = self._compute_losses(permuted) - base_losses
            error = increases.std(ddof=1) / np.sqrt(len(increases))
            importances.append(Importance(self._names[index], float(increases.mean()), float(error)))
        return sorted(importances, key=lambda importance: -importance.loss_increase)

    def compute_partial_dependence(self, column: str) -> PartialDependence:
        """Return the mean probabilities at quantiles of a numeric `column`, or at its commonest levels."""
        index = self._names.index(column)
        observed = _get_column(self._table, index)
        if index < len(self._table.number_names):
            present = observed[~np.isnan(observed)]
            distinct = np.unique(present)
            quantiles = np.linspace(0.02, 0.98, _GRID_SIZE)
            grid = distinct if len(distinct) <= _GRID_SIZE else np.unique(np.quantile(present, quantiles))
            values = grid.tolist()
        else:
            codes, counts = np.unique(observed, return_counts=True)
            grid = codes[np.argsort(-counts, kind="stable")[:_GRID_SIZE]]
            levels = [*self._table.levels[index - len(self._table.number_names)], "(missing)"]
            values = [levels[code] for code in grid.tolist()]
        rows = sample_stratified(self._y, _DEPENDENCE_ROWS, make_generator(0, "dependence"))
        table, weights = self._table.select_rows(rows), None if self._weights is None else self._weights[rows]
        tables = (_replace_column(table, index, np.full(len(rows), value)) for value in grid)
        means = [np.average(self._compute_probabilities(table), 0, weights) for table in tables]
        return PartialDependence(
            column, values, np.array(means).reshape(len(grid), len(self._dataset.classes))
        )

    def _compute_probabilities(self, table: Table) -> np.ndarray:
        return self._evaluation.predictor.compute_probabilities(table, self._resources)

    def _compute_losses(self, table: Table) -> np.ndarray:
        """Return each row's log loss, times its weight relative to the mean weight."""
        likelihoods = self._compute_probabilities(table)[np.arange(len(table)), self._y]
        losses = -np.log(np.maximum(likelihoods, _MIN_PROBABILITY))
        return np.asarray(losses if self._weights is None else losses * self._weights / self._weights.mean())

    def _screen_columns(self) -> list[int]:
        """Return every column's index or, for wide data, those most related to the label in training rows."""
        if len(self._names) <= MAX_TESTED_COLUMNS:
            return list(range(len(self._names)))
        rows = _sample_rows(self._dataset, self._evaluation.train_rows, _SCREENING_ROWS)
        relevance = _compute_correlation_ratios(self._dataset.select_rows(rows), self._dataset.y[rows])
        return np.argsort(-relevance, kind="stable")[:MAX_TESTED_COLUMNS].tolist()


def select_important_columns(importances: Sequence[Importance]) -> list[str]:
    """Return the columns of `importances` whose effect is both significant and not negligible."""
    floor = _MIN_RELATIVE_IMPORTANCE * max((item.loss_increase for item in importances), default=0)
    return [item.column for item in importances if item.loss_increase > max(2 * item.standard_error, floor)]


def estimate_importances(
    dataset: Dataset, evaluation: Evaluation, max_seconds: float, resources: Resources
) -> list[Importance]:
    """Return the importances from a small sample of rows, or none if they take longer than `max_seconds`."""
    if dataset.is_streamed or dataset.feature_count > MAX_TESTED_COLUMNS:
        return []
    try:
        resources = resources.with_deadline(time.monotonic() + max_seconds)
        return Explainer(dataset, evaluation, _QUICK_ROWS, resources).compute_importances()
    except DeadlineExceeded:
        return []


def _sample_rows(dataset: Dataset, rows: np.ndarray, size: int) -> np.ndarray:
    return np.asarray(rows[sample_stratified(dataset.y[rows], size, make_generator(0, "explanation"))])


def _get_column(table: Table, index: int) -> np.ndarray:
    """Return the values or codes of column `index`, which counts the numeric columns first."""
    number_count = len(table.number_names)
    return (
        as_dense(table.numbers[:, [index]]).ravel()
        if index < number_count
        else table.codes[:, index - number_count]
    )


def _replace_column(table: Table, index: int, values: np.ndarray) -> Table:
    if index >= len(table.number_names):
        codes = table.codes.copy()
        codes[:, index - len(table.number_names)] = values
        return replace(table, codes=codes)
    numbers = table.numbers.copy()
    if table.is_sparse:
        numbers.data[numbers.indices == index] = 0
        column = as_sparse(values[:, None])
        numbers += type(column)((column.data, column.indices + index, column.indptr), numbers.shape)
    else:
        numbers[:, index] = values
    return replace(table, numbers=numbers)


def _compute_correlation_ratios(table: Table, y: np.ndarray) -> np.ndarray:
    """Return the fraction of each numeric column's variance between the classes, and phi^2 of a category."""
    total = Moments.from_numbers(table.numbers).sum_of_squares
    within = sum(Moments.from_numbers(table.numbers[y == code]).sum_of_squares for code in np.unique(y))
    ratios = ((total - within) / np.where(total > 0, total, np.inf)).tolist()
    for codes in table.codes.T:
        counts = np.zeros((codes.max() + 2, y.max() + 1))
        np.add.at(counts, (codes + 1, y), 1)
        products = np.outer(counts.sum(axis=1), counts.sum(axis=0))
        ratios.append((counts**2 / np.maximum(products, 1)).sum() - 1)
    return np.array(ratios)
