"""Validation of the parameters and the arguments of the `dgt.svm` estimators, with scikit-learn's errors."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import assert_all_finite, column_or_1d, validate_data

from dgt.kernels.definitions import INNER_PRODUCT_FORMS, KERNELS


class InvalidParameterError(ValueError, TypeError):
    """A constructor parameter has an invalid type or value."""


class Constraint(NamedTuple):
    is_satisfied: Callable[[Any], bool]
    description: str


def _require_number(number_type: type, low: float, high: float, brackets: str) -> Constraint:
    """Return the constraint of an interval, whose `brackets` are "()", "[)" or "(]"."""

    def is_in_interval(value: Any) -> bool:
        return isinstance(value, number_type) and bool(
            low < value < high or value == {"()": math.nan, "[)": low, "(]": high}[brackets]  # type: ignore[operator]
        )

    name = "an int" if number_type is Integral else "a float"
    return Constraint(is_in_interval, f"{name} in the range {brackets[0]}{low}, {high}{brackets[1]}")


def _require_string(*options: str) -> Constraint:
    description = f"a str among {{{', '.join(map(repr, options))}}}"
    return Constraint(lambda value: isinstance(value, str) and value in options, description)


def _require_type(*allowed_types: type) -> Constraint:
    return Constraint(
        lambda value: isinstance(value, allowed_types), f"an instance of {allowed_types[0].__name__!r}"
    )


_BOOLEAN, _NONE = _require_type(bool, np.bool_), Constraint(lambda value: value is None, "None")
_POSITIVE, _NON_NEGATIVE = (_require_number(Real, 0.0, math.inf, brackets) for brackets in ("()", "[)"))

# A value must satisfy one of its parameter's constraints.
CONSTRAINTS = {
    "C": [_require_number(Real, 0.0, math.inf, "(]")],
    "break_ties": [_BOOLEAN],
    "cache_size": [_POSITIVE],
    "class_weight": [_require_string("balanced"), _require_type(dict), _NONE],
    "coef0": [_require_number(Real, -math.inf, math.inf, "()")],
    "decision_function_shape": [_require_string("ovo", "ovr")],
    "degree": [_require_number(Integral, 0, math.inf, "[)")],
    "epsilon": [_NON_NEGATIVE],
    "gamma": [_require_string("auto", "scale", "direct"), _NON_NEGATIVE],
    "kernel": [_require_string(*KERNELS, *INNER_PRODUCT_FORMS), Constraint(callable, "a callable")],
    "max_iter": [_require_number(Integral, -1, math.inf, "[)")],
    "n_jobs": [Constraint(lambda value: isinstance(value, Integral) and value != 0, "a non-zero int"), _NONE],
    "nu": [_require_number(Real, 0.0, 1.0, "(]")],
    "probability": [_BOOLEAN, _require_string("deprecated")],
    "random_state": [_require_number(Integral, 0, 2**32, "[)"), _require_type(np.random.RandomState), _NONE],
    "shrinking": [_BOOLEAN],
    "tol": [_POSITIVE],
    "verbose": [_require_number(Integral, 0, math.inf, "[)"), _BOOLEAN],
}


def validate_parameters(estimator: Any) -> None:
    """Raise `InvalidParameterError` if a parameter of `estimator` satisfies none of its `CONSTRAINTS`."""
    for name, value in vars(estimator).items():
        constraints = CONSTRAINTS.get(name)
        if constraints and not any(constraint.is_satisfied(value) for constraint in constraints):
            expected = " or ".join(constraint.description for constraint in constraints)
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {expected}. "
                f"Got {value!r} instead."
            )


def validate_features(estimator: Any, X: Any, reset: bool) -> Any:
    """Return `X` as a float64 array or CSR matrix. With `reset`, store its feature count and names."""
    is_valid_array = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size
    if is_valid_array and not hasattr(estimator, "feature_names_in_") and np.isfinite(X).all():
        # `validate_data` takes longer than the prediction of one row.
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if estimator.n_features_in_ == X.shape[1]:
            return np.ascontiguousarray(X)
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, order="C")


def validate_targets(estimator: Any, y: Any, row_count: int) -> np.ndarray:
    """Return `y` as a finite 1-D array of length `row_count`."""
    if y is None:
        raise ValueError(
            f"This {type(estimator).__name__} estimator requires y to be passed, but the target y is None."
        )
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf" and np.isfinite(y).all()):
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y", estimator_name=type(estimator).__name__)
    if len(y) != row_count:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {[row_count, len(y)]}")
    return np.asarray(y)


def validate_sample_weight(sample_weight: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return the weight of each row of an X of `shape`. A negative weight becomes 0, as in LibSVM."""
    if sample_weight is None:
        return np.ones(shape[0])
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != shape[:1]:
        raise ValueError(f"sample_weight and X have incompatible shapes: {weights.shape} vs {shape}")
    if not np.isfinite(weights).all():
        index = np.isfinite(weights).argmin()
        raise ValueError(f"sample_weight must be finite; got {weights[index]} at index {index}")
    if not (weights > 0).any():
        raise ValueError("Invalid input - all samples have zero or negative weights.")
    return np.maximum(weights, 0)
