"""The dual problem at one value of C, solved by decomposition. See the package for the notation.

Each round selects the free variables and a sample of the KKT violators as its working set (Joachims, "Making
Large-Scale SVM Learning Practical", 1999), and runs SMO until their gap has decreased fivefold. Newton steps
replace SMO once it needs more time than they do, or once float32 is too inaccurate for it.
"""

from typing import Any

import numpy as np
from numba import types

from dgt.kernels.packing import PADDING
from dgt.runtime.compilation import compile_cached, compile_when_called
from dgt.solvers.native.kernel_matrix import KernelMatrix
from dgt.solvers.native.linking import link_lazily
from dgt.solvers.native.newton import get_max_newton_size, take_newton_step
from dgt.solvers.native.selection import compute_gradient, select_working_set
from dgt.solvers.native.smo import can_cache_full_matrix, run_smo
from dgt.solvers.native.state import ProblemState, Workspace, take_values
from dgt.solvers.native.sums import estimate_rounding_error, refresh_sums, request_refresh, update_variables

FINISHED, PAUSED, SHRINKABLE = range(3)
MAX_ERROR_FRACTION = 0.15  # the float32 error allowed in the gradient, relative to the gap or to tol
TARGET_GAP_FRACTION = 0.65  # of tol, which leaves a margin of twice that error
MAX_SMO_NANOSECONDS = 3e8
MIN_SHRINKING_SIZE = 6000
MIN_SHRINKING_VALUE_COUNT = 5_000_000  # of the kernel values in one round
FINAL_GAP = 0.2  # below this gap, a few Newton steps finish the solve
MAX_STALLED_NEWTON_ROUNDS = 30


@compile_when_called
def count_margin_variables(state: ProblemState) -> int:
    """Return the number of variables at each bound that a shrunken problem includes."""
    progress = state.progress[0]
    return 200 + progress["free_count"] + progress["bounded_count"] // 10 + len(state.u) // 32


@compile_when_called
def _count_new_variables(progress: Any, size: int) -> int:
    """Return the number of violators at each bound that a working set may include."""
    count = min(64 + progress["free_count"] // 3 + min(size // 25, progress["bounded_count"] // 5), 512)
    if not progress["uses_newton"]:
        return int(count)
    # At a new C, most violations disappear once the free variables have moved.
    return int(count // (2 if progress["iteration_count"] else 16))


@compile_when_called
def _is_shrinkable(state: ProblemState) -> bool:
    """Return True if a subproblem would avoid most of the kernel work that the free variables cause."""
    size, free_count = len(state.u), state.progress[0]["free_count"]
    shrunken_size = free_count + 2 * count_margin_variables(state)
    is_large = size > max(MIN_SHRINKING_SIZE, 3 * shrunken_size, 8 * len(state.cache))
    return is_large and size * (free_count + 50) > MIN_SHRINKING_VALUE_COUNT


@compile_when_called
def get_max_sum_error(gap: float, tol: float, C: float) -> float:
    """Return the error above which a float32 update of the sums, in a round at `gap`, is useless."""
    return max(gap, tol) / C


@compile_when_called
def _estimate_step_nanoseconds(size: int) -> float:
    """Return the duration of an SMO step on `size` variables. A large block exceeds the CPU cache."""
    return 60 + 0.4 * size * (1 + size / 5000)


@compile_when_called
def _estimate_newton_nanoseconds(matrix: KernelMatrix, state: ProblemState, count: int) -> float:
    """Return the duration of a Newton step on `count` variables, with its update of the sums."""
    factor_nanoseconds = (0.003 * count + 12) * (state.progress[0]["free_count"] + 50) ** 2
    return factor_nanoseconds + matrix.nanoseconds * len(state.u) * count / 4


@compile_when_called
def _track_stalling(progress: Any) -> None:
    """Count the rounds since the gap or the objective last improved."""
    gap = progress["gap"]
    progress["stalled_rounds"] += 1
    if gap < 0.9 * progress["best_gap"] or progress["objective"] < progress["best_objective"] - gap / 10:
        progress["best_gap"] = min(gap, progress["best_gap"])
        progress["best_objective"] = progress["objective"]
        progress["stalled_rounds"] = 0
    elif progress["stalled_rounds"] % MAX_STALLED_NEWTON_ROUNDS == 0:
        progress["uses_newton"] = False  # the factorisation has probably lost its accuracy


@compile_when_called
def _get_max_smo_steps(progress: Any, newton_nanoseconds: float, size: int) -> int:
    """Return the number of SMO steps on `size` variables after which Newton steps are the faster method."""
    # Far from the optimum, a Newton step fixes many more variables.
    budget = min(newton_nanoseconds * (4 if progress["gap"] > 1 else 1), MAX_SMO_NANOSECONDS)
    step_count = int(budget / _estimate_step_nanoseconds(size))
    if progress["gap"] < FINAL_GAP and newton_nanoseconds < np.inf:
        step_count -= progress["final_smo_steps"]
    return max(step_count, 10 * size)


@link_lazily(types.int64, has_python_callers=True)
@compile_cached
def run_rounds(
    workspace: Workspace,
    matrix: KernelMatrix,
    state: ProblemState,
    C: float,
    tol: float,
    max_iterations: int,
    max_nanoseconds: float,
) -> int:
    """Improve `state` until it is FINISHED, PAUSED after `max_nanoseconds`, or SHRINKABLE to a subproblem."""
    queue, progress, size = workspace.queue, state.progress[0], len(state.u)
    max_smo_size = int(np.sqrt(len(workspace.smo_block))) // PADDING * PADDING
    selected, progress["nanoseconds"] = np.empty(size + 1, np.int64), 0.0
    while progress["nanoseconds"] < max_nanoseconds:
        if progress["needs_refresh"]:
            refresh_sums(queue, matrix, state)
            continue
        error = compute_gradient(queue, state, C, len(matrix.diagonal) == 0)
        gap = progress["gap"]
        if error > MAX_ERROR_FRACTION * max(gap, tol):
            request_refresh(state, C)
            continue
        remaining_iterations = max_iterations - progress["iteration_count"]
        has_stalled = progress["stalled_rounds"] > 200 + size // 50
        if gap + 2 * error < tol or has_stalled or remaining_iterations <= 0 or not gap < np.inf:
            progress["gap"] = gap if gap + 2 * error < tol else gap + 2 * error
            return FINISHED
        _track_stalling(progress)
        if _is_shrinkable(state):
            return SHRINKABLE

        max_new = min(_count_new_variables(progress, size), max_smo_size // 4)
        slack, count = 0.0 if progress["uses_newton"] else gap / 32, size
        allows_full_matrix = not progress["uses_newton"] and can_cache_full_matrix(matrix, state)
        if size > PADDING or not allows_full_matrix:
            count = select_working_set(queue, state, slack, max_smo_size - 2 * max_new, max_new, selected)
        fits_newton = count <= get_max_newton_size(workspace)
        progress["uses_newton"] &= fits_newton
        working_set = state.column_indices if allows_full_matrix and 3 * count > size else selected[:count]
        u = take_values(state.u, working_set)

        newton_nanoseconds = _estimate_newton_nanoseconds(matrix, state, count)
        if progress["uses_newton"]:
            progress["uses_newton"] = take_newton_step(workspace, matrix, state, working_set, u, C, tol)
            progress["iteration_count"] += 1
            progress["nanoseconds"] += newton_nanoseconds
        else:
            max_steps = _get_max_smo_steps(progress, newton_nanoseconds if fits_newton else np.inf, len(u))
            target_gap = max(TARGET_GAP_FRACTION * tol, gap / (4000 if len(u) == size else 5))
            previous_u, step_limit = take_values(state.u, working_set), min(max_steps, remaining_iterations)
            step_count = run_smo(workspace, matrix, state, working_set, u, C, target_gap, step_limit)
            smo_error = C * estimate_rounding_error(u, previous_u, take_values(state.errors, working_set))
            progress["uses_newton"] = step_count == max_steps or step_count == 0 or smo_error > gap / 2
            progress["uses_float64_blocks"] |= smo_error > gap / 5
            progress["iteration_count"] += step_count
            progress["nanoseconds"] += step_count * _estimate_step_nanoseconds(len(u))
            progress["final_smo_steps"] = progress["final_smo_steps"] + step_count if gap < FINAL_GAP else 0
        update_variables(queue, matrix, state, working_set, u, get_max_sum_error(gap, tol, C))
    return PAUSED
