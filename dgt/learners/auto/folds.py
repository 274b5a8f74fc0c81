"""The validation folds of a search, each with the kernel that may be used to predict its rows."""

from typing import NamedTuple

import numpy as np

from dgt.learners.auto.kernel_learning import LearnedKernel
from dgt.learners.auto.rows import Sample


class Fold(NamedTuple):
    train: Sample
    validation: Sample
    kernel: LearnedKernel | None


def take_first_folds(folds: list[Fold], row_count: int) -> list[Fold]:
    """Return the shortest prefix of `folds` that validates on `row_count` rows, and on two classes."""
    for count in range(1, len(folds)):
        y = np.concatenate([fold.validation.y for fold in folds[:count]])
        if len(y) >= row_count and np.ptp(y):
            return folds[:count]
    return folds


def select_frequent_classes(folds: list[Fold], class_count: int) -> list[Fold]:
    """Return `folds` with only the rows of the `class_count` most frequent classes.

    The result is `folds` itself if there are no more classes, or if a fold would become unusable.
    """
    row_counts = np.bincount(np.concatenate([fold.train.y for fold in folds]))
    if np.count_nonzero(row_counts) <= class_count:
        return folds
    classes = np.argsort(-row_counts, kind="stable")[:class_count]

    def select_rows(sample: Sample) -> Sample:
        return sample.select_rows(np.flatnonzero(np.isin(sample.y, classes)))

    selected = [Fold(select_rows(fold.train), select_rows(fold.validation), fold.kernel) for fold in folds]
    is_usable = all(len(fold.validation) and fold.train.is_trainable for fold in selected)
    return selected if is_usable else folds


def concatenate_validation(folds: list[Fold], attribute: str) -> np.ndarray:
    """Return the array `attribute` of the validation rows of all `folds`."""
    return np.concatenate([getattr(fold.validation, attribute) for fold in folds])
