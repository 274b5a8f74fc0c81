"""Kernels with a weight for each column, and sums of them. Importing this module does not load Numba."""

from dataclasses import dataclass

import numpy as np

from dgt.data.rows import Rows, is_sparse


@dataclass(frozen=True, eq=False)
class WeightedKernel:
    """amplitude * exp(-sum_j weights[j] * d(x_j, y_j)), for the "laplacian" or the "rbf" distance d."""

    name: str
    amplitude: float
    weights: np.ndarray

    @property
    def column_scales(self) -> np.ndarray:
        """The factors on the columns under which this is the unweighted kernel with gamma = 1."""
        return np.sqrt(self.weights) if self.name == "rbf" else self.weights

    def scale_rows(self, X: Rows) -> Rows:
        """Return a copy of `X` with its columns multiplied by `column_scales`."""
        return scale_columns(X, self.column_scales)


KernelSum = tuple[WeightedKernel, ...]


def sum_amplitudes(kernels: KernelSum) -> float:
    """Return K(x, x) of the sum of `kernels`, which is the same for every x."""
    return sum(kernel.amplitude for kernel in kernels)


def scale_columns(X: Rows, scales: np.ndarray) -> Rows:
    """Return a copy of dense or CSR `X` with column j multiplied by `scales[j]`."""
    if not is_sparse(X):
        return X * scales
    scaled = X.copy()
    scaled.data *= scales[X.indices]
    return scaled
