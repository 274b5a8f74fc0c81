"""Conversion between named arrays and the parts that several kinds of model share."""

import numpy as np

from dgt.data.rows import Rows, is_sparse
from dgt.models.base import Arrays
from dgt.models.transform import FeatureTransform

_CSR_ATTRIBUTES = ("data", "indices", "indptr", "shape")
_TRANSFORM_KEYS = {
    "warp_weights": "weights",
    "warp_mapped": "mapped",
    "warp_knots": "knots",
    "warp_levels": "levels",
}


def serialize_rows(X: Rows, key: str) -> Arrays:
    """Return dense `X` under `key`, or the arrays of sparse `X` under keys that start with `key`."""
    if not is_sparse(X):
        return {key: X}
    return {f"{key}_{name}": np.asarray(getattr(X, name)) for name in _CSR_ATTRIBUTES}


def deserialize_rows(arrays: Arrays, key: str) -> Rows:
    """Invert `serialize_rows`. Raise `ValueError` if a sparse index is out of range."""
    if key in arrays:
        return arrays[key]
    from scipy.sparse import csr_array

    *entries, shape = (arrays[f"{key}_{name}"] for name in _CSR_ATTRIBUTES)
    X = csr_array(tuple(entries), tuple(shape), dtype=np.float64)
    X.check_format()
    return X


def serialize_transform(transform: FeatureTransform | None) -> Arrays:
    return {key: getattr(transform, name) for key, name in _TRANSFORM_KEYS.items()} if transform else {}


def deserialize_transform(arrays: Arrays) -> FeatureTransform | None:
    if not arrays.keys() & _TRANSFORM_KEYS.keys():
        return None
    return FeatureTransform(**{name: arrays[key] for key, name in _TRANSFORM_KEYS.items()})
