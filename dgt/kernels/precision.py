"""The rounding error of float32 kernel values, and the kernels for which float32 is insufficient."""

import numpy as np

from dgt.kernels.definitions import DISTANCES, POLYNOMIAL, SIGMOID, Kernel
from dgt.kernels.preparation import PreparedRows, compute_self_similarities, count_operations_per_value

FLOAT32_ROUNDOFF = 2.0**-24
MAX_FLOAT32_EXPONENT = 2000  # of gamma * s(x, x); cancellation then leaves about four digits


def requires_float64(kernel: Kernel, prepared: PreparedRows) -> bool:
    """Return True if cancellation or overflow makes float32 values of `kernel` on `prepared` unusable."""
    if kernel.has_distance:
        max_exponent = kernel.gamma * float(prepared.row_terms.max(initial=0))
        is_in_range = 1e-20 < kernel.gamma < 1e20 and max_exponent < MAX_FLOAT32_EXPONENT
        return DISTANCES[kernel.name].requires_float64 or not is_in_range
    if kernel.name == "precomputed":
        return True
    return not (1e-20 < kernel.gamma < 1e20 and 1e-10 < _bound_norms(prepared).max(initial=0) < 1e10)


def estimate_float32_errors(
    kernel: Kernel, prepared: PreparedRows, operation_count: float | None = None
) -> np.ndarray:
    """Return about six standard deviations of the error in each row's float32 values of K - `kernel.shift`.

    The error of a sum of rows with coefficients c, where sum(c) = 0, is below the 2-norm of c times the
    result. `operation_count` defaults to `count_operations_per_value(prepared)`.
    """
    if operation_count is None:
        operation_count = count_operations_per_value(prepared)
    roundoff = FLOAT32_ROUNDOFF * (1 + np.sqrt(operation_count) / 5)
    if kernel.has_distance:
        exponents = kernel.gamma * prepared.row_terms.astype(np.float64)
        max_magnitude = min(1.0, 2 * exponents.max(initial=0))  # of K - 1
        return np.asarray(roundoff * (max_magnitude + 2 * exponents))
    # By the Cauchy-Schwarz inequality, `arguments` bounds the terms of gamma * x.y + coef0 for every y.
    norms, function = _bound_norms(prepared), kernel.function
    products = norms * norms.max(initial=0)
    arguments = function.scale * products + abs(function.offset)
    if function.form == POLYNOMIAL:
        return np.asarray(3 * roundoff * (1 + function.degree) * arguments**function.degree)
    return np.asarray(3 * roundoff * (2 * arguments if function.form == SIGMOID else products))


def _bound_norms(prepared: PreparedRows) -> np.ndarray:
    """Return an upper bound on each row's Euclidean norm before centring."""
    return np.asarray(np.sqrt(compute_self_similarities(prepared)) + np.linalg.norm(prepared.centre))
