"""The fitted kernel SVM of every engine."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from dgt.data.rows import Rows
from dgt.kernels.definitions import Kernel
from dgt.models.base import Model, ModelSummary, RbfExpansion
from dgt.models.expansion import KernelExpansion
from dgt.models.pairs import ClassPairs
from dgt.models.serialization import (
    deserialize_rows,
    deserialize_transform,
    serialize_rows,
    serialize_transform,
)
from dgt.models.transform import FeatureTransform
from dgt.runtime.errors import DgtError
from dgt.runtime.resources import Resources

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

    from dgt.models.voting import ExpansionEvaluator


@dataclass(frozen=True, eq=False)
class SVM(Model):
    """A one-vs-one C-SVC, with its pairs in the order of `ClassPairs`."""

    kind: ClassVar[str] = "svm"
    kernel: Kernel
    C: float
    classes: np.ndarray  # the class codes of the training rows, ascending
    vectors: Rows  # (support vectors, features), after the feature transform
    rows: np.ndarray  # each vector's index in the training rows
    labels: np.ndarray  # each vector's class code
    coef: "csr_matrix"  # (pairs, support vectors): y * alpha
    bias: np.ndarray
    gap: float  # the largest final violation of the KKT conditions over the pairs
    converged: bool
    transform: FeatureTransform | None = None

    @property
    def n_support(self) -> int:
        return self.vectors.shape[0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_evaluator"}

    def predict(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        if X.shape[0] == 1:
            return super().predict_with_offsets(X, np.zeros(1), resources)
        class_indices = self._evaluator.predict_classes(self._transform_rows(X), resources or Resources())
        return np.asarray(self.classes[class_indices[0]])

    def compute_decision_values(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        if X.shape[0] == 1:
            return self._evaluator.compute_row_values(self._transform_rows(X))
        return self._evaluator.compute_decision_values(self._transform_rows(X), resources or Resources())

    def compute_scores(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        return ClassPairs(len(self.classes)).compute_class_scores(self.compute_decision_values(X, resources))

    def predict_with_offsets(self, X: Rows, offsets: np.ndarray, resources: Resources | None) -> np.ndarray:
        if X.shape[0] == 1:  # a copy would prepare the support vectors again
            return super().predict_with_offsets(X, offsets, resources)
        return replace(self, bias=self.bias + offsets).predict(X, resources)

    def get_summary(self) -> ModelSummary:
        return ModelSummary(
            kernel=self.kernel.name,
            gamma=float(self.kernel.gamma),
            C=float(self.C),
            support_count=self.n_support,
            converged=bool(self.converged),
            kkt_gap=self.gap,
            transforms_features=self.transform is not None,
        )

    def get_rbf_expansion(self) -> RbfExpansion | None:
        if self.kernel.name != "rbf":
            return None
        return RbfExpansion(
            self.kernel.gamma, self.vectors, self.labels, self.coef, self.bias, self.transform
        )

    @cached_property
    def _evaluator(self) -> "ExpansionEvaluator":
        from dgt.models.voting import ExpansionEvaluator

        expansion = KernelExpansion.from_matrix(self.coef, self.bias)
        return ExpansionEvaluator(self.kernel, self.vectors, expansion, len(self.classes))

    def _transform_rows(self, X: Rows) -> Rows:
        if X.ndim != 2 or X.shape[1] != self.vectors.shape[1]:
            raise DgtError(f"expected X of shape (n_samples, {self.vectors.shape[1]}); got {X.shape}")
        return self.transform(X) if self.transform else X

    def to_arrays(self) -> dict[str, np.ndarray]:
        fields = {name: np.asarray(getattr(self, name)) for name in (*_ARRAY_FIELDS, "C", "gap", "converged")}
        kernel = {"kernel": np.asarray(self.kernel.name), "gamma": np.asarray(self.kernel.gamma)}
        coef = {"coef": self.coef.data, "coef_vectors": self.coef.indices, "coef_starts": self.coef.indptr}
        return (
            fields
            | kernel
            | coef
            | serialize_rows(self.vectors, "vectors")
            | serialize_transform(self.transform)
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "SVM":
        """Return the model stored in `arrays`, validated because compiled prediction checks no index."""
        from scipy.sparse import csr_matrix

        vectors = deserialize_rows(arrays, "vectors")
        shape = (len(ClassPairs(len(arrays["classes"]))), vectors.shape[0])
        coef = csr_matrix(
            (arrays["coef"], arrays["coef_vectors"], arrays["coef_starts"]), shape, dtype=np.float64
        )
        coef.check_format()
        if arrays["bias"].shape != shape[:1] or arrays["bias"].dtype != np.float64:
            raise ValueError(
                f"expected bias of float64 {shape[:1]}; got {arrays['bias'].dtype} {arrays['bias'].shape}"
            )
        return cls(
            kernel=Kernel(str(arrays["kernel"]), float(arrays["gamma"])),
            C=float(arrays["C"]),
            vectors=vectors,
            coef=coef,
            gap=float(arrays["gap"]),
            converged=bool(arrays["converged"]),
            transform=deserialize_transform(arrays),
            **{name: arrays[name] for name in _ARRAY_FIELDS},
        )


_ARRAY_FIELDS = ("classes", "rows", "labels", "bias")
