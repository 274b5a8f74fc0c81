"""Passes over all variables of a problem: the gradient, the KKT gap and the working set."""

import numpy as np
from numba import types

from dgt.runtime.compilation import compile_cached, compile_fastmath
from dgt.solvers.native.linking import link_lazily
from dgt.solvers.native.parallel import count_tasks, parallelize
from dgt.solvers.native.state import ProblemState
from dgt.solvers.native.sums import estimate_rounding_error

SCAN_TASK_SIZE = 4096
MIN_SAMPLED_VIOLATION = 0.02  # of the gap; smaller violations are ranked by size
HASH_MULTIPLIER = 0x9E3779B1
EXCLUDED_SCORE = np.float32(-1e30)
FREE, AT_LOWER_BOUND, AT_UPPER_BOUND = range(3)
# The columns of the statistics that each task of `_scan_variables` writes.
# The first five are maxima, and the others are sums. A decreasing variable's gradient is negated.
INCREASING, DECREASING, INCREASING_WITH_ERROR, DECREASING_WITH_ERROR, SYSTEMATIC_ERROR = range(5)
FREE_SUM, FREE_COUNT, BOUNDED_COUNT, OBJECTIVE, RANDOM_ERROR = range(5, 10)


@link_lazily(types.float64)
@compile_cached
def compute_gradient(queue: np.ndarray, state: ProblemState, C: float, has_distance: bool) -> float:
    """Update the gradient, the gap, the bias and the counts in `state`. Return the gradient's error bound."""
    statistics = np.empty((max(1, count_tasks(len(state.u), SCAN_TASK_SIZE)), RANDOM_ERROR + 1))
    _scan_variables(queue, len(statistics), state, C, statistics)
    totals, progress = statistics[0], state.progress[0]
    for task_index in range(1, len(statistics)):
        other = statistics[task_index]
        for column in range(len(totals)):
            total, value = totals[column], other[column]
            totals[column] = max(total, value) if column < FREE_SUM else total + value
    top, bottom, progress["objective"] = totals[INCREASING], -totals[DECREASING], totals[OBJECTIVE]
    progress["max_increasing"], progress["min_decreasing"] = top, bottom
    progress["gap"] = max(top - bottom, 0.0) if np.isfinite(totals[FREE_SUM]) else np.nan
    progress["free_count"], progress["bounded_count"] = totals[FREE_COUNT], totals[BOUNDED_COUNT]
    if totals[FREE_COUNT]:
        progress["bias"] = totals[FREE_SUM] / totals[FREE_COUNT]
    elif not len(state.u):
        progress["bias"] = 0.0
    else:
        progress["bias"] = bottom if top == -np.inf else top if bottom == np.inf else (top + bottom) / 2
    progress["update_error"] = max(np.sqrt(totals[RANDOM_ERROR]), totals[SYSTEMATIC_ERROR] * has_distance)
    checkpoint_error = 0.0
    for side in range(2):
        if totals[INCREASING_WITH_ERROR + side] > totals[INCREASING + side] + checkpoint_error:
            checkpoint_error = totals[INCREASING_WITH_ERROR + side] - totals[INCREASING + side]
    return C * progress["update_error"] + checkpoint_error


@parallelize
@compile_fastmath
def _scan_variables(task_index: int, state: ProblemState, C: float, statistics: np.ndarray) -> None:
    span = slice(task_index * SCAN_TASK_SIZE, (task_index + 1) * SCAN_TASK_SIZE)
    u, bounds, gradient, errors = state.u[span], state.bounds[span], state.gradient[span], state.errors[span]
    linear_term = state.linear_term[span]
    column_indices = state.column_indices[span]
    out = statistics[task_index]
    top = bottom = top_with_error = bottom_with_error = -np.inf
    systematic_error = objective = free_sum = 0.0
    free_count = bounded_count = 0
    for index in range(len(u)):
        column = np.uint64(column_indices[index])
        value, error = linear_term[index] - C * state.sums[column], C * state.checkpoint_errors[column]
        gradient[index] = value
        objective -= u[index] * (linear_term[index] + value) / 2
        # The rounding of a row's own term scales its whole sum, so it does not average out.
        change = abs(state.sums[column] - state.checkpoint_sums[column])
        systematic_error = max(systematic_error, change * errors[index])
        can_increase, can_decrease = u[index] < max(bounds[index], 0.0), u[index] > min(bounds[index], 0.0)
        increasing, decreasing = value if can_increase else -np.inf, -value if can_decrease else -np.inf
        top, top_with_error = max(top, increasing), max(top_with_error, increasing + error)
        bottom, bottom_with_error = max(bottom, decreasing), max(bottom_with_error, decreasing + error)
        free_sum += value * (can_increase & can_decrease)  # NaN if any gradient is not finite
        free_count += can_increase & can_decrease
        bounded_count += u[index] == bounds[index]
    out[INCREASING], out[INCREASING_WITH_ERROR] = top, top_with_error
    out[DECREASING], out[DECREASING_WITH_ERROR] = bottom, bottom_with_error
    out[FREE_SUM], out[FREE_COUNT], out[BOUNDED_COUNT] = free_sum, free_count, bounded_count
    out[OBJECTIVE], out[SYSTEMATIC_ERROR] = objective, systematic_error
    out[RANDOM_ERROR] = estimate_rounding_error(u, state.checkpoint_u[span], errors) ** 2


@link_lazily(types.int64, has_python_callers=True)
@compile_cached
def select_working_set(
    queue: np.ndarray, state: ProblemState, slack: float, max_free: int, max_new: int, out: np.ndarray
) -> int:
    """Write the working set to `out`, which has one element more than `state.u`, and return its size.

    It has up to `max_free` free variables, and up to `max_new` at each bound whose KKT violation exceeds
    `-slack`. The pair that determines the gap is always included. Other violators at a bound are sampled at
    random, because the largest violations lie in one region, where a few variables would remove them all.
    """
    size = len(state.u)
    scores, is_selected = np.empty((3, size), np.float32), np.empty((3, size), np.bool_)
    task_count = 3 if size > SCAN_TASK_SIZE // 2 else 1
    _select_by_status(queue, task_count, task_count, state, slack, max_free, max_new, scores, is_selected)
    count = 0
    for index in range(size):
        out[np.uint64(count)] = index
        count += (
            is_selected[FREE, index] | is_selected[AT_LOWER_BOUND, index] | is_selected[AT_UPPER_BOUND, index]
        )
    return count


@parallelize
@compile_fastmath
def _select_by_status(
    task_index: int,
    task_count: int,
    state: ProblemState,
    slack: float,
    max_free: int,
    max_new: int,
    scores: np.ndarray,
    is_selected: np.ndarray,
) -> None:
    u, bounds, gradient, progress = state.u, state.bounds, state.gradient, state.progress[0]
    bias, scale = progress["bias"], 1 / (MIN_SAMPLED_VIOLATION * progress["gap"])
    top, bottom = progress["max_increasing"], progress["min_decreasing"]
    multiplier = np.uint32(2 * progress["iteration_count"] + 1) * np.uint32(HASH_MULTIPLIER)
    for status in range(task_index, 3, task_count):
        status_scores = scores[status]
        for index in range(len(u)):
            is_at_upper = u[index] >= max(bounds[index], 0.0)
            is_at_lower = u[index] <= min(bounds[index], 0.0)
            excess = np.float32(scale * (gradient[index] - bias))
            score = abs(excess) if status == FREE else excess if status == AT_LOWER_BOUND else -excess
            if (status != FREE) & (score > 1):
                score = np.float32(1.5) + np.float32(np.int32(np.uint32(index) * multiplier)) * np.float32(
                    2**-32
                )
            if (status != FREE) & (gradient[index] == (top if status == AT_LOWER_BOUND else bottom)):
                score = np.float32(3)
            has_status = (is_at_lower == (status == AT_LOWER_BOUND)) & (
                is_at_upper == (status == AT_UPPER_BOUND)
            )
            status_scores[index] = score if has_status else EXCLUDED_SCORE
        min_score = np.float32(-1 if status == FREE else -slack * scale)
        _select_highest(
            status_scores, min_score, max_free if status == FREE else max_new, is_selected[status]
        )


@compile_fastmath
def _count_above(scores: np.ndarray, threshold: np.float32) -> np.int32:
    count = np.int32(0)
    for index in range(len(scores)):
        count = np.int32(count + (scores[index] > threshold))
    return count


@compile_fastmath
def _select_highest(scores: np.ndarray, low: np.float32, max_count: int, is_selected: np.ndarray) -> None:
    """Mark about `max_count` of the highest `scores` above `low`, by bisection, which vectorises."""
    high, count = low, _count_above(scores, low)
    if count > max_count:
        high = np.float32(1)
        count = _count_above(scores, high)
        while count > max_count:
            low, high = high, np.float32(2 * high)
            count = _count_above(scores, high)
        for _ in range(30):
            if count > max_count * 0.9:
                break
            middle = np.float32((low + high) / 2)
            middle_count = _count_above(scores, middle)
            if middle_count > max_count:
                low = middle
            else:
                high, count = middle, middle_count
    for index in range(len(scores)):
        is_selected[index] = scores[index] > high
    if high > low and count <= max_count * 0.9:  # the remaining scores are tied
        for index in range(len(scores)):
            if low < scores[index] <= high and count < max_count:
                is_selected[index] = True
                count += 1
