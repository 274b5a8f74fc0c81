"""A per-column transform of encoded rows that a model applies before its kernel."""

from dataclasses import dataclass, replace

import numpy as np

from dgt.data.rows import Rows, is_sparse


@dataclass(frozen=True, eq=False)
class FeatureTransform:
    """Multiplies each column by its weight, after a piecewise-linear map of the `mapped` columns.

    For sparse rows, each map must send 0 to 0.
    """

    weights: np.ndarray
    mapped: np.ndarray  # column indices
    knots: np.ndarray  # (mapped columns, knots), ascending; the map is constant beyond them
    levels: np.ndarray  # the map's value at each knot

    def __post_init__(self) -> None:
        # A model file supplies these arrays, and the compiled map checks no index.
        has_valid_shapes = self.knots.shape == self.levels.shape == (len(self.mapped), self.knots.shape[-1])
        is_in_range = ((self.mapped >= 0) & (self.mapped < len(self.weights))).all()
        if not (has_valid_shapes and is_in_range and self.knots.size >= len(self.mapped)):
            raise ValueError(f"expected knots and levels for {len(self.mapped)} valid column indices")

    @classmethod
    def make_identity(cls, column_count: int) -> "FeatureTransform":
        return cls(np.ones(column_count), np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0)))

    def scale_weights(self, factors: np.ndarray) -> "FeatureTransform":
        """Return a copy whose weights are multiplied by `factors`."""
        return replace(self, weights=self.weights * factors)

    def __call__(self, X: Rows) -> Rows:
        if not is_sparse(X):
            factors = self.weights.copy()
            factors[self.mapped] = 1  # their levels carry the weight
            return self._interpolate_columns(np.multiply(X, factors, order="C"), self.mapped)
        order, mapped_indices = np.arange(len(self.mapped)), np.full(X.shape[1], -1)
        mapped_indices[self.mapped] = order
        mapped_values, transformed = self._interpolate_columns(X[:, self.mapped].toarray(), order), X.copy()
        transformed.data *= self.weights[X.indices]
        entries = np.flatnonzero(mapped_indices[X.indices] >= 0)
        rows = np.searchsorted(X.indptr, entries, "right") - 1
        transformed.data[entries] = mapped_values[rows, mapped_indices[X.indices[entries]]]
        return transformed

    def _interpolate_columns(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Apply the maps in place to `columns` of `values`, and return `values`."""
        from dgt.models.interpolation import interpolate_columns

        levels = self.levels * self.weights[self.mapped, None]
        interpolate_columns(values, columns, np.ascontiguousarray(self.knots), np.ascontiguousarray(levels))
        return values
