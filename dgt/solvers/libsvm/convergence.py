"""The KKT gap of LibSVM's solutions, which detects a fit that stopped at LibSVM's iteration limit.

LibSVM does not return that status. It stops early exactly when the gap, on kernel values rounded to float32,
is still at least `tol`. See the package for the notation.
"""

import numpy as np

from dgt.kernels.blocks import compute_kernel_block
from dgt.kernels.definitions import Kernel
from dgt.kernels.packing import PackedColumns, pack_columns
from dgt.kernels.preparation import PreparedRows
from dgt.runtime.resources import Resources

BLOCK_WIDTH = 128


def is_within_tolerance(gaps: np.ndarray, tol: float, coef_sums: np.ndarray) -> np.ndarray:
    """Return whether each of `gaps` is below `tol`, allowing for float64 rounding in LibSVM's gradient."""
    return np.asarray(gaps < tol * (1 + 1e-6) + 2.0**-48 * coef_sums)


def compute_gaps(
    prepared: PreparedRows,
    kernel: Kernel,
    rows: np.ndarray,
    signed_bounds: np.ndarray,
    coef: np.ndarray,
    resources: Resources,
    relative_error: float = 0.0,
) -> np.ndarray:
    """Return the KKT gap of each row of `coef`, a solution for `rows` with the bounds s * C * w.

    With `relative_error`, return the smallest gap that is possible if LibSVM's float64 kernel values differ
    from ours by that much, and some therefore round to another float32 value.
    """
    support = np.flatnonzero(coef.any(axis=0))
    vectors, weights = rows[support], coef[:, support]

    def sum_columns(start: int) -> np.ndarray:
        resources.check_cancelled()
        columns = pack_columns(prepared, rows[start : start + BLOCK_WIDTH])
        if not relative_error:
            sums = weights @ compute_block(prepared, kernel, vectors, columns, np.float32)
            return np.stack([sums, sums])
        block = compute_block(prepared, kernel, vectors, columns, np.float64)
        low, high = ((block * (1 + sign * relative_error)).astype(np.float32) for sign in (-1, 1))
        sums, differences = weights @ low, high - low
        return np.stack(
            [sums + np.maximum(weights, 0) @ differences, sums + np.minimum(weights, 0) @ differences]
        )

    sums = np.concatenate(resources.map(sum_columns, range(0, len(rows), BLOCK_WIDTH)), axis=2)
    min_gradient, max_gradient = np.sign(signed_bounds) - sums
    top = min_gradient.max(axis=1, where=coef < np.maximum(signed_bounds, 0), initial=-np.inf)
    bottom = max_gradient.min(axis=1, where=coef > np.minimum(signed_bounds, 0), initial=np.inf)
    return np.asarray(np.maximum(top - bottom, 0))


def compute_block(
    prepared: PreparedRows, kernel: Kernel, rows: np.ndarray, columns: PackedColumns, dtype: type
) -> np.ndarray:
    """Return `K[rows, columns]`, computed in float64 and rounded to `dtype`."""
    block: np.ndarray = np.empty((len(rows), len(columns.row_terms)), dtype)
    compute_kernel_block(prepared, rows, columns, 0, block.shape[1], kernel.function, block)
    return block[:, : len(columns.rows)]
