"""The kernel work that keeps the sums of a problem current. See the package for the notation.

`sums` is updated from float32 kernel values, whose error grows with the distance of `u` from `checkpoint_u`.
When that error approaches the KKT gap, the sums of the variables near the margin are recomputed in float64.
The other variables satisfy the KKT conditions despite their error, which `checkpoint_errors` accumulates.
"""

from typing import NamedTuple

import numpy as np

from dgt.kernels.packing import pad_width
from dgt.runtime.compilation import compile_cached, compile_fastmath
from dgt.solvers.native.kernel_matrix import (
    CACHED_TASK_WIDTH,
    KernelMatrix,
    add_cached_rows,
    add_computed_rows,
    add_unpacked_rows,
    compute_rows,
    get_task_height,
    get_task_width,
)
from dgt.solvers.native.linking import link_lazily
from dgt.solvers.native.parallel import count_tasks
from dgt.solvers.native.state import UNCACHED, ProblemState, scale_values, take_values

REFRESH_NANOSECONDS = 1e8  # the approximate duration of one call of `refresh_sums`
REFRESH_MARGIN = 16  # a gradient within this many error bounds of violating is recomputed


class Changes(NamedTuple):
    indices: np.ndarray
    differences: np.ndarray


@compile_fastmath
def estimate_rounding_error(u: np.ndarray, reference_u: np.ndarray, errors: np.ndarray) -> float:
    """Return a bound on the float32 error that the change from `reference_u` to `u` adds to the sums."""
    total = 0.0
    for index in range(len(u)):
        total += ((u[index] - reference_u[index]) * errors[index]) ** 2
    return np.sqrt(total)


@link_lazily(has_python_callers=True)
@compile_cached
def update_variables(
    queue: np.ndarray,
    matrix: KernelMatrix,
    state: ProblemState,
    variables: np.ndarray,
    values: np.ndarray,
    max_error: float,
) -> None:
    """Set `u[variables]` to `values`. Update the sums in float32 if that adds at most `max_error`."""
    progress, previous = state.progress[0], take_values(state.u, variables)
    _store_values(state.u, state.bounds, variables, values)
    errors = take_values(state.errors, variables)
    lacks_float32_values = matrix.requires_float64 and not progress["cached_count"]
    if lacks_float32_values or not estimate_rounding_error(values, previous, errors) <= max_error:
        for column in range(len(state.is_stale)):
            state.is_stale[column] = True
        progress["needs_refresh"] = True
        return
    positions, differences = _list_changes(previous, values)
    changed, prepared = take_values(variables, positions), matrix.float32_rows
    if len(state.cache) and not matrix.requires_float64:
        cache_rows(queue, matrix, state, changed)
    sources = take_values(state.column_indices, changed)
    hit_count, width = _partition_by_cache(state, sources, differences), len(state.sums)
    if hit_count:
        task_count = count_tasks(width, CACHED_TASK_WIDTH)
        add_cached_rows(
            queue, task_count, state.cache, sources[:hit_count], differences[:hit_count], state.sums
        )
    if hit_count < len(sources):
        rows, weights = sources[hit_count:], differences[hit_count:]
        task_count = count_tasks(width, get_task_width(prepared))
        add_computed_rows(
            queue, task_count, prepared, rows, weights, state.columns, matrix.function, state.sums
        )
    progress["nanoseconds"] += len(sources) * width * matrix.nanoseconds


@compile_fastmath
def request_refresh(state: ProblemState, C: float) -> None:
    """Mark the sums whose error could soon affect the gap as stale, and move the others' checkpoint."""
    progress, errors = state.progress[0], state.checkpoint_errors
    for index in range(len(state.u)):
        u, bound, gradient = state.u[index], state.bounds[index], state.gradient[index]
        margin = progress["max_increasing"] - gradient
        if u > min(bound, 0.0):
            margin = gradient - progress["min_decreasing"]
        column = state.column_indices[index]
        max_margin = progress["gap"] + REFRESH_MARGIN * C * (errors[column] + progress["update_error"])
        state.is_stale[column] |= progress["is_subproblem"] or not margin > max_margin
    for column in range(len(errors)):
        if not state.is_stale[column]:
            state.checkpoint_sums[column] = state.sums[column]
            errors[column] += progress["update_error"]
    progress["needs_refresh"] = True


@link_lazily()
@compile_cached
def refresh_sums(queue: np.ndarray, matrix: KernelMatrix, state: ProblemState) -> None:
    """Recompute a bounded number of stale sums in float64. If there is none, clear `needs_refresh`."""
    progress, prepared = state.progress[0], matrix.float64_rows
    columns = np.empty(len(state.is_stale), np.int64)
    columns = columns[: _list_stale_columns(state, columns)]
    if not len(columns):
        scale_values(state.u, 1.0, state.checkpoint_u)
        progress["needs_refresh"] = False
        return
    is_incremental = state.checkpoint_errors[columns[0]] == 0
    changed, weights = _list_changes(
        state.checkpoint_u if is_incremental else np.zeros(len(state.u)), state.u
    )
    column_nanoseconds = 2.5 * matrix.nanoseconds * (len(changed) + 1)
    columns = columns[: max(1024, pad_width(int(REFRESH_NANOSECONDS / column_nanoseconds)))]
    rows, column_rows = take_values(state.rows, changed), take_values(state.columns.rows, columns)
    task_count, sums = count_tasks(len(columns), get_task_width(prepared)), np.zeros(pad_width(len(columns)))
    add_unpacked_rows(queue, task_count, prepared, rows, weights, column_rows, matrix.function, sums)
    for position in range(len(columns)):
        column = columns[position]
        total = sums[position] + (state.checkpoint_sums[column] if is_incremental else 0.0)
        state.sums[column] = state.checkpoint_sums[column] = total
        state.checkpoint_errors[column], state.is_stale[column] = 0.0, False
    progress["nanoseconds"] += len(columns) * column_nanoseconds


@compile_fastmath
def _list_stale_columns(state: ProblemState, out: np.ndarray) -> int:
    """Write the stale columns to `out`, and return their count. All or none have an exact checkpoint."""
    count, errors = 0, state.checkpoint_errors
    for column in range(len(errors)):
        if state.is_stale[column] and (not count or (errors[column] == 0) == (errors[out[0]] == 0)):
            out[count] = column
            count += 1
    return count


@compile_cached
def _list_changes(before: np.ndarray, after: np.ndarray) -> Changes:
    indices, differences, count = np.empty(len(after) + 1, np.int64), np.empty(len(after) + 1), 0
    for index in range(len(after)):
        indices[count], differences[count] = index, after[index] - before[index]
        count += after[index] != before[index]
    return Changes(indices[:count], differences[:count])


@compile_fastmath
def _store_values(u: np.ndarray, bounds: np.ndarray, variables: np.ndarray, values: np.ndarray) -> None:
    """Write `values` to `u[variables]`. The variable with most slack absorbs the rounding error of sum(u)."""
    drift, best_position, max_slack = 0.0, 0, 0.0
    for position in range(len(variables)):
        variable, value = variables[position], values[position]
        drift += value - u[variable]
        slack = min(abs(value), abs(bounds[variable] - value))
        if slack > max_slack:
            best_position, max_slack = position, slack
    if max_slack > abs(drift):
        values[best_position] -= drift
    for position in range(len(variables)):
        u[variables[position]] = values[position]


@link_lazily()
@compile_cached
def cache_rows(queue: np.ndarray, matrix: KernelMatrix, state: ProblemState, variables: np.ndarray) -> None:
    """Compute the kernel rows of `variables` that are not yet in the cache, while it has free slots."""
    progress, prepared = state.progress[0], matrix.float32_rows
    out, rows, count = state.cache[progress["cached_count"] :], np.empty(len(variables), np.int64), 0
    for position in range(len(variables)):
        column = state.column_indices[variables[position]]
        if state.cache_slots[column] == UNCACHED and count < len(out):
            state.cache_slots[column], rows[count] = progress["cached_count"] + count, state.rows[column]
            count += 1
    progress["cached_count"] += count
    task_count = count_tasks(count, get_task_height(prepared))
    compute_rows(queue, task_count, prepared, rows[:count], state.columns, out.shape[1], matrix.function, out)


@compile_fastmath
def _partition_by_cache(state: ProblemState, columns: np.ndarray, weights: np.ndarray) -> int:
    """Move the cached `columns` and their `weights` to the front, and return their count.

    A cached column is replaced by its cache slot, and any other by its row.
    """
    hit_count = 0
    for position in range(len(columns)):
        slot = state.cache_slots[columns[position]]
        if slot < 0:
            columns[position] = state.rows[columns[position]]
        else:
            columns[position], columns[hit_count] = columns[hit_count], slot
            weights[position], weights[hit_count] = weights[hit_count], weights[position]
            hit_count += 1
    return hit_count
