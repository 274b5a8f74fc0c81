"""An active-set Newton step on a working set, for large C, where SMO needs millions of steps.

The step minimises C / 2 * d'(K + ridge * I)d - gradient'd subject to sum(d) = 0. It moves `u` along that
direction, fixes each variable that reaches a bound, and continues to the minimum of the remaining face
(Nocedal and Wright, "Numerical Optimization", 2006, section 16.5). The ridge is a proximal term, so it does
not change the optimum.

Each constraint subtracts a rank-one term, the outer product of a `corrections` row, from the inverse of
K + ridge * I, so one Cholesky factor serves the whole step. Later steps, also at larger C, update it:
they delete the variables that left the working set, and append the new ones.
"""

import numpy as np
from numba import types

from dgt.kernels.definitions import KernelFunction
from dgt.kernels.packing import PADDING, pack_columns, pad_width
from dgt.runtime.compilation import compile_cached, compile_fastmath, compile_when_called
from dgt.solvers.native.cholesky import delete_from_factor, extend_factor, solve_with_factor
from dgt.solvers.native.kernel_matrix import KernelMatrix, compute_rows, get_task_height
from dgt.solvers.native.linking import link_lazily
from dgt.solvers.native.parallel import count_tasks, parallelize
from dgt.solvers.native.state import ProblemState, Workspace, take_values

ROW_PADDING = 8  # avoids a row stride that maps a column to few cache sets
UNSOLVED, FIXED = -1, -2  # the values of `slots` that are not rows of `inverse_columns`
CORRECTION_TASK_WIDTH = 256
MIN_UPDATED_SIZE = 256  # a smaller factor is recomputed, with the ridge that suits the current gap
MIN_BLOCKED_COUNT = 16  # fewer blocked variables are faster to constrain than to delete


@compile_when_called
def get_max_newton_size(workspace: Workspace) -> int:
    """Return the size of the largest working set whose three matrices fit `workspace`."""
    return (int(np.sqrt(len(workspace.newton_matrices) / 3)) - ROW_PADDING // 2) // PADDING * PADDING


@link_lazily(types.boolean)
@compile_cached
def take_newton_step(
    workspace: Workspace,
    matrix: KernelMatrix,
    state: ProblemState,
    working_set: np.ndarray,
    u: np.ndarray,
    C: float,
    tol: float,
) -> bool:
    """Improve `u`, the values of `working_set`. Return False if their kernel matrix is indefinite."""
    queue, progress, max_size = workspace.queue, state.progress[0], get_max_newton_size(workspace)
    # The ridge limits steps along directions of low curvature, and leaves a gap of at most C * ridge.
    is_updatable = (
        len(working_set) >= MIN_UPDATED_SIZE and progress["gap"] < 20 and progress["stalled_rounds"] < 3
    )
    if not (
        is_updatable
        and len(working_set) <= progress["factor_capacity"]
        and C * progress["factor_ridge"] < 40 * tol
    ):
        progress["factor_size"] = 0
    if not progress["factor_size"]:
        progress["factor_capacity"] = min(pad_width(len(working_set) * (2 if is_updatable else 1)), max_size)
        progress["factor_ridge"] = min(progress["gap"] / 20, 2 * tol if is_updatable else np.inf) / C
    capacity, stride = progress["factor_capacity"], progress["factor_capacity"] + ROW_PADDING
    matrices = workspace.newton_matrices[: 3 * capacity * stride].reshape((3, capacity, stride))
    factor, corrections = matrices[0], matrices[2]

    # Each variable's position in `working_set`, or -1 if it is to be deleted from the factor.
    positions, indices = np.empty(len(state.u), np.int64), np.empty((2, capacity), np.int64)
    _index_working_set(working_set, positions)
    _delete_variables(queue, state.progress, state.factor_variables, positions, matrices, indices)
    old_size, size = progress["factor_size"], len(working_set)
    _append_variables(state.factor_variables, old_size, working_set, u, state.bounds, positions)

    prepared = matrix.float64_rows
    rows = take_values(state.rows, state.factor_variables[:size])
    function = matrix.function
    if not len(matrix.diagonal):  # K is definite, but its shifted values are not
        function = KernelFunction(function.form, function.scale, 0.0, function.degree)
    task_count = count_tasks(size - old_size, get_task_height(prepared))
    columns = pack_columns(prepared, rows)
    compute_rows(queue, task_count, prepared, rows[old_size:], columns, old_size, function, factor[old_size:])
    for index in range(old_size, size):
        factor[index, index] += progress["factor_ridge"] + 1e-14 * size * abs(factor[index, index])
    progress["factor_size"] = size * extend_factor(queue, factor, old_size, size)
    if not progress["factor_size"]:
        return False

    while True:
        size = progress["factor_size"]
        variables, slots, direction = state.factor_variables[:size], np.empty(size, np.int64), np.empty(size)
        values, bounds = take_values(state.u, variables), take_values(state.bounds, variables)
        for index in range(size):
            corrections[0, index] = 1.0
            corrections[1, index] = (state.gradient[variables[index]] - progress["bias"]) / C
        solve_with_factor(queue, factor, size, 0, corrections[:2])
        _initialize_direction(corrections, direction, slots)
        if not _exclude_blocked_variables(variables, values, bounds, direction, positions):
            break
        _delete_variables(queue, state.progress, state.factor_variables, positions, matrices, indices)

    if not _minimize_on_face(queue, matrices, slots, values, bounds, direction):
        progress["factor_size"] = 0
    for index in range(size):
        u[positions[variables[index]]] = values[index]
    return True


@compile_fastmath
def _index_working_set(working_set: np.ndarray, positions: np.ndarray) -> None:
    for variable in range(len(positions)):
        positions[variable] = -1
    for position in range(len(working_set)):
        positions[working_set[position]] = position


@compile_cached
def _delete_variables(
    queue: np.ndarray,
    progress: np.ndarray,
    variables: np.ndarray,
    positions: np.ndarray,
    matrices: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Delete the `variables` whose `positions` are negative from the factor. `indices` is scratch space."""
    kept_count, deleted_count = 0, 0
    for index in range(progress[0]["factor_size"]):
        if positions[variables[index]] >= 0:
            indices[0, kept_count], variables[kept_count] = index, variables[index]
            kept_count += 1
        else:
            indices[1, deleted_count] = index
            deleted_count += 1
    progress[0]["factor_size"] = kept_count
    if deleted_count:
        delete_from_factor(
            queue, matrices[0], indices[0][:kept_count], indices[1][:deleted_count], matrices[1]
        )


@compile_fastmath
def _append_variables(
    variables: np.ndarray,
    size: int,
    working_set: np.ndarray,
    u: np.ndarray,
    bounds: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Append the variables of `working_set` that are not in `variables[:size]`, those near a bound last.

    They are the most likely to be fixed, and the last rows of the factor are the cheapest to delete.
    """
    for index in range(size):
        positions[variables[index]] = -1
    for min_fraction in (0.2, 1e-300, 0.0):
        for position in range(len(working_set)):
            variable = working_set[position]
            fraction = u[position] / bounds[variable]
            if positions[variable] >= 0 and min(fraction, 1 - fraction) >= min_fraction:
                variables[size], positions[variable] = variable, -1
                size += 1
    _index_working_set(working_set, positions)


@compile_fastmath
def _initialize_direction(corrections: np.ndarray, direction: np.ndarray, slots: np.ndarray) -> None:
    """Write the direction with a sum of 0, from the solutions for ones and the gradient in `corrections`."""
    ones_product, direction_sum = 0.0, 0.0
    for index in range(len(direction)):
        direction[index], slots[index] = corrections[1, index], UNSOLVED
        ones_product += corrections[0, index]
        direction_sum += direction[index]
    _constrain_direction(direction, corrections[0], ones_product, direction_sum, slots)


@compile_fastmath
def _exclude_blocked_variables(
    variables: np.ndarray, u: np.ndarray, bounds: np.ndarray, direction: np.ndarray, positions: np.ndarray
) -> bool:
    """Set `positions` to -1 where `direction` points out of a bound, and return True, if that is frequent."""
    blocked_count = 0
    for is_marking in range(2):
        if is_marking and not MIN_BLOCKED_COUNT <= blocked_count < len(u) - 1:
            return False
        for index in range(len(u)):
            if u[index] == (max(bounds[index], 0.0) if direction[index] > 0 else min(bounds[index], 0.0)):
                blocked_count += 1
                if is_marking:
                    positions[variables[index]] = -1
    return True


@compile_cached
def _minimize_on_face(
    queue: np.ndarray,
    matrices: np.ndarray,
    slots: np.ndarray,
    u: np.ndarray,
    bounds: np.ndarray,
    direction: np.ndarray,
) -> bool:
    """Move `u` from bound to bound until it reaches a minimum. Return False if rounding ends that early."""
    factor, inverse_columns, corrections = matrices[0], matrices[1], matrices[2]
    size, solved_count = len(u), np.int64(0)
    max_steps = np.empty(size)  # the multiple of `direction` at which each variable reaches a bound
    for constraint_count in range(1, size):
        blocking = _advance_to_bound(u, direction, bounds, max_steps)
        if blocking < 0:
            break
        if slots[blocking] == UNSOLVED:
            first_slot = solved_count
            solved_count, first_nonzero = _write_unit_vectors(max_steps, slots, first_slot, inverse_columns)
            solve_with_factor(queue, factor, size, first_nonzero, inverse_columns[first_slot:solved_count])
        task_count, column = count_tasks(size, CORRECTION_TASK_WIDTH), inverse_columns[slots[blocking], :size]
        _subtract_corrections(queue, task_count, column, corrections, constraint_count, blocking)
        pivot = corrections[constraint_count, blocking]
        if not pivot > 0:
            return False
        slots[blocking] = FIXED
        _constrain_direction(direction, corrections[constraint_count], pivot, direction[blocking], slots)
    return True


@compile_fastmath
def _constrain_direction(
    direction: np.ndarray, column: np.ndarray, pivot: float, residual: float, slots: np.ndarray
) -> None:
    """Remove a constraint's `residual` from `direction` along `column`, which becomes a correction."""
    multiplier, scale = residual / pivot, 1 / np.sqrt(pivot)
    for index in range(len(direction)):
        direction[index] = 0.0 if slots[index] == FIXED else direction[index] - multiplier * column[index]
        column[index] *= scale


@compile_fastmath
def _advance_to_bound(u: np.ndarray, direction: np.ndarray, bounds: np.ndarray, max_steps: np.ndarray) -> int:
    """Move `u` along `direction`. Return the first variable to reach a bound, or -1 after the full step."""
    for index in range(len(u)):
        bound = max(bounds[index], 0.0) if direction[index] > 0 else min(bounds[index], 0.0)
        max_steps[index] = np.inf if direction[index] == 0 else abs((bound - u[index]) / direction[index])
    blocking, step = -1, 1.0
    for index in range(len(u)):
        if max_steps[index] < step:
            blocking, step = index, max_steps[index]
    is_increasing = direction[blocking] > 0
    if step > 0:
        for index in range(len(u)):
            value = u[index] + step * direction[index]
            u[index] = min(max(value, min(bounds[index], 0.0)), max(bounds[index], 0.0))
            direction[index] *= 1 - step
    if blocking >= 0:
        u[blocking] = max(bounds[blocking], 0.0) if is_increasing else min(bounds[blocking], 0.0)
    return blocking


@compile_fastmath
def _write_unit_vectors(
    max_steps: np.ndarray, slots: np.ndarray, first_slot: int, out: np.ndarray
) -> tuple[int, int]:
    """Write unit vectors to `out` for the variables most likely to be fixed next, since batches are faster.

    Return the next free slot, and the lowest index among those variables.
    """
    size, slot, lowest_index = len(slots), first_slot, len(slots)
    while slot - first_slot < 8 + size // 16:
        # Beyond a full step a variable is unlikely to be fixed, and only pads a small batch.
        best, best_step = -1, 3.0 if slot - first_slot < size // 100 else 1.0
        for index in range(size):
            if slots[index] == UNSOLVED and max_steps[index] < best_step:
                best, best_step = index, max_steps[index]
        if best < 0:
            break
        for index in range(size):
            out[slot, index] = index == best
        slots[best], lowest_index = slot, min(lowest_index, best)
        slot += 1
    return slot, lowest_index


@parallelize
@compile_fastmath
def _subtract_corrections(
    task_index: int, column: np.ndarray, corrections: np.ndarray, count: int, variable: int
) -> None:
    """Write `column`, the inverse's column for `variable`, minus `count` corrections as the next one."""
    span = slice(
        task_index * CORRECTION_TASK_WIDTH, min((task_index + 1) * CORRECTION_TASK_WIDTH, len(column))
    )
    source, out = column[span], corrections[count][span]
    for index in range(len(out)):
        out[index] = source[index]
    for row in range(0, count - 3, 4):
        a, b = corrections[row][span], corrections[row + 1][span]
        c, d = corrections[row + 2][span], corrections[row + 3][span]
        weight_a, weight_b = corrections[row, variable], corrections[row + 1, variable]
        weight_c, weight_d = corrections[row + 2, variable], corrections[row + 3, variable]
        for index in range(len(out)):
            out[index] -= (
                weight_a * a[index] + weight_b * b[index] + weight_c * c[index] + weight_d * d[index]
            )
    for row in range(count - count % 4, count):
        a, weight_a = corrections[row][span], corrections[row, variable]
        for index in range(len(out)):
            out[index] -= weight_a * a[index]
