"""Reading new rows with the schema that a model stored in training."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dgt.data.schema import NUMBER, Schema
from dgt.data.table import Table
from dgt.readers.conversion import convert_batch
from dgt.readers.fields import Fields
from dgt.readers.formats import FileReader
from dgt.readers.formats.base import ParsePlan, Reader, RowBatch
from dgt.readers.formats.frames import FrameReader
from dgt.readers.options import ReadOptions
from dgt.readers.parsing import is_missing_number, select_decimal_mark
from dgt.readers.roles import find_column
from dgt.readers.spelling import match_spellings
from dgt.runtime.errors import DgtError, warn

UNLABELLED = -1
_MAX_LISTED_COLUMNS = 5


@dataclass(frozen=True)
class PredictionBatch:
    table: Table
    kept_fields: list[list[str]]  # the text of each column in `keep`
    labels: Fields | None

    def encode_labels(self, classes: Sequence[str]) -> np.ndarray:
        """Return each row's index in `classes`, UNLABELLED, or `len(classes)` for any other label."""
        if self.labels is None:
            return np.full(len(self.table), UNLABELLED)
        texts = self.labels.texts
        codes = [
            index if index is not None else UNLABELLED if is_missing_number(text) else len(classes)
            for text, index in zip(texts, match_spellings(texts, classes), strict=True)
        ]
        return np.array(codes)[self.labels.codes]


class PredictionReader:
    """A source whose columns are matched to `schema`: by name if both have names, and else by position."""

    def __init__(self, reader: Reader, schema: Schema, keep: Sequence[str] = ()) -> None:
        if reader.is_sparse != (schema.index_range is not None):
            expected = "a table" if reader.is_sparse else "a file in LIBSVM format"
            raise DgtError(f"the model was trained on {expected}, and {reader.source_name} is not one")
        positions = _match_columns(schema, reader)
        self.reader, self.label = reader, positions.get(schema.label or "")
        self.kept_positions = [find_column(name, reader.layout.names) for name in keep]
        self.kept_names = [reader.layout.names[position] for position in self.kept_positions]
        self.schema = _apply_decimal_mark(_move_columns(schema, positions), reader)
        marks = Counter(column.decimal for column in self.schema.numbers if column.decimal)
        decimal = marks.most_common(1)[0][0] if marks else None
        text_columns = {*self.kept_positions, *([] if self.label is None else [self.label])} | {
            column.position
            for column in self.schema.features
            if column.kind != NUMBER or column.date_format or column.decimal not in (None, decimal)
        }
        self.plan = ParsePlan(frozenset(text_columns), decimal, frozenset(positions.values()))

    @classmethod
    def from_file(
        cls, path: Path, schema: Schema, options: ReadOptions, keep: Sequence[str] = ()
    ) -> "PredictionReader":
        expected_names = tuple(column.name for column in schema.features) if schema.has_header else ()
        return cls(FileReader([path], replace(options, expected_names=expected_names)), schema, keep)

    @classmethod
    def from_frame(cls, X: Any, schema: Schema) -> "PredictionReader":
        if schema.index_range is not None:
            first, stop = schema.index_range
            features = Schema.from_names(schema.index_names).features
            schema = Schema(list(map(str, range(first, stop))), False, features)
        names = [column.name for column in schema.features] if schema.has_header else []
        return cls(FrameReader(X.toarray() if hasattr(X, "toarray") else X, names), schema)

    def __iter__(self) -> Iterator[PredictionBatch]:
        for batch in self.reader.iterate_batches(self.plan):
            self._check_indices(batch)
            kept = map(batch.get_fields, self.kept_positions)
            yield PredictionBatch(
                convert_batch(self.schema, batch),
                [np.array(fields.texts, object)[fields.codes].tolist() for fields in kept],
                None if self.label is None else batch.get_fields(self.label),
            )

    def _check_indices(self, batch: RowBatch) -> None:
        if self.schema.index_range is None:
            return
        (first, stop), source_name = self.schema.index_range, self.reader.source_name
        if batch.sparse.indices.min(initial=first) < first:
            raise DgtError(f"{source_name} has indices from 0, and the training file had indices from 1")
        if batch.sparse.shape[1] > stop:
            warn(f"{source_name} has indices above {stop - 1}, the last in training; they are ignored")


def _move_columns(schema: Schema, positions: dict[str, int]) -> Schema:
    """Return `schema` with each feature at its entry in `positions`."""
    features = [
        column
        if column.position == positions[column.name]
        else replace(column, position=positions[column.name])
        for column in schema.features
    ]
    return replace(schema, features=features)


def _has_matching_types(schema: Schema, batch: RowBatch) -> bool:
    """Return True if `batch` has valid numbers and mostly known levels in the columns of `schema`."""
    try:
        table = convert_batch(schema, batch)
    except DgtError:
        return False
    is_unseen = table.codes >= [len(column.levels) for column in schema.categories]
    return not is_unseen.size or bool(is_unseen.mean() <= 0.5)


def _apply_decimal_mark(schema: Schema, reader: Reader) -> Schema:
    """Return `schema` with the mark that `--decimal` specifies, or that the file's numbers require.

    A number that is valid under both marks never overrides the stored mark.
    """
    layout = reader.layout
    votes = [layout.decimal_votes.get(column.position, 0) for column in schema.numbers]
    stored_marks = {column.decimal for column in schema.numbers} - {None}
    mark = layout.declared_decimal or (select_decimal_mark(sum(votes)) if len(stored_marks) < 2 else None)
    if mark is None or stored_marks == {mark}:
        return schema
    return replace(schema, features=[replace(column, decimal=mark) for column in schema.features])


def _match_columns(schema: Schema, reader: Reader) -> dict[str, int]:
    """Return the position in `reader` of each feature of `schema`, and of the label if it is present."""
    names = reader.layout.names
    if not (schema.has_header and reader.layout.has_header):
        return _match_positions(schema, reader)
    exact_positions = {name: position for position, name in enumerate(names)}
    training_names = set(schema.names)
    folded_positions = {
        name.casefold(): position for name, position in exact_positions.items() if name not in training_names
    }
    positions = {
        name: position
        for name in schema.names
        if (position := exact_positions.get(name, folded_positions.get(name.casefold()))) is not None
    }
    absent = [repr(column.name) for column in schema.features if column.name not in positions]
    if absent and not positions and schema.names == list(map(str, range(len(schema.names)))):
        return _match_positions(schema, reader)  # pandas' default column names are positions
    if absent:
        omitted_count = len(absent) - _MAX_LISTED_COLUMNS
        listed = ", ".join(absent[:_MAX_LISTED_COLUMNS]) + f" and {omitted_count:,} more" * (
            omitted_count > 0
        )
        noun = "column" if len(absent) == 1 else "columns"
        raise DgtError(f"{reader.source_name} lacks the {noun} {listed}, which the model requires")
    feature_names = {column.name for column in schema.features}
    for name in exact_positions.keys() - training_names:
        if name.endswith("]") and (vector := name.rpartition("[")[0]) + "[0]" in feature_names:
            raise DgtError(f"{reader.source_name}: column {vector!r} has longer vectors than in training")
    return positions


def _match_positions(schema: Schema, reader: Reader) -> dict[str, int]:
    """Match a source that has all training columns or only the features, with or without the label."""
    layout = reader.layout
    features = {column.name for column in schema.features}
    arrangements = [
        [
            name
            for name in schema.names
            if name in features or (has_label if name == schema.label else has_excluded)
        ]
        for has_excluded in (True, False)
        for has_label in (True, False)
    ]
    start = len(layout.index_columns)
    widths = (layout.width - start, len(layout.names) - start)
    matches = [
        {name: position for position, name in enumerate(names, start)}
        for names in arrangements
        if len(names) in widths
    ]
    if not matches:
        with_label = f", or {len(schema.names)} with the label" if schema.label else ""
        raise DgtError(
            f"{reader.source_name} has {widths[0]} columns; "
            f"the model requires {len(arrangements[1])}{with_label}"
        )
    if len({tuple(match[name] for name in features) for match in matches}) > 1:
        all_columns = frozenset(range(len(layout.names)))
        batch = next(reader.iterate_batches(ParsePlan(all_columns, None, all_columns)))
        matches = [
            match for match in matches if _has_matching_types(_move_columns(schema, match), batch)
        ] or matches
    for other in matches[1:]:
        if any(other[name] != matches[0][name] for name in features):
            first, second = (", ".join(list(match)[:_MAX_LISTED_COLUMNS]) for match in (matches[0], other))
            remedy = "add a header" if schema.has_header else "include every training column, with the label"
            raise DgtError(
                f"{reader.source_name}: the column count {widths[0]} is ambiguous, because the columns "
                f"could start with ({first}) or ({second}); {remedy}"
            )
    return matches[0]
