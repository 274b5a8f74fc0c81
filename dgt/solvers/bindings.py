"""Arrays in the layout of the LibSVM and Liblinear C interfaces, built without a Python loop."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from dgt.runtime.errors import UsageError

NODE = np.dtype([("index", np.intc), ("value", np.float64)], align=True)


class NodeRows(NamedTuple):
    storage: np.ndarray  # must outlive every use of `addresses`
    addresses: np.ndarray  # of each row's first node


def set_pointers(structure: Any, **arrays: np.ndarray) -> None:
    """Set the pointer fields of the C `structure` to `arrays`, which the caller must keep alive."""
    field_types = dict(structure._fields_)
    for name, array in arrays.items():
        setattr(structure, name, ctypes.cast(array.ctypes.data, field_types[name]))


def allocate_structure(structure_type: Any) -> Any:
    """Return a zeroed `structure_type`, without running its constructor, which loops over every value."""
    return structure_type.__new__(structure_type)


def build_sparse_nodes(starts: np.ndarray, features: np.ndarray, values: np.ndarray) -> NodeRows:
    """Return the nodes of the CSR matrix given by `starts`, `features` and `values`."""
    row_count, entry_count = len(starts) - 1, starts[-1]
    nodes = np.zeros(entry_count + row_count, NODE)
    nodes["index"] = -1  # terminates a row
    indices = np.arange(entry_count) + np.repeat(np.arange(row_count), np.diff(starts))
    nodes["index"][indices], nodes["value"][indices] = features[:entry_count] + 1, values[:entry_count]
    return NodeRows(nodes, nodes.ctypes.data + (starts[:-1] + np.arange(row_count)) * NODE.itemsize)


def build_dense_nodes(X: np.ndarray, constant: float | None = None) -> NodeRows:
    """Return the nodes of the dense rows `X`, with `constant`, if given, as an additional feature."""
    feature_count = X.shape[1] + (constant is not None)
    nodes = np.zeros((len(X), feature_count + 1), NODE)
    nodes["index"] = [*range(1, feature_count + 1), -1]
    nodes["value"][:, : X.shape[1]] = X
    nodes["value"][:, X.shape[1] : feature_count] = constant or 0
    return NodeRows(nodes, nodes.ctypes.data + np.arange(len(X)) * nodes.strides[0])


def get_class_weights(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weight of each class code. Raise `UsageError` if `weights` differ within a class."""
    class_weights = np.zeros(y.max() + 1)
    np.maximum.at(class_weights, y, weights)
    if ((weights != class_weights[y]) & (weights > 0)).any():
        raise UsageError(
            "LibSVM and Liblinear support only class weights; sample weights that differ within a class "
            "require the native engine"
        )
    return class_weights
