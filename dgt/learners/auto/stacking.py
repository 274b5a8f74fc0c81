"""Stacking: a multinomial logistic regression on the members' out-of-fold features."""

from typing import NamedTuple

import numpy as np

from dgt.data.metrics import Metric, compute_log_loss
from dgt.models.ensemble import LEAST_SQUARES, SVM_MEMBER, compute_logits, compute_softmax

# The mean and precision of the normal prior of each slope. They matter on the smallest data sets.
PRIOR_SLOPES = {LEAST_SQUARES: (1.0, 0.5), SVM_MEMBER: (2.4,)}
PRIOR_PRECISIONS = {LEAST_SQUARES: (0.2, 0.8), SVM_MEMBER: (0.2,)}
INTERCEPT_PRECISION = 2.0
MAX_INTERCEPT_CLASSES = 64  # more classes get no intercepts, whose cost is quadratic in the class count
MIXING_PRECISION = 0.2
MAX_MIXED_CLASSES = 20
MIN_SLOPE = 1e-3  # a higher output must never mean a lower probability
MAX_NEWTON_STEPS = 30
MIN_RELATIVE_GAIN = 0.01  # of the loss: what a second member must add
MIN_ABSOLUTE_GAIN = 0.001
BALANCED_METRICS = ("balanced_accuracy", "f1_macro")


class OutOfFold(NamedTuple):
    """Each member's features, of shape (features, rows, classes), for rows that it was not trained on."""

    features: dict[str, np.ndarray]
    y: np.ndarray
    weights: np.ndarray

    def select_members(self, *names: str) -> "OutOfFold":
        return self._replace(features={name: self.features[name] for name in names})


class Stack(NamedTuple):
    """The coefficients of `dgt.models.ensemble.compute_logits`."""

    slopes: np.ndarray
    class_coefficients: np.ndarray

    def compute_probabilities(self, data: OutOfFold) -> np.ndarray:
        return compute_softmax(compute_logits(np.concatenate(list(data.features.values())), *self))


def fit_stack(data: OutOfFold, mixes_classes: bool = False) -> Stack:
    """Return the posterior mode of the stack's coefficients, with no slope below MIN_SLOPE.

    With `mixes_classes`, a class's logit also depends on the least-squares scores of the other classes, so
    that similar classes, such as neighbouring grades, share evidence.
    """
    features = np.ascontiguousarray(np.concatenate(list(data.features.values())).swapaxes(1, 2))
    class_count, row_count = features.shape[1:]
    inputs = np.ones((int(class_count <= MAX_INTERCEPT_CLASSES), row_count))
    if mixes_classes and LEAST_SQUARES in data.features and 2 < class_count <= MAX_MIXED_CLASSES:
        inputs = np.vstack([inputs, features[0]])
    input_precisions = np.where(np.arange(len(inputs)), MIXING_PRECISION, INTERCEPT_PRECISION)
    slopes = np.concatenate([PRIOR_SLOPES[name] for name in data.features]) / len(data.features)
    prior = np.append(slopes, np.zeros(class_count * len(inputs)))
    slope_precisions = [PRIOR_PRECISIONS[name] for name in data.features]
    precisions = np.concatenate([*slope_precisions, np.repeat(input_precisions, class_count)])
    for _ in range(len(slopes) + 1):
        parameters = _fit_multinomial(features, inputs, data.y, data.weights, prior, precisions)
        index = parameters[: len(slopes)].argmin()
        if parameters[index] >= MIN_SLOPE / 2:
            break
        prior[index], precisions[index] = MIN_SLOPE, 1e12
    class_coefficients = parameters[len(slopes) :] if len(inputs) else np.zeros(class_count)
    return Stack(parameters[: len(slopes)], class_coefficients.reshape(-1, class_count))


def compute_selection_loss(data: OutOfFold, metric: Metric) -> float:
    """Return the smooth loss of the stack of `data` that stands in for `metric` when models are compared.

    It is the log loss, with equal class totals for a balanced metric, or 1 - AUC.
    """
    data = data._replace(weights=compute_selection_weights(data.y, data.weights, metric))
    probabilities = fit_stack(data).compute_probabilities(data)
    if metric.requires == "scores" and np.ptp(data.y):
        return 1 - metric.function(data.y, probabilities, data.weights)
    return compute_log_loss(data.y, probabilities, data.weights)


def compute_selection_weights(y: np.ndarray, weights: np.ndarray, metric: Metric) -> np.ndarray:
    return weights / np.bincount(y, weights)[y] if metric.name in BALANCED_METRICS else weights


def select_members(data: OutOfFold, metric: Metric, min_gain: float = MIN_RELATIVE_GAIN) -> tuple[str, ...]:
    """Return one member if the other lowers the loss by less than the fraction `min_gain`, or else both."""
    if len(data.features) == 1:
        return tuple(data.features)
    combined = compute_selection_loss(data, metric)
    losses = {name: compute_selection_loss(data.select_members(name), metric) for name in data.features}
    best = SVM_MEMBER if losses[SVM_MEMBER] <= losses[LEAST_SQUARES] + MIN_ABSOLUTE_GAIN else LEAST_SQUARES
    is_sufficient = losses[best] - combined < max(min_gain * losses[best], MIN_ABSOLUTE_GAIN)
    return (best,) if is_sufficient else tuple(data.features)


def _fit_multinomial(
    features: np.ndarray,
    inputs: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
    precisions: np.ndarray,
) -> np.ndarray:
    """Return the parameters that minimize the penalized log loss, by Newton's method.

    Each of `features` (features, classes, rows) has one slope for all classes. Each of `inputs` (inputs,
    rows) has a coefficient for each class. The parameters are the slopes, then each input's coefficients.
    """
    slope_count, class_count, row_count = features.shape
    weights = weights / (weights.mean() if row_count else 1)
    flat_features = features.reshape(slope_count, -1)
    diagonal_indices = slope_count + np.arange(len(inputs) * class_count).reshape(len(inputs), class_count)

    def average_terms(probabilities: np.ndarray) -> np.ndarray:
        """Return the mean over the classes of each parameter's term, with shape (parameters, rows)."""
        input_terms = (inputs[:, None] * probabilities).reshape(diagonal_indices.size, row_count)
        return np.vstack([(features * probabilities).sum(axis=1), input_terms])

    def evaluate_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (parameters[:slope_count] @ flat_features).reshape(class_count, row_count)
        logits += parameters[diagonal_indices].T @ inputs
        highest = logits.max(axis=0)
        odds = np.exp(logits - highest)
        totals = odds.sum(axis=0)
        penalty = precisions @ np.square(parameters - prior) / 2
        return (np.log(totals) + highest) @ weights - parameters @ observed + penalty, odds / totals

    observed = average_terms(y == np.arange(class_count)[:, None]) @ weights
    parameters = prior.copy()
    loss, probabilities = evaluate_loss(parameters)
    for _ in range(MAX_NEWTON_STEPS):
        masses, means = probabilities * weights, average_terms(probabilities)
        weighted_features = features * masses
        # The Hessian is the covariance of the terms over the classes: second moments, less products of means.
        moments = np.diag(precisions)
        moments[:slope_count, :slope_count] += weighted_features.reshape(slope_count, -1) @ flat_features.T
        moments[:slope_count, slope_count:] = (
            (weighted_features @ inputs.T).swapaxes(1, 2).reshape(slope_count, -1)
        )
        moments[slope_count:, :slope_count] = moments[:slope_count, slope_count:].T
        moments[diagonal_indices[:, None], diagonal_indices] += (inputs[:, None] * inputs) @ masses.T
        gradient = means @ weights - observed + precisions * (parameters - prior)
        step = np.linalg.solve(moments - (means * weights) @ means.T, gradient)
        if step @ gradient < 1e-6 * (1 + loss):
            break
        while (evaluated := evaluate_loss(parameters - step))[0] > loss and np.abs(step).max() > 1e-9:
            step /= 2
        parameters, (loss, probabilities) = parameters - step, evaluated
    return parameters
