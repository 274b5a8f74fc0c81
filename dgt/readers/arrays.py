"""Data that is already in memory. pandas and SciPy are imported only if the caller's data requires them."""

from typing import Any

import numpy as np

from dgt.data.dataset import Dataset, downcast_codes
from dgt.data.limits import MAX_CLASSES
from dgt.readers.matrices import infer_sparse_schema, is_numeric, make_numeric_table
from dgt.readers.spelling import sort_classes
from dgt.runtime.errors import DgtError


def from_arrays(
    X: Any, y: Any, groups: Any = None, weights: Any = None, *, infer_group: bool = False
) -> Dataset:
    """Return the data set of an array, a sparse matrix or a data frame `X` with the labels `y`.

    The classes are `str(label)`, in the order that a file with these labels gives.
    """
    if is_numeric(X):
        schema = infer_sparse_schema(X)
        table, inferred_groups = make_numeric_table(X, schema), None
    else:
        from dgt.readers.scan import scan_frame

        table, schema, inferred_groups = scan_frame(X, infer_group, groups is not None)
    labels, codes = np.unique(_validate_vector(y, "y", len(table)), return_inverse=True)
    if len(labels) < 2:
        raise DgtError("y has only one class; a classifier requires at least 2")
    if len(labels) > MAX_CLASSES:
        raise DgtError(f"y has {len(labels):,} classes; the limit is {MAX_CLASSES:,}")
    classes = sort_classes(map(str, labels))
    class_indices = {name: index for index, name in enumerate(classes)}
    if groups is not None:
        groups = np.unique(_validate_vector(groups, "groups", len(table)), return_inverse=True)[1]
    return Dataset(
        name="array",
        source="",
        checksum="",
        classes=classes,
        y=downcast_codes(np.array([class_indices[str(label)] for label in labels]), classes)[codes],
        groups=inferred_groups if groups is None else groups,
        weights=None if weights is None else _validate_weights(weights, len(table)),
        table=table,
        schema=schema,
    )


def _validate_weights(weights: Any, row_count: int) -> np.ndarray:
    try:
        array = np.asarray(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise DgtError(f"sample_weight must be numeric ({error})") from error
    array = _validate_vector(
        np.full(row_count, array) if array.ndim == 0 else array, "sample_weight", row_count
    )
    if (is_invalid := ~np.isfinite(array) | (array < 0)).any():
        index = is_invalid.argmax()
        raise DgtError(f"sample_weight must be finite and >= 0; got {array[index]} at index {index}")
    if not array.any():
        raise DgtError("sample_weight must contain at least one non-zero weight; all weights are zero")
    return array


def _validate_vector(values: Any, name: str, row_count: int) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (row_count,):
        raise DgtError(f"expected {name} of shape ({row_count},), one value for each row; got {array.shape}")
    if array.dtype.kind == "O":
        import pandas as pd

        is_missing = pd.isna(array)
    else:
        is_missing = array != array
    if isinstance(values, np.ma.MaskedArray):
        is_missing |= np.ma.getmaskarray(values)
    if is_missing.any():
        raise DgtError(f"{name} is missing (NaN, None or masked) at index {is_missing.argmax()}")
    return array
