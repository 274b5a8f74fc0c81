"""Hold-out splits that respect groups and time, for `fit` and for searches without a validation fold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dgt.data.sampling import assign_folds, find_rows

_MAX_BALANCED_GROUPS = 20_000  # single rows beyond this count are assigned without the per-group loop


class Holdout(NamedTuple):
    train_indices: np.ndarray
    validation_indices: np.ndarray
    fold: int  # in a split by time, fold 0 holds the latest rows


def iterate_holdouts(
    y: np.ndarray,
    fold_count: int,
    seed: int,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> Iterator[Holdout]:
    """Yield each of up to `fold_count` folds that has rows and leaves two classes to train on.

    Folds are stratified and random, or periods of `times` from the latest back. No group is split.
    """
    fold_count = min(fold_count, len(y) if groups is None else int(np.count_nonzero(np.bincount(groups))))
    # A row is held out if both assignments put it in the fold, and trains if neither does.
    group_folds = assign_dependent_folds(y, fold_count, seed, groups, times)
    folds = group_folds if times is None else _assign_periods(times, fold_count)
    for fold in range(fold_count):
        is_held_out = (folds == fold) & (group_folds == fold)
        is_training = (folds != fold) & (group_folds != fold)
        train_counts = np.bincount(y[is_training], minlength=int(y.max()) + 1)
        if groups is None and times is None:
            is_held_out &= (train_counts > 0)[y]  # a class's only row stays in the training set
            is_training = ~is_held_out
        if is_held_out.any() and np.count_nonzero(train_counts) > 1:
            yield Holdout(find_rows(is_training), find_rows(is_held_out), fold)


def assign_dependent_folds(
    y: np.ndarray, fold_count: int, seed: int, groups: np.ndarray | None, times: np.ndarray | None
) -> np.ndarray:
    """Return a fold for every row: by period if there are `times`, and never splitting one of `groups`."""
    if times is not None:
        return (
            _assign_periods(times, fold_count)
            if groups is None
            else _assign_group_periods(times, groups, fold_count)
        )
    if groups is not None:
        return _assign_group_folds(y, groups, fold_count, seed)
    return assign_folds(y, fold_count, seed)


def _assign_group_folds(y: np.ndarray, groups: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return `assign_folds` of grouped rows, in vectorised time where most groups are single rows."""
    single_rows = np.flatnonzero(np.bincount(groups)[groups] == 1)
    if len(single_rows) < 2 * _MAX_BALANCED_GROUPS:
        return assign_folds(y, fold_count, seed, groups)
    is_ungrouped = np.zeros(len(y), bool)
    is_ungrouped[np.delete(single_rows, slice(None, None, len(single_rows) // _MAX_BALANCED_GROUPS))] = True
    folds = np.empty(len(y), np.int8)
    folds[is_ungrouped] = assign_folds(y[is_ungrouped], fold_count, seed)
    folds[~is_ungrouped] = assign_folds(y[~is_ungrouped], fold_count, seed, groups[~is_ungrouped])
    return folds


def _assign_periods(times: np.ndarray, fold_count: int) -> np.ndarray:
    """Return each row's period, 0 being the latest. Equal times share one, and a missing time is earliest."""
    times = _fill_missing_times(times)
    later_row_counts = len(times) - np.searchsorted(np.sort(times), times, "right")
    return np.asarray(later_row_counts * fold_count // len(times), np.int8)


def _assign_group_periods(times: np.ndarray, groups: np.ndarray, fold_count: int) -> np.ndarray:
    """Return the period of each row's group, with the groups ordered by their mean time."""
    mean_times = np.bincount(groups, _fill_missing_times(times)) / np.maximum(np.bincount(groups), 1)
    ranks = np.argsort(np.argsort(mean_times, kind="stable"))
    return _assign_periods(ranks[groups].astype(np.float64), fold_count)


def _fill_missing_times(times: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(times), np.fmin.reduce(times), times)
