"""The fitted least-squares SVM: a kernel expansion over centers, with one output for each class."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from dgt.data.rows import Rows
from dgt.kernels.weighted import KernelSum, WeightedKernel
from dgt.models.base import Arrays, Model, ModelSummary
from dgt.models.serialization import (
    deserialize_rows,
    deserialize_transform,
    serialize_rows,
    serialize_transform,
)
from dgt.models.transform import FeatureTransform
from dgt.runtime.resources import Resources
from dgt.runtime.threads import serial_blas

if TYPE_CHECKING:
    from dgt.kernels.nystrom import CenterKernel

_CHUNK_ROW_COUNT = 1024


@dataclass(frozen=True, eq=False)
class LeastSquaresModel(Model):
    """Its scores estimate the class probabilities, and can lie outside [0, 1]."""

    kind: ClassVar[str] = "least-squares"
    classes: np.ndarray
    kernels: KernelSum
    ridge: float
    centers: Rows  # already transformed
    coefficients: np.ndarray  # (centers, outputs); two classes have one output, that of the second
    intercepts: np.ndarray
    transform: FeatureTransform | None = None

    def __post_init__(self) -> None:
        center_count, column_count = self.centers.shape
        output_count = 1 if len(self.classes) == 2 else len(self.classes)
        if self.coefficients.shape != (center_count, output_count) or self.intercepts.shape != (
            output_count,
        ):
            raise ValueError(f"expected coefficients of shape {(center_count, output_count)}")
        if not self.kernels or any(kernel.weights.shape != (column_count,) for kernel in self.kernels):
            raise ValueError(f"expected at least one kernel, each with {column_count} weights")

    def compute_scores(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        active_resources, center_kernel = resources or Resources(), self._center_kernel
        outputs = np.empty((X.shape[0], len(self.intercepts)))

        def compute_chunk(start: int) -> None:
            active_resources.check_cancelled()
            chunk, chunk_outputs = X[start : start + _CHUNK_ROW_COUNT], outputs[start:]
            for rows, values in center_kernel.iterate_blocks(
                self.transform(chunk) if self.transform else chunk
            ):
                chunk_outputs[rows] = values.astype(np.float64) @ self.coefficients

        with serial_blas:
            active_resources.map(compute_chunk, range(0, X.shape[0], _CHUNK_ROW_COUNT))
        return expand_outputs(outputs + self.intercepts)

    def get_summary(self) -> ModelSummary:
        """Report the mean weight of the last kernel as gamma, and 1 / ridge as C."""
        return ModelSummary(
            kernel="+".join(kernel.name for kernel in self.kernels),
            gamma=float(self.kernels[-1].weights.mean()),
            C=1 / self.ridge,
            support_count=self.centers.shape[0],
            transforms_features=True,
        )

    @cached_property
    def _center_kernel(self) -> "CenterKernel":
        from dgt.kernels.nystrom import CenterKernel

        return CenterKernel(self.kernels, self.centers, is_batch_invariant=True)

    def to_arrays(self) -> Arrays:
        return {
            "classes": self.classes,
            "kernel_names": np.array([kernel.name for kernel in self.kernels]),
            "amplitudes": np.array([kernel.amplitude for kernel in self.kernels]),
            "weights": np.array([kernel.weights for kernel in self.kernels]),
            "ridge": np.asarray(self.ridge),
            "coefficients": self.coefficients,
            "intercepts": self.intercepts,
            **serialize_rows(self.centers, "centers"),
            **serialize_transform(self.transform),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "LeastSquaresModel":
        terms = zip(arrays["kernel_names"], arrays["amplitudes"], arrays["weights"], strict=True)
        return cls(
            arrays["classes"],
            tuple(WeightedKernel(str(name), float(amplitude), weights) for name, amplitude, weights in terms),
            float(arrays["ridge"]),
            deserialize_rows(arrays, "centers"),
            arrays["coefficients"],
            arrays["intercepts"],
            deserialize_transform(arrays),
        )


def encode_targets(y: np.ndarray, class_count: int) -> np.ndarray:
    """Return the class indicators of the class indices `y`. Two classes need only that of the second."""
    return (y[:, None] == np.arange(class_count == 2, class_count)).astype(np.float64)


def expand_outputs(outputs: np.ndarray) -> np.ndarray:
    """Return a column for each class, given `outputs` in the layout of `encode_targets`."""
    return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs
