"""The decision functions of a fitted `dgt.svm` estimator."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dgt.data.rows import Rows, as_dense, as_sparse, is_sparse
from dgt.kernels.definitions import Kernel
from dgt.models.expansion import KernelExpansion
from dgt.models.pairs import ClassPairs
from dgt.models.voting import ExpansionEvaluator
from dgt.runtime.resources import Resources

MAX_ROW_BY_ROW_COUNT = 4  # more rows are faster to evaluate as one tile
MAX_DENSE_COEF_COUNT = 2**14  # a dense matrix of this size is faster to build than a sparse one


@dataclass(frozen=True, eq=False)
class DecisionFunctions:
    """One function per class pair, in LibSVM's sign convention. Regression has a single function."""

    kernel: Kernel
    vectors: Rows  # for a precomputed kernel, their indices in the training rows
    dual_coef: np.ndarray  # (classes - 1, vectors): each vector's coefficients against the other classes
    class_sizes: np.ndarray  # the number of consecutive vectors of each class
    bias: np.ndarray

    @cached_property
    def linear_weights(self) -> Rows:
        """The weights of a linear kernel's functions, with shape (pairs, features)."""
        return self._coef_matrix @ self.vectors

    def compute_values(self, X: Rows, resources: Resources) -> np.ndarray:
        """Return the decision values of the rows `X`, with shape (rows, pairs)."""
        if not self.dual_coef.size:
            return np.tile(self.bias, (X.shape[0], 1))
        if self.kernel.name == "precomputed":
            return np.asarray(X[:, self.vectors] @ self._coef_matrix.T + self.bias)
        if self.kernel.name == "linear":
            return np.asarray(as_dense(X @ self.linear_weights.T) + self.bias)
        X = self._match_format(X)
        if X.shape[0] <= MAX_ROW_BY_ROW_COUNT:
            return np.concatenate([self._evaluator.compute_row_values(X[[row]]) for row in range(X.shape[0])])
        return self._evaluator.compute_decision_values(X, resources)

    def predict_classes(self, X: Rows, resources: Resources) -> np.ndarray:
        """Return the index of the class with most votes for each row of `X`. The lower index wins a tie."""
        if self.kernel.has_distance and self.dual_coef.size and X.shape[0] > MAX_ROW_BY_ROW_COUNT:
            return np.asarray(self._evaluator.predict_classes(self._match_format(X), resources)[0])
        batch_size = max(64, 2**22 // len(self.bias))
        if X.shape[0] > batch_size:
            batches = (X[start : start + batch_size] for start in range(0, X.shape[0], batch_size))
            return np.concatenate([self.predict_classes(batch, resources) for batch in batches])
        values = self.compute_values(X, resources)
        return (
            (values[:, 0] <= 0).astype(np.intp)
            if len(self.bias) == 1
            else self._pairs.count_votes(values).argmax(axis=1)
        )

    def _match_format(self, X: Rows) -> Rows:
        return as_sparse(X) if is_sparse(self.vectors) else X

    @cached_property
    def _pairs(self) -> ClassPairs:
        return ClassPairs(len(self.dual_coef) + 1)

    @property
    def _pair_indices(self) -> np.ndarray:
        """The class pair of each element of `dual_coef`."""
        own_classes = np.repeat(np.arange(len(self.class_sizes)), self.class_sizes)
        coef_rows = np.arange(len(self.dual_coef))[:, None]
        return self._pairs.find_pair_index(own_classes, coef_rows + (coef_rows >= own_classes))

    @cached_property
    def _expansion(self) -> KernelExpansion:
        coef_rows, vector_indices = np.nonzero(self.dual_coef)
        pair_indices = self._pair_indices[coef_rows, vector_indices]
        order = np.argsort(pair_indices, kind="stable")
        starts = np.searchsorted(pair_indices[order], np.arange(len(self.bias) + 1))
        coef, spans = self.dual_coef[coef_rows, vector_indices], np.column_stack([starts[:-1], starts[1:]])
        return KernelExpansion(spans[None], vector_indices[order], coef[order], np.array([self.bias]))

    @cached_property
    def _coef_matrix(self) -> Any:
        """The coefficients with shape (pairs, vectors), which are sparse if there are many."""
        shape = len(self.bias), self.dual_coef.shape[1]
        if shape[0] == 1:
            return self.dual_coef
        if shape[0] * shape[1] > MAX_DENSE_COEF_COUNT:
            return self._expansion.build_matrix(shape[1])
        matrix = np.zeros(shape)
        matrix[self._pair_indices, np.arange(shape[1])] = self.dual_coef
        return matrix

    @cached_property
    def _evaluator(self) -> ExpansionEvaluator:
        return ExpansionEvaluator(self.kernel, self.vectors, self._expansion, self._pairs.class_count)
