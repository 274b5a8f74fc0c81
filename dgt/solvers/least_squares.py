"""The least-squares SVM (kernel ridge regression on class indicators):

    minimize  sum_i weights[i] * |targets[i] - f(X[i])|^2 + ridge * |f|^2
    where     f(x) = K(x, centers) @ coefficients

`ExactProblem` makes every row a center. `NystromProblem` restricts f to a few centers, and extends a solution
to any number of rows by preconditioned conjugate gradients, as in Falkon (Rudi, Carratino and Rosasco, 2017).
Work is split into chunks of a fixed size, so results do not depend on the thread count.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import cho_solve

from dgt.data.rows import Rows
from dgt.kernels.nystrom import (
    CenterKernel,
    NystromMap,
    factorize_cholesky,
    invert_triangle,
    multiply_by_triangle,
)
from dgt.kernels.weighted import KernelSum
from dgt.runtime.cancellation import DeadlineExceeded
from dgt.runtime.resources import Resources

CHUNK_ROW_COUNT = 1024
GRAM_CHUNK_ROW_COUNT = 4096
MIN_RESIDUAL_FACTOR = 1e-4  # bounds 1 - leverage, which float32 rounding could make 0
MAX_PASS_COUNT = 20
RELATIVE_TOLERANCE = 5e-4  # of the objective: the decrease that further passes could still achieve
ABSOLUTE_TOLERANCE = 1e-5  # the same for each row, where the classes separate and the objective is near 0


class RegressionRows(NamedTuple):
    X: Rows
    targets: np.ndarray  # (rows, outputs), centered
    weights: np.ndarray  # positive

    def select_rows(self, indices: np.ndarray | slice) -> "RegressionRows":
        return RegressionRows(self.X[indices], self.targets[indices], self.weights[indices])


class Solution(NamedTuple):
    ridge: float
    coefficients: np.ndarray  # (centers, outputs)
    factor: np.ndarray  # the lower Cholesky factor of the linear system


class Iterate(NamedTuple):
    """A state of the conjugate gradient method."""

    beta: np.ndarray  # of the Nystrom features
    coefficients: np.ndarray
    pass_count: int


class LeastSquaresProblem(Protocol):
    centers: Rows

    def solve(self, ridge: float) -> Solution | None:
        """Return the solution, or None if `ridge` is too small for the floating-point precision."""

    def compute_left_out_outputs(
        self, solution: Solution, rows: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """Return the outputs of `rows`, each under the solution that omits the rows of its `groups` code."""


class ExactProblem:
    """Solves (K + ridge / weights) coefficients = targets, in time cubic in the row count."""

    def __init__(self, kernels: KernelSum, rows: RegressionRows, resources: Resources) -> None:
        self.centers, self._rows = rows.X, rows
        kernel = CenterKernel(kernels, rows.X)
        self._matrix = np.empty((len(rows.weights),) * 2, np.float32)

        def fill_matrix(chunk: slice) -> None:
            resources.check_cancelled()
            self._matrix[chunk] = kernel.compute_matrix(rows.X[chunk])

        resources.map(fill_matrix, _split_rows(len(rows.weights), CHUNK_ROW_COUNT))

    def solve(self, ridge: float) -> Solution | None:
        factor = factorize_cholesky(self._matrix.copy(), ridge / self._rows.weights)
        if factor is None:
            return None
        coefficients = _solve_factored(factor, self._rows.targets.astype(np.float32))
        return Solution(ridge, coefficients.astype(np.float64), factor)

    def compute_left_out_outputs(
        self, solution: Solution, rows: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        # A group's left-out residuals are its coefficients divided by its block of the inverse matrix.
        inverse_root = invert_triangle(solution.factor).T
        outputs = self._rows.targets.copy()
        for indices in _batch_groups(rows, groups):
            roots = inverse_root[indices]
            outputs[indices] -= np.linalg.solve(roots @ roots.swapaxes(1, 2), solution.coefficients[indices])
        return outputs[rows]


class NystromProblem:
    """Solves (Phi^T W Phi + ridge) beta = Phi^T W targets, for the Nystrom features Phi of `centers`."""

    def __init__(self, kernels: KernelSum, rows: RegressionRows, centers: Rows, resources: Resources) -> None:
        self.centers, self._rows, self._resources = centers, rows, resources
        self._map = NystromMap(kernels, centers)
        root_weights = np.sqrt(rows.weights, dtype=np.float32)[:, None]
        self._features = np.empty((len(rows.weights), centers.shape[0]), np.float32)  # times root_weights

        def fill_features(chunk: slice) -> None:
            resources.check_cancelled()
            np.multiply(self._map.compute_features(rows.X[chunk]), root_weights[chunk], self._features[chunk])

        def compute_gram(chunk: slice) -> np.ndarray:
            resources.check_cancelled()
            return np.asarray(self._features[chunk].T @ self._features[chunk])

        resources.map(fill_features, _split_rows(len(root_weights), CHUNK_ROW_COUNT))
        self._gram = np.zeros((centers.shape[0],) * 2)
        for gram in resources.map(compute_gram, _split_rows(len(root_weights), GRAM_CHUNK_ROW_COUNT)):
            self._gram += gram
        weighted_targets = (rows.targets * root_weights).astype(np.float32)
        self._right_side = (self._features.T @ weighted_targets).astype(np.float64)

    def solve(self, ridge: float) -> Solution | None:
        factor = factorize_cholesky(self._gram.copy(), ridge)
        if factor is None:
            return None
        beta = _solve_factored(factor, self._right_side)
        return Solution(ridge, self._map.to_center_coefficients(beta), factor)

    def compute_left_out_outputs(
        self, solution: Solution, rows: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        # A group's left-out residuals are its residuals divided by its block of I - H, for the hat matrix H.
        targets, root_weights = self._rows.targets, np.sqrt(self._rows.weights)[:, None]
        beta = _solve_factored(solution.factor, self._right_side).astype(np.float32)
        residuals = targets * root_weights - self._features @ beta
        inverse_factor = invert_triangle(solution.factor.astype(np.float32))

        def leave_out_groups(indices: np.ndarray) -> None:
            roots = multiply_by_triangle(self._features[indices.ravel()], inverse_factor)
            roots = roots.reshape(*indices.shape, -1)
            identity = (1 + MIN_RESIDUAL_FACTOR) * np.eye(indices.shape[1])
            residuals[indices] = np.linalg.solve(identity - roots @ roots.swapaxes(1, 2), residuals[indices])

        self._resources.map(leave_out_groups, _batch_groups(rows, groups))
        return np.asarray(targets - residuals / root_weights)[rows]

    def extend(
        self,
        solution: Solution,
        read_rows: Callable[[], Iterable[RegressionRows]],
        total_weight: float,
        resources: Resources,
        start: Iterate | None = None,
    ) -> Iterate:
        """Return the solution for the rows of `read_rows`, which are distributed like this problem's rows.

        Each call of `read_rows` is one pass over the rows, whose weights sum to `total_weight`. This problem
        supplies the preconditioner and the default `start`, so a few passes converge. At the deadline of
        `resources`, the latest iterate is returned.
        """
        ridge, ratio = solution.ridge, total_weight / self._rows.weights.sum()
        factor, shift = None, ridge
        while factor is None:
            factor, shift = factorize_cholesky(ratio * self._gram, shift), 4 * shift
        beta = start.beta if start else _solve_factored(solution.factor, self._right_side)
        pass_count = 0
        with suppress(DeadlineExceeded):
            gradient, squared_error = self._run_pass(beta, read_rows(), 1.0, resources)
            pass_count, residual = 1, -gradient - ridge * beta
            direction = _solve_factored(factor, residual)
            decrement = np.sum(residual * direction, axis=0)
            while pass_count < MAX_PASS_COUNT:
                resources.report_progress(f"least squares: pass {pass_count + 1}")
                product = self._run_pass(direction, read_rows(), 0.0, resources)[0] + ridge * direction
                step = _divide_or_zero(decrement, np.sum(direction * product, axis=0))
                beta = beta + step * direction
                residual = residual - step * product
                pass_count += 1
                preconditioned, previous_decrement = _solve_factored(factor, residual), decrement
                decrement = np.sum(residual * preconditioned, axis=0)
                if decrement.sum() <= RELATIVE_TOLERANCE * squared_error + ABSOLUTE_TOLERANCE * total_weight:
                    break
                direction = preconditioned + _divide_or_zero(decrement, previous_decrement) * direction
        return Iterate(beta, self._map.to_center_coefficients(beta), pass_count)

    def _run_pass(
        self, beta: np.ndarray, batches: Iterable[RegressionRows], target_factor: float, resources: Resources
    ) -> tuple[np.ndarray, float]:
        """Return Phi^T W E and sum(W E^2) over `batches`, for E = Phi beta - target_factor * targets."""
        coefficients = self._map.to_center_coefficients(beta).astype(np.float32)

        def accumulate_chunk(chunk: RegressionRows) -> tuple[np.ndarray, float]:
            resources.check_cancelled()
            sums, squared_error = np.zeros(coefficients.shape), 0.0
            for rows, values in self._map.kernel.iterate_blocks(chunk.X):
                errors = values @ coefficients - target_factor * chunk.targets[rows]
                weighted_errors = errors * chunk.weights[rows, None]
                sums += values.T @ weighted_errors.astype(np.float32)
                squared_error += np.vdot(errors, weighted_errors)
            return sums, squared_error

        total, total_error = np.zeros(coefficients.shape), 0.0
        for batch in batches:
            chunks = [batch.select_rows(rows) for rows in _split_rows(len(batch.weights), CHUNK_ROW_COUNT)]
            for sums, squared_error in resources.map(accumulate_chunk, chunks):
                total, total_error = total + sums, total_error + squared_error
        return self._map.to_feature_sums(total), total_error


def _solve_factored(factor: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    return np.asarray(cho_solve((factor, True), right_side, check_finite=False))


def _divide_or_zero(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.inf))


def _batch_groups(rows: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """Return `rows` in batches of shape (group count, group size), given each row's code in `groups`."""
    groups = np.unique(groups, return_inverse=True)[1]
    sizes, order = np.bincount(groups)[groups], np.argsort(groups, kind="stable")
    batches = []
    for size in np.unique(sizes):
        indices = rows[order[sizes[order] == size]].reshape(-1, size)
        batches += [indices[chunk] for chunk in _split_rows(len(indices), max(1, CHUNK_ROW_COUNT // size))]
    return batches


def _split_rows(row_count: int, chunk_size: int) -> list[slice]:
    return [slice(start, start + chunk_size) for start in range(0, row_count, chunk_size)]
