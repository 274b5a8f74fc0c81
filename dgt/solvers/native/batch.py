"""A batch of dual problems, each solved along ascending values of C. See the package for the notation.

The constraints on u and its sums do not depend on C, so each value of C starts from the previous solution
without computing a kernel value.
"""

from typing import Any, NamedTuple

import numpy as np

from dgt.runtime.compilation import compile_cached, compile_fastmath
from dgt.solvers.native.decomposition import run_rounds
from dgt.solvers.native.kernel_matrix import KernelMatrix
from dgt.solvers.native.merging import MergedVariables
from dgt.solvers.native.state import ProblemState, Workspace, create_state, scale_values
from dgt.solvers.problem import DualSolutions

BOUND_TOLERANCE = 1e-10  # a value within this fraction of its bound is rounded to the bound


class Batch(NamedTuple):
    variables: MergedVariables
    group_pairs: np.ndarray
    initial_u: np.ndarray  # of all problems, concatenated
    Cs: np.ndarray
    equality_constant: float
    tol: float
    max_iterations: int


class SignedVariables(NamedTuple):
    indices: np.ndarray  # in `MergedVariables`
    rows: np.ndarray
    linear_term: np.ndarray
    bounds: np.ndarray


def solve_batch(
    solve_large: Any, workspace: Workspace, matrix: KernelMatrix, batch: Batch, out: DualSolutions
) -> int:
    """Write the solutions of `batch` to `out`, and return the number of coefficients written.

    `solve_large` is `solve_with_shrinking` with its resources bound, or None in compiled code.
    """
    coef_count, offset, Cs = np.int64(0), 0, batch.Cs
    for problem in range(len(batch.group_pairs)):
        indices, rows, linear_term, bounds = _list_variables(batch.variables, batch.group_pairs[problem])
        u, offset = batch.initial_u[offset : offset + len(rows)], offset + len(rows)
        state = create_state(matrix, workspace.cache, rows, linear_term, bounds, u)
        progress, start = state.progress[0], coef_count
        for step in range(len(Cs)):
            if not step or progress["bounded_count"] or batch.equality_constant:
                if step and not batch.equality_constant:
                    _rescale_for_next_C(state, Cs[step - 1], Cs[step])
                progress["best_gap"], progress["iteration_count"] = np.inf, 0
                progress["stalled_rounds"] = progress["final_smo_steps"] = 0
                if solve_large is None:
                    run_rounds(workspace, matrix, state, Cs[step], batch.tol, batch.max_iterations, np.inf)
                else:
                    solve_large(workspace, matrix, state, Cs[step], batch.tol, batch.max_iterations)
                start = coef_count
                coef_count = _write_coefficients(
                    batch.variables, indices, u, Cs[step], out.rows, out.coef, start
                )
            out.spans[step, problem, 0], out.spans[step, problem, 1] = start, coef_count
            out.bias[step, problem], out.gaps[step, problem] = progress["bias"], progress["gap"]
            out.converged[step, problem] = progress["gap"] < batch.tol
            out.iteration_counts[step, problem] = progress["iteration_count"]
    return int(coef_count)


solve_small_batch = compile_cached(solve_batch)


@compile_cached
def _list_variables(variables: MergedVariables, group_pair: np.ndarray) -> SignedVariables:
    """Return the variables of the two groups in `group_pair`, with those of the second negated."""
    starts, first, second = variables.group_starts, group_pair[0], group_pair[1]
    first_count = starts[first + 1] - starts[first]
    size = first_count + starts[second + 1] - starts[second]
    result = SignedVariables(
        np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size), np.empty(size)
    )
    for position in range(size):
        sign = 1.0 if position < first_count else -1.0
        index = (
            starts[first] + position if position < first_count else starts[second] + position - first_count
        )
        result.indices[position], result.rows[position] = index, variables.rows[index]
        result.linear_term[position] = sign * variables.linear_term[index]
        result.bounds[position] = sign * variables.weights[index]
    return result


@compile_cached
def project_warm_start(batch: Batch, starts: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    """Write a feasible `batch.initial_u`, from the `values` of alpha / C for the merged variables `indices`.

    Problem k has the entries from `starts[k]` to `starts[k + 1]`.
    """
    group_starts, offset = batch.variables.group_starts, 0
    for problem in range(len(batch.group_pairs)):
        bounds = _list_variables(batch.variables, batch.group_pairs[problem]).bounds
        u, offset = batch.initial_u[offset : offset + len(bounds)], offset + len(bounds)
        first, second = batch.group_pairs[problem, 0], batch.group_pairs[problem, 1]
        for entry in range(starts[problem], starts[problem + 1]):
            index = indices[entry]
            if group_starts[first] <= index < group_starts[first + 1]:
                u[index - group_starts[first]] += values[entry]
            elif group_starts[second] <= index < group_starts[second + 1]:
                u[len(u) + index - group_starts[second + 1]] -= values[entry]
        excess = -batch.equality_constant
        for position in range(len(u)):
            if abs(u[position]) > abs(bounds[position]) * (1 - BOUND_TOLERANCE):
                u[position] = bounds[position]
            excess += u[position]
        # Remove the excess from the free variables, then from those at a bound, then by enlarging others.
        for stage in range(3):
            for position in range(len(u)):
                target = bounds[position] if stage == 2 else 0.0
                slack = u[position] - target
                if slack * excess > 0 and (stage or u[position] != bounds[position]):
                    change = excess if abs(excess) < abs(slack) else slack
                    u[position], excess = target if change == slack else u[position] - change, excess - change


@compile_fastmath
def _rescale_for_next_C(state: ProblemState, old_C: float, new_C: float) -> None:
    """Scale u so that alpha is unchanged, if that gives a clearly better objective than keeping u."""
    linear, quadratic = 0.0, 0.0
    for index in range(len(state.u)):
        linear += state.linear_term[index] * state.u[index]
        quadratic += state.u[index] * state.sums[state.column_indices[index]]
    if linear < 0.8 * (old_C + new_C) / 2 * quadratic:
        scale_values(state.u, old_C / new_C, state.u)
        scale_values(state.sums, old_C / new_C, state.sums)
        scale_values(state.checkpoint_u, old_C / new_C, state.checkpoint_u)
        scale_values(state.checkpoint_sums, old_C / new_C, state.checkpoint_sums)
        scale_values(state.checkpoint_errors, old_C / new_C, state.checkpoint_errors)


@compile_fastmath
def _write_coefficients(
    variables: MergedVariables,
    indices: np.ndarray,
    u: np.ndarray,
    C: float,
    out_rows: np.ndarray,
    out_coef: np.ndarray,
    count: int,
) -> int:
    """Append s * alpha for the original rows after `count` coefficients, and return the new count.

    The copies of a merged variable are filled in order, which gives the fewest support vectors.
    """
    for position in range(len(u)):
        remainder, index = abs(u[position]), indices[position]
        for copy in range(variables.copy_starts[index], variables.copy_starts[index + 1]):
            if remainder == 0:
                break
            weight = variables.copy_weights[copy]
            value = weight if remainder > weight * (1 - BOUND_TOLERANCE) else remainder
            out_rows[count], out_coef[count] = variables.copy_rows[copy], np.copysign(C * value, u[position])
            remainder = 0.0 if remainder < weight * (1 + BOUND_TOLERANCE) else remainder - value
            count += 1
    return count
