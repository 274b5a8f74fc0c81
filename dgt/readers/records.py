"""Rows given as dictionaries from column name to value, as a service receives them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dgt.data.limits import MAX_MAGNITUDE
from dgt.data.schema import NUMBER, Schema
from dgt.data.table import MISSING, Table
from dgt.runtime.errors import DgtError

Record = Mapping[Any, Any]
_ABSENT = object()
_MAX_DIRECT_ROWS = 200  # pandas converts more rows faster


def find_records(X: Any) -> Sequence[Record] | None:
    """Return `X` as a list of records if it is one dictionary or a list of them, and else None."""
    if isinstance(X, Mapping):
        return [X]
    return X if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X) else None


def convert_plain_records(records: Sequence[Record], schema: Schema) -> Table | None:
    """Return the table of a few `records` whose values need no parsing, without pandas; else None."""
    if len(records) > _MAX_DIRECT_ROWS or schema.index_range:
        return None
    numbers = np.empty((len(records), len(schema.numbers)))
    codes = np.empty((len(records), len(schema.categories)), np.int32)
    for row, record in enumerate(records):
        for index, column in enumerate(schema.numbers):
            value = record.get(column.name, _ABSENT)
            is_plain = isinstance(value, int | float) and column.kind == NUMBER and not column.date_format
            if not (value is None or (is_plain and abs(value) <= MAX_MAGNITUDE)):
                return None
            numbers[row, index] = np.nan if value is None else value
        for index, column in enumerate(schema.categories):
            value = record.get(column.name, _ABSENT)
            if not (value is None or (isinstance(value, str) and value in column.levels)):
                return None
            codes[row, index] = MISSING if value is None else column.levels.index(value)
    number_names, category_names = (
        [column.name for column in each] for each in (schema.numbers, schema.categories)
    )
    return Table(
        numbers, codes, number_names, category_names, [column.levels for column in schema.categories]
    )


def make_record_frame(records: Sequence[Record], schema: Schema, feature_names: list[str]) -> Any:
    """Return `records` as a DataFrame. Without a header in training, keys are the model's `feature_names`."""
    import pandas as pd

    holds_columns = len(records) == 1 and any(np.ndim(records[0].get(name, 0)) for name in feature_names)
    frame = pd.DataFrame(dict(records[0]) if holds_columns else list(records)).rename(columns=str)
    if schema.has_header:
        return frame
    if schema.index_range:  # as in LIBSVM format, an absent index is 0
        return frame.reindex(columns=feature_names).fillna(0)
    if absent := [name for name in feature_names if name not in frame]:
        raise DgtError(
            f"X lacks the key {absent[0]!r}; the columns of this model are named by position from 1"
        )
    return frame[feature_names]
