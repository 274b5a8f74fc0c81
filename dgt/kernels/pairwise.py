"""Full matrices of distances and kernel values. Numba is imported on the first call."""

import numpy as np

from dgt.data.rows import Rows
from dgt.kernels.definitions import Kernel, KernelFunction, check_kernel


def distances(name: str, A: Rows, B: Rows) -> np.ndarray:
    """Return d(x, y) of the kernel `name` for each row x of `A` and each row y of `B`."""
    check_kernel(name)
    return _compute_pairwise_values(name, A, B, KernelFunction())


def compute_kernel_matrix(kernel: Kernel, A: Rows, B: Rows) -> np.ndarray:
    """Return K(x, y) for each row x of `A` and each row y of `B`."""
    return _compute_pairwise_values(kernel.name, A, B, kernel.function)


def _compute_pairwise_values(name: str, A: Rows, B: Rows, function: KernelFunction) -> np.ndarray:
    from dgt.kernels.blocks import compute_full_block
    from dgt.kernels.preparation import KernelPreprocessor

    preprocessor = KernelPreprocessor.fit(name, A)
    return compute_full_block(preprocessor.transform(A), preprocessor.transform(B), function)
