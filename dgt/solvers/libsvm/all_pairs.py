"""All class pairs in one LibSVM call, for many small classes, where a call per pair would dominate the time.

See the package for the problem and the notation.
"""

import numpy as np

from dgt.kernels.definitions import Kernel
from dgt.kernels.packing import pack_columns
from dgt.kernels.preparation import PreparedRows
from dgt.models.pairs import ClassPairs
from dgt.runtime.resources import Resources
from dgt.solvers.libsvm.convergence import compute_block, is_within_tolerance
from dgt.solvers.libsvm.library import LibsvmRows, train_libsvm
from dgt.solvers.problem import DualProblem, DualSolutions, concatenate_solutions


def solve_all_pairs(
    problem: DualProblem,
    prepared: PreparedRows,
    libsvm_rows: LibsvmRows,
    kernel: Kernel,
    Cs: np.ndarray,
    resources: Resources,
) -> DualSolutions:
    """Return the solutions of `problem`, whose `group_pairs` are those of `ClassPairs`, at each of `Cs`."""
    class_indices, class_weights = problem.group_indices, problem.weights[problem.group_starts[:-1]]
    pairs = ClassPairs(len(class_weights))

    def solve_at_C(C: float) -> DualSolutions:
        resources.check_cancelled()
        resources.report_progress(f"LibSVM on {len(pairs):,} class pairs, C = {C:g}")
        model = train_libsvm(libsvm_rows, class_indices, class_weights, C, problem.tol)
        variables, coef_rows = np.nonzero(model.coef.T)
        coef, own_classes = model.coef[coef_rows, variables], class_indices[variables]
        other_classes = coef_rows + (coef_rows >= own_classes)
        coef_by_class = np.zeros((len(class_indices), pairs.class_count))
        coef_by_class[variables, other_classes] = coef
        gaps = _compute_gaps(problem, prepared, kernel, C, coef_by_class)
        pair_indices = pairs.find_pair_index(own_classes, other_classes)
        order = np.argsort(pair_indices, kind="stable")
        counts = np.bincount(pair_indices, minlength=len(pairs))
        coef_sums = np.bincount(pair_indices, np.abs(coef), len(pairs))
        return DualSolutions(
            spans=np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts)])[None],
            rows=problem.rows[variables[order]],
            coef=coef[order],
            bias=model.bias[None],
            gaps=gaps[None],
            converged=is_within_tolerance(gaps, problem.tol, coef_sums)[None],
            iteration_counts=np.zeros((1, len(pairs)), np.int64),
        )

    return concatenate_solutions(resources.map(solve_at_C, list(Cs)), axis=0)


def _compute_gaps(
    problem: DualProblem, prepared: PreparedRows, kernel: Kernel, C: float, coef: np.ndarray
) -> np.ndarray:
    """Return the KKT gap of each class pair, from each row's `coef` against each class."""
    class_indices, starts = problem.group_indices, problem.group_starts
    columns, sums = pack_columns(prepared, problem.rows), np.zeros_like(coef)
    for index in range(coef.shape[1]):
        members = slice(starts[index], starts[index + 1])
        block = compute_block(prepared, kernel, problem.rows[members], columns, np.float32)
        sums[members] += block[:, members] @ coef[members]
        sums[:, index] += np.einsum("ij,ij->j", block, coef[members][:, class_indices])
    signs = np.sign(np.arange(coef.shape[1]) - class_indices[:, None])
    gradient, bounds = signs - sums, signs * (C * problem.weights)[:, None]
    top = np.maximum.reduceat(np.where(coef < np.maximum(bounds, 0), gradient, -np.inf), starts[:-1])
    bottom = np.minimum.reduceat(np.where(coef > np.minimum(bounds, 0), gradient, np.inf), starts[:-1])
    first, second = problem.group_pairs.T
    return np.asarray(np.maximum(np.maximum(top, top.T) - np.minimum(bottom, bottom.T), 0)[first, second])
