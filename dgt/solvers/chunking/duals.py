"""A one-vs-one solution indexed by row: `alphas[row, c]` is the row's alpha in its pair with class c.

In this form, alphas move between chunks with their rows, even if the chunks contain different classes.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_matrix, csr_matrix

from dgt.data.rows import Rows
from dgt.kernels.definitions import Kernel
from dgt.models.pairs import ClassPairs
from dgt.models.svm import SVM
from dgt.runtime.resources import Resources

_MAX_BATCH_VALUES = 2**22  # decision values in memory at once


def find_other_classes(coef: coo_matrix, class_count: int) -> np.ndarray:
    """Return, for each entry of `coef` (pairs, vectors), the class index that opposes its vector's class."""
    pairs = ClassPairs(class_count)
    return np.where(coef.data > 0, pairs.second[coef.row], pairs.first[coef.row])


def extract_alphas(model: SVM, row_count: int, class_count: int) -> csr_matrix:
    """Return the alphas of `model`, with shape (`row_count`, `class_count`)."""
    coef = model.coef.tocoo()
    other_classes = model.classes[find_other_classes(coef, len(model.classes))]
    return csr_matrix((np.abs(coef.data), (model.rows[coef.col], other_classes)), (row_count, class_count))


def build_warm_start(alphas: csr_matrix, X: Rows, y: np.ndarray, kernel: Kernel, C: float) -> SVM | None:
    """Return a feasible model with `alphas` on the rows `X`, or None if it would have no support vector.

    Dropping rows violates sum(y * alpha) = 0, so each pair's class with the larger sum is scaled down.
    """
    entries = alphas.tocoo()
    own_classes, other_classes = y[entries.row], entries.col
    sums = np.zeros((alphas.shape[1],) * 2)
    np.add.at(sums, (own_classes, other_classes), entries.data)
    ratios = sums[other_classes, own_classes] / sums[own_classes, other_classes]
    # If the sums differ only by rounding, the alphas remain exactly at their bounds.
    values = np.where(ratios < 1 - 1e-12, entries.data * ratios, entries.data)
    is_kept = values > 0
    if not is_kept.any():
        return None
    classes = np.unique(y)
    pairs = ClassPairs(len(classes))
    pair_indices = pairs.find_pair_index(
        *np.searchsorted(classes, [own_classes[is_kept], other_classes[is_kept]])
    )
    rows, columns = np.unique(entries.row[is_kept], return_inverse=True)
    signed_values = np.where(own_classes < other_classes, values, -values)[is_kept]
    coef = csr_matrix((signed_values, (pair_indices, columns)), (len(pairs), len(rows)))
    return SVM(
        kernel, C, classes, X[rows], rows.astype(np.intp), y[rows], coef, np.zeros(len(pairs)), np.inf, False
    )


def compute_margins(model: SVM, X: Rows, y: np.ndarray, resources: Resources) -> np.ndarray:
    """Return y * f(x) for each row of `X` against each class of `model`, and infinity against its own."""
    indices = np.arange(len(model.classes))
    pair_indices = ClassPairs(len(indices)).find_pair_index(indices[:, None], indices)
    signs = np.sign(indices - indices[:, None])
    margins = np.empty((X.shape[0], len(indices)))
    for batch in split_into_batches(X.shape[0], len(model.bias)):
        own_indices = np.searchsorted(model.classes, y[batch])
        values = model.compute_decision_values(X[batch], resources)
        values = np.take_along_axis(values, pair_indices[own_indices], axis=1)
        margins[batch] = np.where(signs[own_indices], values * signs[own_indices], np.inf)
    return margins


def split_into_batches(row_count: int, values_per_row: int) -> list[slice]:
    """Return slices that cover `row_count` rows, each with at most about `_MAX_BATCH_VALUES` values."""
    batch_size = max(32, min(2**13, _MAX_BATCH_VALUES // values_per_row))
    return [slice(start, start + batch_size) for start in range(0, row_count, batch_size)]


def drop_unused_vectors(model: SVM) -> SVM:
    """Return `model` without the vectors whose coefficients are all 0."""
    coef = model.coef.copy()
    coef.eliminate_zeros()
    used = np.unique(coef.indices)
    return replace(
        model,
        coef=coef[:, used],
        vectors=model.vectors[used],
        rows=model.rows[used],
        labels=model.labels[used],
    )
