"""Support-vector reduction: alphas below a cutoff are zeroed and added to larger alphas of their class.

The result satisfies the dual constraints, 0 <= alpha <= C * weight and sum(y * alpha) = 0, but is not
optimal. docs/chunking.md gives the source of the method.
"""

from dataclasses import replace

import numpy as np

from dgt.models.svm import SVM
from dgt.runtime.resources import Resources
from dgt.solvers.chunking.duals import compute_margins, drop_unused_vectors, find_other_classes


def reduce_support(model: SVM, cutoff: float, weights: np.ndarray | None, resources: Resources) -> SVM:
    """Return `model` with its alphas below `cutoff` redistributed. `weights` scales each training row's C."""
    if not (np.abs(model.coef.data) < cutoff).any():
        return model
    bounds = model.C * (np.ones(model.n_support) if weights is None else weights[model.rows])
    coef = model.coef.copy()
    for start, stop in zip(coef.indptr[:-1], coef.indptr[1:], strict=True):
        values, vector_indices = coef.data[start:stop], coef.indices[start:stop]
        for sign in (1, -1):
            entries = np.flatnonzero(sign * values > 0)
            entries = entries[np.argsort(-sign * values[entries], kind="stable")]
            values[entries] = sign * redistribute_alphas(
                sign * values[entries], bounds[vector_indices[entries]], cutoff
            )
    bias = model.bias + _compute_bias_correction(model, replace(model, coef=coef), resources)
    return drop_unused_vectors(replace(model, coef=coef, bias=bias))


def redistribute_alphas(alphas: np.ndarray, bounds: np.ndarray, cutoff: float) -> np.ndarray:
    """Zero the `alphas` (sorted descending) below `cutoff`, and add them to the others within `bounds`."""
    # Alphas below the cutoff are kept if the bounds of the others add up to less than the total.
    min_kept_count = int(np.searchsorted(np.cumsum(bounds), alphas.sum() * (1 - 1e-14))) + 1
    kept_count = max(int(np.count_nonzero(alphas >= cutoff)), min_kept_count)
    kept, removed, bounds = alphas[:kept_count], alphas[kept_count:], bounds[:kept_count]
    recipients = np.flatnonzero(kept < bounds)
    if not len(removed) or not len(recipients):
        return alphas
    # The assignment is round-robin, because one very large alpha would distort the boundary.
    kept = kept + np.bincount(np.resize(recipients, len(removed)), removed, kept_count)
    slack, excess = np.maximum(bounds - kept, 0), np.maximum(kept - bounds, 0).sum()
    overflow = np.clip(excess - (np.cumsum(slack) - slack), 0, slack)
    return np.concatenate([np.minimum(kept + overflow, bounds), np.zeros(len(removed))])


def _compute_bias_correction(model: SVM, reduced_model: SVM, resources: Resources) -> np.ndarray:
    """Return the mean decrease in each pair's decision value over its support vectors in `model`."""
    difference = replace(model, coef=model.coef - reduced_model.coef, bias=np.zeros(len(model.bias)))
    margins, coef = compute_margins(difference, model.vectors, model.labels, resources), model.coef.tocoo()
    decreases = np.sign(coef.data) * margins[coef.col, find_other_classes(coef, len(model.classes))]
    return np.bincount(coef.row, decreases, len(model.bias)) / np.maximum(np.diff(model.coef.indptr), 1)
