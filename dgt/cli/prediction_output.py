"""The CSV output of `dgt predict` and of `dgt fit --out-of-fold`."""

import csv
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from dgt.cli.reading import check_output, is_standard_output
from dgt.readers.compression import STREAMS
from dgt.readers.formats.base import deduplicate_names
from dgt.runtime.errors import UsageError, escape_control_characters
from dgt.runtime.files import write_atomically
from dgt.runtime.spreadsheet import escape_formula

_NON_CSV_SUFFIXES = (".zip", ".xlsx", ".xls", ".parquet", ".dgt")


class PredictionWriter:
    """Writes the kept columns, the prediction and optionally each class's probability."""

    def __init__(
        self,
        stream: IO[str],
        classes: list[str],
        kept_names: Sequence[str],
        has_probabilities: bool,
        is_verbatim: bool = False,
    ) -> None:
        self._writer = csv.writer(stream, lineterminator="\n")
        self._is_terminal, self._is_verbatim = stream.isatty(), is_verbatim
        result_names = ["prediction", *(f"p({name})" for name in classes if has_probabilities)]
        kept_names = deduplicate_names([*result_names, *kept_names])[len(result_names) :]
        self._pending_header = [self._escape_texts([*kept_names, *result_names])]
        self._labels = np.array(self._escape_texts(classes), object)

    def write_rows(
        self, kept_fields: list[list[str]], codes: np.ndarray, probabilities: np.ndarray | None
    ) -> None:
        """Write a row for each of `codes`. The first call writes the header."""
        columns = [] if probabilities is None else probabilities.T.tolist()
        numbers = (map("{:.8g}".format, column) for column in columns)
        self._writer.writerows(self._pending_header)
        self._pending_header = []
        labels = self._labels[codes].tolist()
        self._writer.writerows(zip(*map(self._escape_texts, kept_fields), labels, *numbers, strict=True))

    def _escape_texts(self, texts: list[str]) -> list[str]:
        texts = texts if self._is_verbatim else list(map(escape_formula, texts))
        return list(map(escape_control_characters, texts)) if self._is_terminal else texts


def check_csv_output(output: Path, *inputs: Path) -> None:
    if not is_standard_output(output):
        check_output(output, *inputs)
    if output.suffix.lower() in _NON_CSV_SUFFIXES:
        raise UsageError(f"predictions are written as CSV, but the output {output} has another extension")


@contextmanager
def open_csv_output(output: Path) -> Iterator[IO[str]]:
    """Open `output` for an atomic write, compressed as its suffix says. `-` is standard output."""
    if is_standard_output(output):
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
        yield sys.stdout
        sys.stdout.flush()
        return
    opener = STREAMS.get(output.suffix.lower(), open)
    with (
        write_atomically(output) as temporary_path,
        opener(temporary_path, "wt", encoding="utf-8", newline="") as stream,
    ):
        yield stream
