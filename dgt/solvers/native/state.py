"""The state of one dual problem. See the package for the notation, and `sums` for the error terms."""

from typing import NamedTuple

import numpy as np

from dgt.kernels.packing import PackedColumns, pack_columns, pad_width
from dgt.runtime.compilation import compile_cached, compile_fastmath
from dgt.solvers.native.kernel_matrix import KernelMatrix

UNCACHED = -1  # the cache slot of a column whose row is not in the cache

# The mutable scalars of a solve.
PROGRESS = np.dtype(
    [
        ("bias", np.float64),
        ("gap", np.float64),
        ("max_increasing", np.float64),  # these two gradients determine the gap
        ("min_decreasing", np.float64),
        ("update_error", np.float64),  # of the sums, from the float32 updates since the checkpoint
        ("best_gap", np.float64),
        ("objective", np.float64),
        ("best_objective", np.float64),
        ("stalled_rounds", np.int64),  # since the gap or the objective last improved
        ("iteration_count", np.int64),
        ("final_smo_steps", np.int64),  # at this C, since the gap fell below `FINAL_GAP`
        ("free_count", np.int64),
        ("bounded_count", np.int64),  # of the variables that equal their non-zero bound
        ("nanoseconds", np.float64),  # estimated from operation counts, so that results are reproducible
        ("cached_count", np.int64),
        ("factor_size", np.int64),  # these three describe the Cholesky factor that Newton steps reuse
        ("factor_capacity", np.int64),
        ("factor_ridge", np.float64),
        ("uses_newton", np.bool_),
        ("uses_float64_blocks", np.bool_),  # in SMO
        ("needs_refresh", np.bool_),  # some column `is_stale`
        ("is_subproblem", np.bool_),  # its sums include variables that it does not have
    ],
    align=True,
)


class Workspace(NamedTuple):
    """Storage that consecutive problems reuse. Pages that are never written occupy no memory."""

    queue: np.ndarray  # of `parallel`
    smo_block: np.ndarray  # float32
    newton_matrices: np.ndarray  # a float64 view of `smo_block`
    cache: np.ndarray


class ProblemState(NamedTuple):
    """Variables that have the same row share one column of the kernel matrix."""

    # For each variable:
    rows: np.ndarray
    column_indices: np.ndarray
    linear_term: np.ndarray
    bounds: np.ndarray
    errors: np.ndarray
    u: np.ndarray
    checkpoint_u: np.ndarray
    gradient: np.ndarray
    # For each column:
    columns: PackedColumns
    sums: np.ndarray
    checkpoint_sums: np.ndarray
    checkpoint_errors: np.ndarray  # 0 where `checkpoint_sums` was computed in float64
    is_stale: np.ndarray  # whether the sum awaits `refresh_sums`
    cache_slots: np.ndarray  # the row of `cache`. No row is evicted: support vectors are found early.
    cache: np.ndarray
    factor_variables: np.ndarray  # the variable of each row of the Cholesky factor
    progress: np.ndarray  # one `PROGRESS` record


@compile_cached
def take_values(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `values[indices]`, which Numba is slow to compile."""
    result = np.empty(len(indices), values.dtype)
    for position in range(len(indices)):
        result[position] = values[np.uint64(indices[position])]
    return result


@compile_cached
def create_state(
    matrix: KernelMatrix,
    cache_storage: np.ndarray,
    rows: np.ndarray,
    linear_term: np.ndarray,
    bounds: np.ndarray,
    u: np.ndarray,
) -> ProblemState:
    """Return the state at `u`. If the second half of `rows` repeats the first, the halves share columns."""
    size = len(rows)
    is_repeated = size % 2 == 0
    for index in range(size // 2):
        is_repeated &= rows[index] == rows[size // 2 + index]
    column_count = size // 2 if is_repeated else size
    column_indices, cache_slots = np.empty(size, np.int64), np.empty(column_count, np.int64)
    progress = np.zeros(1, PROGRESS)
    for index in range(size):
        column_indices[index] = index if index < column_count else index - column_count
        cache_slots[column_indices[index]] = UNCACHED
        progress[0]["needs_refresh"] |= u[index] != 0
    is_stale = np.empty(column_count, np.bool_)
    for column in range(column_count):
        is_stale[column] = progress[0]["needs_refresh"]
    width = pad_width(column_count)
    capacity = min(column_count, len(cache_storage) // width)
    return ProblemState(
        rows=rows,
        column_indices=column_indices,
        linear_term=linear_term,
        bounds=bounds,
        errors=take_values(matrix.errors, rows),
        u=u,
        checkpoint_u=np.zeros(size),
        gradient=np.empty(size),
        columns=pack_columns(matrix.float32_rows, rows[:column_count]),
        sums=np.zeros(width),
        checkpoint_sums=np.zeros(width),
        checkpoint_errors=np.zeros(column_count),
        is_stale=is_stale,
        cache_slots=cache_slots,
        cache=cache_storage[: capacity * width].reshape((capacity, width)),
        factor_variables=np.empty(size, np.int64),
        progress=progress,
    )


def create_subproblem(matrix: KernelMatrix, state: ProblemState, variables: np.ndarray) -> ProblemState:
    """Return the problem in `variables` alone, with the other variables of `state` held constant."""
    arrays = (array.take(variables) for array in (state.rows, state.linear_term, state.bounds, state.u))
    subproblem: ProblemState = create_state(matrix, np.empty(0, np.float32), *arrays)
    subproblem.checkpoint_u[:] = subproblem.u
    sums = state.sums.take(state.column_indices.take(variables))
    subproblem.sums[subproblem.column_indices] = subproblem.checkpoint_sums[subproblem.column_indices] = sums
    subproblem.is_stale[:] = subproblem.progress["needs_refresh"] = False
    subproblem.progress["is_subproblem"] = True
    return subproblem


@compile_fastmath
def scale_values(source: np.ndarray, factor: float, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = factor * source[index]
