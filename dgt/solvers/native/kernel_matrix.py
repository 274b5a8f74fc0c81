"""The solver's access to the kernel matrix: blocks of it, and weighted sums of its rows.

All values are those of K - `Kernel.shift`. Loading a narrow or sparse row from memory costs as much as
computing it, so such rows are cached only for a small problem.
"""

from typing import NamedTuple

import numpy as np

from dgt.kernels import simd
from dgt.kernels.blocks import compute_kernel_block, prefers_large_blocks, sum_weighted_rows
from dgt.kernels.definitions import KernelFunction
from dgt.kernels.packing import PackedColumns, pack_columns, pad_width
from dgt.kernels.preparation import BLAS, PreparedRows
from dgt.runtime.compilation import compile_cached, compile_fastmath, compile_when_called
from dgt.solvers.native.parallel import parallelize

CACHED_TASK_WIDTH = 1024
GATHER_TASK_HEIGHT = 32


class KernelMatrix(NamedTuple):
    float32_rows: PreparedRows
    float64_rows: PreparedRows
    function: KernelFunction
    requires_float64: bool
    errors: np.ndarray  # of each row's float32 values
    diagonal: np.ndarray  # empty for a distance kernel, whose shifted diagonal is 0
    nanoseconds: float  # for one float32 value


@compile_when_called
def get_task_width(prepared: PreparedRows) -> int:
    """Return the number of columns in one task of `add_computed_rows` or `add_unpacked_rows`."""
    return 512 if prefers_large_blocks(prepared) else 128


@compile_when_called
def get_task_height(prepared: PreparedRows) -> int:
    """Return the number of rows in one task of `compute_rows`."""
    return 256 if prepared.strategy == BLAS else 32


@compile_when_called
def _add_row_range(
    prepared: PreparedRows,
    rows: np.ndarray,
    weights: np.ndarray,
    columns: PackedColumns,
    start: int,
    stop: int,
    function: KernelFunction,
    sums: np.ndarray,
) -> None:
    height = 256 if prepared.strategy == BLAS else 64
    block, positions = np.empty((height, stop - start), prepared.row_terms.dtype), np.arange(height)
    for top in range(0, len(rows), height):
        batch, batch_weights = rows[top : top + height], weights[top : top + height]
        compute_kernel_block(prepared, batch, columns, start, stop, function, block)
        for column in range(start, stop, 32):
            total = sum_weighted_rows(
                block, positions, batch_weights, np.int64(0), len(batch), column - start
            )
            simd.store_vector(sums, column, simd.add_vectors(total, simd.load_vector(sums, column)))


@parallelize
@compile_cached
def add_computed_rows(
    task_index: int,
    prepared: PreparedRows,
    rows: np.ndarray,
    weights: np.ndarray,
    columns: PackedColumns,
    function: KernelFunction,
    sums: np.ndarray,
) -> None:
    """Add `weights @ K[rows, columns]` to `sums`."""
    start = task_index * get_task_width(prepared)
    stop = min(start + get_task_width(prepared), len(sums))
    _add_row_range(prepared, rows, weights, columns, start, stop, function, sums)


@parallelize
@compile_cached
def add_unpacked_rows(
    task_index: int,
    prepared: PreparedRows,
    rows: np.ndarray,
    weights: np.ndarray,
    column_rows: np.ndarray,
    function: KernelFunction,
    sums: np.ndarray,
) -> None:
    """Add `weights @ K[rows, column_rows]` to `sums`, for columns that are too rarely used to stay packed."""
    start = task_index * get_task_width(prepared)
    columns = pack_columns(prepared, column_rows[start : start + get_task_width(prepared)])
    _add_row_range(
        prepared, rows, weights, columns, np.int64(0), len(columns.row_terms), function, sums[start:]
    )


@parallelize
@compile_fastmath
def add_cached_rows(
    task_index: int, cached: np.ndarray, slots: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add `weights @ cached[slots]` to `sums`."""
    start = task_index * CACHED_TASK_WIDTH
    for top in range(0, len(slots), 8):  # the prefetcher tracks this many streams
        for column in range(start, min(start + CACHED_TASK_WIDTH, len(sums)), 32):
            total = sum_weighted_rows(cached, slots, weights, top, min(top + 8, len(slots)), column)
            simd.store_vector(sums, column, simd.add_vectors(total, simd.load_vector(sums, column)))


@parallelize
@compile_cached
def compute_rows(
    task_index: int,
    prepared: PreparedRows,
    rows: np.ndarray,
    columns: PackedColumns,
    diagonal_offset: int,
    function: KernelFunction,
    out: np.ndarray,
) -> None:
    """Write `K[rows, columns]` to `out`. Row r is required only up to column `r + diagonal_offset`."""
    top = task_index * get_task_height(prepared)
    batch = rows[top : top + get_task_height(prepared)]
    stop = min(pad_width(top + len(batch) + diagonal_offset), len(columns.row_terms))
    compute_kernel_block(prepared, batch, columns, np.int64(0), stop, function, out[top:])


@parallelize
@compile_fastmath
def gather_cached_rows(
    task_index: int, cached: np.ndarray, slots: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Write `cached[slots][:, columns]` to `out`, and -1 to its padding."""
    top = task_index * GATHER_TASK_HEIGHT
    for position in range(top, min(top + GATHER_TASK_HEIGHT, len(slots))):
        source, target = cached[slots[position]], out[position]
        for index in range(len(columns)):
            target[index] = source[np.uint64(columns[index])]
        for index in range(len(columns), len(target)):
            target[index] = -1
