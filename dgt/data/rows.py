"""Encoded rows are an array or, for wide data that is mostly zeros, a SciPy CSR array of float64."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Rows: TypeAlias = Any  # naming SciPy's type would import it


def is_sparse(X: Rows) -> bool:
    return hasattr(X, "tocsr")


def as_dense(X: Rows) -> np.ndarray:
    return np.asarray(X.toarray() if is_sparse(X) else X, dtype=np.float64)


def as_sparse(X: Rows) -> Rows:
    """Return `X` as a float64 CSR array in canonical format, which the kernels require."""
    from scipy.sparse import csr_array

    X = csr_array(X, dtype=np.float64)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def stack_rows(blocks: Sequence[Rows]) -> Rows:
    if not is_sparse(blocks[0]):
        return np.concatenate(blocks)
    from scipy.sparse import vstack

    return vstack(blocks, format="csr")


def get_stored_values(X: Rows) -> np.ndarray:
    return np.asarray(X.data if is_sparse(X) else X)


def count_values_per_row(X: Rows) -> int:
    return int(1 + X.size // max(1, X.shape[0]) if is_sparse(X) else X.shape[1])


def has_distinct_rows(X: Rows) -> bool:
    """Return whether any two rows of `X` differ."""
    if is_sparse(X):
        return bool((X[1:] != X[:-1]).nnz)
    return not all(np.array_equal(row, X[0]) for row in X)
