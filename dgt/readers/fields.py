"""A column of one batch as its distinct texts, so that each is parsed only once."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd

from dgt.readers.parsing import DECIMAL_MARKS, Formats, Readings, parse_field

NUMERIC_DTYPE_KINDS = "biuf"


class Fields:
    """`texts[codes]` is the stripped text of each row, and `counts` the row count of each text."""

    def __init__(self, series: pd.Series) -> None:
        if isinstance(series.dtype, pd.CategoricalDtype):
            codes, values = series.cat.codes.to_numpy(), series.cat.categories
        else:
            try:
                codes, values = pd.factorize(series)
            except (TypeError, NotImplementedError):  # unhashable values, such as lists
                codes, values = pd.factorize(series.astype(object).map(format_value, na_action="ignore"))
        if values.dtype == np.float32:  # so that 0.1 is not spelled 0.10000000149011612
            values = np.asarray(values).astype(str).astype(float)
        self._values = [*values.tolist(), ""]
        self.codes = np.where(codes < 0, np.intp(len(values)), codes)
        counts = np.bincount(self.codes, minlength=len(self._values))
        if not counts[:-1].all():
            self.codes = (np.cumsum(counts > 0) - 1)[self.codes]
            self._values = [self._values[index] for index in np.flatnonzero(counts)]
        self.counts: list[int] = counts[counts > 0].tolist()
        del self._values[len(self.counts) :]
        self.texts = [value.strip() if type(value) is str else format_value(value) for value in self._values]

    @cached_property
    def readings(self) -> list[Readings]:
        """The readings of each text. A typed number does not depend on the decimal mark."""
        return [
            dict.fromkeys(DECIMAL_MARKS, float(value))
            if type(value) in (float, Decimal)
            else parse_field(text)
            for value, text in zip(self._values, self.texts, strict=True)
        ]

    @cached_property
    def format_counts(self) -> Counter[Formats]:
        """The row count of each combination of matching formats."""
        format_counts: Counter[Formats] = Counter()
        for readings, count in zip(self.readings, self.counts, strict=True):
            if readings:
                format_counts[tuple(readings)] += count
        return format_counts

    def find_first_row(self, text_indices: list[int]) -> int:
        return int(np.isin(self.codes, text_indices).argmax())

    def find_empty_rows(self) -> np.ndarray:
        return np.array([not text for text in self.texts], bool)[self.codes]


def format_value(value: object) -> str:
    """Return `value` as a text file holds it. An integer that a missing value made a float loses its ".0"."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace").strip()
    return str(pd.Timedelta(value) if isinstance(value, timedelta) else value).strip()


def find_empty_rows(series: pd.Series) -> np.ndarray:
    """Return a mask of the rows of `series` that are null or contain only whitespace."""
    return Fields(series).find_empty_rows() if series.dtype.kind in "OU" else series.isna().to_numpy()
