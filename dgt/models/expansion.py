"""The coefficients of a batch of kernel decision functions."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class KernelExpansion(NamedTuple):
    """One decision function per model and class pair: bias + the sum of coef * K(vector, x) over its span."""

    spans: np.ndarray  # (models, pairs, 2): the start and stop in `vector_indices` and `coef`
    vector_indices: np.ndarray
    coef: np.ndarray
    bias: np.ndarray  # (models, pairs)

    @classmethod
    def from_matrix(cls, coef: "csr_matrix", bias: np.ndarray) -> "KernelExpansion":
        """Return the expansion of one model, from `coef` of shape (pairs, vectors)."""
        starts = coef.indptr.astype(np.int64)
        spans = np.column_stack([starts[:-1], starts[1:]])[None]
        return cls(spans, coef.indices.astype(np.int64), np.array(coef.data), np.array(bias[None]))

    def select_model(self, index: int) -> "KernelExpansion":
        """Return the expansion of model `index` alone, with consecutive spans."""
        starts, stops = self.spans[index].T
        new_stops = np.cumsum(stops - starts)
        new_starts = new_stops - (stops - starts)
        entries = np.repeat(starts - new_starts, stops - starts) + np.arange(new_stops[-1])
        spans = np.column_stack([new_starts, new_stops])[None]
        return KernelExpansion(spans, self.vector_indices[entries], self.coef[entries], self.bias[[index]])

    def list_used_vectors(self) -> np.ndarray:
        """Return the distinct values of `vector_indices`, ascending."""
        return np.flatnonzero(np.bincount(self.vector_indices))

    def renumber_vectors(self, used_vectors: np.ndarray) -> "KernelExpansion":
        """Return the expansion with each vector index replaced by its position in `used_vectors`."""
        positions = np.empty(used_vectors.max(initial=0) + 1, np.int64)
        positions[used_vectors] = np.arange(len(used_vectors))
        return self._replace(vector_indices=positions[self.vector_indices])

    def build_matrix(self, vector_count: int) -> "csr_matrix":
        """Return the coefficients, with shape (pairs, `vector_count`), of a result of `select_model`."""
        from scipy.sparse import csr_matrix

        starts = np.append(0, self.spans[0, :, 1])
        return csr_matrix((self.coef, self.vector_indices, starts), (len(starts) - 1, vector_count))
