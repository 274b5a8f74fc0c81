"""The least-squares member of `auto`: its size, ridge and out-of-fold outputs, and its fit on all rows."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from dgt.data.metrics import Metric
from dgt.kernels.nystrom import CenterKernel
from dgt.learners.auto.kernel_learning import LearnedKernel
from dgt.learners.auto.rows import SAMPLE_SIZE, Sample, TrainingRows
from dgt.learners.auto.stacking import compute_selection_weights
from dgt.models.least_squares import LeastSquaresModel, encode_targets, expand_outputs
from dgt.runtime.resources import Resources
from dgt.solvers.least_squares import (
    ExactProblem,
    Iterate,
    LeastSquaresProblem,
    NystromProblem,
    RegressionRows,
    Solution,
)

MAX_EXACT_ROWS = 4000
CENTER_COUNT = 1536
LARGE_CENTER_COUNT = 2048  # for more rows than SAMPLE_SIZE
RIDGE_STEP = 4.0
MAX_RIDGE_STEPS = 3
MIN_RIDGE_GAIN = 5e-4  # of the squared error, for a further step in the same direction


class LeastSquaresMember:
    """The least-squares problem of `sample` under `kernel`, sized by `effort`."""

    def __init__(
        self,
        rows: TrainingRows,
        sample: Sample,
        kernel: LearnedKernel,
        effort: float,
        random: np.random.Generator,
        resources: Resources,
    ) -> None:
        self._rows, self._sample, self._resources = rows, sample, resources
        self._kernels = kernel.expand(rows.column_features)
        self._mean_weight = float(sample.sample_weights.mean())
        targets = encode_targets(sample.y, len(rows.classes))
        self._intercepts = np.average(targets, axis=0, weights=sample.sample_weights)
        self._solution: Solution | None = None
        self._iterate: Iterate | None = None
        regression_rows = self._make_regression_rows(sample)
        self._problem: LeastSquaresProblem
        if len(rows) <= min(rows.max_resident_count, MAX_EXACT_ROWS * effort):
            self._problem = ExactProblem(self._kernels, regression_rows, resources)
            return
        # Centers are drawn without regard to the labels, which would leak into the left-out outputs.
        count = effort * (LARGE_CENTER_COUNT if len(rows) > SAMPLE_SIZE else CENTER_COUNT)
        centers = sample.X[np.sort(random.permutation(len(sample))[: int(count)])]
        self._problem = NystromProblem(self._kernels, regression_rows, centers, resources)

    def compute_left_out_scores(self, ridge: float, indices: np.ndarray) -> np.ndarray:
        """Return the scores of the training rows `indices`, each under the model that omits its group.

        `indices` are rows of the sample, and split none of its groups.
        """
        rows, groups = self._sample.indices.searchsorted(indices), self._sample.groups
        outputs = self._problem.compute_left_out_outputs(
            self._solve(ridge), rows, rows if groups is None else groups[rows]
        )
        return expand_outputs(outputs + self._intercepts)

    def make_scorer(self, validation: Sample) -> Callable[[float], np.ndarray]:
        """Return a function from a ridge to the scores of the rows `validation`."""
        values = CenterKernel(self._kernels, self._problem.centers).compute_matrix(validation.X)
        return lambda ridge: expand_outputs(values @ self._solve(ridge).coefficients + self._intercepts)

    def fit(self, ridge: float, indices: np.ndarray, resources: Resources) -> tuple[LeastSquaresModel, int]:
        """Return the model of the training rows `indices`, and how many it used before any deadline."""
        solution, problem = self._solve(ridge), self._problem
        coefficients, row_count = solution.coefficients, len(self._sample)
        if isinstance(problem, NystromProblem) and not np.array_equal(indices, self._sample.indices):

            def read_rows() -> Iterator[RegressionRows]:
                return map(self._make_regression_rows, self._rows.iterate_samples(indices))

            total_weight = float(self._rows.sample_weights[indices].sum()) / self._mean_weight
            self._iterate = problem.extend(solution, read_rows, total_weight, resources, self._iterate)
            coefficients = self._iterate.coefficients
            row_count = len(indices) if self._iterate.pass_count > 1 else row_count
        model = LeastSquaresModel(
            self._rows.classes,
            self._kernels,
            solution.ridge,
            problem.centers,
            coefficients,
            self._intercepts,
            self._rows.transform,
        )
        return model, row_count

    def _solve(self, ridge: float) -> Solution:
        """Return the solution for `ridge`, or for the first larger one that the precision allows."""
        solution = self._solution if self._solution and self._solution.ridge == ridge else None
        while solution is None:
            solution, ridge = self._problem.solve(ridge), ridge * RIDGE_STEP
        self._solution = solution
        return solution

    def _make_regression_rows(self, sample: Sample) -> RegressionRows:
        targets = encode_targets(sample.y, len(self._rows.classes)) - self._intercepts
        return RegressionRows(sample.X, targets, sample.sample_weights / self._mean_weight)


def compute_squared_error(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted squared distance of `scores` from the indicators of `y`, or infinity for NaN."""
    errors = np.square(scores).sum(axis=1) - 2 * scores[np.arange(len(y)), y] + 1
    return float(np.nan_to_num(errors @ weights, nan=math.inf))


def select_ridge(
    compute_scores: Callable[[float], np.ndarray],
    start: float,
    y: np.ndarray,
    weights: np.ndarray,
    metric: Metric,
) -> tuple[float, np.ndarray]:
    """Return the ridge near `start` whose out-of-fold scores have the least squared error, and the scores."""
    weights = compute_selection_weights(y, weights, metric)

    def evaluate_ridge(ridge: float) -> tuple[float, float, np.ndarray]:
        scores = compute_scores(ridge)
        return compute_squared_error(scores, y, weights), ridge, scores

    best = evaluate_ridge(start)
    for step in (RIDGE_STEP, 1 / RIDGE_STEP):
        for _ in range(MAX_RIDGE_STEPS):
            previous_error, candidate = best[0], evaluate_ridge(best[1] * step)
            best = candidate if candidate[0] < previous_error else best
            if candidate[0] >= (1 - MIN_RIDGE_GAIN) * previous_error:
                break
        if best[1] != start:
            break
    return best[1:]
