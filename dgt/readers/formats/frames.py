"""Data frames of pandas, Polars and Arrow, and arrays with text. Other typed formats share the helpers."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd

from dgt.data.limits import check_width
from dgt.data.schema import CATEGORY
from dgt.readers.formats.base import Layout, ParsePlan, Reader, RowBatch, deduplicate_names, make_locator
from dgt.runtime.errors import DgtError

_CATEGORICAL_DTYPE_PREFIXES = ("category", "dictionary", "Categorical", "Enum")


class FrameReader(Reader):
    """`expected_names` are a model's features, which may be in the index or have integer names."""

    source_name = "X"

    def __init__(self, X: Any, expected_names: Sequence[str] = ()) -> None:
        frame = _convert_to_pandas(X)
        if frame.empty:
            raise DgtError(f"expected X of shape (n_samples, n_features), both at least 1; got {frame.shape}")
        if index_names := [
            name for name in frame.index.names if name in expected_names and name not in frame
        ]:
            frame = frame.reset_index(index_names)
        names = list(map(str, frame.columns.tolist()))
        has_header = hasattr(X, "columns") or names[0] != "0"
        if names == list(map(str, range(len(names)))) and not set(expected_names) <= set(names):
            has_header = False  # pandas' default column names are positions
        frame = frame.set_axis(range(len(names)), axis=1)
        object_columns = [
            position for position, dtype in enumerate(frame.dtypes.tolist()) if dtype.kind == "O"
        ]
        lengths = {position: find_vector_length(frame[position]) for position in object_columns}
        lengths = {position: length for position, length in lengths.items() if length}
        names = expand_vector_names(deduplicate_names(names), lengths)
        check_width(len(names), "X")
        self.frame = expand_vectors(frame.infer_objects() if object_columns else frame, lengths)
        self.layout = Layout(
            names if has_header else list(map(str, range(1, len(names) + 1))),
            has_header,
            {
                position: CATEGORY
                for position, dtype in enumerate(self.frame.dtypes.tolist())
                if dtype.kind == "O" and str(dtype).startswith(_CATEGORICAL_DTYPE_PREFIXES)
            },
        )

    def iterate_batches(self, plan: ParsePlan) -> Iterator[RowBatch]:
        yield RowBatch(self.frame, make_locator("X, row", range(len(self.frame))))


def _convert_to_pandas(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "column_names"):  # Arrow
        return X.to_pandas(integer_object_nulls=True)
    if hasattr(X, "columns"):  # Polars, whose `to_pandas` requires pyarrow
        return pd.DataFrame({name: _convert_polars_column(X[name]) for name in X.columns})
    if np.ndim(X) != 2 and not getattr(getattr(X, "dtype", None), "names", None):
        raise DgtError(f"expected X of shape (n_samples, n_features); got {np.shape(X)}")
    if isinstance(X, np.ma.MaskedArray) and X.ndim == 2:
        X = X.tolist()  # with None for a masked value
    return pd.DataFrame(X)


def _convert_polars_column(column: Any) -> Any:
    dtype_name = str(column.dtype)
    if dtype_name.startswith(_CATEGORICAL_DTYPE_PREFIXES):
        return pd.Categorical(np.asarray(column))
    if dtype_name.startswith(("List", "Array", "Struct")):
        return pd.Series(column.to_list(), dtype=object)
    return pd.array(column.to_list()) if "Int" in dtype_name and column.null_count() else np.asarray(column)


def make_column(values: Sequence[Any], is_text: bool) -> pd.Series:
    """Return the Python `values` as a numeric or date column if they are one and not `is_text`."""
    column = pd.Series(values, dtype=object)
    if is_text:
        return column
    types = set(map(type, values))
    is_float = types != {int} and types <= {int, float, Decimal, NoneType}
    return column.astype(np.float64) if is_float else column.infer_objects()


def find_vector_length(values: Any) -> int:
    """Return the common length of `values` if all that are present are numeric sequences, and else 0."""
    lengths = set()
    for value in values:
        if isinstance(value, list | tuple | np.ndarray):
            is_array = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "biuf"
            if not is_array and not all(
                element is None or isinstance(element, Real | Decimal) for element in value
            ):
                return 0
            lengths.add(len(value))
        elif pd.isna(value) is not True:
            return 0
    return lengths.pop() if len(lengths) == 1 else 0


def expand_vector_names(names: list[str], lengths: Mapping[int, int]) -> list[str]:
    """Return `names` with one name for each element of the vector columns, which have these `lengths`."""
    if not lengths:
        return names
    return deduplicate_names(
        [
            element_name
            for position, name in enumerate(names)
            for element_name in ([f"{name}[{index}]" for index in range(lengths.get(position, 0))] or [name])
        ]
    )


def expand_vectors(frame: pd.DataFrame, lengths: Mapping[int, int]) -> pd.DataFrame:
    """Return `frame` with one column for each element of the vector columns, which have these `lengths`."""
    if not lengths:
        return frame
    blocks, start = [], 0
    for position, length in sorted(lengths.items()):
        matrix = np.full((len(frame), length), np.nan)
        for row, vector in enumerate(frame[position]):
            if isinstance(vector, list | tuple | np.ndarray):
                is_masked = isinstance(vector, np.ma.MaskedArray)
                matrix[row] = vector.astype(np.float64).filled(np.nan) if is_masked else vector  # type: ignore[union-attr]
        blocks += [frame.iloc[:, start:position], pd.DataFrame(matrix, index=frame.index)]
        start = position + 1
    return pd.concat([*blocks, frame.iloc[:, start:]], axis=1, ignore_index=True)
