"""Simplifying the learned kernel for very many rows, where the number of centers limits the accuracy.

The marginal likelihood selects the best kernel for an exact solution. A fixed number of centers can
approximate the target better under a kernel with fewer terms, fewer features and longer length scales.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dgt.learners.auto.kernel_learning import LearnedKernel

MAX_TERM_LOSS = 0.002  # the relative error that dropping a term may add, as it halves the cost of a center
MIN_RELATIVE_WEIGHT = 0.15  # of the mean weight
WIDENING_FACTOR = 0.5  # on the weights
RIDGE_FACTOR = 0.25  # for each widening, which leaves less prior variance for the same function
MAX_WIDENING_STEPS = 2


def simplify_kernel(kernel: LearnedKernel, compute_error: Callable[[LearnedKernel], float]) -> LearnedKernel:
    """Return `kernel` after each simplification that `compute_error` supports."""
    error = compute_error(kernel)

    def try_candidate(candidate: LearnedKernel, tolerance: float = 0.0) -> bool:
        nonlocal kernel, error
        candidate_error = compute_error(candidate)
        if is_accepted := candidate_error < (1 + tolerance) * error:
            kernel, error = candidate, candidate_error
        return is_accepted

    try_candidate(
        replace(kernel, kernels=(max(kernel.kernels, key=lambda term: term.amplitude),)), MAX_TERM_LOSS
    )
    try_candidate(
        _map_weights(kernel, lambda weights: weights * (weights >= MIN_RELATIVE_WEIGHT * weights.mean()))
    )
    for _ in range(MAX_WIDENING_STEPS):
        widened = _map_weights(kernel, lambda weights: WIDENING_FACTOR * weights)
        if not try_candidate(replace(widened, noise=RIDGE_FACTOR * kernel.noise)):
            break
    return kernel


def _map_weights(kernel: LearnedKernel, function: Callable[[np.ndarray], np.ndarray]) -> LearnedKernel:
    return replace(
        kernel, kernels=tuple(replace(term, weights=function(term.weights)) for term in kernel.kernels)
    )
