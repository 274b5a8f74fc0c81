"""The order of one-vs-one class pairs: (0, 1), (0, 2), ..., (1, 2), ...

A decision value above 0 is a vote for the pair's first class. Compiled loops follow the same order.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np


@dataclass(frozen=True)
class ClassPairs:
    """The pairs of `class_count` classes. All class arguments and results are indices from 0."""

    class_count: int

    def __len__(self) -> int:
        return self.class_count * (self.class_count - 1) // 2

    @property
    def indices(self) -> np.ndarray:
        """The two classes of each pair, as a shared array of shape (pairs, 2)."""
        return _list_pairs(self.class_count)

    @property
    def first(self) -> np.ndarray:
        return self.indices[:, 0]

    @property
    def second(self) -> np.ndarray:
        return self.indices[:, 1]

    def find_pair_index(self, one_class: np.ndarray, other_class: np.ndarray) -> np.ndarray:
        """Return the index of the pair of two different classes, given in either order."""
        low, high = np.minimum(one_class, other_class), np.maximum(one_class, other_class)
        return np.asarray(low * (2 * self.class_count - low - 3) // 2 + high - 1)

    def build_pairwise_matrix(self, values: np.ndarray) -> np.ndarray:
        """Expand `values` of shape (rows, pairs) to antisymmetric matrices of shape (rows, class, class)."""
        matrices = np.zeros((len(values), self.class_count, self.class_count))
        matrices[:, self.first, self.second] = values
        matrices[:, self.second, self.first] = -values
        return matrices

    def reduce_by_class(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Return `operation.reduce(self.build_pairwise_matrix(values), axis=2)`, without those matrices."""
        counts, result = np.arange(self.class_count - 1), np.zeros((len(values), self.class_count))
        result[:, :-1] = operation.reduceat(values, self.find_pair_index(counts, counts + 1), axis=1)
        operation(result, 0.0, out=result)
        negated = -values.take(_order_by_second_class(self.class_count), axis=1)
        operation(result[:, 1:], operation.reduceat(negated, np.cumsum(counts), axis=1), out=result[:, 1:])
        return result

    def count_votes(self, values: np.ndarray) -> np.ndarray:
        """Return each class's votes, with shape (rows, classes), for decision `values` (rows, pairs)."""
        bins = np.where(values > 0, self.first, self.second)
        bins += self.class_count * np.arange(len(values))[:, None]
        counts = np.bincount(bins.ravel(), minlength=len(values) * self.class_count)
        return counts.reshape(-1, self.class_count)

    def compute_class_scores(self, values: np.ndarray) -> np.ndarray:
        """Return votes plus a confidence term below 1. The highest score is the voted class, in a tie too."""
        if self.class_count == 2:
            return np.column_stack([values[:, 0], -values[:, 0]])
        votes = self.count_votes(values)
        confidence = self.reduce_by_class(np.add, values)
        scores = votes + confidence / (4 * (np.abs(confidence) + 1))
        scores[np.arange(len(values)), votes.argmax(axis=1)] += 0.5
        return np.asarray(scores)


@lru_cache(maxsize=4)
def _list_pairs(class_count: int) -> np.ndarray:
    return np.column_stack(np.triu_indices(class_count, 1))


@lru_cache(maxsize=4)
def _order_by_second_class(class_count: int) -> np.ndarray:
    return ClassPairs(class_count).find_pair_index(*np.tril_indices(class_count, -1))
