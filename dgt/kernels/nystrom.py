"""Kernel values between rows and a fixed set of centers, and the Nystrom feature map that they define."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from dgt.data.rows import Rows
from dgt.kernels.blocks import compute_kernel_block
from dgt.kernels.definitions import Kernel
from dgt.kernels.packing import pack_columns
from dgt.kernels.preparation import BLAS, KernelPreprocessor
from dgt.kernels.weighted import KernelSum, WeightedKernel, sum_amplitudes

BLOCK_ROW_COUNT = 128  # a block of kernel values then stays in the processor's cache
MIN_JITTER = 2e-5  # relative to K(x, x); above the rounding error of a float32 kernel matrix
TRIANGLE_STRIP_COUNT = 6


class _PackedCenters:
    """The centers of one weighted kernel, laid out as the columns of a block."""

    def __init__(self, kernel: WeightedKernel, centers: Rows, is_batch_invariant: bool) -> None:
        scaled = kernel.scale_rows(centers)
        self._kernel = kernel
        self._preprocessor = KernelPreprocessor.fit(kernel.name, scaled)
        self._dtype = np.float64 if is_batch_invariant and self._preprocessor.strategy == BLAS else np.float32
        self._columns = pack_columns(
            self._preprocessor.transform(scaled, self._dtype), np.arange(centers.shape[0])
        )

    def iterate_blocks(self, X: Rows) -> Iterator[np.ndarray]:
        """Yield the kernel values of consecutive blocks of `X`, in a buffer that the next block reuses."""
        prepared = self._preprocessor.transform(self._kernel.scale_rows(X), self._dtype)
        width, function = len(self._columns.row_terms), Kernel(self._kernel.name, 1.0).function
        buffer = np.empty((BLOCK_ROW_COUNT, width), self._dtype)
        for start in range(0, X.shape[0], BLOCK_ROW_COUNT):
            indices = np.arange(start, min(start + BLOCK_ROW_COUNT, X.shape[0]))
            compute_kernel_block(prepared, indices, self._columns, 0, width, function, buffer)
            buffer[: len(indices)] *= self._kernel.amplitude
            yield buffer[: len(indices), : len(self._columns.rows)]


class CenterKernel:
    """K(x, c) of a sum of kernels, for any rows x and the fixed `centers` c.

    With `is_batch_invariant`, a row's values do not depend on the other rows in the call beyond float64
    rounding. Tiles always have that property; a float32 matrix product does not.
    """

    def __init__(self, kernels: KernelSum, centers: Rows, is_batch_invariant: bool = False) -> None:
        self.center_count = centers.shape[0]
        self._terms = [_PackedCenters(kernel, centers, is_batch_invariant) for kernel in kernels]

    def iterate_blocks(self, X: Rows) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield slices of `X` with their kernel values, which are valid until the next iteration."""
        start = 0
        for total, *others in zip(*(term.iterate_blocks(X) for term in self._terms), strict=True):
            for values in others:
                total += values
            yield slice(start, start + len(total)), total
            start += len(total)

    def compute_matrix(self, X: Rows) -> np.ndarray:
        """Return the float32 kernel values, with shape (rows, centers)."""
        matrix = np.empty((X.shape[0], self.center_count), np.float32)
        for rows, values in self.iterate_blocks(X):
            matrix[rows] = values
        return matrix


class NystromMap:
    """The features phi(x) = L^-1 K(centers, x), where L L^T = K(centers, centers).

    phi(x) . phi(y) is the kernel projected onto the span of the centers.
    """

    def __init__(self, kernels: KernelSum, centers: Rows) -> None:
        self.kernel = CenterKernel(kernels, centers)
        matrix = self.kernel.compute_matrix(centers)
        jitter = MIN_JITTER * sum_amplitudes(kernels)
        while (factor := factorize_cholesky(matrix.astype(np.float64), jitter)) is None:
            jitter *= 10
        self._inverse_factor = invert_triangle(factor).astype(np.float32)

    def compute_features(self, X: Rows) -> np.ndarray:
        """Return phi(x) of each row of `X`, in float32."""
        return multiply_by_triangle(self.kernel.compute_matrix(X), self._inverse_factor)

    def to_center_coefficients(self, feature_coefficients: np.ndarray) -> np.ndarray:
        """Return the coefficients of K(x, centers) that equal `feature_coefficients` of phi(x)."""
        return np.asarray(self._inverse_factor.T @ feature_coefficients)

    def to_feature_sums(self, kernel_sums: np.ndarray) -> np.ndarray:
        """Return Phi^T R, given `kernel_sums` = K(X, centers)^T R."""
        return np.asarray(self._inverse_factor @ kernel_sums)


def factorize_cholesky(matrix: np.ndarray, diagonal: float | np.ndarray) -> np.ndarray | None:
    """Return the lower Cholesky factor of `matrix` + diag(`diagonal`), or None if it is not definite.

    `matrix` is overwritten, and only its upper triangle is read.
    """
    matrix.flat[:: len(matrix) + 1] += diagonal
    factor, info = lapack.get_lapack_funcs("potrf", [matrix])(matrix.T, lower=True, overwrite_a=True)
    return None if info else factor


def invert_triangle(factor: np.ndarray) -> np.ndarray:
    """Return the inverse of the lower triangular `factor`."""
    return np.asarray(lapack.get_lapack_funcs("trtri", [factor])(factor, lower=True)[0])


def multiply_by_triangle(rows: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Return `rows @ lower.T`, skipping most zeros of `lower`. SciPy's `trmm` would hold the GIL."""
    product = np.empty_like(rows)
    step = -(-len(lower) // TRIANGLE_STRIP_COUNT)
    for start in range(0, len(lower), step):
        stop = start + step
        np.matmul(rows[:, :stop], lower[start:stop, :stop].T, out=product[:, start:stop])
    return product
