"""Counts over all fields of a column, from which its type is inferred. Row order has no effect on them."""

from collections import Counter
from functools import cached_property

import numpy as np

from dgt.data.limits import MAX_CATEGORIES
from dgt.data.schema import CATEGORY, Column
from dgt.readers import parsing
from dgt.readers.fields import Fields
from dgt.readers.parsing import DATES, NUMBERS, Formats
from dgt.readers.spelling import merge_spellings, normalize_spelling, warn_of_merges
from dgt.runtime.errors import warn

_MAX_TEXTS = 4 * MAX_CATEGORIES  # distinct texts counted in a column; a level may have several spellings
_MAX_ORDINAL_LEVELS = 5  # of integers and one word, as in "2, 3, 4, more"
_MAX_MIXED_LEVELS = 20  # of values and several words
_MIN_CODE_WORDS, _MIN_CODE_FRACTION = 11, 0.1  # as in "17, A17, 240, B3"


class ColumnProfile:
    """Counts over the fields of one column. A word is a text that is no number, date or missing value."""

    def __init__(self) -> None:
        self.row_count = 0
        self.dtype_kind = "O"
        self.text_counts: Counter[str] = Counter()
        self.word_counts: Counter[str] = Counter()
        self.format_counts: Counter[Formats] = Counter()
        self.short_years: set[int] = set()
        self.has_fraction = self.has_zero_padding = self.is_free_text = False
        self.has_only_digits = True

    @property
    def has_too_many_texts(self) -> bool:
        return self.is_free_text or len(self.text_counts) > _MAX_TEXTS

    def add_fields(self, fields: Fields, is_category: bool) -> None:
        if not self.has_too_many_texts:
            for text, count in zip(fields.texts[: 2 * _MAX_TEXTS], fields.counts, strict=False):
                self.text_counts[text] += count
        if is_category:
            return
        sample = fields.texts[: 2 * _MAX_TEXTS] if len(fields.texts) > 2 * _MAX_TEXTS else []
        if sum(not parsing.parse_field(text) for text in set(sample)) > _MAX_TEXTS:
            self.is_free_text = True  # without the cost of parsing every field
            return
        self.format_counts += fields.format_counts
        for text, count, readings in zip(fields.texts, fields.counts, fields.readings, strict=True):
            if not readings and not parsing.is_missing_number(text):
                self.word_counts[text] += count
            elif "." in readings and text.isdecimal():
                self.has_zero_padding |= text[0] == "0" and len(text) > 1
            elif "." in readings or "," in readings:
                self.has_only_digits = False
                self.has_fraction = self.has_fraction or any(value % 1 for value in readings.values())
        self.is_free_text = len(self.word_counts) > _MAX_TEXTS
        if any("%y" in formats[0] for formats in fields.format_counts):
            days = [day for readings in fields.readings for name, day in readings.items() if "%y" in name]
            self.short_years.update((convert_days_to_years(np.array(days)) % 100).tolist())

    def select_family(self) -> str:
        """Return the family of formats that matches the most fields."""
        return max((NUMBERS, DATES, parsing.TIMES), key=self.count_values)

    def count_values(self, family: str) -> int:
        counts = self.format_counts.items()
        return sum(count for formats, count in counts if parsing.get_family(formats[0]) == family)

    def find_placeholder(self) -> str | None:
        """Return the normalized spelling of the column's only word, if it recurs and has no digit."""
        spellings = set(map(normalize_spelling, self.word_counts))
        is_placeholder = len(spellings) == 1 and self.word_counts.total() > 1
        return next((word for word in spellings if is_placeholder and not parsing.has_digit(word)), None)

    def is_categorical(self) -> bool:
        """Return False if any words among the values are placeholders or errors, and True if levels."""
        family = self.select_family()
        present_count = self.format_counts.total() + self.word_counts.total()
        other_count = present_count - self.count_values(family)
        if self.is_free_text or (family == NUMBERS and self.has_zero_padding and self.has_only_digits):
            return True
        if not other_count:
            return False
        fraction, word_count = other_count / present_count, len(self.word_counts)
        distinct_count = sum(not parsing.is_missing_number(text) for text in self.text_counts)
        has_integers = family == NUMBERS and not self.has_fraction
        max_level_count = (
            _MAX_MIXED_LEVELS if self.find_placeholder() is None else _MAX_ORDINAL_LEVELS * has_integers
        )
        has_few_levels = distinct_count <= max_level_count and fraction >= 0.02 and other_count >= 3
        has_many_words = word_count >= _MIN_CODE_WORDS and (has_integers or family != NUMBERS)
        has_mostly_words = 2 * word_count >= distinct_count and not self.has_too_many_texts
        return (
            has_few_levels
            or (fraction >= _MIN_CODE_FRACTION and (has_mostly_words or has_many_words))
            or (has_integers and word_count > 0 and all(map(parsing.has_digit, self.word_counts)))
        )

    @cached_property
    def levels(self) -> dict[str, str]:
        """The level of each text, after the last batch. "NA" is a level only if empty fields also occur."""
        markers = parsing.MISSING_MARKERS - (parsing.WORD_MARKERS if "" in self.text_counts else set())
        return merge_spellings(
            {text: count for text, count in self.text_counts.items() if text not in markers}
        )

    def describe_text_cause(self) -> str:
        """Return a clause on why a mostly numeric column is text, and an empty string for other columns."""
        if self.has_zero_padding and not self.word_counts:
            return ", because its integers have leading zeros"
        is_rare = 0 < self.word_counts.total() < _MIN_CODE_FRACTION * self.count_values(NUMBERS)
        return f", because {min(self.word_counts)[:60]!r} is not a number" if is_rare else ""

    def warn_of_interpretation(self, column: Column, subject: str) -> None:
        if column.placeholder:
            word = self.word_counts.most_common(1)[0][0]
            warn(f"{subject}: {word[:60]!r} is read as a missing value in {self.word_counts.total():,} rows")
        elif column.kind == CATEGORY:
            warn_of_merges(self.levels, subject)
            if self.word_counts and (clause := self.describe_text_cause()):
                warn(f"{subject} is read as a category{clause}")


def convert_days_to_years(days: np.ndarray | float) -> np.ndarray:
    return (
        np.asarray(days).astype(np.int64).astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970
    )
