"""Model selection by kappa on validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dgt.data.metrics import compute_confusion_matrix, compute_kappa
from dgt.data.rows import Rows
from dgt.data.splits import iterate_holdouts
from dgt.learners.training_data import TrainingData

INNER_FOLD_COUNT = 4
MIN_SINGLE_SPLIT_ROWS = 2000  # from this size, one validation fold is precise enough


@dataclass(frozen=True)
class ValidationSplit:
    """Training rows and validation rows. The manual calls it a trial."""

    X: Rows
    y: np.ndarray
    weights: np.ndarray | None  # factors on C: sample weights times class weights
    X_held: Rows
    y_held: np.ndarray
    weights_held: np.ndarray | None = None  # sample weights


class GridPoint(NamedTuple):
    gamma_index: int
    C_index: int


def make_inner_splits(
    data: TrainingData, seed: int, fold_count: int = INNER_FOLD_COUNT
) -> list[ValidationSplit]:
    """Return one split of a large `data`, or the cross-validation splits of a small one, or none if tiny."""
    splits = []
    for train, validation, _ in iterate_holdouts(data.y, fold_count, seed, data.groups, data.times):
        split = ValidationSplit(
            X=data.X[train],
            y=data.y[train],
            weights=None if data.weights is None else data.weights[train],
            X_held=data.X[validation],
            y_held=data.y[validation],
            weights_held=None if data.sample_weights is None else data.sample_weights[validation],
        )
        if len(data.y) >= MIN_SINGLE_SPLIT_ROWS and len(np.unique(split.y_held)) > 1:
            return [split]
        splits.append(split)
    return splits


def compute_pooled_kappas(
    splits: Sequence[ValidationSplit], predict: Callable[[ValidationSplit], np.ndarray]
) -> np.ndarray:
    """Return each candidate's kappa over all validation rows, which are the last axis of `predict(split)`."""
    y_true = np.concatenate([split.y_held for split in splits])
    split_weights = [split.weights_held for split in splits if split.weights_held is not None]
    weights = np.concatenate(split_weights) if split_weights else None
    y_predicted = np.concatenate([predict(split) for split in splits], axis=-1)
    class_count = 1 + int(max(y_true.max(), y_predicted.max()))

    def score_candidate(codes: np.ndarray) -> float:
        return compute_kappa(compute_confusion_matrix(y_true, codes, class_count, weights))

    return np.apply_along_axis(score_candidate, -1, y_predicted)


def find_best_grid_point(kappa_map: np.ndarray) -> GridPoint:
    """Return the maximum of a gamma-by-C `kappa_map`. Ties go to the smaller C, then the smaller gamma."""
    C_index, gamma_index = divmod(int(np.argmax(kappa_map.T)), len(kappa_map))
    return GridPoint(gamma_index, C_index)
