"""Inference of each column's type from its profile."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dgt.data.limits import MAX_CATEGORIES
from dgt.data.schema import CATEGORY, DATE, NUMBER, Column
from dgt.readers import parsing
from dgt.readers.conversion import encode_levels
from dgt.readers.fields import NUMERIC_DTYPE_KINDS
from dgt.readers.formats.base import ParsePlan, Reader, RowBatch
from dgt.readers.parsing import NUMBERS
from dgt.readers.profile import ColumnProfile, convert_days_to_years

_TEXT_REASON = "like an identifier or free text"
_OVERSIZED_REASON = f"more than {MAX_CATEGORIES:,} distinct values, {_TEXT_REASON}"
_MIN_TEXT_LEVELS = 20


class TableProfile:
    """The profiles of the columns at `positions`. Fields that `reader` returns as numbers need none."""

    def __init__(
        self, reader: Reader, plan: ParsePlan, positions: Sequence[int], declared_kinds: Mapping[int, str]
    ) -> None:
        self.reader, self.plan, self.positions, self.declared_kinds = reader, plan, positions, declared_kinds
        self.profiles: dict[int, ColumnProfile] = defaultdict(ColumnProfile)
        self.row_count = 0

    def add_batch(self, batch: RowBatch) -> None:
        self.row_count += len(batch.frame)
        for position in self.positions:
            dtype_kind = batch.dtype_kinds[position]
            if dtype_kind in NUMERIC_DTYPE_KINDS and position not in self.plan.text_columns:
                continue
            profile, is_category = self.profiles[position], self.declared_kinds.get(position) == CATEGORY
            profile.row_count += len(batch.frame)
            if dtype_kind in "Mm" and not is_category:
                profile.dtype_kind = dtype_kind
            elif not profile.is_free_text:
                profile.add_fields(batch.get_fields(position), is_category)

    def revise_plan(self) -> ParsePlan:
        """Return `plan`, extended if it let the reader parse text whose spelling turned out to matter."""
        text_columns, decimal = set(self.plan.text_columns), self.plan.decimal
        for position, profile in self.profiles.items():
            has_only_numbers = all((decimal or ".") in formats for formats in profile.format_counts)
            is_numeric = has_only_numbers and not (profile.word_counts or profile.has_zero_padding)
            is_partial = profile.row_count < self.row_count and not is_numeric
            is_altered = not self.reader.preserves_text and profile.is_categorical()
            if (is_partial or is_altered) and not profile.is_free_text:
                text_columns.add(position)
        if not self.reader.preserves_text and self._select_file_decimal() == ",":
            decimal = ","
        return ParsePlan(frozenset(text_columns), decimal)

    def infer_columns(self) -> list[Column]:
        """Return the type of each column, without levels."""
        names, decimal = self.reader.layout.names, self._select_file_decimal()
        return [
            self._infer_column(Column(names[position], position, NUMBER, decimal=decimal))
            if position in self.profiles
            else Column(names[position], position, NUMBER, decimal=decimal)
            for position in self.positions
        ]

    def find_oversized_columns(self, categories: Sequence[Column]) -> dict[str, str]:
        """Return the reason to exclude each of `categories` whose texts are too many to count."""
        return {
            column.name: _OVERSIZED_REASON
            for column in categories
            if self.profiles[column.position].has_too_many_texts
        }

    def find_text_columns(self, columns: Sequence[Column]) -> dict[str, str]:
        """Return the reason to exclude each category in `columns` that has no levels or too many."""
        categories = [column for column in columns if column.kind == CATEGORY]
        reasons = self.find_oversized_columns(categories)
        for column in [column for column in categories if column.name not in reasons]:
            profile = self.profiles[column.position]
            level_count = len(set(profile.levels.values()))
            present_count = sum(profile.text_counts[text] for text in profile.levels)
            is_mostly_unique = level_count >= _MIN_TEXT_LEVELS and 2 * level_count > present_count
            if not level_count:
                reasons[column.name] = "empty"
            elif level_count > MAX_CATEGORIES:
                reasons[column.name] = _OVERSIZED_REASON + profile.describe_text_cause()
            elif is_mostly_unique and column.position not in self.declared_kinds:
                count = f"{level_count:,} distinct values in {self.row_count:,} rows"
                reasons[column.name] = f"{count}, {_TEXT_REASON}{profile.describe_text_cause()}"
        return reasons

    def complete_column(self, column: Column, mean: float) -> Column:
        """Return the feature `column` with its levels or its century, and warn of how it was interpreted."""
        if column.position not in self.profiles:
            return column
        profile = self.profiles[column.position]
        profile.warn_of_interpretation(column, f"{self.reader.source_name}: column {column.name!r}")
        if column.kind == DATE and column.first_year is None:  # for two-digit years in new rows
            return replace(column, first_year=int(np.clip(convert_days_to_years(mean) - 49, 1901, 2000)))
        return (
            replace(column, levels=tuple(sorted(set(profile.levels.values()))))
            if column.kind == CATEGORY
            else column
        )

    def count_levels(self, column: Column) -> np.ndarray:
        """Return the number of missing values in the category `column`, then the row count of each level."""
        counts = self.profiles[column.position].text_counts
        codes = encode_levels(list(counts), list(column.levels))
        return np.bincount(codes + 1, list(counts.values()), len(column.levels) + 1).astype(int)

    def _select_file_decimal(self) -> str | None:
        votes = (parsing.count_decimal_votes(profile.format_counts) for profile in self.profiles.values())
        return self.plan.decimal or parsing.select_decimal_mark(sum(votes))

    def _infer_column(self, column: Column) -> Column:
        profile, declared_kind = self.profiles[column.position], self.declared_kinds.get(column.position)
        if declared_kind == CATEGORY or (declared_kind is None and profile.is_categorical()):
            return Column(column.name, column.position, CATEGORY)
        family = NUMBERS if declared_kind == NUMBER else profile.select_family()
        placeholder = None if declared_kind else profile.find_placeholder()
        if profile.dtype_kind == "O" and family == NUMBERS:
            own_decimal = parsing.select_decimal_mark(parsing.count_decimal_votes(profile.format_counts))
            decimal = self.reader.layout.declared_decimal or own_decimal or column.decimal
            return replace(column, decimal=decimal, placeholder=placeholder)
        date_format = {"M": parsing.ISO, "m": parsing.DURATION}.get(profile.dtype_kind)
        date_format = date_format or parsing.select_temporal_format(profile.format_counts, family)
        kind = NUMBER if date_format in (parsing.MINUTES, parsing.DURATION) else DATE
        first_year = select_first_year(profile.short_years) if profile.short_years else None
        return Column(column.name, column.position, kind, date_format, None, first_year, placeholder)


def select_first_year(short_years: set[int]) -> int:
    """Return the first year of the century that is centred on the two-digit `short_years`.

    They are in 1930 to 2029, as in spreadsheets, unless they continue across that boundary. Then the
    boundary moves to their widest gap, and their midpoint is before 2036.
    """
    years = np.array(sorted(1930 + (year - 30) % 100 for year in short_years))
    midpoint = (years[0] + years[-1]) // 2
    gaps = np.diff(years, append=years[0] + 100)
    if gaps[-1] <= 5 and gaps.max() > gaps[-1]:
        midpoint = 1936 + (years[gaps.argmax()] + gaps.max() // 2 + 50 - 1936) % 100
    return int(midpoint) - 49
