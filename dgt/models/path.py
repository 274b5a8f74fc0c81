"""The SVMs of one kernel for ascending values of C."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from dgt.data.rows import Rows
from dgt.kernels.definitions import Kernel
from dgt.models.expansion import KernelExpansion
from dgt.models.svm import SVM
from dgt.runtime.resources import Resources

if TYPE_CHECKING:
    from dgt.models.voting import ExpansionEvaluator


@dataclass(frozen=True, eq=False)
class RegularizationPath(Sequence[SVM]):
    """The model for each of `Cs`. One pass over the kernel values predicts with all of them.

    `expansion` ends at the first C from which the solution no longer changes.
    """

    kernel: Kernel
    Cs: Sequence[float]
    classes: np.ndarray
    X: Rows
    y: np.ndarray
    expansion: KernelExpansion  # its vector indices refer to the rows of `X`
    gaps: np.ndarray  # for each model of `expansion`
    converged: np.ndarray
    _models: dict[int, SVM] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.Cs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        model_index = min(range(len(self))[index], len(self.gaps) - 1)
        if model_index not in self._models:
            self._models[model_index] = self._build_model(model_index)
        return self._models[model_index]

    def predict(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        """Return the class codes, with shape (values of C, rows)."""
        class_indices = self._make_evaluator().predict_classes(X, resources or Resources())
        return np.asarray(self.classes[self._repeat_last_model(class_indices)])

    def compute_decision_values(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        """Return the decision values, with shape (values of C, rows, pairs)."""
        values = self._make_evaluator().compute_decision_values(X, resources or Resources())
        return self._repeat_last_model(values.reshape(X.shape[0], *self.expansion.bias.shape).swapaxes(0, 1))

    def _build_model(self, index: int) -> SVM:
        expansion = self.expansion.select_model(index)
        rows = expansion.list_used_vectors()
        return SVM(
            kernel=self.kernel,
            C=float(self.Cs[index]),
            classes=self.classes,
            vectors=self.X[rows],
            rows=rows,
            labels=self.y[rows],
            coef=expansion.renumber_vectors(rows).build_matrix(len(rows)),
            bias=expansion.bias[0],
            gap=float(self.gaps[index]),
            converged=bool(self.converged[index]),
        )

    def _make_evaluator(self) -> "ExpansionEvaluator":
        from dgt.models.voting import ExpansionEvaluator

        rows = self.expansion.list_used_vectors()
        return ExpansionEvaluator(
            self.kernel, self.X[rows], self.expansion.renumber_vectors(rows), len(self.classes)
        )

    def _repeat_last_model(self, values: np.ndarray) -> np.ndarray:
        return values[np.minimum(np.arange(len(self)), len(values) - 1)]
