"""The interpreted outer loop of a large problem, which shrinks it, reports progress and can be cancelled.

Shrinking (Joachims, 1999) solves a subproblem in the variables near the margin, whose rounds are cheaper,
and then updates the sums of all variables once.
"""

import numpy as np

from dgt.runtime.resources import Resources
from dgt.solvers.native.decomposition import (
    FINISHED,
    SHRINKABLE,
    TARGET_GAP_FRACTION,
    count_margin_variables,
    get_max_sum_error,
    run_rounds,
)
from dgt.solvers.native.kernel_matrix import KernelMatrix
from dgt.solvers.native.selection import select_working_set
from dgt.solvers.native.state import ProblemState, Workspace, create_subproblem
from dgt.solvers.native.sums import update_variables

PAUSE_NANOSECONDS = 5e7  # the approximate interval between checks for cancellation


def solve_with_shrinking(
    resources: Resources,
    workspace: Workspace,
    matrix: KernelMatrix,
    state: ProblemState,
    C: float,
    tol: float,
    max_iterations: int,
) -> None:
    """Improve `state` until its gap is below `tol`, it stalls, or it reaches `max_iterations`."""
    progress, status = state.progress[0], None
    while status != FINISHED:
        resources.check_cancelled()
        status = run_rounds(workspace, matrix, state, C, tol, max_iterations, PAUSE_NANOSECONDS)
        gap = float(progress["gap"])
        resources.report_progress(
            f"training on {len(state.columns.rows):,} rows, C = {C:g}, KKT gap {gap:.2g}"
        )
        if status != SHRINKABLE:
            continue
        selected = np.empty(len(state.u) + 1, np.int64)
        max_free, max_new = progress["free_count"], count_margin_variables(state)
        variables = selected[
            : select_working_set(workspace.queue, state, gap + 1, max_free, max_new, selected)
        ]
        subproblem = create_subproblem(matrix, state, variables)
        subproblem.progress["best_gap"] = np.inf
        for field in ("uses_newton", "iteration_count"):
            subproblem.progress[field] = progress[field]
        subproblem_tol = max(TARGET_GAP_FRACTION * tol, gap / 10)
        solve_with_shrinking(resources, workspace, matrix, subproblem, C, subproblem_tol, max_iterations)
        for field in ("uses_newton", "iteration_count"):
            progress[field] = subproblem.progress[0][field]
        progress["factor_size"] = 0
        update_variables(
            workspace.queue, matrix, state, variables, subproblem.u, get_max_sum_error(gap, tol, C)
        )
