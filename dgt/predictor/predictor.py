"""The model that users hold: a fitted model together with its columns and preprocessing."""

import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from dgt.data.encoder import Encoder
from dgt.data.schema import Schema
from dgt.data.table import Table
from dgt.learners.validators import validate_threshold
from dgt.models.base import Model
from dgt.predictor import storage
from dgt.predictor.monitoring import InputMonitor
from dgt.predictor.profile import TrainingProfile
from dgt.readers.matrices import is_numeric, make_numeric_table
from dgt.readers.options import ReadOptions
from dgt.readers.records import convert_plain_records, find_records, make_record_frame
from dgt.runtime.errors import DgtError, UsageError
from dgt.runtime.files import write_atomically
from dgt.runtime.resources import Resources


class Prediction(NamedTuple):
    codes: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """`X` is a path, a DataFrame, an array, a sparse matrix, a dict or a list of dicts."""

    classes: list[str]  # as they were spelt in training
    encoder: Encoder
    model: Model
    schema: Schema | None = None  # None if trained on a plain array
    profile: TrainingProfile | None = None  # None in model files of formats 1 and 2
    about: dict[str, Any] = field(default_factory=dict)  # how it was trained, and its held-out score

    def __repr__(self) -> str:
        return f"<dgt model of {len(self.classes)} classes and {len(self.inputs)} features>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle the versioned file format, which depends on no module path, where the model allows it."""
        file = io.BytesIO()
        try:
            storage.write_model(file, vars(self))
        except DgtError:
            return super().__reduce_ex__(protocol)
        file.seek(0)
        return load_model, (file,)

    @property
    def inputs(self) -> list[str]:
        """The names of the feature columns."""
        if self.schema is None or self.schema.index_range:
            return list(self.encoder.number_names)
        return [column.name for column in self.schema.features]

    @property
    def threshold_(self) -> float | None:
        """The probability from which the second of two classes is predicted; None without one."""
        return self.model.get_threshold()

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's label, as text."""
        return np.array(self.classes, object)[self.map_rows(self.predict_codes, X, Resources())]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated probabilities of shape (rows, classes)."""
        return self.map_rows(self.compute_probabilities, X, Resources())

    def decision_function(self, X: Any) -> np.ndarray:
        """Return a score for each class or, with two classes, one score that is positive for the second."""
        return self.map_rows(self.compute_scores, X, Resources())

    def save(self, path: str | os.PathLike[str]) -> None:
        self.model.check_serializable()
        with write_atomically(Path(path)) as temporary_path, temporary_path.open("wb") as file:
            storage.write_model(file, vars(self))

    def with_threshold(self, threshold: float) -> "Predictor":
        """Return a copy that predicts the second of two classes from the probability `threshold`."""
        threshold = check_threshold(threshold, len(self.model.classes))
        model = self.model.with_threshold(threshold)
        return replace(self, model=model, about=self.about | {"threshold": threshold})

    def map_rows(self, function: Callable[..., np.ndarray], X: Any, resources: Resources) -> np.ndarray:
        """Return `function(table, resources)` over the blocks of `X`, and warn about anomalous rows."""
        monitor, results = self.make_monitor(), []
        for table in self._read_tables(X):
            monitor.check_block(table)
            results.append(function(table, resources))
        monitor.emit_warnings()
        return np.concatenate(results)

    def predict_codes(self, table: Table, resources: Resources) -> np.ndarray:
        """Return each row's index in `classes`."""
        return np.concatenate(
            [self.model.predict(X, resources) for X in self.encoder.transform_blocks(table)]
        )

    def compute_probabilities(self, table: Table, resources: Resources) -> np.ndarray:
        return self.predict_with_probabilities(table, resources).probabilities

    def predict_with_probabilities(self, table: Table, resources: Resources) -> Prediction:
        """Return the class codes and the probabilities of `table`, from one evaluation of the model."""
        codes, blocks = [], []
        for X in self.encoder.transform_blocks(table, len(self.classes) ** 2):
            probabilities = self.model.compute_probabilities(X, resources)
            if probabilities is None:
                raise DgtError("this model has no probabilities; fit it with probability=True")
            codes.append(self.model.predict_from_probabilities(X, probabilities, resources))
            blocks.append(self.model.expand_classes(probabilities, len(self.classes), 0.0))
        return Prediction(np.concatenate(codes), np.concatenate(blocks))

    def compute_scores(self, table: Table, resources: Resources) -> np.ndarray:
        blocks = self.encoder.transform_blocks(table, len(self.classes) ** 2)
        scores = np.concatenate([self.model.compute_scores(X, resources) for X in blocks])
        if len(self.classes) == 2:
            return np.asarray(scores[:, 1] - scores[:, 0]) / 2
        return self.model.expand_classes(scores, len(self.classes), -np.inf)

    def get_schema(self) -> Schema:
        return self.schema or Schema.from_names(self.inputs)

    def make_monitor(self) -> InputMonitor:
        return InputMonitor(self.encoder, self.profile)

    def _read_tables(self, X: Any) -> Iterator[Table]:
        if records := find_records(X):
            if table := convert_plain_records(records, self.get_schema()):
                yield table
                return
            X = make_record_frame(records, self.get_schema(), self.inputs)
        is_path = isinstance(X, str | os.PathLike)
        if not is_path and (self.schema is None or self.schema.index_range) and is_numeric(X):
            table = make_numeric_table(X, self.schema)
            if table.feature_count != len(self.encoder.number_names):
                raise DgtError(f"X has {table.feature_count} columns; the model needs {len(self.inputs)}")
            yield table
            return
        from dgt.readers.matching import PredictionReader

        if is_path:
            reader = PredictionReader.from_file(Path(X), self.get_schema(), ReadOptions())
        else:
            reader = PredictionReader.from_frame(X, self.get_schema())
        yield from (batch.table for batch in reader)


def check_threshold(threshold: float, class_count: int) -> float:
    """Return `threshold` as a float, or raise `UsageError` unless it is a probability of two classes."""
    if class_count != 2:
        raise UsageError(f"threshold requires two classes; the data has {class_count}")
    return float(validate_threshold("threshold", threshold))


def load_model(path: str | os.PathLike[str] | IO[bytes]) -> Predictor:
    """Return the model that `dgt fit` or `save` wrote to a path or a binary file. No stored code is run."""
    if not isinstance(path, str | os.PathLike):
        return Predictor(**storage.read_model(io.BytesIO(path.read()), getattr(path, "name", "the file")))
    with Path(path).open("rb") as file:
        return Predictor(**storage.read_model(file, str(path)))


load_model.__module__ = "dgt"  # pickles refer to it by its public name
