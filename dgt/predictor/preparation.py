"""Preparation of a user's data set, so that a held-out score estimates the score on new rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.hashing import hash_rows
from dgt.data.sampling import find_rows
from dgt.data.table import Table
from dgt.predictor.duplicates import compute_oversampling_weights, group_duplicates, merge_groups
from dgt.predictor.profile import TrainingProfile, build_profile, scan_rows
from dgt.predictor.time_order import separate_time_columns
from dgt.runtime.errors import DgtError, warn

MAX_UNSCALED_RANGE_RATIO = 1000


class PreparedDataset(NamedTuple):
    dataset: Dataset  # its groups and times constrain every split
    profile: TrainingProfile
    duplicate_count: int  # rows that are copies of an earlier row


def prepare_dataset(dataset: Dataset, split_by_time: bool = True, is_file: bool = True) -> PreparedDataset:
    """Drop the rows of weight 0, separate the time column, and group the duplicated rows of `dataset`.

    Without `split_by_time`, dates stay features. Only with `is_file` can a number column be a time, and is
    oversampling undone; a Python caller has prepared its data on purpose.
    """
    if dataset.weights is not None:
        dataset = _normalize_weights(dataset, dataset.weights)
    dataset = separate_time_columns(dataset, is_file) if split_by_time else replace(dataset, times=None)
    scan = scan_rows(dataset)
    duplicate_groups = group_duplicates(dataset, _include_times(scan.row_hashes, dataset.times))
    profile = build_profile(scan)
    if duplicate_groups is None:
        return PreparedDataset(dataset, profile, 0)
    duplicate_count = int(np.count_nonzero(duplicate_groups != np.arange(dataset.row_count)))
    dataset = replace(dataset, groups=merge_groups(dataset.groups, duplicate_groups))
    if is_file and dataset.weights is None:
        dataset = replace(dataset, weights=compute_oversampling_weights(dataset.y, duplicate_groups))
        if dataset.weights is not None:
            names = ", ".join(
                repr(dataset.classes[code]) for code in np.unique(dataset.y[dataset.weights < 1])
            )
            warn(
                f"the rows of class {names} were oversampled by copying, so they are weighted back to their "
                "distinct count; use --class-weight to favour a class"
            )
    return PreparedDataset(dataset, profile, duplicate_count)


def warn_about_unscaled_ranges(dataset: Dataset) -> None:
    """Warn if, without scaling, one column's range would make another's negligible in the kernel."""
    if dataset.table.is_sparse:
        return
    numbers = next(dataset.iterate_blocks()).numbers  # the first block suffices for an order of magnitude
    ranges = dict(zip(dataset.table.number_names, map(_compute_typical_range, numbers.T), strict=True))
    ranges = {name: size for name, size in ranges.items() if size > 0} | dict.fromkeys(
        dataset.table.category_names, 1
    )
    names = sorted(ranges, key=ranges.__getitem__)
    if names and ranges[names[-1]] >= MAX_UNSCALED_RANGE_RATIO * ranges[names[0]]:
        warn(
            f"the features are not scaled, and the typical range of column {names[-1]!r} is "
            f"{ranges[names[-1]] / ranges[names[0]]:,.0f} times that of {names[0]!r}, "
            'so it dominates the kernel; use the default scale, "standard"'
        )


def _compute_typical_range(values: np.ndarray) -> float:
    """Return twice the median absolute deviation of `values`, or their range if that is 0.

    A missing-value code such as 999999999 widens the range, but does not hide the other columns.
    """
    values = values[~np.isnan(values)]
    return float(2 * np.median(np.abs(values - np.median(values))) or np.ptp(values)) if len(values) else 0.0


def _include_times(row_hashes: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Return hashes that also differ by `times`: equal features at another time are a new observation."""
    return (
        row_hashes
        if times is None
        else row_hashes * np.uint64(3) + hash_rows(Table.from_numbers(times[:, None], ["time"]))
    )


def _normalize_weights(dataset: Dataset, weights: np.ndarray) -> Dataset:
    """Return `dataset` without the rows of weight 0, and without weights if the others are all 1."""
    rows = find_rows(weights > 0)
    class_count = len(np.unique(dataset.y[rows]))
    if class_count < 2:
        raise DgtError(f"sample weights must be above zero in at least 2 classes; they are in {class_count}")
    if len(rows) < dataset.row_count:
        dataset = dataset.select_subset(rows)
    return replace(dataset, weights=None) if (weights[rows] == 1).all() else dataset
