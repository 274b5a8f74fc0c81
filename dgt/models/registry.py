"""Serializable models by kind. A model's module is imported when a file holds its kind."""

import pkgutil

import numpy as np

from dgt.models.base import Arrays, Model

MODEL_KINDS = {
    "svm": "dgt.models.svm:SVM",
    "linear": "dgt.models.linear:LinearModel",
    "calibrated": "dgt.models.calibrated:CalibratedModel",
    "least-squares": "dgt.models.least_squares:LeastSquaresModel",
    "ensemble": "dgt.models.ensemble:Ensemble",
}


def serialize_model(model: Model, prefix: str) -> Arrays:
    """Return the kind and the arrays of `model`, under keys that start with `prefix` and a dot."""
    model.check_serializable()
    arrays = model.to_arrays() | {"kind": np.asarray(model.kind)}
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def deserialize_model(arrays: Arrays, prefix: str) -> Model:
    """Invert `serialize_model`. Raise `KeyError` or `ValueError` if `arrays` are inconsistent."""
    start = f"{prefix}."
    own = {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
    model_type: type[Model] = pkgutil.resolve_name(MODEL_KINDS[str(own.pop("kind"))])
    return model_type.from_arrays(own)
