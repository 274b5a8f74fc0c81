"""Loading a run's data, and dividing it into training, validation and test rows."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dgt.bench.identity import format_source
from dgt.bench.plan import RunSpec
from dgt.bench.sources import DatasetSpec
from dgt.data.dataset import Dataset
from dgt.data.hashing import hash_rows
from dgt.data.sampling import assign_folds, find_rows
from dgt.data.table import Table
from dgt.readers import catalogue
from dgt.readers.opening import open_dataset
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import DgtError, warn
from dgt.runtime.resources import Resources


class LabelledBlock(NamedTuple):
    table: Table
    y: np.ndarray
    is_test: bool = True  # False for validation rows


class Split(NamedTuple):
    """Ascending row indices of the data set. A fixed test set has no validation fold."""

    train: np.ndarray
    validation: np.ndarray | None
    test: np.ndarray  # empty with a test file


@dataclass(frozen=True, eq=False)
class RunData:
    """The data that the runs of one `DatasetSpec` share."""

    dataset: Dataset
    classes: list[str]  # the data set's, then one for the test file's labels that are not among them
    read_seconds: float
    row_hashes: np.ndarray
    official_test_count: int = 0  # the last rows of `dataset`
    test_blocks: tuple[LabelledBlock, ...] = ()  # the rows of the test file

    def split_rows(self, run: RunSpec) -> Split:
        """Return the split of `run`: fold k is tested, fold k + 1 validates, and the others train."""
        dataset = self.dataset
        if run.data.has_fixed_test_set:
            rows = np.arange(dataset.row_count)
            train_count = dataset.row_count - self.official_test_count
            return Split(rows[:train_count], None, rows[train_count:])
        row_folds = assign_folds(dataset.y, run.fold_count, run.seed, dataset.groups)
        is_test, is_validation = row_folds == run.fold, row_folds == (run.fold + 1) % run.fold_count
        return Split(find_rows(~is_test & ~is_validation), find_rows(is_validation), find_rows(is_test))

    def iterate_blocks(self, test_rows: np.ndarray, validation_rows: np.ndarray) -> Iterator[LabelledBlock]:
        """Yield the test file's rows, `test_rows` and `validation_rows`, in one pass over the data set."""
        yield from self.test_blocks
        dataset = self.dataset
        rows = np.sort(np.concatenate([test_rows, validation_rows]), kind="stable")
        is_test_row = np.zeros(dataset.row_count, bool)
        is_test_row[test_rows] = True
        for table in dataset.iterate_blocks(rows) if len(rows) else ():
            block_rows, rows = rows[: len(table)], rows[len(table) :]
            for is_test in (True, False):
                indices = np.flatnonzero(is_test_row[block_rows] == is_test)
                if len(indices):
                    subset = table if len(indices) == len(table) else table.select_rows(indices)
                    yield LabelledBlock(subset, dataset.y[block_rows[indices]], is_test)

    def compute_duplicate_fraction(self, split: Split) -> float:
        """Return the fraction of test rows whose features equal those of a row in `split.train`."""
        file_hashes = [hash_rows(block.table) for block in self.test_blocks]
        test_hashes = np.sort(np.concatenate([self.row_hashes[split.test], *file_hashes]))
        train_hashes = np.sort(self.row_hashes[split.train])
        indices = np.searchsorted(train_hashes, test_hashes).clip(max=len(train_hashes) - 1)
        return float(np.mean(train_hashes[indices] == test_hashes))


def load_run_data(spec: DatasetSpec, resources: Resources) -> RunData:
    """Read the files of `spec`, after checking that they have its checksums."""
    resources.check_cancelled()
    resources.report_progress(f"reading {spec.name}")
    for source, checksum in [(spec.source, spec.checksum), (spec.test_source, spec.test_checksum)]:
        if source and catalogue.compute_checksum(format_source(source)) != checksum:
            raise DgtError(f"{format_source(source)} has changed since its checksum was recorded")
    values = spec.options
    options = ReadOptions(
        **{each.name: values[each.name] for each in fields(ReadOptions) if each.name in values}
    )
    dataset = open_dataset(
        format_source(spec.source),
        label=values.get("label"),
        drop=values.get("drop", ()),
        group=values.get("group"),
        options=options,
        memory=resources.memory.total,
        threads=resources.threads,
    )
    classes, read_seconds = list(dataset.classes), dataset.read_seconds
    test_blocks: tuple[LabelledBlock, ...] = ()
    if spec.test_source:
        start_time = time.perf_counter()
        test_blocks = _read_test_file(Path(format_source(spec.test_source)), dataset, options)
        read_seconds += time.perf_counter() - start_time
        if unknown_count := sum(int(np.sum(block.y == len(classes))) for block in test_blocks):
            warn(f"{unknown_count:,} test rows have a label that {spec.name} lacks; they count as errors")
            classes.append("(other labels)")
    official_test_count = catalogue.get_entry(spec.source).test_row_count if "split" in values else 0
    return RunData(dataset, classes, read_seconds, dataset.row_hashes, official_test_count, test_blocks)


def _read_test_file(path: Path, dataset: Dataset, options: ReadOptions) -> tuple[LabelledBlock, ...]:
    """Return the labelled rows of `path`, converted by the schema of `dataset`, which they cannot affect."""
    from dgt.readers.matching import UNLABELLED, PredictionReader

    assert dataset.schema is not None
    blocks, unlabelled_count = [], 0
    for batch in PredictionReader.from_file(path, dataset.schema, options):
        y = batch.encode_labels(dataset.classes)
        labelled_rows = np.flatnonzero(y != UNLABELLED)
        unlabelled_count += len(y) - len(labelled_rows)
        if len(labelled_rows):
            blocks.append(LabelledBlock(batch.table.select_rows(labelled_rows), y[labelled_rows]))
    if not blocks:
        raise DgtError(f"the test file {path} has no values in the label column {dataset.schema.label!r}")
    if all(np.all(block.y == len(dataset.classes)) for block in blocks):
        raise DgtError(f"no label of the test file {path} is a class of {dataset.name}")
    if unlabelled_count:
        warn(f"{path}: skipped {unlabelled_count:,} rows without a label")
    return tuple(blocks)
