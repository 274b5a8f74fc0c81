"""The blocked right-looking Cholesky factorisation A = LL', its updates and its solves, on all threads.

`factor` holds A, and then L, in the lower triangle of its first rows. The tiles are fixed, and each is one
single-threaded BLAS call. BLAS is column-major, so it receives the transpose of every matrix.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from dgt.kernels.simd import intrinsic
from dgt.runtime.compilation import compile_cached, compile_fastmath, compile_when_called
from dgt.solvers.native.linking import link_lazily
from dgt.solvers.native.parallel import count_tasks, parallelize

PANEL_WIDTH = 96
TILE_SIZE = 192
SOLVE_TASK_HEIGHT = 24
REFLECTOR_COUNT = 24  # per panel of `delete_from_factor`
UPDATE_TASK_HEIGHT = 128
LEFT, UPPER, TRANSPOSE, NO = b"LUTN"  # BLAS options


def _declare_routine(library: str, name: str) -> Any:
    """Return a compiled function that calls a Fortran routine of SciPy with a tuple of arguments.

    Scalars are passed by reference, and an array by its address. The result is the last scalar's final value.
    """
    # The routine is linked by name, because Numba cannot cache code that contains an address.
    binding.add_symbol(f"dgt_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = []
        for value, value_type in zip(
            cgutils.unpack_tuple(builder, arguments[0]), signature.args[0], strict=True
        ):
            if isinstance(value_type, types.Array):
                pointer = context.make_array(value_type)(context, builder, value).data
            elif isinstance(value_type, types.Float):
                pointer = cgutils.alloca_once_value(builder, value)
            else:  # on a little-endian CPU, an option's int32 is also a character
                pointer = last_integer = cgutils.alloca_once_value(
                    builder, builder.trunc(value, ir.IntType(32))
                )
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, function_type, f"dgt_{name}"), pointers)
        return builder.load(last_integer)

    return intrinsic(lambda _, arguments: (types.int32(arguments), generate_code))


_dpotrf, _dtpqrt, _dtpmqrt = (_declare_routine("lapack", name) for name in ("dpotrf", "dtpqrt", "dtpmqrt"))
_dtrsm, _dgemm, _dsyrk = (_declare_routine("blas", name) for name in ("dtrsm", "dgemm", "dsyrk"))


@link_lazily(types.boolean)
@compile_cached
def extend_factor(queue: np.ndarray, factor: np.ndarray, old_size: int, size: int) -> bool:
    """Factor rows `old_size` to `size`, given L in the earlier rows. Return False if A is not definite."""
    start, stride = 0, factor.shape[1]
    while start < size:
        stop = min(start + PANEL_WIDTH, old_size if start < old_size else size)
        if start >= old_size and _dpotrf((UPPER, stop - start, factor[start, start:], stride, 0)):
            return False
        top = max(stop, old_size)
        if top < size:
            task_count = count_tasks(size - top, SOLVE_TASK_HEIGHT)
            _solve_panel(queue, task_count, factor, start, stop, factor[top:size], TRANSPOSE)
            task_count = count_tasks(size - top, TILE_SIZE) * _count_tile_columns(stop, top, size)
            _update_trailing_matrix(queue, task_count, factor, start, stop, top, size)
        start = stop
    return True


@link_lazily()
@compile_cached
def solve_with_factor(
    queue: np.ndarray, factor: np.ndarray, size: int, first_nonzero: int, vectors: np.ndarray
) -> None:
    """Multiply each row of `vectors`, which is 0 before column `first_nonzero`, by the inverse of A."""
    solve_task_count = count_tasks(len(vectors), SOLVE_TASK_HEIGHT)
    for start in range(first_nonzero, size, PANEL_WIDTH):
        stop = min(start + PANEL_WIDTH, size)
        _solve_panel(queue, solve_task_count, factor, start, stop, vectors, TRANSPOSE)
        _subtract_panel(queue, count_tasks(size - stop, TILE_SIZE), factor, start, stop, stop, size, vectors)
    for stop in range(size, 0, -PANEL_WIDTH):
        start = max(stop - PANEL_WIDTH, 0)
        _solve_panel(queue, solve_task_count, factor, start, stop, vectors, NO)
        _subtract_panel(queue, count_tasks(start, TILE_SIZE), factor, start, stop, 0, start, vectors)


@parallelize
@compile_fastmath
def _solve_panel(
    task_index: int, factor: np.ndarray, start: int, stop: int, vectors: np.ndarray, operation: int
) -> None:
    """Solve with the diagonal block `start:stop` of L (`TRANSPOSE`) or of L' (`NO`), for all `vectors`."""
    top, stride = task_index * SOLVE_TASK_HEIGHT, factor.shape[1]
    block, count = factor[start, start:], min(SOLVE_TASK_HEIGHT, len(vectors) - top)
    _dtrsm(
        (LEFT, UPPER, operation, NO, stop - start, count, 1.0, block, stride, vectors[top, start:], stride)
    )


@compile_when_called
def _count_tile_columns(stop: int, top: int, size: int) -> int:
    return count_tasks(top - stop, TILE_SIZE) + count_tasks(size - top, TILE_SIZE)


@parallelize
@compile_fastmath
def _update_trailing_matrix(
    task_index: int, factor: np.ndarray, start: int, stop: int, top: int, size: int
) -> None:
    """Subtract the outer product of the panel `start:stop` from the lower triangle, in rows `top:size`."""
    column_count, stride = _count_tile_columns(stop, top, size), factor.shape[1]
    row = top + task_index // column_count * TILE_SIZE
    # The tile columns are aligned with `top`, so that the diagonal tiles are square.
    left = top + (task_index % column_count - count_tasks(top - stop, TILE_SIZE)) * TILE_SIZE
    right, left, height = left + TILE_SIZE, max(left, stop), min(TILE_SIZE, size - row)
    panel, target = factor[row, start:], factor[row, left:]
    if left == row:
        _dsyrk((UPPER, TRANSPOSE, height, stop - start, -1.0, panel, stride, 1.0, target, stride))
    elif left < row:
        options = TRANSPOSE, NO, right - left, height, stop - start
        _dgemm((*options, -1.0, factor[left, start:], stride, panel, stride, 1.0, target, stride))


@parallelize
@compile_fastmath
def _subtract_panel(
    task_index: int, factor: np.ndarray, start: int, stop: int, low: int, high: int, vectors: np.ndarray
) -> None:
    """Subtract the contribution of the solved columns `start:stop` of `vectors` from columns `low:high`."""
    left, stride = low + task_index * TILE_SIZE, factor.shape[1]
    operation, block = (TRANSPOSE, factor[left, start:]) if left >= stop else (NO, factor[start, left:])
    options = operation, NO, min(TILE_SIZE, high - left), len(vectors), stop - start
    _dgemm((*options, -1.0, block, stride, vectors[0, start:], stride, 1.0, vectors[0, left:], stride))


@link_lazily()
@compile_cached
def delete_from_factor(
    queue: np.ndarray, factor: np.ndarray, kept: np.ndarray, deleted: np.ndarray, scratch: np.ndarray
) -> None:
    """Replace L by the factor of `A[kept][:, kept]`. Both index arrays are ascending.

    That matrix is MM' + WW' for M = `L[kept][:, kept]` and W = `L[kept][:, deleted]`, so the QR factorisation
    of M' above W' gives its factor (Golub and Van Loan, "Matrix Computations", section 6.5.4).
    """
    size, stride, first = len(kept), factor.shape[1], deleted[0]
    columns = scratch.reshape(-1)[: size * len(deleted)].reshape((size, len(deleted)))
    _compact_factor(factor, kept, deleted, columns)
    reflectors, work = np.empty(REFLECTOR_COUNT**2), np.empty(REFLECTOR_COUNT**2)
    active_count = np.int64(0)  # the later columns of W are still zero
    for start in range(first, size, REFLECTOR_COUNT):
        stop = min(start + REFLECTOR_COUNT, size)
        while active_count < len(deleted) and deleted[active_count] < kept[stop - 1]:
            active_count += 1
        width, block, panel = stop - start, factor[start, start:], columns[start]
        _dtpqrt(
            (active_count, width, 0, width, block, stride, panel, len(deleted), reflectors, width, work, 0)
        )
        task_count = count_tasks(size - stop, UPDATE_TASK_HEIGHT)
        _apply_reflectors(queue, task_count, factor, columns, reflectors, active_count, start, stop)


@compile_fastmath
def _compact_factor(factor: np.ndarray, kept: np.ndarray, deleted: np.ndarray, columns: np.ndarray) -> None:
    """Move `L[kept][:, kept]` to the start of `factor`, and write `L[kept][:, deleted]` to `columns`."""
    for row in range(deleted[0], len(kept)):
        source, target = factor[kept[row]], factor[row]
        for index in range(len(deleted)):
            columns[row, index] = source[deleted[index]] if deleted[index] < kept[row] else 0.0
        for index in range(deleted[0]):
            target[index] = source[index]
        for index in range(np.uint64(deleted[0]), np.uint64(row + 1)):
            target[index] = source[np.uint64(kept[index])]


@parallelize
@compile_cached
def _apply_reflectors(
    task_index: int,
    factor: np.ndarray,
    columns: np.ndarray,
    reflectors: np.ndarray,
    active_count: int,
    start: int,
    stop: int,
) -> None:
    top, width, stride = stop + task_index * UPDATE_TASK_HEIGHT, stop - start, columns.shape[1]
    options = LEFT, TRANSPOSE, active_count, min(UPDATE_TASK_HEIGHT, len(columns) - top), width, 0, width
    reflection = columns[start], stride, reflectors, width
    targets = factor[top, start:], factor.shape[1], columns[top], stride
    _dtpmqrt((*options, *reflection, *targets, np.empty(UPDATE_TASK_HEIGHT * width), 0))
