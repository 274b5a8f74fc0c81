"""The mean and variance of each numeric column, accumulated block by block."""

from typing import Any, NamedTuple

import numpy as np

from dgt.data.table import iterate_block_slices

_CACHE_VALUES = 2**16  # a block of this size stays in the processor's cache


class MeanVariance(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray  # of the population


class _Statistics(NamedTuple):
    present_count: np.ndarray
    mean: np.ndarray
    sum_of_squares: np.ndarray


class Moments:
    def __init__(self) -> None:
        self.row_count = 0
        self.present_count = np.zeros(0)  # values that are not missing
        self.mean = np.zeros(0)
        self.sum_of_squares = np.zeros(0)  # of the deviations from the mean

    @classmethod
    def from_numbers(cls, numbers: Any) -> "Moments":
        moments = cls()
        moments.add_rows(numbers)
        return moments

    @property
    def missing_count(self) -> np.ndarray:
        return self.row_count - self.present_count

    def add_rows(self, numbers: Any) -> None:
        row_count, width = numbers.shape
        if width > len(self.mean):  # a sparse file's new columns were 0 in all earlier rows
            padding = (0, width - len(self.mean))
            self.present_count = np.pad(self.present_count, padding, constant_values=self.row_count)
            self.mean, self.sum_of_squares = np.pad(self.mean, padding), np.pad(self.sum_of_squares, padding)
        if row_count:
            summarize = _summarize_dense if isinstance(numbers, np.ndarray) else _summarize_sparse
            self.present_count, self.mean, self.sum_of_squares = self._merge_statistics(summarize(numbers))
            self.row_count += row_count

    def select_columns(self, indices: np.ndarray) -> "Moments":
        selected = Moments()
        selected.row_count = self.row_count
        selected.present_count = self.present_count[indices]
        selected.mean = self.mean[indices]
        selected.sum_of_squares = self.sum_of_squares[indices]
        return selected

    def impute_missing(self, imputation_values: np.ndarray) -> MeanVariance:
        """Return each column's moments after its missing values are replaced by `imputation_values`."""
        imputed = _Statistics(self.missing_count, imputation_values, np.zeros_like(imputation_values))
        merged = self._merge_statistics(imputed)
        return MeanVariance(merged.mean, merged.sum_of_squares / self.row_count)

    def _merge_statistics(self, other: _Statistics) -> _Statistics:
        total = self.present_count + other.present_count
        fraction = other.present_count / np.maximum(total, 1)
        step = other.mean - self.mean
        squares = self.sum_of_squares + other.sum_of_squares + step**2 * self.present_count * fraction
        return _Statistics(total, self.mean + step * fraction, squares)


def _center_sums(origin: np.ndarray, count: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> _Statistics:
    """Convert `sums` and `squares` of the deviations from `origin` to statistics about the mean."""
    shift = sums / np.maximum(count, 1)
    return _Statistics(count, origin + shift, np.maximum(squares - sums * shift, 0))


def _summarize_dense(numbers: np.ndarray) -> _Statistics:
    # The origin is one of the column's own values, so an offset cancels and a constant gives exactly 0.
    origin = numbers[0].copy()
    for index in np.flatnonzero(np.isnan(origin)):
        origin[index] = np.nan_to_num(np.fmax.reduce(numbers[:, index]))
    count = np.full(len(origin), float(len(numbers)))
    sums, squares = np.zeros((2, len(origin)))
    for rows in iterate_block_slices(len(numbers), len(origin), max(_CACHE_VALUES, 256 * len(origin))):
        deviations = numbers[rows] - origin
        block_sums = np.einsum("ij->j", deviations)
        if np.isnan(block_sums).any():
            is_missing = np.isnan(deviations)
            count -= is_missing.sum(axis=0)
            deviations[is_missing] = 0
            block_sums = np.einsum("ij->j", deviations)
        sums += block_sums
        squares += np.einsum("ij,ij->j", deviations, deviations)
    return _center_sums(origin, count, sums, squares)


def _summarize_sparse(numbers: Any) -> _Statistics:
    row_count, width = numbers.shape
    origin = np.nan_to_num(numbers[:1].toarray()[0])
    deviations = numbers.data - origin[numbers.indices]
    is_missing = np.isnan(deviations)
    deviations[is_missing] = 0
    zero_count = row_count - np.bincount(numbers.indices, minlength=width)
    count = row_count - np.bincount(numbers.indices[is_missing], minlength=width)
    sums = np.bincount(numbers.indices, deviations, width) - zero_count * origin
    squares = np.bincount(numbers.indices, deviations**2, width) + zero_count * origin**2
    return _center_sums(origin, count.astype(float), sums, squares)
