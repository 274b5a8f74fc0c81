"""Sequential minimal optimisation (SMO) of the dual problem, restricted to a working set.

Each step minimises C / 2 * u'Ku - linear_term'u along u_i += step, u_j -= step. It takes the i with the
largest `gradient`, and the j with the largest decrease of the objective (Fan, Chen and Lin, "Working Set
Selection Using Second Order Information for Training Support Vector Machines", 2005). `block` is the shifted
kernel matrix of the working set. The loops are in float32 and have no branches.
"""

import numpy as np
from numba import types

from dgt.kernels.packing import pack_columns, pad_width
from dgt.kernels.simd import get_float_bits
from dgt.runtime.compilation import compile_cached, compile_fastmath, compile_when_called
from dgt.solvers.native.kernel_matrix import (
    GATHER_TASK_HEIGHT,
    KernelMatrix,
    compute_rows,
    gather_cached_rows,
    get_task_height,
)
from dgt.solvers.native.linking import link_lazily
from dgt.solvers.native.parallel import count_tasks
from dgt.solvers.native.state import ProblemState, Workspace, take_values
from dgt.solvers.native.sums import cache_rows

INDEX_MASK = 2**14 - 1
MAX_SMO_SIZE = INDEX_MASK + 1
MASK_PENALTY = np.float32(1e30)  # excludes a variable from an argmax
MIN_CURVATURE = np.float32(1e-13)
# The rows of the array of float32 vectors that the steps read.
GRADIENT, INCREASE_PENALTY, DECREASE_PENALTY, HALF_DIAGONAL = range(4)


@compile_when_called
def can_cache_full_matrix(matrix: KernelMatrix, state: ProblemState) -> bool:
    """Return True if the cache can be the block of all variables, and is inexpensive to recompute."""
    fits_cache = len(state.cache) == len(state.u) <= MAX_SMO_SIZE
    return fits_cache and (matrix.requires_float64 or matrix.nanoseconds < 4)


@link_lazily(types.int64)
@compile_cached
def run_smo(
    workspace: Workspace,
    matrix: KernelMatrix,
    state: ProblemState,
    working_set: np.ndarray,
    u: np.ndarray,
    C: float,
    target_gap: float,
    max_steps: int,
) -> int:
    """Improve `u`, the values of `working_set`, to `target_gap` or for `max_steps`. Return the step count."""
    queue, progress = workspace.queue, state.progress[0]
    size, width = len(working_set), pad_width(len(working_set))
    rows, prepared = take_values(state.rows, working_set), matrix.float32_rows
    progress["factor_size"] = 0  # the block overwrites the Cholesky factor
    uses_float64 = matrix.requires_float64 or progress["uses_float64_blocks"]

    if size == len(state.u) and can_cache_full_matrix(matrix, state):
        block, is_filled = state.cache, _reset_cache_order(state)
    else:
        block, is_filled = workspace.smo_block[: size * width].reshape((size, width)), False
        if len(state.cache) and not uses_float64:
            cache_rows(queue, matrix, state, working_set)
            columns = take_values(state.column_indices, working_set)
            slots, is_filled = take_values(state.cache_slots, columns), True
            for position in range(size):
                is_filled &= slots[position] >= 0
            if is_filled:
                gather_cached_rows(
                    queue, count_tasks(size, GATHER_TASK_HEIGHT), state.cache, slots, columns, block
                )
    if not is_filled:
        task_count, function = count_tasks(size, get_task_height(prepared)), matrix.function
        if uses_float64:
            exact = matrix.float64_rows
            compute_rows(queue, task_count, exact, rows, pack_columns(exact, rows), width, function, block)
        else:
            compute_rows(
                queue, task_count, prepared, rows, pack_columns(prepared, rows), width, function, block
            )

    bounds, vectors = take_values(state.bounds, working_set), np.empty((4, width), np.float32)
    first = _initialize_vectors(state, working_set, matrix.diagonal, u, bounds, vectors)
    target_bits, has_diagonal = get_float_bits(np.float32(target_gap)), len(matrix.diagonal) > 0
    return _take_steps(block, vectors, has_diagonal, u, bounds, C, first, target_bits, max_steps)


@compile_fastmath
def _reset_cache_order(state: ProblemState) -> bool:
    """Assign each column the cache slot of its own index. Return True if all already had that slot."""
    is_ordered = True
    for column in range(len(state.cache_slots)):
        is_ordered &= state.cache_slots[column] == column
        state.cache_slots[column] = column
    state.progress[0]["cached_count"] = len(state.cache_slots)
    return is_ordered


@compile_fastmath
def _update_penalties(u: np.ndarray, bounds: np.ndarray, index: int, vectors: np.ndarray) -> None:
    vectors[INCREASE_PENALTY, index] = 0 if u[index] < max(bounds[index], 0.0) else MASK_PENALTY
    vectors[DECREASE_PENALTY, index] = 0 if u[index] > min(bounds[index], 0.0) else MASK_PENALTY


@compile_fastmath
def _initialize_vectors(
    state: ProblemState,
    working_set: np.ndarray,
    diagonal: np.ndarray,
    u: np.ndarray,
    bounds: np.ndarray,
    vectors: np.ndarray,
) -> int:
    """Fill `vectors`, and return the position of the largest gradient whose variable can increase."""
    first, top = np.int64(0), -np.inf
    for index in range(len(u), vectors.shape[1]):
        vectors[GRADIENT, index] = vectors[HALF_DIAGONAL, index] = 0
        vectors[INCREASE_PENALTY, index] = vectors[DECREASE_PENALTY, index] = MASK_PENALTY
    for index in range(len(u)):
        variable = working_set[index]
        # Subtracting the bias preserves small differences in float32.
        vectors[GRADIENT, index] = state.gradient[variable] - state.progress[0]["bias"]
        vectors[HALF_DIAGONAL, index] = diagonal[state.rows[variable]] / 2 if len(diagonal) else 0.0
        _update_penalties(u, bounds, index, vectors)
        if not vectors[INCREASE_PENALTY, index] and vectors[GRADIENT, index] > top:
            first, top = np.int64(index), vectors[GRADIENT, index]
    return int(first)


@compile_fastmath
def _clip_below(value: np.float32, minimum: np.float32) -> np.float32:
    return value if value > minimum else minimum


@compile_fastmath
def _pack_index(value: np.float32, index: int) -> np.int32:
    """Return the bits of `value` with `index` in the lowest, so that an integer maximum is an argmax."""
    return np.int32(get_float_bits(value) & np.int32(~INDEX_MASK) | np.int32(index))


@compile_fastmath
def _take_steps(
    block: np.ndarray,
    vectors: np.ndarray,
    has_diagonal: bool,
    u: np.ndarray,
    bounds: np.ndarray,
    C: float,
    i: int,
    target_bits: int,
    max_steps: int,
) -> int:
    gradient, half_diagonal = vectors[GRADIENT], vectors[HALF_DIAGONAL]
    increase_penalty, decrease_penalty = vectors[INCREASE_PENALTY], vectors[DECREASE_PENALTY]
    zero = np.float32(0)
    for step_count in range(max_steps):
        row_i, top, half_diagonal_i = block[i], gradient[i] - increase_penalty[i], half_diagonal[i]
        best, gap_bits = np.int32(0), np.int32(0)
        if has_diagonal:
            for index in range(len(gradient)):
                difference = _clip_below(top - gradient[index] - decrease_penalty[index], zero)
                curvature = _clip_below(half_diagonal_i + half_diagonal[index] - row_i[index], MIN_CURVATURE)
                best = max(best, _pack_index(difference * difference / curvature, index))
                gap_bits = max(gap_bits, get_float_bits(difference))
        else:  # half of K_ii + K_jj - 2 K_ij is then -row_i
            for index in range(len(gradient)):
                difference = _clip_below(top - gradient[index] - decrease_penalty[index], zero)
                best = max(best, _pack_index(difference * difference / (MIN_CURVATURE - row_i[index]), index))
                gap_bits = max(gap_bits, get_float_bits(difference))
        j = best & INDEX_MASK
        # The last two conditions hold if all gains underflow.
        if gap_bits < target_bits or j >= len(u) or decrease_penalty[j]:
            return step_count
        row_j = block[j]

        upper, lower = max(bounds[i], 0.0), min(bounds[j], 0.0)
        slack_i, slack_j = upper - u[i], u[j] - lower
        curvature = max(half_diagonal_i + half_diagonal[j] - row_i[j], MIN_CURVATURE)
        step = min((top - gradient[j]) / (2 * C * curvature), slack_i, slack_j)
        u[i] = upper if step >= slack_i * (1 - 1e-12) else u[i] + step
        u[j] = lower if step >= slack_j * (1 - 1e-12) else u[j] - step
        _update_penalties(u, bounds, i, vectors)
        _update_penalties(u, bounds, j, vectors)

        # Relative to variable j, which can now increase, the maximum is non-negative and as small as the gap.
        change = np.float32(C * step)
        origin = gradient[j] - change * (row_i[j] - row_j[j])
        best = np.int32(j)
        for index in range(len(gradient)):
            gradient[index] -= change * (row_i[index] - row_j[index])
            best = max(best, _pack_index(gradient[index] - increase_penalty[index] - origin, index))
        i = int(best & INDEX_MASK)
        if i >= len(u):  # a gradient overflowed float32
            return step_count + 1
    return max_steps
