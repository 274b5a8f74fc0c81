"""The native engine's preparation of a `DualProblem`, and its assignment of threads and memory."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from dgt.kernels.base import INNER_PRODUCT
from dgt.kernels.blocks import compute_diagonal, store_distances
from dgt.kernels.definitions import Kernel
from dgt.kernels.packing import pad_width
from dgt.kernels.precision import FLOAT32_ROUNDOFF, estimate_float32_errors, requires_float64
from dgt.kernels.preparation import (
    KernelPreprocessor,
    convert_precision,
    count_operations_per_value,
    estimate_nanoseconds_per_value,
    prepare_stored_matrix,
)
from dgt.runtime.resources import Resources
from dgt.solvers.native.batch import Batch, project_warm_start, solve_batch, solve_small_batch
from dgt.solvers.native.kernel_matrix import KernelMatrix
from dgt.solvers.native.merging import keep_variables, merge_variables
from dgt.solvers.native.newton import ROW_PADDING
from dgt.solvers.native.parallel import QUEUE_SIZE, run_with_helpers
from dgt.solvers.native.shrinking import solve_with_shrinking
from dgt.solvers.native.smo import MAX_SMO_SIZE
from dgt.solvers.native.state import Workspace
from dgt.solvers.problem import DualProblem, DualSolutions, WarmStart, concatenate_solutions

MAX_SMALL_SIZE = 1200  # variables; the path of such a problem is too short to parallelise or interrupt
MIN_VARIABLES_PER_THREAD = 500
BATCH_VARIABLE_COUNT = 6000  # of the small problems that one compiled call solves
MAX_ALWAYS_CACHED_SIZE = 3000  # the full matrix then fits the L3 cache
MIN_CACHED_NANOSECONDS = 1.5  # per kernel value; a cheaper value is faster to recompute than to load


class NativeEngine:
    """Implements `dgt.solvers.problem.Engine`."""

    def __init__(
        self, problem: DualProblem, kernel_name: str, has_many_gammas: bool, resources: Resources
    ) -> None:
        self._problem = problem
        if kernel_name == "precomputed":
            self._merged = keep_variables(problem)
            matrix, zeros = np.require(problem.X, requirements=["C", "W"]), np.zeros(len(problem.X))
            prepared = prepare_stored_matrix(matrix, INNER_PRODUCT, zeros)
        else:
            self._merged = merge_variables(problem)
            X = problem.X[self._merged.distinct_rows]
            prepared = KernelPreprocessor.fit(kernel_name, X).transform(X)
        self._operation_count = count_operations_per_value(prepared)
        self._float64_rows = (
            store_distances(prepared, resources.memory.total // 10) if has_many_gammas else prepared
        )
        # A precomputed matrix is read only in float64, so it needs no float32 copy.
        source = (
            prepared._replace(dense=np.empty((0, 0))) if kernel_name == "precomputed" else self._float64_rows
        )
        self._float32_rows = convert_precision(source, np.float32)

        variables = self._merged.variables
        self._sizes = np.diff(variables.group_starts)[problem.group_pairs].sum(axis=1)
        self._copy_counts = np.diff(problem.group_starts)[problem.group_pairs].sum(axis=1)
        is_large, batch_indices = self._sizes > MAX_SMALL_SIZE, np.cumsum(self._sizes) // BATCH_VARIABLE_COUNT
        ends_batch = is_large[1:] | is_large[:-1] | (batch_indices[1:] > batch_indices[:-1])
        self._batches = [
            slice(*ends) for ends in pairwise([0, *(np.flatnonzero(ends_batch) + 1), len(is_large)])
        ]

    def solve_path(
        self, kernel: Kernel, Cs: np.ndarray, warm_start: WarmStart | None, resources: Resources
    ) -> DualSolutions:
        solve = partial(self._solve_batch, self._build_kernel_matrix(kernel), Cs, warm_start)
        if len(self._batches) == 1:
            solutions = solve(resources, self._batches[0])
        else:
            costs = [float(np.sum(self._sizes[problems] ** 2)) for problems in self._batches]
            # A dominant batch uses all threads. The others use one each, in descending order of cost.
            order, max_cost = np.argsort(costs, kind="stable")[::-1], 1.2 * sum(costs) / resources.threads
            batches = [self._batches[index] for index in order]
            dominant_count = sum(c > max_cost for c in costs)
            results = [solve(resources, problems) for problems in batches[:dominant_count]]
            solve_concurrently = partial(solve, resources.split_threads(len(batches) - dominant_count))
            results += resources.map(solve_concurrently, batches[dominant_count:])
            solutions = concatenate_solutions([results[index] for index in np.argsort(order)])
        # The sums omit shift * sum(u), which is constant.
        solutions.bias[:] -= kernel.shift * self._problem.equality_constant * Cs[:, None]
        return solutions

    def _build_kernel_matrix(self, kernel: Kernel) -> KernelMatrix:
        prepared = self._float64_rows
        diagonal = np.empty(0) if kernel.has_distance else compute_diagonal(prepared, kernel.function)
        uses_float64 = requires_float64(kernel, prepared)
        if uses_float64 and not kernel.has_distance:
            magnitudes = np.sqrt(np.abs(diagonal))
            errors = FLOAT32_ROUNDOFF * magnitudes * magnitudes.max()
        else:
            errors = estimate_float32_errors(kernel, prepared, self._operation_count)
            errors = np.minimum(errors, FLOAT32_ROUNDOFF) if uses_float64 else errors
        nanoseconds = estimate_nanoseconds_per_value(prepared)
        return KernelMatrix(
            self._float32_rows, prepared, kernel.shifted_function, uses_float64, errors, diagonal, nanoseconds
        )

    def _solve_batch(
        self,
        matrix: KernelMatrix,
        Cs: np.ndarray,
        warm_start: WarmStart | None,
        resources: Resources,
        problems: slice,
    ) -> DualSolutions:
        resources.check_cancelled()
        if len(self._sizes) > 1:
            resources.report_progress(f"training on {len(self._sizes):,} class pairs")
        batch, size = self._create_batch(problems, Cs, warm_start), int(self._sizes[problems].max())
        shape = (len(Cs), len(batch.group_pairs))
        max_coef_count = len(Cs) * int(self._copy_counts[problems].sum())
        out = DualSolutions(
            spans=np.empty((*shape, 2), np.int64),
            rows=np.empty(max_coef_count, np.int64),
            coef=np.empty(max_coef_count),
            bias=np.empty(shape),
            gaps=np.empty(shape),
            converged=np.empty(shape, bool),
            iteration_counts=np.empty(shape, np.int64),
        )

        # Sizes count float32 values. A fit uses half of the budget, so that two can run concurrently.
        budget, width = resources.memory.for_kernels // 2 // 4, pad_width(size)
        block_size = max(min(6 * (width + ROW_PADDING) ** 2, MAX_SMO_SIZE**2, budget // 2), 256**2)
        is_expensive = matrix.nanoseconds > MIN_CACHED_NANOSECONDS and not matrix.requires_float64
        is_cached = size <= MAX_ALWAYS_CACHED_SIZE or is_expensive
        cache_size = min(size * width, max(budget - block_size, 0)) if is_cached else 0

        def solve_with_queue(queue: np.ndarray) -> int:
            block = np.empty(block_size // 2)
            workspace = Workspace(queue, block.view(np.float32), block, np.empty(cache_size, np.float32))
            if size <= MAX_SMALL_SIZE:
                return int(solve_small_batch(None, workspace, matrix, batch, out))
            return solve_batch(partial(solve_with_shrinking, resources), workspace, matrix, batch, out)

        with resources.memory.reserve(4 * (block_size + cache_size)):
            if size <= MAX_SMALL_SIZE:
                coef_count = solve_with_queue(np.zeros(QUEUE_SIZE, np.int64))
            else:
                thread_count = min(resources.threads, size // MIN_VARIABLES_PER_THREAD)
                coef_count = run_with_helpers(solve_with_queue, replace(resources, threads=thread_count))
        return out._replace(rows=out.rows[:coef_count].copy(), coef=out.coef[:coef_count].copy())

    def _create_batch(self, problems: slice, Cs: np.ndarray, warm_start: WarmStart | None) -> Batch:
        problem = self._problem
        batch = Batch(
            variables=self._merged.variables,
            group_pairs=problem.group_pairs[problems],
            initial_u=np.zeros(self._sizes[problems].sum()),
            Cs=Cs,
            equality_constant=float(problem.equality_constant),
            tol=float(problem.tol),
            max_iterations=int(problem.max_iterations),
        )
        if warm_start is not None:
            starts = warm_start.starts[problems.start : problems.stop + 1].astype(np.int64)
            entries = slice(starts[0], starts[-1])
            variables = warm_start.variables[entries]
            indices = np.where(variables < 0, -1, self._merged.merged_indices[variables])
            project_warm_start(batch, starts - starts[0], indices, warm_start.alphas[entries] / Cs[0])
        elif problem.equality_constant:
            starts = np.zeros(len(batch.group_pairs) + 1, np.int64)
            project_warm_start(batch, starts, starts[:0], np.empty(0))
        return batch
