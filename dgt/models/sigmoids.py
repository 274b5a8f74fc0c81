"""Platt scaling: a logistic regression from each class pair's decision value to the pair's log odds."""

from typing import NamedTuple

import numpy as np

from dgt.models.pairs import ClassPairs

_MAX_NEWTON_STEPS = 60
_MIN_SLOPE = 1e-3  # a larger decision value must never mean a smaller probability
_PRIOR_SLOPE = 2.0  # per root mean square of the decision values
_SHARED_PRECISION = 0.1
_PAIR_PRECISION = 1.0


class CalibrationData(NamedTuple):
    """Held-out decision values, each of a pair that includes its row's true class."""

    row: np.ndarray
    pair: np.ndarray
    value: np.ndarray
    is_first_class: np.ndarray
    weight: np.ndarray

    def select_entries(self, mask: np.ndarray) -> "CalibrationData":
        return CalibrationData(*(field[mask] for field in self))


def extract_calibration_data(
    values: np.ndarray,
    model_classes: np.ndarray,
    class_count: int,
    y: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray | None = None,
) -> CalibrationData:
    """Select from the decision `values` of a model of `model_classes` those that involve each label in `y`.

    `rows` and `weights` give each row's identifier and weight. Pairs are numbered over `class_count` classes.
    """
    model_classes = model_classes.astype(np.intp)
    indices, others = np.nonzero(np.isin(y, model_classes)[:, None] & (y[:, None] != model_classes))
    own_codes, other_codes = y[indices].astype(np.intp), model_classes[others]
    columns = ClassPairs(len(model_classes)).find_pair_index(model_classes.searchsorted(own_codes), others)
    return CalibrationData(
        row=rows[indices],
        pair=ClassPairs(class_count).find_pair_index(own_codes, other_codes),
        value=values[indices, columns],
        is_first_class=own_codes < other_codes,
        weight=np.ones(len(indices)) if weights is None else weights[indices],
    )


def concatenate_calibration_data(blocks: list[CalibrationData]) -> CalibrationData:
    no_indices = np.zeros(0, np.intp)
    empty = CalibrationData(no_indices, no_indices, np.zeros(0), np.zeros(0, bool), np.zeros(0))
    return CalibrationData(*map(np.concatenate, zip(empty, *blocks, strict=True)))


def fit_sigmoids(data: CalibrationData, class_count: int) -> np.ndarray:
    """Return the slope and intercept of each pair's log odds of its first class, with shape (pairs, 2).

    A Gaussian prior keeps a pair with few rows near the slope that fits all pairs together.
    """
    scale = float(np.sqrt(np.mean(data.value**2))) if data.value.any() else 1.0
    mean_weight = data.weight.mean() if len(data.weight) else 1.0
    data = data._replace(value=data.value / scale, weight=data.weight / mean_weight)
    pooled = data._replace(pair=np.zeros_like(data.pair))
    shared = _fit_logistic(pooled, np.array([[_PRIOR_SLOPE, 0.0]]), _SHARED_PRECISION) * [1, 0]
    prior = np.repeat(shared, len(ClassPairs(class_count)), axis=0)
    return np.asarray(_fit_logistic(data, prior, _PAIR_PRECISION) / [scale, 1])


def _fit_logistic(data: CalibrationData, prior: np.ndarray, precision: float) -> np.ndarray:
    """Return the posterior mode of all pairs' coefficients, by Newton's method with step halving."""
    pair, value, y_true = data.pair, data.value, data.is_first_class

    def sum_by_pair(terms: np.ndarray) -> np.ndarray:
        return np.bincount(pair, data.weight * terms, len(prior))

    def compute_log_odds(coefficients: np.ndarray) -> np.ndarray:
        return np.asarray(coefficients[pair, 0] * value + coefficients[pair, 1])

    def compute_loss(coefficients: np.ndarray) -> np.ndarray:
        z = compute_log_odds(coefficients)
        penalty = precision / 2 * np.square(coefficients - prior).sum(axis=1)
        return np.asarray(sum_by_pair(np.logaddexp(0, z) - y_true * z) + penalty)

    coefficients, damping = prior.copy(), np.ones((len(prior), 1))
    loss = compute_loss(coefficients)
    for _ in range(_MAX_NEWTON_STEPS):
        p = (1 + np.tanh(compute_log_odds(coefficients) / 2)) / 2
        gradient = np.column_stack([sum_by_pair((p - y_true) * value), sum_by_pair(p - y_true)])
        gradient = gradient + precision * (coefficients - prior)
        sums = [sum_by_pair(p * (1 - p) * value**power) for power in (2, 1, 0)]
        hessian = np.column_stack([sums[0] + precision, sums[1], sums[1], sums[2] + precision])
        step = damping * np.linalg.solve(hessian.reshape(-1, 2, 2), gradient[..., None])[..., 0]
        if np.abs(step).max() < 1e-5:
            break
        new_loss = compute_loss(coefficients - step)
        is_better = new_loss <= loss
        coefficients[is_better] -= step[is_better]
        loss[is_better] = new_loss[is_better]
        damping = np.where(is_better[:, None], 1, damping / 2)

    # Raising a slope to the minimum keeps the log odds at the pair's mean decision value.
    increase = np.maximum(_MIN_SLOPE - coefficients[:, 0], 0)
    mean_value = sum_by_pair(value) / np.maximum(sum_by_pair(np.ones_like(value)), 1e-300)
    return np.asarray(coefficients + np.column_stack([increase, -increase * mean_value]))
