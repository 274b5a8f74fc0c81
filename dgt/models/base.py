"""The interface of every fitted model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from dgt.data.rows import Rows
from dgt.models.pairs import ClassPairs
from dgt.runtime.errors import DgtError
from dgt.runtime.resources import Resources

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    """What records and summaries report about a model. None means that the model has no such value."""

    kernel: str | None = None
    gamma: float | None = None
    C: float | None = None
    support_count: int | None = None
    converged: bool = True
    kkt_gap: float | None = None
    transforms_features: bool = False  # whether the kernel receives other values than the encoded rows
    members: tuple[str, ...] = ()  # the kinds of model that an ensemble combines


class Model(ABC):
    """A classifier of encoded rows. A subclass needs `classes` and `compute_scores`.

    To be saved it also needs `kind`, `to_arrays`, `from_arrays` and a line in `dgt.models.registry`.
    """

    kind: ClassVar[str | None] = None
    is_calibrated: ClassVar[bool] = False  # True requires probabilities and `with_threshold`
    classes: np.ndarray  # the class codes of the training rows, ascending

    @property
    def has_scores(self) -> bool:
        """False if `compute_scores` only restates the predictions, so that it cannot rank rows."""
        return True

    @abstractmethod
    def compute_scores(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        """Return an array of shape (rows, classes) in which the predicted class has the highest score."""

    def predict(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        """Return the class code of each row of `X`."""
        return np.asarray(self.classes[self.compute_scores(X, resources).argmax(axis=1)])

    def compute_decision_values(self, X: Rows, resources: Resources | None = None) -> np.ndarray:
        """Return an array of shape (rows, class pairs). A value above 0 favours the pair's first class."""
        scores, pairs = self.compute_scores(X, resources), ClassPairs(len(self.classes))
        return np.asarray(scores[:, pairs.first] - scores[:, pairs.second])

    def predict_with_offsets(self, X: Rows, offsets: np.ndarray, resources: Resources | None) -> np.ndarray:
        """Return the class that wins the pairwise vote after `offsets` are added to the decision values."""
        values = self.compute_decision_values(X, resources) + offsets
        return np.asarray(self.classes[ClassPairs(len(self.classes)).count_votes(values).argmax(axis=1)])

    def compute_probabilities(self, X: Rows, resources: Resources | None = None) -> np.ndarray | None:
        """Return an array of shape (rows, classes), or None if the model has no probabilities."""
        return None

    def predict_from_probabilities(
        self, X: Rows, probabilities: np.ndarray, resources: Resources | None = None
    ) -> np.ndarray:
        """Return `predict(X)`, given that `probabilities` is `compute_probabilities(X)`."""
        threshold = self.get_threshold()
        indices = (
            probabilities.argmax(axis=1) if threshold is None else 1 * (probabilities[:, 1] >= threshold)
        )
        return np.asarray(self.classes[indices])

    def expand_classes(self, values: np.ndarray, class_count: int, fill_value: float) -> np.ndarray:
        """Return `values` (rows, classes) widened to `class_count` columns with `fill_value`."""
        if len(self.classes) == class_count:
            return values
        expanded = np.full((len(values), class_count), fill_value)
        expanded[:, self.classes] = values
        return expanded

    def get_threshold(self) -> float | None:
        """Return the probability from which a calibrated binary model predicts its second class."""
        return None

    def with_threshold(self, threshold: float) -> "Model":
        """Return a copy of a calibrated binary model whose `get_threshold` returns `threshold`."""
        raise DgtError("a threshold requires a model with probabilities; fit it with probability=True")

    def get_summary(self) -> ModelSummary:
        return ModelSummary()

    def get_rbf_expansion(self) -> "RbfExpansion | None":
        """Return the one RBF SVM that gives this model's predictions, or None if there is none."""
        return None

    def to_arrays(self) -> Arrays:
        """Return the model's state as named arrays that hold no Python object."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Invert `to_arrays`. Raise `KeyError` or `ValueError` if `arrays` are inconsistent."""
        raise NotImplementedError

    def check_serializable(self) -> None:
        """Raise `DgtError` unless `to_arrays` can store the model."""
        if self.kind is None:
            raise DgtError(f"a {type(self).__name__} cannot be saved in a model file")


class RbfExpansion(NamedTuple):
    """The terms of a one-vs-one RBF SVM, as `dgt export` writes them."""

    gamma: float
    vectors: Rows
    labels: np.ndarray  # the class code of each vector
    coef: Rows  # sparse, (class pairs, vectors)
    bias: np.ndarray
    transform: Callable[[Rows], Rows] | None  # applied to encoded rows before the kernel
