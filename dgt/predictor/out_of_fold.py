"""Predictions for the training rows themselves, each from a model that was trained without that row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dgt.data.sampling import check_fold_count, find_rows
from dgt.data.splits import assign_dependent_folds
from dgt.predictor.predictor import Predictor
from dgt.predictor.training import TrainingJob

FOLD_COUNT = 4


class FoldModels(NamedTuple):
    predictors: list[Predictor]
    folds: np.ndarray  # for each row, the index of the predictor that was trained without it


def fit_fold_models(job: TrainingJob) -> FoldModels:
    """Repeat all of `job`, including its search and calibration, without each fold in turn."""
    dataset = job.dataset
    folds = assign_dependent_folds(dataset.y, FOLD_COUNT, job.seed, dataset.groups, dataset.times)
    fold_numbers, folds = np.unique(folds, return_inverse=True)
    check_fold_count(len(fold_numbers), "distinct times", 2)
    predictors = []
    for fold in range(len(fold_numbers)):
        job.resources.report_progress(f"out-of-fold model {fold + 1} of {len(fold_numbers)}")
        subset = dataset.select_subset(find_rows(folds != fold))
        predictors.append(replace(job, dataset=subset).fit(probability=True))
    return FoldModels(predictors, folds)
