"""Decision values and one-vs-one votes of kernel expansions, computed in tiles to bound memory."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dgt.data.rows import Rows, count_values_per_row
from dgt.kernels import simd
from dgt.kernels.blocks import compute_kernel_block, prefers_large_blocks, sum_weighted_rows
from dgt.kernels.definitions import Kernel, KernelFunction
from dgt.kernels.packing import PADDING, PackedColumns, pack_columns
from dgt.kernels.precision import estimate_float32_errors, requires_float64
from dgt.kernels.preparation import KernelPreprocessor, PreparedRows, convert_precision
from dgt.models.expansion import KernelExpansion
from dgt.models.pairs import ClassPairs
from dgt.runtime.compilation import compile_cached, compile_fastmath
from dgt.runtime.resources import Resources
from dgt.runtime.threads import serial_blas

UNDECIDED = -1  # the class index of a row whose vote the rounding error could change
LANE_COUNT = 32  # of a float64 vector
MIN_TASK_VALUE_COUNT = 2**18  # kernel values; a fraction of a millisecond
MAX_TASK_VALUE_COUNT = 2**22
MAX_TASK_FEATURE_COUNT = 2**20
MAX_FLOAT32_ERROR = 0.1  # with a larger bound, too many rows would be evaluated twice


class Evaluation(NamedTuple):
    class_indices: np.ndarray  # (models, rows)
    decision_values: np.ndarray  # (rows, models * pairs), or empty if they were not requested


@dataclass(frozen=True, eq=False)
class ExpansionEvaluator:
    """Evaluates `expansion`, whose vector indices refer to the rows of `vectors`."""

    kernel: Kernel
    vectors: Rows
    expansion: KernelExpansion
    class_count: int

    def predict_classes(self, X: Rows, resources: Resources) -> np.ndarray:
        """Return the class indices, with shape (models, rows), that the float64 decision values give.

        Rows are evaluated in float32 first, and again in float64 if rounding could change their vote.
        """
        error_bounds = self._bound_float32_errors()
        if error_bounds is None:
            return self._evaluate_rows(X, resources).class_indices
        class_indices = self._evaluate_rows(X, resources, error_bounds).class_indices
        undecided = np.flatnonzero((class_indices == UNDECIDED).any(axis=0))
        if len(undecided):
            class_indices[:, undecided] = self._evaluate_rows(X[undecided], resources).class_indices
        return class_indices

    def compute_decision_values(self, X: Rows, resources: Resources) -> np.ndarray:
        """Return the float64 decision values, with shape (rows, models * pairs)."""
        return self._evaluate_rows(X, resources, returns_values=True).decision_values

    def compute_row_values(self, row: Rows) -> np.ndarray:
        """Return `compute_decision_values` for one `row`, of shape (1, features), with low latency.

        The support vectors form the columns of the block, so that no SIMD lane is padding.
        """
        columns, expansion = self._vector_columns, self.expansion
        block, prepared = np.empty((1, len(columns.row_terms))), self._preprocessor.transform(row)
        compute_kernel_block(prepared, columns.rows[:1], columns, 0, block.size, self.kernel.function, block)
        terms = expansion.coef * block[0].take(expansion.vector_indices)
        return np.asarray(_sum_spans(expansion.spans, terms) + expansion.bias).reshape(1, -1)

    @cached_property
    def _preprocessor(self) -> KernelPreprocessor:
        return KernelPreprocessor.fit(self.kernel.name, self.vectors)

    @cached_property
    def _prepared_vectors(self) -> PreparedRows:
        return self._preprocessor.transform(self.vectors)

    @cached_property
    def _vector_columns(self) -> PackedColumns:
        return pack_columns(self._prepared_vectors, np.arange(self.vectors.shape[0]))

    def _bound_float32_errors(self) -> np.ndarray | None:
        """Return a bound on the float32 error of each decision function, or None if float64 is required."""
        # The error of an inner-product kernel grows without bound with the norm of the evaluated row.
        if not self.kernel.has_distance or requires_float64(self.kernel, self._prepared_vectors):
            return None
        spans, vector_indices, coef, _ = self.expansion
        errors = coef * estimate_float32_errors(self.kernel, self._prepared_vectors)[vector_indices]
        bounds = 2 * np.sqrt(_sum_spans(spans, np.square(errors))) + np.abs(_sum_spans(spans, errors))
        return bounds if bounds.max() < MAX_FLOAT32_ERROR else None

    def _evaluate_rows(
        self,
        X: Rows,
        resources: Resources,
        float32_error_bounds: np.ndarray | None = None,
        returns_values: bool = False,
    ) -> Evaluation:
        """Evaluate the rows of `X`, in float32 if `float32_error_bounds` is given, else in float64."""
        vectors, expansion, row_count = self._prepared_vectors, self.expansion, X.shape[0]
        error_bounds = np.zeros_like(expansion.bias)
        if float32_error_bounds is not None:
            vectors, error_bounds = convert_precision(vectors, np.float32), float32_error_bounds
        shifted_bias = expansion.bias + self.kernel.shift * _sum_spans(expansion.spans, expansion.coef)
        expansion = expansion._replace(bias=shifted_bias)
        result = Evaluation(
            np.empty((len(shifted_bias), row_count), np.int32),
            np.empty((row_count * returns_values, shifted_bias.size)),
        )
        tile_width = PADDING * (4 if prefers_large_blocks(vectors) else 1)
        values_per_row = len(vectors.row_terms) + len(expansion.coef) // 4 + 64
        batch_size = tile_width * math.ceil(_choose_batch_size(X, values_per_row, resources) / tile_width)
        function, pairs = self.kernel.shifted_function, ClassPairs(self.class_count).indices

        def evaluate_batch(start: int) -> None:
            resources.check_cancelled()
            rows = self._preprocessor.transform(X[start : start + batch_size], vectors.row_terms.dtype.type)
            _evaluate_tiles(
                vectors, rows, function, expansion, error_bounds, pairs, tile_width, start, result
            )

        with serial_blas:
            resources.map(evaluate_batch, range(0, row_count, batch_size))
        return result


def _choose_batch_size(X: Rows, values_per_row: int, resources: Resources) -> float:
    """Return the number of rows of `X` per task, such that all threads get the same number of tasks."""
    max_size = min(
        MAX_TASK_VALUE_COUNT / values_per_row, MAX_TASK_FEATURE_COUNT / max(1, count_values_per_row(X))
    )
    task_count = resources.threads * math.ceil(max(1, X.shape[0]) / max_size / resources.threads)
    return max(X.shape[0] / task_count, min(MIN_TASK_VALUE_COUNT / values_per_row, max_size))


@compile_cached
def _sum_spans(spans: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the sum of `values` over each of `spans`, with shape (models, pairs)."""
    sums = np.zeros((spans.shape[0], spans.shape[1]))
    for model in range(spans.shape[0]):
        for pair in range(spans.shape[1]):
            total = 0.0
            for entry in range(spans[model, pair, 0], spans[model, pair, 1]):
                total += values[entry]
            sums[model, pair] = total
    return sums


@compile_cached
def _evaluate_tiles(
    vectors: PreparedRows,
    rows: PreparedRows,
    function: KernelFunction,
    expansion: KernelExpansion,
    error_bounds: np.ndarray,
    pairs: np.ndarray,
    tile_width: int,
    first_row: int,
    result: Evaluation,
) -> None:
    """Write the evaluation of `rows` to `result`, from the row index `first_row`."""
    row_count, class_count = len(rows.row_terms), pairs[-1, 1] + 1
    vector_indices, row_indices = np.arange(len(vectors.row_terms)), np.arange(row_count)
    block = np.empty((len(vector_indices), tile_width), rows.row_terms.dtype)
    votes = np.empty((2 * class_count + 1, LANE_COUNT))
    for start in range(0, row_count, tile_width):
        columns = pack_columns(rows, row_indices[start : start + tile_width])
        compute_kernel_block(
            vectors, vector_indices, columns, np.int64(0), len(columns.row_terms), function, block
        )
        for column in range(0, len(columns.rows), LANE_COUNT):
            count, row = min(LANE_COUNT, len(columns.rows) - column), first_row + start + column
            values = result.decision_values[row : row + count]
            for model in range(len(error_bounds)):
                _count_votes(block, column, expansion, error_bounds, pairs, model, votes, values)
                for lane in range(count):
                    result.class_indices[model, row + lane] = _find_winning_class(votes, lane)


@compile_fastmath
def _count_votes(
    block: np.ndarray,
    column: int,
    expansion: KernelExpansion,
    error_bounds: np.ndarray,
    pairs: np.ndarray,
    model: int,
    votes: np.ndarray,
    decision_values: np.ndarray,
) -> None:
    """Write each class's minimum vote count, then its maximum, to `votes` for 32 columns of `block`.

    The last row of `votes` is scratch space. `decision_values` is filled unless it is empty.
    """
    spans, vector_indices, coef, bias = expansion
    class_count = len(votes) // 2
    for index in range(2 * class_count):
        initial_count = 0.0 if index < class_count else class_count - 1.0
        simd.store_vector(votes, LANE_COUNT * index, simd.broadcast_like(votes, initial_count))
    for pair in range(len(pairs)):
        total = sum_weighted_rows(
            block, vector_indices, coef, spans[model, pair, 0], spans[model, pair, 1], column
        )
        value, error_bound = simd.add_vectors(total, bias[model, pair]), error_bounds[model, pair]
        first_wins = simd.is_greater(value, error_bound)
        second_wins = simd.multiply_add(simd.is_greater(value, -error_bound), -1.0, 1.0)
        for side in range(2):
            wins = second_wins if side else first_wins
            winner, loser = LANE_COUNT * pairs[pair, side], LANE_COUNT * (class_count + pairs[pair, 1 - side])
            simd.store_vector(votes, winner, simd.add_vectors(simd.load_vector(votes, winner), wins))
            simd.store_vector(votes, loser, simd.multiply_add(wins, -1.0, simd.load_vector(votes, loser)))
        simd.store_vector(votes, 2 * class_count * LANE_COUNT, value)
        for lane in range(len(decision_values)):
            decision_values[lane, model * len(pairs) + pair] = votes[2 * class_count, lane]


@compile_fastmath
def _find_winning_class(votes: np.ndarray, lane: int) -> int:
    """Return the class index that wins for every vote count within the bounds, or `UNDECIDED`."""
    class_count = len(votes) // 2
    best = 0
    for other in range(1, class_count):
        if votes[other, lane] > votes[best, lane]:
            best = other
    for other in range(class_count):
        # As in LibSVM, the lower class index wins a tie.
        if other != best and votes[class_count + other, lane] + (other < best) > votes[best, lane]:
            return UNDECIDED
    return best
