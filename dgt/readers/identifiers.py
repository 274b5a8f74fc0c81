"""Columns that identify rows or entities. As features, they would let a model memorise its training rows."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dgt.data.schema import NUMBER, Column
from dgt.readers.fields import Fields

MISSING_KEY = np.iinfo(np.int64).min
GROUP_REASON = "a repeated identifier, used as the group"

_ENTITY = (
    "(?:subject|subj|patient|participant|person|individual|respondent|user|customer|client|member|student"
    "|employee|speaker|writer|donor|animal|household|account|device)"
)
_ENTITY_NAME = re.compile(
    rf"{_ENTITY}(?: ?(?:id|no|nr|num|number|code|key|name))?|.* {_ENTITY} ?(?:id|no|nr|number)|id {_ENTITY}"
)
_IDENTIFIER_NAME = re.compile(r"(?:.* )?(?:id|uid|uuid|guid)|id .*")
_LOOKUP_CODE_NAME = re.compile(r"\b(?:type|kind|category|class|status|level|region|country|state)\b")
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MIN_ENTITY_COUNT, _MIN_IDENTIFIER_COUNT = 6, 10
_MAX_DISTINCT_FRACTION = 0.9
_ROW_NAME = re.compile(
    rf"|index|idx|no|row ?(?:names?|no|num|number|index)?|unnamed \d+|{_ENTITY} ?(?:id|no|number)"
)
_KEYWORD = re.compile(rf"id|no|index|row|unnamed|{_ENTITY}|^#$")  # a fast test, for files of many columns
_MIN_ROWS = 20  # to distinguish an identifier from a measurement
_MAX_ROWS = 2**22  # bounds the memory of the detection


class RepeatedIdentifiers(NamedTuple):
    reasons: dict[str, str]  # by column name
    groups: np.ndarray | None


def split_name(name: str) -> str:
    """Return the column name `name` as lower-case words: "patientID" gives "patient id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_entity_identifier_name(name: str) -> bool:
    """Return True for a name such as "patient_id", "userID", "customer_no" or "subject"."""
    if not _KEYWORD.search(name.lower()):
        return False
    words = split_name(name)
    is_generic = _IDENTIFIER_NAME.fullmatch(words) and not _LOOKUP_CODE_NAME.search(words)
    return bool(is_generic or _ENTITY_NAME.fullmatch(words))


def compute_keys(series: pd.Series, missing_markers: Collection[str]) -> np.ndarray:
    """Return an int64 key for each value of `series`. The integer 7, 7.0 and the text "7" have one key."""
    if series.dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy().astype(np.int64)
    fields = Fields(series)
    keys = [
        MISSING_KEY
        if text in missing_markers
        else (int if _CANONICAL_INTEGER.fullmatch(text) else hash)(text)
        for text in fields.texts
    ]
    return np.array(keys, np.int64)[fields.codes]


def encode_groups(keys: np.ndarray) -> np.ndarray:
    """Return group codes in order of first appearance. Each row with `MISSING_KEY` is a separate group."""
    is_missing = keys == MISSING_KEY
    groups = np.empty(len(keys), np.int32)
    groups[~is_missing], distinct_keys = pd.factorize(keys[~is_missing])
    groups[is_missing] = len(distinct_keys) + np.arange(is_missing.sum())
    return groups


def find_repeated_identifiers(keys: Mapping[str, np.ndarray], has_group: bool) -> RepeatedIdentifiers:
    """Return the columns of `keys` that identify entities with several rows, and the groups of one of them.

    A column named after a person or device is preferred, then the one with the fewest values, because
    it contains any identifier nested in it. If `has_group`, the columns are only excluded.
    """
    ranks = {}
    for name, column_keys in keys.items():
        present_keys = column_keys[column_keys != MISSING_KEY]
        distinct_count = len(pd.unique(present_keys))
        is_entity = bool(_ENTITY_NAME.fullmatch(split_name(name)))
        min_count = _MIN_ENTITY_COUNT if is_entity else _MIN_IDENTIFIER_COUNT
        if min_count <= distinct_count <= _MAX_DISTINCT_FRACTION * len(present_keys):
            ranks[name] = (not is_entity, distinct_count, name)
    reasons = dict.fromkeys(ranks, "a repeated identifier")
    if has_group or not ranks:
        return RepeatedIdentifiers(reasons, None)
    group_name = min(ranks, key=ranks.__getitem__)
    return RepeatedIdentifiers(reasons | {group_name: GROUP_REASON}, encode_groups(keys[group_name]))


class RowIdentifierDetector:
    """Detection of integer columns that number or identify the rows."""

    def __init__(self) -> None:
        self._blocks: dict[str, list[np.ndarray]] = {}  # the values of each candidate column
        self._first_name: str | None = None
        self._row_count = 0

    def add_numbers(self, numbers: np.ndarray, columns: Sequence[Column]) -> None:
        """Record the candidates among `columns`, whose values in the next batch are `numbers`."""
        if not self._row_count and columns:
            self._first_name = columns[0].name if columns[0].position == 0 else None
            step_counts = (np.abs(np.diff(numbers[:_MIN_ROWS], axis=0)) == 1).sum(axis=0)
            is_candidate = 3 * step_counts >= len(numbers[:_MIN_ROWS])
            self._blocks = {
                column.name: []
                for column, flag in zip(columns, is_candidate.tolist(), strict=True)
                if column.kind == NUMBER and (flag or column.position == 0 or _is_row_name(column.name))
            }
        for index, column in enumerate(columns if self._blocks and self._row_count < _MAX_ROWS else ()):
            if column.name in self._blocks:
                values = numbers[:, index][~np.isnan(numbers[:, index])]
                self._blocks[column.name].append(values)
                if (values % 1).any() or 2 * len(pd.unique(values)) < len(values):
                    del self._blocks[column.name]
        self._row_count += len(numbers)

    def find_identifiers(self) -> dict[str, str]:
        """Return the reason to exclude each column that is a row number or a unique identifier."""
        reasons = {}
        for name, blocks in self._blocks.items():
            values = np.concatenate(blocks)
            distinct_count = len(pd.unique(values))
            if len(values) < _MIN_ROWS or distinct_count <= _MAX_DISTINCT_FRACTION * len(values):
                continue
            is_counter = 2 * max((np.diff(values) == step).sum() for step in (1, -1)) >= len(values)
            is_permutation = distinct_count == len(values) == values.max() - values.min() + 1
            if _is_row_name(name):
                reasons[name] = "an identifier"
            elif is_counter or (is_permutation and name == self._first_name):
                reasons[name] = "it numbers the rows"
        return reasons


def _is_row_name(name: str) -> bool:
    if not _KEYWORD.search(name.lower()):
        return False
    return bool(_ROW_NAME.fullmatch(words := split_name(name)) or _IDENTIFIER_NAME.fullmatch(words))
