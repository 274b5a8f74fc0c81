"""The registry of file formats, and the reader that joins several files."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dgt.readers.formats.arff import ArffReader, is_arff
from dgt.readers.formats.base import ParsePlan, Reader, RowBatch
from dgt.readers.formats.delimited import open_delimited
from dgt.readers.formats.input_file import InputFile
from dgt.readers.formats.json_lines import JsonLinesReader, is_json_lines
from dgt.readers.formats.libsvm import LibsvmReader, is_libsvm
from dgt.readers.formats.parquet import ParquetReader, is_parquet
from dgt.readers.formats.workbook import WorkbookReader, is_workbook
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import DgtError
from dgt.runtime.memory import DEFAULT_MEMORY


class FileFormat(NamedTuple):
    matches_file: Callable[[InputFile], bool]
    open_reader: Callable[[InputFile], Reader]


# The first match is used, so binary formats precede those that decode the text. The default is CSV.
FILE_FORMATS = (
    FileFormat(is_parquet, ParquetReader),
    FileFormat(is_workbook, WorkbookReader),
    FileFormat(is_arff, ArffReader),
    FileFormat(is_json_lines, JsonLinesReader),
    FileFormat(is_libsvm, LibsvmReader),
)
_UNSUPPORTED_SIGNATURES = {
    "a Feather (Arrow IPC)": (b"ARROW1\0", b"FEA1\0"),
    "a NumPy .npy": (b"\x93NUMPY",),
    "an HDF5": (b"\x89HDF",),
    "a Python pickle": (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
    "an SQLite": (b"SQLite format 3\0",),
    "an SPSS": (b"$FL2", b"$FL3"),
    "a Stata": (b"<stata_dta>",),
    "a MATLAB": (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"),
}
_UNSUPPORTED_SUFFIXES = {".npz": "a NumPy .npz", ".rds": "an R", ".rda": "an R", ".rdata": "an R"}


class FileReader(Reader):
    """One file, or several with the same columns. They must not change while they are in use."""

    def __init__(
        self, paths: Sequence[Path], options: ReadOptions, threads: int = 1, memory: int = DEFAULT_MEMORY
    ) -> None:
        self.paths, self.versions = paths, [_get_version(path) for path in paths]
        self.readers = [_open_reader(InputFile(path, options, threads, memory)) for path in paths]
        first = self.readers[0]
        for other in self.readers[1:]:
            if other.layout.names != first.layout.names:
                raise DgtError(f"{other.source_name} does not have the same columns as {first.source_name}")
        self.source_name, self.layout, self.is_sparse = first.source_name, first.layout, first.is_sparse
        self.preserves_text = all(reader.preserves_text for reader in self.readers)

    def iterate_batches(self, plan: ParsePlan) -> Iterator[RowBatch]:
        return self._guard_batches(batch for reader in self.readers for batch in reader.iterate_batches(plan))

    def select_rows(self, plan: ParsePlan, rows: np.ndarray) -> Iterator[RowBatch]:
        if len(self.readers) > 1:
            return super().select_rows(plan, rows)
        return self._guard_batches(self.readers[0].select_rows(plan, rows))

    def _guard_batches(self, batches: Iterator[RowBatch]) -> Iterator[RowBatch]:
        self._check_versions()
        for batch in batches:
            self._check_versions()
            yield batch
        self._check_versions()

    def _check_versions(self) -> None:
        for path, version in zip(self.paths, self.versions, strict=True):
            if _get_version(path) != version:
                raise DgtError(f"{path} changed while it was being read")


def _get_version(path: Path) -> object:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _open_reader(file: InputFile) -> Reader:
    if not file.path.is_file():
        raise DgtError(
            f"{file.path} is {'a directory' if file.path.is_dir() else 'a pipe or a device'}, not a file"
        )
    unsupported = (
        name for name, prefixes in _UNSUPPORTED_SIGNATURES.items() if file.signature.startswith(prefixes)
    )
    if name := next(unsupported, _UNSUPPORTED_SUFFIXES.get(file.path.suffix.lower())):
        raise DgtError(f"{file.path} is {name} file, which dgt does not read; save it as CSV or Parquet")
    for file_format in FILE_FORMATS:
        if file_format.matches_file(file):
            return file_format.open_reader(file)
    if file.head.lstrip()[:2] in ('{"', "[{", "{\n", "[\n", "<?", "<!"):
        raise DgtError(
            f"{file.path} is a JSON, XML or HTML document, not a table; save it as CSV or JSON Lines"
        )
    return open_delimited(file)
