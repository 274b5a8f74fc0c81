"""Calibration of a fitted model on held-out rows."""

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.sampling import make_generator, sample_stratified
from dgt.learners.fitting import FitResult
from dgt.models.base import Model
from dgt.models.calibrated import CalibratedModel
from dgt.models.pairs import ClassPairs
from dgt.models.sigmoids import (
    CalibrationData,
    concatenate_calibration_data,
    extract_calibration_data,
    fit_sigmoids,
)
from dgt.runtime.resources import Resources

_MIN_CALIBRATION_ROWS = 5_000
_CALIBRATION_VALUES = 40_000  # rows times classes, where that gives more rows


def collect_calibration_data(
    result: FitResult, dataset: Dataset, rows: np.ndarray, seed: int, resources: Resources
) -> CalibrationData:
    """Return the decision values of `result.model` on a stratified sample of the held-out `rows`."""
    class_count = len(dataset.classes)
    size = max(_MIN_CALIBRATION_ROWS, _CALIBRATION_VALUES // class_count)
    rows = rows[sample_stratified(dataset.y[rows], size, make_generator(seed, "held out"))]
    blocks, start = [], 0
    for table in dataset.iterate_blocks(rows):
        for X in result.encoder.transform_blocks(table, class_count**2):
            block_rows, start = rows[start : start + X.shape[0]], start + X.shape[0]
            values = result.model.compute_decision_values(X, resources)
            weights = None if dataset.weights is None else dataset.weights[block_rows]
            y = dataset.y[block_rows]
            blocks.append(
                extract_calibration_data(values, result.model.classes, class_count, y, block_rows, weights)
            )
    return concatenate_calibration_data(blocks)


def calibrate_model(model: Model, data: CalibrationData, class_count: int) -> Model:
    """Return `model` with sigmoids fitted to `data`, whose pairs are numbered over `class_count` classes."""
    codes = model.classes.astype(np.intp)[ClassPairs(len(model.classes)).indices]
    pair_indices = ClassPairs(class_count).find_pair_index(codes[:, 0], codes[:, 1])
    return CalibratedModel.from_sigmoids(model, fit_sigmoids(data, class_count)[pair_indices])
