"""A one-vs-rest linear classifier."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dgt.models.base import Arrays, Model, ModelSummary
from dgt.runtime.resources import Resources


@dataclass(frozen=True, eq=False)
class LinearModel(Model):
    """`coef` has a row for each class. With two classes it has one, and a value above 0 means the first."""

    kind: ClassVar[str] = "linear"
    C: float
    classes: np.ndarray
    coef: np.ndarray
    bias: np.ndarray
    converged: bool

    def compute_scores(self, X: np.ndarray, resources: Resources | None = None) -> np.ndarray:
        values = np.asarray(X @ self.coef.T + self.bias)
        return np.hstack([values, -values]) if len(self.classes) == 2 else values

    def compute_decision_values(self, X: np.ndarray, resources: Resources | None = None) -> np.ndarray:
        if len(self.classes) == 2:
            return self.compute_scores(X)[:, :1]
        return super().compute_decision_values(X)

    def predict(self, X: np.ndarray, resources: Resources | None = None) -> np.ndarray:
        if len(self.classes) == 2:  # as in Liblinear, a value of 0 means the second class
            return self.predict_with_offsets(X, np.zeros(1), resources)
        return super().predict(X)

    def get_summary(self) -> ModelSummary:
        return ModelSummary(kernel="linear", C=self.C, converged=self.converged)

    def to_arrays(self) -> Arrays:
        return {
            "C": np.asarray(self.C),
            "classes": self.classes,
            "coef": self.coef,
            "bias": self.bias,
            "converged": np.asarray(self.converged),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "LinearModel":
        classes, coef, bias = arrays["classes"], arrays["coef"], arrays["bias"]
        expected_shape = (len(classes) if len(classes) > 2 else 1,)
        if coef.shape[:-1] != expected_shape or bias.shape != expected_shape:
            raise ValueError(f"coef {coef.shape} and bias {bias.shape} do not match {len(classes)} classes")
        return cls(float(arrays["C"]), classes, coef, bias, bool(arrays["converged"]))
