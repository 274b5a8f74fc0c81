"""Detection of features that determine the label by themselves, which often means that they leak it."""

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.rows import as_dense
from dgt.data.sampling import make_generator

MIN_KAPPA = 0.97
MIN_ROWS = 30
_SAMPLE_ROWS = 2000
_BLOCK_COLUMNS = 256


def find_determining_columns(dataset: Dataset) -> list[str]:
    """Return the features for which rows with adjacent or equal values nearly always have one label."""
    rows = _sample_independent_rows(dataset)
    y = dataset.y[rows]
    class_counts = np.bincount(y)
    if len(rows) < MIN_ROWS or np.sort(class_counts)[:-1].sum() < MIN_ROWS // 3:
        return []
    # Shuffled, so that the order of the file puts no equal labels together among equal values.
    order = make_generator(0, "leakage").permutation(len(rows))
    table, y = dataset.select_rows(rows).select_rows(order), y[order]
    indices = np.arange(len(table.number_names))
    if table.is_sparse:  # a column that is nearly always 0 cannot separate the classes
        stored_counts = np.bincount(table.numbers.indices, minlength=len(indices))
        indices = indices[stored_counts >= 0.9 * (len(y) - class_counts.max())]

    names = []
    for start in range(0, len(indices), _BLOCK_COLUMNS):
        block = indices[start : start + _BLOCK_COLUMNS]
        is_determining = _test_columns(as_dense(table.numbers[:, block]).T, y, is_ordered=True)
        names += [table.number_names[index] for index in block[is_determining]]
    is_determining = _test_columns(table.codes.T, y, is_ordered=False)
    return names + [table.category_names[index] for index in np.flatnonzero(is_determining).tolist()]


def _sample_independent_rows(dataset: Dataset) -> np.ndarray:
    """Return ascending rows, balanced between the classes, with at most one of each group."""
    generator = make_generator(0, "leakage sample")
    rows = generator.choice(dataset.row_count, min(dataset.row_count, 100 * _SAMPLE_ROWS), replace=False)
    if dataset.groups is not None:
        rows = rows[np.sort(np.unique(dataset.groups[rows], return_index=True)[1])]
    rows = rows[np.argsort(dataset.y[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.searchsorted(dataset.y[rows], dataset.y[rows])
    return np.sort(rows[ranks < max(10, _SAMPLE_ROWS // len(dataset.classes))])


def _test_columns(columns: np.ndarray, y: np.ndarray, is_ordered: bool) -> np.ndarray:
    """Return, for each row of `columns`, whether neighbours in sorted order agree on `y` beyond MIN_KAPPA."""
    columns = np.ascontiguousarray(columns)
    order = np.argsort(columns, axis=1)  # NaN sorts last, as a value of its own
    labels = y[order]
    is_different = labels[:, 1:] != labels[:, :-1]
    fractions = np.bincount(y) / len(y)
    chance_disagreement = 1 - fractions @ fractions
    if is_ordered:  # each class needs one boundary
        error_counts = is_different.sum(axis=1) - (np.count_nonzero(fractions) - 1)
        return np.asarray(error_counts <= (1 - MIN_KAPPA) * chance_disagreement * len(y))
    is_same_level = np.diff(np.take_along_axis(columns, order, axis=1)) == 0
    pair_counts = is_same_level.sum(axis=1)
    error_counts = (is_different & is_same_level).sum(axis=1)
    is_reliable = 2 * pair_counts >= len(y)
    return np.asarray(is_reliable & (error_counts <= (1 - MIN_KAPPA) * chance_disagreement * pair_counts))
