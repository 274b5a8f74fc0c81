"""A summary of the training rows, against which new rows are checked."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.encoder import should_stay_sparse
from dgt.data.hashing import hash_rows
from dgt.data.rows import as_dense

RANGE_MARGIN = 2.0  # a value is an outlier beyond this many training ranges outside the training range
MAX_STORED_HASHES = 2**14


@dataclass(frozen=True, eq=False)
class TrainingProfile:
    """The column arrays follow the numeric columns. They are empty for wide sparse data."""

    lower_bounds: np.ndarray
    upper_bounds: np.ndarray
    missing_fractions: np.ndarray
    row_hashes: np.ndarray  # the smallest MAX_STORED_HASHES distinct hashes, ascending
    hash_sum: np.ndarray  # one uint64 that identifies the whole training set, in any row order
    chance_match_fraction: float  # of new rows that would equal a training row by coincidence

    @property
    def max_hash(self) -> np.uint64:
        """The largest hash for which `row_hashes` shows whether a training row has it."""
        is_complete = len(self.row_hashes) < MAX_STORED_HASHES
        return np.uint64(np.iinfo(np.uint64).max) if is_complete else np.uint64(self.row_hashes[-1])


class ColumnScan(NamedTuple):
    minimum: np.ndarray
    maximum: np.ndarray
    missing_counts: np.ndarray
    row_hashes: np.ndarray


def scan_rows(dataset: Dataset) -> ColumnScan:
    """Return the statistics of the numeric columns and the hash of each row, in one pass over `dataset`."""
    hashes, statistics = [], []
    for block in dataset.iterate_blocks():
        hashes.append(hash_rows(block))
        if not should_stay_sparse(block, "standard"):
            numbers = as_dense(block.numbers)
            missing_counts = np.count_nonzero(np.isnan(numbers), axis=0)
            statistics.append([np.fmin.reduce(numbers), np.fmax.reduce(numbers), missing_counts])
    if len(statistics) < len(hashes):
        return ColumnScan(np.zeros(0), np.zeros(0), np.zeros(0), np.concatenate(hashes))
    minima, maxima, counts = np.swapaxes(statistics, 0, 1)
    return ColumnScan(
        np.fmin.reduce(minima), np.fmax.reduce(maxima), counts.sum(axis=0), np.concatenate(hashes)
    )


def build_profile(scan: ColumnScan) -> TrainingProfile:
    width = scan.maximum - scan.minimum
    # A constant column has no range, so its magnitude stands in.
    is_constant = width <= 1e-6 * np.abs(scan.maximum)
    margin = RANGE_MARGIN * np.where(is_constant, np.maximum(np.abs(scan.maximum), 1), width)
    distinct_hashes, counts = np.unique(scan.row_hashes, return_counts=True)
    row_count = len(scan.row_hashes)
    return TrainingProfile(
        lower_bounds=scan.minimum - margin,
        upper_bounds=scan.maximum + margin,
        missing_fractions=scan.missing_counts / row_count,
        row_hashes=distinct_hashes[:MAX_STORED_HASHES].copy(),
        hash_sum=scan.row_hashes.sum(keepdims=True),
        # The Good-Turing estimate, with one added match so that it is never 0.
        chance_match_fraction=float(counts[counts > 1].sum() + 1) / (row_count + 1),
    )
