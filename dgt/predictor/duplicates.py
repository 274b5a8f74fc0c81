"""Grouping of duplicated rows, so that no split trains on a copy of a row that it scores."""

import math

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.rows import as_dense

# New data repeats a frequent feature vector too, so its rows are independent observations and not copies.
MIN_FREQUENT_FRACTION = 0.02
MIN_FREQUENT_COUNT = 10
# So are the rows of a discrete feature space in which nearly every combination of values occurs.
MIN_COVERAGE = 0.9
MIN_MEAN_COUNT = 2
MAX_DISCRETE_VALUES = 32
_MAX_DISCRETE_PATTERNS = 10_000
# Fractions of a class's distinct rows that have copies.
MIN_OVERSAMPLED_FRACTION = 0.6
MAX_ORIGINAL_FRACTION = 0.05
_MIN_CLASS_ROWS = 10


def group_duplicates(dataset: Dataset, row_hashes: np.ndarray) -> np.ndarray | None:
    """Return a group code for each row, equal for copies of one row, or None if there are no copies."""
    sorted_hashes = np.sort(row_hashes)
    if (sorted_hashes[1:] != sorted_hashes[:-1]).all():
        return None
    _, first_rows, patterns, counts = np.unique(
        row_hashes, return_index=True, return_inverse=True, return_counts=True
    )
    is_frequent = counts >= max(MIN_FREQUENT_COUNT, MIN_FREQUENT_FRACTION * dataset.row_count)
    if (counts[~is_frequent] == 1).all() or _covers_feature_space(dataset, np.sort(first_rows)):
        return None
    return np.where(is_frequent[patterns], np.arange(dataset.row_count), first_rows[patterns])


def compute_oversampling_weights(y: np.ndarray, duplicate_groups: np.ndarray) -> np.ndarray | None:
    """Return row weights that undo the copying of some classes' rows, or None if no class was oversampled.

    A class is oversampled if most of its distinct rows have copies while another class has almost none.
    """
    group_sizes = np.bincount(duplicate_groups)
    first_rows = np.flatnonzero(group_sizes)
    class_counts = np.bincount(y)
    distinct_counts = np.bincount(y[first_rows], minlength=len(class_counts))
    copied_counts = np.bincount(y[first_rows], group_sizes[first_rows] > 1, len(class_counts))
    fractions, is_judged = copied_counts / np.maximum(distinct_counts, 1), distinct_counts >= _MIN_CLASS_ROWS
    is_oversampled = is_judged & (fractions >= MIN_OVERSAMPLED_FRACTION)
    if not (is_oversampled.any() and (is_judged & (fractions <= MAX_ORIGINAL_FRACTION)).any()):
        return None
    return np.asarray(np.where(is_oversampled, distinct_counts / np.maximum(class_counts, 1), 1.0)[y])


def merge_groups(groups: np.ndarray | None, duplicate_groups: np.ndarray | None) -> np.ndarray | None:
    """Return the finest grouping that splits neither of the two, unless it leaves too little to hold out."""
    if groups is None or duplicate_groups is None:
        return duplicate_groups if groups is None else groups
    from scipy.sparse import coo_array, csgraph

    size = int(groups.max()) + 1
    edges = coo_array((np.ones(len(groups), bool), (groups, groups[duplicate_groups])), (size, size))
    merged = np.asarray(csgraph.connected_components(edges, directed=False)[1][groups])
    # Rows that link most groups are common values, not copies.
    is_collapsed = np.bincount(merged).max() > max(np.bincount(groups).max(), 0.75 * len(groups))
    return groups if is_collapsed else merged


def _covers_feature_space(dataset: Dataset, distinct_rows: np.ndarray) -> bool:
    """Return whether the features are discrete and `distinct_rows` hold nearly all their combinations."""
    if len(distinct_rows) > min(_MAX_DISCRETE_PATTERNS, dataset.row_count / MIN_MEAN_COUNT):
        return False
    if dataset.feature_count > _MAX_DISCRETE_PATTERNS // 10:
        return False
    table = dataset.select_rows(distinct_rows)
    number_counts = [len(np.unique(column)) for column in as_dense(table.numbers).T]
    level_counts = [len(np.unique(column)) for column in table.codes.T]
    is_discrete = max(number_counts, default=0) <= MAX_DISCRETE_VALUES
    return is_discrete and math.prod(number_counts + level_counts) <= len(distinct_rows) / MIN_COVERAGE
