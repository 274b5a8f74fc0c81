"""LibSVM's solution of each class pair, on a precomputed kernel matrix where that is faster or more accurate.

See the package for the problem and the notation.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from dgt.kernels.blocks import store_distances
from dgt.kernels.definitions import Kernel
from dgt.kernels.packing import pack_columns
from dgt.kernels.preparation import BLAS, KernelPreprocessor, count_operations_per_value
from dgt.runtime.errors import OutOfMemoryError
from dgt.runtime.memory import GB, MB, require_memory
from dgt.runtime.resources import Resources
from dgt.solvers.bindings import NODE, NodeRows, build_dense_nodes, build_sparse_nodes, get_class_weights
from dgt.solvers.libsvm.all_pairs import solve_all_pairs
from dgt.solvers.libsvm.convergence import compute_block, compute_gaps, is_within_tolerance
from dgt.solvers.libsvm.library import LibsvmRows, train_libsvm
from dgt.solvers.problem import DualProblem, DualSolutions, WarmStart, concatenate_solutions

MATRIX_CACHE_BYTES = 64 * MB  # precomputed rows are fast to copy again, and shrinking edits every cached row
PILOT_ROW_COUNT = 800
BLOCK_HEIGHT = 64
MIN_COMBINED_CLASSES, MAX_COMBINED_CLASS_SIZE = 40, 100  # for one LibSVM call on all class pairs
MAX_KERNEL_ERROR = 2.0**-30  # the relative error that cancellation may cause in LibSVM's own RBF kernel


class LibsvmEngine:
    """Implements `dgt.solvers.problem.Engine`."""

    def __init__(
        self, problem: DualProblem, kernel_name: str, has_many_gammas: bool, resources: Resources
    ) -> None:
        self._problem = problem
        self._class_weights = get_class_weights(problem.group_indices, problem.weights)
        self._class_rows = np.split(problem.rows, problem.group_starts[1:-1])
        # On centred, sparse rows LibSVM's own kernel is more accurate, and it skips the zeros.
        prepared = KernelPreprocessor.fit(kernel_name, problem.X).transform(problem.X)
        self._operation_count = count_operations_per_value(prepared)
        if kernel_name == "rbf" and prepared.strategy == BLAS:
            self._nodes = build_dense_nodes(prepared.dense)
        elif kernel_name == "rbf":
            self._nodes = build_sparse_nodes(prepared.starts, prepared.features, prepared.values)
        self._prepared = (
            store_distances(prepared, resources.memory.total // 10) if has_many_gammas else prepared
        )

    def solve_path(
        self, kernel: Kernel, Cs: np.ndarray, warm_start: WarmStart | None, resources: Resources
    ) -> DualSolutions:
        """Solve every C from alpha = 0, because LibSVM has no warm start."""
        problem, class_count = self._problem, len(self._class_rows)
        if class_count >= MIN_COMBINED_CLASSES and len(problem.rows) <= MAX_COMBINED_CLASS_SIZE * class_count:
            solve = partial(
                solve_all_pairs, problem, self._prepared, kernel=kernel, Cs=Cs, resources=resources
            )
            if kernel.name == "rbf" and self._estimate_kernel_error(problem.rows, kernel) <= MAX_KERNEL_ERROR:
                return solve(
                    LibsvmRows(self._nodes.addresses[problem.rows], kernel.gamma, MATRIX_CACHE_BYTES)
                )
            if (matrix_bytes := 8 * len(problem.rows) ** 2) <= resources.memory.for_kernels // 2:
                with resources.memory.reserve(matrix_bytes):
                    matrix = self._build_kernel_matrix(problem.rows, kernel, resources)
                    return solve(LibsvmRows(matrix.addresses, None, MATRIX_CACHE_BYTES))
        pairs = list(problem.group_pairs)
        pair_resources = resources.split_threads(len(pairs))
        return concatenate_solutions(
            resources.map(lambda pair: self._solve_pair(pair, kernel, Cs, pair_resources), pairs)
        )

    def _solve_pair(
        self, pair: np.ndarray, kernel: Kernel, Cs: np.ndarray, resources: Resources
    ) -> DualSolutions:
        rows, tol = np.concatenate([self._class_rows[index] for index in pair]), self._problem.tol
        class_indices = np.repeat([0, 1], [len(self._class_rows[index]) for index in pair])
        class_weights, models = self._class_weights[pair], []
        signed_weights = (class_weights * [1, -1])[class_indices]
        with self._prepare_rows(rows, class_indices, kernel, Cs, resources) as libsvm_rows:
            for C in Cs:
                resources.check_cancelled()
                resources.report_progress(f"LibSVM on {len(rows):,} rows, C = {C:g}")
                models.append(
                    train_libsvm(libsvm_rows, class_indices, class_weights, C, tol, resources.threads)
                )
                if (models[-1].coef != C * signed_weights).all():
                    break
        coef, bias = (np.concatenate(arrays) for arrays in zip(*models, strict=True))

        arguments = self._prepared, kernel, rows, Cs[: len(coef), None] * signed_weights, coef, resources
        gaps, coef_sums = compute_gaps(*arguments), np.abs(coef).sum(axis=1)
        converged = is_within_tolerance(gaps, tol, coef_sums)
        if libsvm_rows.gamma and not converged.all():
            kernel_error = self._estimate_kernel_error(rows, kernel)
            min_gaps = compute_gaps(*arguments, min(kernel_error, MAX_KERNEL_ERROR))
            converged = is_within_tolerance(min_gaps, tol, coef_sums)
            if kernel_error > MAX_KERNEL_ERROR and not converged.all():
                raise _make_matrix_error(kernel, len(rows))

        counts = np.count_nonzero(coef, axis=1)
        spans = np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts)])
        indices = np.minimum(np.arange(len(Cs)), len(coef) - 1)[:, None]
        return DualSolutions(
            spans=spans[indices],
            rows=rows[coef.nonzero()[1]],
            coef=coef[coef != 0],
            bias=bias[indices],
            gaps=gaps[indices],
            converged=converged[indices],
            iteration_counts=np.zeros_like(indices),
        )

    def _estimate_kernel_error(self, rows: np.ndarray, kernel: Kernel) -> float:
        """Return the relative error of LibSVM's RBF values on `rows`, which expand x.x + y.y - 2 x.y."""
        max_exponent = kernel.gamma * self._prepared.row_terms[rows].max()
        return float(2.0**-50 * (4 + max_exponent * np.sqrt(1 + self._operation_count)))

    @contextmanager
    def _prepare_rows(
        self,
        rows: np.ndarray,
        class_indices: np.ndarray,
        kernel: Kernel,
        Cs: np.ndarray,
        resources: Resources,
    ) -> Iterator[LibsvmRows]:
        """Yield the features or the kernel matrix of `rows`, with their memory reserved."""
        budget, matrix_bytes = resources.memory.for_kernels, 8 * len(rows) ** 2
        if kernel.name == "rbf":  # the matrix is optional, so leave room for the memory that malloc retains
            budget = budget * 4 // 5
        fits_budget = matrix_bytes + min(matrix_bytes, 16 * MB) <= budget
        if kernel.name != "rbf" and not fits_budget:
            raise _make_matrix_error(kernel, len(rows))
        if kernel.name == "rbf" and not (
            fits_budget and self._prefers_matrix(rows, class_indices, kernel, Cs)
        ):
            cache_bytes = min(matrix_bytes // 2 + MB, budget // 2)
            with resources.memory.reserve(cache_bytes):
                yield LibsvmRows(self._nodes.addresses[rows], kernel.gamma, cache_bytes)
            return
        cache_bytes = min(matrix_bytes // 2 + MB, MATRIX_CACHE_BYTES, budget - matrix_bytes)
        with resources.memory.reserve(matrix_bytes + cache_bytes):
            if matrix_bytes > 64 * MB:
                require_memory(matrix_bytes + cache_bytes, f"the kernel matrix of {len(rows):,} rows")
            matrix = self._build_kernel_matrix(rows, kernel, resources)
            yield LibsvmRows(matrix.addresses, None, cache_bytes)
            del matrix  # before another fit acquires the reservation

    def _prefers_matrix(
        self, rows: np.ndarray, class_indices: np.ndarray, kernel: Kernel, Cs: np.ndarray
    ) -> bool:
        """Return True if LibSVM's own RBF kernel is inaccurate on `rows`, or slower over all `Cs`.

        LibSVM computes only the rows of support vectors, whose fraction a pilot fit estimates.
        """
        if len(rows) < 3 * PILOT_ROW_COUNT or self._estimate_kernel_error(rows, kernel) > MAX_KERNEL_ERROR:
            return True
        sample = np.linspace(0, len(rows) - 1, PILOT_ROW_COUNT).astype(int)
        C = min(Cs[len(Cs) // 2] * len(rows) / PILOT_ROW_COUNT, 1e3)
        pilot_rows = LibsvmRows(self._nodes.addresses[rows[sample]], kernel.gamma, 8 * MB)
        pilot = train_libsvm(pilot_rows, class_indices[sample], np.ones(2), C, tol=0.1)
        libsvm_nanoseconds = np.mean(pilot.coef != 0) * len(Cs) * (15 + 3 * self._operation_count)
        return bool(libsvm_nanoseconds > 4 + 0.06 * self._operation_count)

    def _build_kernel_matrix(self, rows: np.ndarray, kernel: Kernel, resources: Resources) -> NodeRows:
        """Return the kernel matrix of `rows`, two rows to each row of nodes, since LibSVM reads no index."""
        row_count = len(rows)
        matrix = np.empty(((row_count + 1) // 2, row_count + 1, 2))
        columns = pack_columns(self._prepared, rows)

        def fill_rows(start: int) -> None:
            resources.check_cancelled()
            resources.report_progress(f"kernel matrix of {row_count:,} rows")
            block = compute_block(
                self._prepared, kernel, rows[start : start + BLOCK_HEIGHT], columns, np.float32
            )
            for parity in range(2):
                values = block[parity::2]
                target = matrix[start // 2 : start // 2 + len(values), :, parity]
                target[:, 0] = start + parity + 1 + 2 * np.arange(len(values))  # node 0 is the row number
                target[:, 1:] = values

        resources.map(fill_rows, range(0, row_count, BLOCK_HEIGHT))
        indices = np.arange(row_count)
        offsets = indices // 2 * matrix.strides[0] + indices % 2 * matrix.strides[2]
        return NodeRows(matrix, matrix.ctypes.data + offsets - (NODE.itemsize - matrix.itemsize))


def _make_matrix_error(kernel: Kernel, row_count: int) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"LibSVM requires the full {kernel.name} kernel matrix of these {row_count:,} rows, and its "
        f"{8 * row_count**2 / GB:.1f} GB exceed the memory budget; increase --memory or use --engine native"
    )
