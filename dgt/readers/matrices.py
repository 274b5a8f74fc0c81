"""Numeric arrays and sparse matrices as tables."""

from typing import Any

import numpy as np

from dgt.data.limits import MAX_COLUMNS, MAX_MAGNITUDE, check_width
from dgt.data.rows import as_sparse, get_stored_values, is_sparse
from dgt.data.schema import Schema
from dgt.data.table import Table
from dgt.runtime.errors import DgtError


def is_numeric(X: Any) -> bool:
    """Return True for a numeric array or sparse matrix, and False for a data frame or an array with text."""
    if hasattr(X, "columns"):
        return False
    return (X if is_sparse(X) else np.asarray(X)).dtype.kind in "biuf"


def make_numeric_table(X: Any, schema: Schema | None = None) -> Table:
    """Return the numeric array or sparse matrix `X` as a table, with the sparse indices of `schema`."""
    numbers = _validate_numbers(X)
    width = numbers.shape[1]
    if schema is None or schema.index_range is None:
        return Table.from_numbers(numbers, list(map(str, range(1, width + 1))))
    first, stop = schema.index_range
    if width != stop - first:
        raise DgtError(f"X has {width} columns; the model requires {stop - first}")
    if schema.used_indices:
        numbers = numbers[:, np.array(schema.used_indices) - first]
    return Table.from_numbers(numbers, schema.index_names)


def infer_sparse_schema(X: Any) -> Schema | None:
    """Return a schema that omits the empty columns of `X` if it is sparse, very wide and mostly unused."""
    if not is_sparse(X) or X.ndim != 2 or X.shape[1] <= MAX_COLUMNS:
        return None
    used_indices = select_used_indices(np.unique(X.tocsr().indices) + 1, X.shape[1], MAX_COLUMNS)
    if not used_indices:
        return None
    return Schema(["label"], False, [], "label", index_range=(1, X.shape[1] + 1), used_indices=used_indices)


def select_used_indices(indices: np.ndarray, width: int, min_width: int) -> tuple[int, ...] | None:
    """Return the distinct `indices` sorted, if they are under half of a `width` above `min_width`."""
    return tuple(np.sort(indices).tolist()) if width > max(min_width, 2 * len(indices)) else None


def is_out_of_range(values: np.ndarray) -> bool:
    maximum, minimum = np.fmax.reduce(values, None, initial=0), np.fmin.reduce(values, None, initial=0)
    return bool(max(maximum, -minimum) > MAX_MAGNITUDE)


def _validate_numbers(X: Any) -> Any:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    numbers = as_sparse(X) if is_sparse(X) else np.asarray(X, dtype=np.float64)
    if numbers.ndim != 2 or 0 in numbers.shape:
        raise DgtError(f"expected X of shape (n_samples, n_features), both at least 1; got {numbers.shape}")
    check_width(numbers.shape[1], "X", is_sparse(X))
    if is_out_of_range(get_stored_values(numbers)):
        raise DgtError(f"X contains an infinite value, or one whose magnitude exceeds {MAX_MAGNITUDE:g}")
    return numbers
