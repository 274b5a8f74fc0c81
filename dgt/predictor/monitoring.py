"""Warnings about new rows that differ from the training rows, or that are the training rows."""

from collections import Counter, defaultdict

import numpy as np

from dgt.data.encoder import Encoder
from dgt.data.hashing import hash_rows
from dgt.data.rows import as_dense
from dgt.data.table import Table
from dgt.predictor.profile import TrainingProfile
from dgt.runtime.errors import warn

_MAX_LISTED = 10  # columns in one warning
_MAX_NAMED_LEVELS = 5


class InputMonitor:
    """Counts anomalies over the blocks of one prediction, and reports each kind in one warning."""

    def __init__(self, encoder: Encoder, profile: TrainingProfile | None) -> None:
        self._encoder, self._profile = encoder, profile
        self._row_count = 0
        self._unseen_counts: Counter[str] = Counter()
        self._unseen_levels: dict[str, dict[str, None]] = defaultdict(dict)
        column_count = len(profile.lower_bounds) if profile else 0
        self._outlier_counts = np.zeros(column_count, np.int64)
        self._missing_counts = np.zeros(column_count, np.int64)
        self._hashed_count = self._matched_count = 0
        self._hash_sum = np.zeros(1, np.uint64)

    def check_block(self, table: Table) -> None:
        """Count the unseen levels, outliers and missing values of `table`."""
        self._row_count += len(table)
        for index, name in enumerate(self._encoder.category_names):
            codes = table.codes[:, index]
            unseen_codes = codes[self._encoder.map_level_codes(table, index)[codes] < 0]
            if len(unseen_codes):
                self._unseen_counts[name] += len(unseen_codes)
                for code in np.unique(unseen_codes)[: _MAX_NAMED_LEVELS + 1]:
                    self._unseen_levels[name][repr(table.levels[index][code]) if code >= 0 else "missing"] = (
                        None
                    )
        if self._profile and len(self._outlier_counts):
            numbers = as_dense(table.numbers)
            is_inside = (numbers >= self._profile.lower_bounds) & (numbers <= self._profile.upper_bounds)
            if not is_inside.all():
                is_missing = np.isnan(numbers)
                self._missing_counts += is_missing.sum(axis=0)
                self._outlier_counts += (~is_inside & ~is_missing).sum(axis=0)

    def match_training_rows(self, table: Table) -> None:
        """Count the rows of `table` whose features equal those of a training row."""
        if self._profile:
            hashes = hash_rows(table)
            self._hash_sum += hashes.sum(keepdims=True)
            hashes = hashes[hashes <= self._profile.max_hash]
            self._hashed_count += len(hashes)
            self._matched_count += int(np.isin(hashes, self._profile.row_hashes).sum())

    def emit_warnings(self) -> None:
        if self._unseen_counts:
            problem = "levels that training never saw count as none of the known levels"
            self._warn_about_columns(problem, list(map(self._format_unseen_levels, self._unseen_counts)))
        if self._profile is None:
            return
        if self._outlier_counts.any():
            self._warn_about_counts("values lie far outside the training range", self._outlier_counts)
        if self._missing_counts.any():
            is_new = _exceeds_rate(self._missing_counts, self._row_count, self._profile.missing_fractions)
            problem = "values are missing far more often than in training, and become the training median"
            self._warn_about_counts(problem, self._missing_counts * is_new)
        if self._matched_count and self._has_training_rows(self._profile):
            count = round(self._row_count * self._matched_count / self._hashed_count)
            amount = f"{'' if self._hashed_count == self._row_count else 'about '}{count:,}"
            warn(
                f"{amount} of {self._row_count:,} rows were in the training set; the model was trained on "
                "them, so their predictions and score are better than on new rows"
            )

    def _has_training_rows(self, profile: TrainingProfile) -> bool:
        """Return whether the rows are the training set, or match it more often than coincidence explains."""
        is_excess = _exceeds_rate(self._matched_count, self._hashed_count, profile.chance_match_fraction)
        return bool(is_excess or self._hash_sum == profile.hash_sum)

    def _warn_about_counts(self, problem: str, counts: np.ndarray) -> None:
        names = self._encoder.number_names
        columns = [
            self._format_count(names[index], counts[index]) for index in np.flatnonzero(counts).tolist()
        ]
        self._warn_about_columns(problem, columns)

    def _warn_about_columns(self, problem: str, columns: list[str]) -> None:
        if columns:
            warn(f"{problem}: {_abbreviate_list(columns, _MAX_LISTED)}")

    def _format_unseen_levels(self, name: str) -> str:
        levels = _abbreviate_list(list(self._unseen_levels[name]), _MAX_NAMED_LEVELS)
        return f"{self._format_count(name, self._unseen_counts[name])} ({levels})"

    def _format_count(self, name: str, count: int) -> str:
        return f"column {name!r} in {count:,} of {self._row_count:,} rows"


def _exceeds_rate(count: int | np.ndarray, total: int, rate: float | np.ndarray) -> np.ndarray:
    """Return whether `count` of `total` exceeds `rate` by three standard errors and by a clear margin."""
    margin = np.maximum(3 * np.sqrt(rate * (1 - rate) / total), np.minimum(rate, (1 - rate) / 2))
    return np.asarray(count / total > rate + margin)


def _abbreviate_list(items: list[str], max_count: int) -> str:
    return ", ".join(items[:max_count]) + (", ..." if len(items) > max_count else "")
