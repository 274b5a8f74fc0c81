"""The dual problem that every kernel engine solves, and its solutions.

    minimise    1/2 sum_ij s_i s_j alpha_i alpha_j K(x_i, x_j) - sum_i p_i alpha_i
    subject to  0 <= alpha_i <= C * w_i  and  sum_i s_i alpha_i = C * delta

This is the general form of Chang and Lin, "LIBSVM: A Library for Support Vector Machines" (2011). p is
`linear_term`, w is `weights`, delta is `equality_constant`, and x_i is `X[rows[i]]`. The sign s_i is +1 in
the first group of a problem and -1 in its second. Classification, regression and one-class estimation differ
only in these values.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from dgt.data.rows import Rows
from dgt.kernels.definitions import Kernel
from dgt.runtime.resources import Resources

NO_ITERATION_LIMIT = 2**62


@dataclass(frozen=True)
class DualProblem:
    """A batch of dual problems on the rows `X`, each made of two groups of consecutive variables.

    Problems share groups, so that the memory of a batch does not grow with its number of problems.
    """

    X: Rows
    rows: np.ndarray  # the row of `X` for each variable
    linear_term: np.ndarray
    weights: np.ndarray  # positive
    group_starts: np.ndarray  # group g has the variables from group_starts[g] to group_starts[g + 1]
    group_pairs: np.ndarray  # (problems, 2); a second group may be empty
    equality_constant: float = 0.0
    tol: float = 1e-3  # of the KKT gap
    max_iterations: int = NO_ITERATION_LIMIT  # for each problem and value of C

    @property
    def group_indices(self) -> np.ndarray:
        """The group of each variable."""
        return np.repeat(np.arange(len(self.group_starts) - 1), np.diff(self.group_starts))


class WarmStart(NamedTuple):
    """Initial non-zero values of alpha, which an engine projects onto the constraints."""

    starts: np.ndarray  # problem k has the entries from starts[k] to starts[k + 1]
    variables: np.ndarray  # an entry is ignored if its variable is -1 or belongs to another problem
    alphas: np.ndarray


class DualSolutions(NamedTuple):
    """The solutions of consecutive problems at each value of C.

    Once no alpha of a problem is at its upper bound, larger values of C repeat its last span.
    """

    spans: np.ndarray  # (values of C, problems, 2): the start and stop in `rows` and `coef`
    rows: np.ndarray
    coef: np.ndarray  # the non-zero values of s * alpha
    bias: np.ndarray  # (values of C, problems), as are the remaining fields
    gaps: np.ndarray
    converged: np.ndarray
    iteration_counts: np.ndarray  # 0 if the engine does not report them


class Engine(Protocol):
    """A solver of one `DualProblem`. It prepares the rows, and the kernel's diagonal, for `kernel_name`.

    `has_many_gammas` allows it to precompute the distances that all values of gamma share.
    """

    def __init__(
        self, problem: DualProblem, kernel_name: str, has_many_gammas: bool, resources: Resources
    ) -> None: ...

    def solve_path(
        self, kernel: Kernel, Cs: np.ndarray, warm_start: WarmStart | None, resources: Resources
    ) -> DualSolutions:
        """Return the solution of every problem at each of the ascending `Cs`."""


def concatenate_solutions(batches: list[DualSolutions], axis: int = 1) -> DualSolutions:
    """Return `batches` joined along `axis`: 0 for values of C, or 1 for problems."""
    if len(batches) == 1:
        return batches[0]
    offsets = np.cumsum([0] + [len(batch.rows) for batch in batches[:-1]])
    batches = [
        batch._replace(spans=batch.spans + offset) for batch, offset in zip(batches, offsets, strict=True)
    ]
    fields = zip(*batches, strict=True)
    return DualSolutions(*(np.concatenate(arrays, axis=min(axis, arrays[0].ndim - 1)) for arrays in fields))
