"""Encoded training rows together with the encoder that was fitted to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dgt.data.encoder import Encoder
from dgt.data.rows import Rows
from dgt.runtime.errors import make_unknown_name_error


@dataclass(frozen=True, eq=False)
class TrainingData:
    X: Rows
    y: np.ndarray
    encoder: Encoder
    weights: np.ndarray | None = None  # factors on C: sample weights times class weights
    sample_weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    row_indices: np.ndarray | None = None  # among the N training rows


def combine_weights(
    y: np.ndarray,
    sample_weights: np.ndarray | None,
    class_weight: str | Mapping[str, float] | None,
    classes: Sequence[str],
) -> np.ndarray | None:
    """Return each row's sample weight times the weight of its class, or None if neither is given."""
    if class_weight is None:
        return sample_weights
    if isinstance(class_weight, str):  # "balanced"
        totals = np.bincount(y, sample_weights)
        weights = totals.sum() / (np.count_nonzero(totals) * totals[y])
    else:
        for name in class_weight:
            if name not in classes:
                raise make_unknown_name_error("class in class_weight", name, classes)
        weights = np.array([class_weight.get(name, 1.0) for name in classes])[y]
    return np.asarray(weights if sample_weights is None else weights * sample_weights)
