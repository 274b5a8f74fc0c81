"""LIBSVM's sparse format: a label, then index:value pairs."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dgt.data.limits import MAX_MAGNITUDE, MAX_SPARSE_COLUMNS
from dgt.readers.formats.base import Layout, ParsePlan, Reader, RowBatch, make_locator
from dgt.readers.formats.blocks import read_csv
from dgt.readers.formats.input_file import InputFile
from dgt.runtime.errors import DgtError

_IGNORED = re.compile(r"#.*|(?<=\s)qid:\S+")
_PAIR = re.compile(r"\d+:([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan)", re.ASCII | re.IGNORECASE)
_ROW = re.compile(r"\s*(?:(?:[^\s:;,]+|\d+(?:,\d+)+)\s+)?\d+:[^\s:,;]+(?:\s+\d+:[^\s:,;]+)*\s*")
_SERIAL_NUMBER = re.compile(r"\s*\S+\s+0:(\d{1,9})(?:\.0*)?\s")
_ONE_PAIR_PER_LINE = bytes.maketrans(b" \t", b"\n\n")
_MIN_SHUFFLED_KERNEL_ROWS = 20


def is_libsvm(file: InputFile) -> bool:
    lines = _get_head_lines(file)
    return 2 * sum(bool(_ROW.fullmatch(line)) for line in lines) > len(lines)


def _remove_comments(text: str) -> str:
    """Return `text` without comments and query identifiers."""
    return _IGNORED.sub("", text) if "#" in text or "q" in text else text


def _get_head_lines(file: InputFile) -> list[str]:
    head = _remove_comments(file.head) if ":" in file.head else ""
    return [line for line in head.split("\n")[:100] if ":" in line or len(line.split(None, 1)) > 1]


def _is_precomputed_kernel(lines: list[str]) -> bool:
    """Return True if index 0 of `lines` is a serial number that refers to one of the other indices."""
    serial_numbers = [int(match[1]) for match in map(_SERIAL_NUMBER.match, lines) if match]
    if len(set(serial_numbers)) < max(len(lines), 2) or min(serial_numbers) < 1:
        return False
    is_consecutive = serial_numbers == list(range(1, len(lines) + 1))
    pair_count = max(line.count(":") for line in lines)
    return max(serial_numbers) < pair_count and (is_consecutive or len(lines) >= _MIN_SHUFFLED_KERNEL_ROWS)


class LibsvmReader(Reader):
    is_sparse = True

    def __init__(self, file: InputFile) -> None:
        self.file, self.source_name, self.layout = file, str(file.path), Layout(["label"], has_header=False)
        if _is_precomputed_kernel(_get_head_lines(file)):
            raise DgtError(
                f"{file.path} is in LIBSVM's precomputed-kernel format (index 0 is the row number); "
                "dgt requires the features, from which it computes the kernel"
            )

    def iterate_batches(self, plan: ParsePlan) -> Iterator[RowBatch]:
        first_line_number = 1
        for block in self.file.iterate_blocks():
            lines = _remove_comments(block).split("\n")
            line_numbers, labels, rows = [], [], []
            for line_number, line in enumerate(lines, first_line_number):
                if tokens := line.split(None, 1):
                    has_label = ":" not in tokens[0]
                    line_numbers.append(line_number)
                    labels.append(tokens[0] if has_label else "")
                    rows.append("".join(tokens[1:]) if has_label else line)
            first_line_number += len(lines) - 1
            locate_row = make_locator(f"{self.source_name}, line", line_numbers)
            if "," in block and (label := next((text for text in labels if "," in text), None)):
                raise DgtError(
                    f"{locate_row(labels.index(label))}: {label[:60]!r} is a multi-label target; "
                    "dgt requires one label for each row"
                )
            if rows and (matrix := _parse_rows(rows)) is None:
                errors = (
                    f"{locate_row(row)}: {error}" for row, error in enumerate(map(_find_error, rows)) if error
                )
                raise DgtError(
                    next(errors, f"{locate_row(0)} or later: pairs must be separated by spaces or tabs")
                )
            if rows:
                yield RowBatch(pd.DataFrame({0: pd.Categorical(labels)}), locate_row, matrix)


def _parse_rows(rows: list[str]) -> Any:
    """Return the pairs of `rows` as a CSR array, or None if any pair is invalid or repeated."""
    from scipy.sparse import csr_array

    row_starts = np.cumsum([0, *(row.count(":") for row in rows)])
    text = " ".join(rows)
    if not text.strip():
        return csr_array((len(rows), 1))
    try:
        data = io.BytesIO(text.encode().translate(_ONE_PAIR_PER_LINE))
        pairs = read_csv(data, sep=":", quoting=csv.QUOTE_NONE, na_values=["nan", "NaN", "NAN"])
    except ValueError:
        return None
    if pairs.shape != (row_starts[-1], 2) or pairs[0].dtype.kind != "i" or pairs[1].dtype.kind not in "iuf":
        return None
    indices, values = pairs[0].to_numpy(), pairs[1].to_numpy(np.float64, copy=True)
    if indices.min() < 0 or indices.max() > MAX_SPARSE_COLUMNS or (np.abs(values) > MAX_MAGNITUDE).any():
        return None
    matrix = csr_array((values, indices.astype(np.int32), row_starts), shape=(len(rows), indices.max() + 1))
    matrix.sum_duplicates()
    return matrix if matrix.nnz == len(values) else None


def _find_error(row: str) -> str | None:
    """Return a description of the first invalid pair in `row`, or None."""
    indices = set()
    for pair in row.split():
        if not _PAIR.fullmatch(pair):
            return f"{pair[:60]!r} is not index:value with a finite number"
        index, value = map(float, pair.split(":"))
        if index > MAX_SPARSE_COLUMNS:
            return f"index {index:,.0f} exceeds the limit of {MAX_SPARSE_COLUMNS:,} columns"
        if abs(value) > MAX_MAGNITUDE:
            return f"the magnitude of {pair[:60]!r} exceeds {MAX_MAGNITUDE:g}"
        if index in indices:
            return f"index {index:.0f} occurs twice"
        indices.add(index)
    return None
