"""The label column, which is kept as text and validated to contain classes."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from dgt.data.dataset import downcast_codes
from dgt.data.limits import MAX_CLASSES
from dgt.data.table import MISSING
from dgt.readers.fields import find_empty_rows
from dgt.readers.formats.base import Reader, RowBatch
from dgt.readers.parsing import MISSING_MARKERS, is_number, parse_number
from dgt.readers.spelling import merge_spellings, parse_exact_number, sort_classes, warn_of_merges
from dgt.runtime.errors import DgtError, warn

_MAX_FRACTIONAL_CLASSES = 20
_MAX_SCATTERED_CLASSES = 100
_LABEL_HINT = "specify the label with --label"


class EncodedLabels(NamedTuple):
    classes: list[str]
    y: np.ndarray


class LabelCollector:
    """The labels of one pass. If `skips_markers` is None, the first batch determines it."""

    def __init__(self, reader: Reader, position: int, skips_markers: bool | None) -> None:
        self.reader, self.position, self.skips_markers = reader, position, skips_markers
        self.subject = f"{reader.source_name}: the label column {reader.layout.names[position]!r}"
        self.row_count = self.unlabelled_count = 0
        self.skipped_rows: list[int] = []  # for each skipped row, the number of labelled rows before it
        self._counts: Counter[str] = Counter()
        self._codes: dict[str, int] = {}
        self._blocks: list[np.ndarray] = []

    def should_skip_markers(self) -> bool:
        """Return True if markers such as "NA" are missing labels, as they are among numeric classes."""
        labels = self._counts.keys() - MISSING_MARKERS
        return len(labels) > 1 and all(map(is_number, labels))

    def is_consistent(self) -> bool:
        """Return True if the pass treated markers as the whole column requires."""
        has_markers = bool(self._counts.keys() & MISSING_MARKERS - {""})
        return not has_markers or self.skips_markers == self.should_skip_markers()

    def select_labelled_rows(self, batch: RowBatch) -> RowBatch:
        """Record the labels of `batch`, and return it without its unlabelled rows."""
        fields = batch.get_fields(self.position)
        for text, count in zip(fields.texts, fields.counts, strict=True):
            self._counts[text] += count
        if self.skips_markers is None:
            self.skips_markers = self.should_skip_markers()
        markers = MISSING_MARKERS if self.skips_markers else {""}
        text_codes = [
            MISSING if text in markers else self._codes.setdefault(text, len(self._codes))
            for text in fields.texts
        ]
        codes = np.array(text_codes)[fields.codes]
        self._check_repeated_header(batch, codes)
        labelled_rows, skipped_rows = np.flatnonzero(codes != MISSING), np.flatnonzero(codes == MISSING)
        self.skipped_rows += (self.row_count + np.searchsorted(labelled_rows, skipped_rows)).tolist()
        self.row_count += len(labelled_rows)
        if len(self._codes) > 2 * MAX_CLASSES:
            _check_classes(list(self._codes), self.row_count, self.subject)
        self._blocks.append(codes[labelled_rows].astype(np.int16))
        if not len(skipped_rows):
            return batch
        self.unlabelled_count += len(skipped_rows) - _count_empty_rows(batch.select_rows(skipped_rows))
        return batch.select_rows(labelled_rows)

    def encode_labels(self, suffix: str) -> EncodedLabels:
        """Return the classes, without `suffix`, and the class index of each labelled row."""
        if self.reader.is_sparse:  # LibSVM reads 1, +1 and 1.0 as one class
            first_spellings: dict[object, str] = {}
            spellings = {
                text: first_spellings.setdefault(parse_exact_number(text), text) for text in self._codes
            }
        else:
            spellings = merge_spellings({text: self._counts[text] for text in self._codes})
            warn_of_merges(spellings, self.subject)
        labels = [spellings[text].removesuffix(suffix) for text in self._codes]
        classes = sort_classes(labels)
        _check_classes(classes, self.row_count, self.subject)
        if self.unlabelled_count:
            warn(f"{self.subject} is missing in {self.unlabelled_count:,} of the rows, which are skipped")
        class_indices = {label: index for index, label in enumerate(classes)}
        mapping = downcast_codes(np.array([class_indices[label] for label in labels]), classes)
        return EncodedLabels(classes, np.concatenate([mapping[codes] for codes in self._blocks]))

    def _check_repeated_header(self, batch: RowBatch, codes: np.ndarray) -> None:
        names = self.reader.layout.names
        if self.reader.layout.has_header and names[self.position] in self._codes and len(names) > 1:
            row = int(np.argmax(codes == self._codes[names[self.position]]))
            if [str(value).strip() for value in batch.frame.iloc[row]] == names:
                raise DgtError(f"{batch.locate_row(row)} repeats the header; remove it")


def _count_empty_rows(batch: RowBatch) -> int:
    is_empty = np.full(len(batch.frame), batch.sparse is None)
    for position in batch.frame:
        if not is_empty.any():
            break
        is_empty &= find_empty_rows(batch.frame[position])
    return int(is_empty.sum())


def _check_classes(labels: list[str], row_count: int, subject: str) -> None:
    """Raise DgtError if the distinct `labels` of `row_count` rows are not classes."""
    if len(labels) < 2:
        raise DgtError(f"{subject} has only one class, {labels[0]!r}; a classifier requires at least 2")
    sample = labels[: 2 * MAX_CLASSES]
    values = np.array([next(iter(readings.values())) for readings in map(parse_number, sample) if readings])
    is_mostly_unique, has_many = len(labels) > row_count / 2, len(labels) > _MAX_FRACTIONAL_CLASSES
    if len(values) > 0.9 * len(sample):
        if (values != np.round(values)).any():
            is_measurement = has_many or (is_mostly_unique and len(labels) > 4)
        else:
            is_scattered = values.max() >= values.min() + 1.1 * len(values)
            is_measurement = has_many and (
                is_mostly_unique or (len(labels) > _MAX_SCATTERED_CLASSES and is_scattered)
            )
        if is_measurement:
            raise DgtError(
                f"{subject} has {len(labels):,} distinct numbers, which is a regression target, "
                f"not a class label; {_LABEL_HINT}"
            )
    if len(labels) > MAX_CLASSES:
        raise DgtError(f"{subject} has more than {MAX_CLASSES:,} classes, the limit; {_LABEL_HINT}")
    if is_mostly_unique and has_many:
        raise DgtError(
            f"{subject} has {len(labels):,} distinct values in {row_count:,} rows, "
            f"fewer than 2 rows per class; {_LABEL_HINT}"
        )
