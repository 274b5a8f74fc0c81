"""Merging of a group's variables that have identical rows and linear terms, by adding their weights."""

from typing import NamedTuple

import numpy as np

from dgt.data.rows import is_sparse
from dgt.solvers.problem import DualProblem


class MergedVariables(NamedTuple):
    """The variables that the solver optimises, ordered by group. Each has one or more original copies."""

    group_starts: np.ndarray
    rows: np.ndarray  # indices in the prepared rows
    linear_term: np.ndarray
    weights: np.ndarray
    copy_starts: np.ndarray  # the range of each variable in the next two arrays
    copy_rows: np.ndarray  # indices in `DualProblem.X`
    copy_weights: np.ndarray


class MergeResult(NamedTuple):
    variables: MergedVariables
    distinct_rows: np.ndarray  # the rows of `DualProblem.X` to prepare
    merged_indices: np.ndarray  # of each original variable


def keep_variables(problem: DualProblem) -> MergeResult:
    """Return the variables of `problem` unmerged, with all its rows in their order."""
    rows, weights, indices = problem.rows, problem.weights, np.arange(len(problem.rows) + 1)
    variables = MergedVariables(
        problem.group_starts, rows, problem.linear_term, weights, indices, rows, weights
    )
    return MergeResult(variables, np.arange(problem.X.shape[0]), indices[:-1])


def merge_variables(problem: DualProblem) -> MergeResult:
    """Return the merged variables, in a pseudo-random order within each group.

    That order depends only on the values of the rows, so ties are not broken by the order of the input.
    """
    X, groups, group_count = problem.X, problem.group_indices, len(problem.group_starts) - 1
    direction = np.sin(np.arange(1.0, X.shape[1] + 1))
    # BLAS could round the projections of identical rows differently.
    projections = X @ direction if is_sparse(X) else np.einsum("ij,j->i", X, direction)
    hashes = projections.view(np.uint64)[problem.rows] * np.uint64(0x9E3779B97F4A7C15)
    order = _sort_variables(groups, group_count, hashes)
    rows, hashes, linear_term = problem.rows[order], hashes[order], problem.linear_term[order]

    is_first = np.ones(len(rows), bool)
    is_first[1:] = (
        (hashes[1:] != hashes[:-1]) | (groups[1:] != groups[:-1]) | (linear_term[1:] != linear_term[:-1])
    )
    if len(candidates := np.flatnonzero(~is_first)):
        is_first[candidates] = (X[rows[candidates]] != X[rows[candidates - 1]]).sum(axis=1) > 0
    starts, merged_indices = np.flatnonzero(is_first), np.empty(len(rows), np.int64)
    merged_indices[order] = np.cumsum(is_first) - 1

    # A row that several variables share is prepared once, at the position of its first variable.
    first_variables, indices = np.empty(X.shape[0], np.int64), np.arange(len(starts))
    first_variables[rows[starts][::-1]] = indices[::-1]
    first_variables = first_variables[rows[starts]]
    is_distinct, weights = first_variables == indices, problem.weights[order]
    variables = MergedVariables(
        group_starts=np.searchsorted(starts, problem.group_starts),
        rows=(np.cumsum(is_distinct) - 1)[first_variables],
        linear_term=linear_term[starts],
        weights=np.add.reduceat(weights, starts),
        copy_starts=np.append(starts, len(rows)),
        copy_rows=rows,
        copy_weights=weights,
    )
    return MergeResult(variables, rows[starts[is_distinct]], merged_indices)


def _sort_variables(groups: np.ndarray, group_count: int, hashes: np.ndarray) -> np.ndarray:
    """Return the order by group, hash and index. One sort of packed keys is faster than stable argsorts."""
    group_bits, index_mask = group_count.bit_length(), np.uint64(2 ** len(hashes).bit_length() - 1)
    keys = groups.astype(np.uint64) << (64 - group_bits) | hashes >> group_bits
    keys = keys & ~index_mask | np.arange(len(hashes), dtype=np.uint64)
    return np.asarray(np.sort(keys) & index_mask).view(np.int64)
