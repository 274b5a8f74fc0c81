"""Conversion of a table to the matrix that a kernel receives: imputation, one-hot encoding and scaling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dgt.data.limits import check_width
from dgt.data.moments import Moments
from dgt.data.rows import Rows, as_dense, as_sparse
from dgt.data.table import Table, iterate_block_slices
from dgt.runtime.errors import DgtError, make_unknown_name_error
from dgt.runtime.memory import require_memory

SCALES = ("standard", "none", "simplex")
MISSING_LEVEL = ""
MIN_SPARSE_COLUMNS = 256
MIN_SPARSE_ONE_HOT_COLUMNS = 512  # below this width, dense matrix products are faster
MAX_SPARSE_DENSITY = 0.1
ROUNDING_ULPS = 16  # a standard deviation of up to this many units in the last place is rounding error
_MIN_CHECKED_BYTES = 2**27
_MAX_RESIDUE = 1e-12


@dataclass(frozen=True, eq=False)
class Encoder:
    """The encoded columns are the numeric columns, each category's sorted levels, and the indicators."""

    scale: str
    number_names: Sequence[str]
    category_names: Sequence[str]
    levels: Sequence[Sequence[str]]
    imputation_values: np.ndarray  # for each numeric column
    mean: np.ndarray  # for each encoded column
    standard_deviation: np.ndarray  # infinite if a column is empty or varies only by rounding: it becomes 0
    is_sparse: bool = False  # then only dense numeric columns are centred, which changes no distance
    indicator_indices: Sequence[int] = ()  # numeric columns with an indicator: 1 where missing, else 0

    @classmethod
    def fit(
        cls, table: Table, scale: str = "standard", allow_sparse: bool = False, marks_missing: bool = False
    ) -> "Encoder":
        """Return an encoder whose levels and statistics come from the rows of `table` alone.

        `marks_missing` adds an indicator for each numeric column of a dense table that has missing values.
        """
        if scale not in SCALES:
            raise make_unknown_name_error("scale", scale, SCALES)
        if not len(table):
            raise DgtError("cannot fit an encoder to a table of 0 rows")
        levels, level_fractions = [], []
        for codes, table_levels in zip(table.codes.T, table.levels, strict=True):
            counts = np.bincount(codes + 1, minlength=len(table_levels) + 1)
            pairs = zip([MISSING_LEVEL, *table_levels], counts, strict=True)
            observed = sorted((level, count) for level, count in pairs if count)
            levels.append([level for level, _ in observed])
            level_fractions += [count / len(table) for _, count in observed]
        width = len(table.number_names) + len(level_fractions)
        is_sparse = allow_sparse and _has_sparse_encoding(table, scale, width)
        stage = "as the dense rows that this method needs" if table.is_sparse else "after one-hot encoding"
        check_width(width, f"{stage}, the data", is_sparse)

        medians = compute_medians(table)
        mean, deviation = np.zeros(width), np.ones(width)
        if scale == "standard":
            moments = Moments.from_numbers(table.numbers).impute_missing(medians)
            fractions = np.array(level_fractions)
            mean = np.concatenate([moments.mean, fractions])
            deviation = np.sqrt(np.concatenate([moments.variance, fractions * (1 - fractions)]))
            deviation[_find_rounding_columns(table, moments.mean, deviation[: len(medians)])] = np.inf
            deviation[_find_empty_columns(table, deviation[: len(medians)])] = np.inf
            deviation[deviation == 0] = 1
        if is_sparse:
            mean[0 if table.is_sparse else len(medians) :] = 0
        names = table.number_names, table.category_names
        marked = []
        if marks_missing and not table.is_sparse:
            marked = np.flatnonzero(np.isnan(table.numbers).any(axis=0)).tolist()
            mean, deviation = np.append(mean, [0] * len(marked)), np.append(deviation, [1] * len(marked))
        return cls(scale, *names, levels, medians, mean, deviation, is_sparse, marked)

    @property
    def indicator_names(self) -> list[str]:
        return [f"{self.number_names[index]} is missing" for index in self.indicator_indices]

    @cached_property
    def names(self) -> list[str]:
        """The name of each encoded column."""
        categories = zip(self.category_names, self.levels, strict=True)
        level_names = (f"{name}={level}" for name, levels in categories for level in levels)
        return [*self.number_names, *level_names, *self.indicator_names]

    def transform_blocks(self, table: Table, min_width: int = 0) -> Iterator[Rows]:
        """Yield `transform` of `table` in blocks, sized as if a row had at least `min_width` values."""
        width = max(min_width, table.stored_width if self.is_sparse else len(self.mean))
        return (self.transform(table.select_rows(rows)) for rows in iterate_block_slices(len(table), width))

    def transform(self, table: Table) -> Rows:
        """Return a new float64 matrix, C-ordered or sparse. An unseen level sets no one-hot column."""
        if self.is_sparse and self.category_names:
            return self._encode_sparse_one_hot(table)
        if self.is_sparse:
            X = as_sparse(table.numbers).copy()
            imputed = np.where(np.isnan(X.data), self.imputation_values[X.indices], X.data)
            X.data = imputed / self.standard_deviation[X.indices]
            return X
        shape = (len(table), len(self.mean))
        if 8 * shape[0] * shape[1] > _MIN_CHECKED_BYTES:
            require_memory(8 * shape[0] * shape[1], f"encoding {shape[0]:,} rows of {shape[1]:,} columns")
        encoded = np.empty(shape)
        self._write_numbers(table, encoded[:, : len(self.number_names)])
        self._write_categories(table, encoded)
        if indices := list(self.indicator_indices):
            encoded[:, -len(indices) :] = np.isnan(as_dense(table.numbers[:, indices]))
        if self.scale == "simplex":
            self._normalize_rows(encoded)
        return encoded

    def map_level_codes(self, table: Table, column_index: int) -> np.ndarray:
        """Return the level index, or -1, for each code of `table`. The last entry is for MISSING."""
        indices = {level: index for index, level in enumerate(self.levels[column_index])}
        return np.array([indices.get(level, -1) for level in [*table.levels[column_index], MISSING_LEVEL]])

    def _encode_sparse_one_hot(self, table: Table) -> Rows:
        from scipy.sparse import csr_array, hstack

        start = number_count = len(self.number_names)
        values = np.empty((len(table), table.feature_count))
        columns = np.empty(values.shape, np.int32)  # -1 for an unseen level
        self._write_numbers(table, values[:, :number_count])
        columns[:, :number_count] = np.arange(number_count)
        for index, levels in enumerate(self.levels):
            level_indices = self.map_level_codes(table, index)[table.codes[:, index]]
            columns[:, number_count + index] = np.where(level_indices >= 0, start + level_indices, -1)
            start += len(levels)
        values[:, number_count:] = 1 / self.standard_deviation[columns[:, number_count:]]
        is_stored = (columns >= 0) & (values != 0)
        row_starts = np.append(0, np.cumsum(is_stored.sum(axis=1)))
        index_dtype = np.int32 if row_starts[-1] < 2**31 else np.int64
        X = csr_array(
            (values[is_stored], columns[is_stored], row_starts.astype(index_dtype)),
            shape=(len(table), start),
        )
        indicators = csr_array(np.isnan(table.numbers[:, list(self.indicator_indices)]), dtype=np.float64)
        return hstack([X, indicators], format="csr") if self.indicator_indices else X

    def _write_numbers(self, table: Table, out: np.ndarray) -> None:
        mean, deviation = self.mean[: out.shape[1]], self.standard_deviation[: out.shape[1]]
        if table.is_sparse:
            stored = table.numbers.tocoo()
            values = np.where(np.isnan(stored.data), self.imputation_values[stored.col], stored.data)
            out[:] = (0 - mean) / deviation
            out[stored.row, stored.col] = (values - mean[stored.col]) / deviation[stored.col]
            return
        np.subtract(table.numbers, mean, out=out)
        if self.scale == "standard":
            out /= deviation
        if np.isnan(np.einsum("ij->", out)):
            np.copyto(out, (self.imputation_values - mean) / deviation, where=np.isnan(out))

    def _write_categories(self, table: Table, encoded: np.ndarray) -> None:
        start = len(self.number_names)
        encoded[:, start:] = ((0 - self.mean) / self.standard_deviation)[start:]
        scaled_ones = (1 - self.mean) / self.standard_deviation
        for index, levels in enumerate(self.levels):
            level_indices = self.map_level_codes(table, index)[table.codes[:, index]]
            rows = np.flatnonzero(level_indices >= 0)
            columns = start + level_indices[rows]
            encoded.ravel()[rows * encoded.shape[1] + columns] = scaled_ones[columns]
            start += len(levels)

    def _normalize_rows(self, encoded: np.ndarray) -> None:
        negative = np.flatnonzero(encoded.min(axis=0, initial=0) < 0)
        if len(negative):
            raise DgtError(
                f"column {self.names[negative[0]]!r} has negative values, so its rows cannot be normalized "
                "to the probability vectors that the sentropic kernel requires"
            )
        encoded[~encoded.any(axis=1)] = 1
        encoded /= encoded.sum(axis=1, keepdims=True)


def _find_rounding_columns(table: Table, mean: np.ndarray, deviation: np.ndarray) -> list[int]:
    """Return the indices of the numeric columns that vary, but only by floating-point rounding error."""
    float32_error = ROUNDING_ULPS * np.finfo(np.float32).eps * np.abs(mean)
    indices = []
    for index in np.flatnonzero((deviation > 0) & (deviation <= np.maximum(float32_error, _MAX_RESIDUE))):
        values = as_dense(table.numbers[:, [index]]).ravel()
        values = values[~np.isnan(values)]
        is_float32 = np.abs(values).max() < 1e38 and (values.astype(np.float32) == values).all()
        # A sum that should be 0 leaves a residue with few significant bits; a tiny measurement has many.
        is_residue = deviation[index] <= _MAX_RESIDUE and not (np.frexp(values)[0] * 2**12 % 1).any()
        dtype = np.float32 if is_float32 and (values % 1).any() else np.float64
        if is_residue or deviation[index] <= ROUNDING_ULPS * np.finfo(dtype).eps * abs(mean[index]):
            indices.append(int(index))
    return indices


def _find_empty_columns(table: Table, deviation: np.ndarray) -> np.ndarray:
    """Return the indices of the dense numeric columns that have only missing values."""
    candidates = np.flatnonzero((deviation == 0) & (not table.is_sparse and np.isnan(table.numbers[0])))
    return np.asarray(candidates[np.isnan(as_dense(table.numbers[:, candidates])).all(axis=0)])


def _has_sparse_encoding(table: Table, scale: str, width: int) -> bool:
    has_many_levels = width >= max(MIN_SPARSE_ONE_HOT_COLUMNS, table.feature_count / MAX_SPARSE_DENSITY)
    return should_stay_sparse(table, scale) or (has_many_levels and scale != "simplex")


def estimate_row_width(table: Table, scale: str) -> int:
    """Return the number of values that an encoded row of `table` stores if it may be sparse."""
    is_sparse = table.is_sparse or _has_sparse_encoding(table, scale, table.encoded_width)
    return table.stored_width if is_sparse else table.encoded_width


def should_stay_sparse(table: Table, scale: str) -> bool:
    has_low_density = table.is_sparse and table.stored_width <= MAX_SPARSE_DENSITY * table.feature_count
    return has_low_density and table.feature_count >= MIN_SPARSE_COLUMNS and scale != "simplex"


def compute_medians(table: Table) -> np.ndarray:
    """Return the median of each numeric column's present values, or 0 for a column that has none."""
    row_count, width = table.numbers.shape
    medians = np.zeros(width)
    if table.is_sparse:
        columns = table.numbers.tocsc()
        for index in np.flatnonzero(2 * np.diff(columns.indptr) >= row_count):  # other medians are 0
            values = columns.data[columns.indptr[index] : columns.indptr[index + 1]]
            medians[index] = _compute_row_medians(np.pad(values, (0, row_count - len(values)))[None])[0]
        return medians
    step = max(8, 2**18 // row_count)
    for start in range(0, width, step):
        medians[start : start + step] = _compute_row_medians(table.numbers[:, start : start + step].T.copy())
    return medians


def _compute_row_medians(values: np.ndarray) -> np.ndarray:
    values.sort(axis=1)  # vectorised, so faster than np.median's partition; NaN sorts last
    has_missing = np.isnan(values[:, -1]).any()
    count = values.shape[1] - np.isnan(values).sum(axis=1) if has_missing else values.shape[1]
    rows = np.arange(len(values))
    return np.nan_to_num((values[rows, (count - 1) // 2] + values[rows, count // 2]) / 2)
