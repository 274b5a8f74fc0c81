"""Detection of a column that places the rows in time.

New rows lie beyond the training range of such a column, where a kernel has learnt nothing. It is therefore
not a feature; it orders the split instead.
"""

import re
from dataclasses import replace

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.metrics import compute_label_kappa
from dgt.data.sampling import make_generator
from dgt.data.schema import DATE

TIME_REASON = "it orders the rows in time"
MIN_ROWS = 20
MIN_MONOTONE_FRACTION = 0.9  # of the steps between consecutive rows; sorted runs may be concatenated
MIN_POSITION_CORRELATION = 0.95
MIN_LABEL_AUTOCORRELATION = 0.1
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(date|datetime|time|timestamp|epoch|year|month|week|day|period)$")


def separate_time_columns(dataset: Dataset, include_numbers: bool) -> Dataset:
    """Return `dataset` with each feature that orders its rows excluded, and the first of them as `times`.

    Date columns are candidates, and with `include_numbers` also number columns named like a time.
    """
    columns = dataset.schema.numbers if dataset.schema and dataset.row_count >= MIN_ROWS else []
    candidates = {
        index: column
        for index, column in enumerate(columns)
        if column.kind == DATE or (include_numbers and _TIME_NAME.search(column.name))
    }
    if not candidates:
        return dataset
    values = np.concatenate([block.numbers[:, list(candidates)] for block in dataset.iterate_blocks()])
    for column, times in zip(candidates.values(), values.T, strict=True):
        is_present = ~np.isnan(times)
        if dataset.feature_count == 1 or 2 * is_present.sum() < len(times):
            continue
        present = times[is_present]
        is_clock = column.kind == DATE and present.min() >= 0 and present.max() < 1  # recurs every day
        has_drift = column.kind == DATE and _has_label_drift(present, dataset.y[is_present])
        if not is_clock and (has_drift or _follows_row_order(present)):
            dataset = dataset.exclude_numeric_feature(column.name, TIME_REASON)
            dataset = replace(dataset, times=times if dataset.times is None else dataset.times)
    return dataset


def _follows_row_order(times: np.ndarray) -> bool:
    """Return whether `times` ascend or descend with the row index, apart from ties and a few exceptions."""
    steps = np.diff(times)
    up_count, down_count = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if up_count + down_count < 2:
        return False
    if max(up_count, down_count) >= MIN_MONOTONE_FRACTION * (up_count + down_count):
        return True
    return bool(abs(np.corrcoef(times, np.arange(len(times)))[0, 1]) >= MIN_POSITION_CORRELATION)


def _has_label_drift(times: np.ndarray, y: np.ndarray) -> bool:
    """Return whether labels at adjacent `times` agree far more than labels a tenth of the range apart.

    Such a date helps only within the periods that were seen. A date with a lasting effect, such as a birth
    date, gives about the same agreement at both lags.
    """
    order = make_generator(0, "label drift").permutation(len(times))[:100_000]
    labels = y[order[np.unique(times[order], return_index=True)[1]]]  # one row for each time, in order
    if len(labels) < MIN_ROWS:
        return False
    near, far = (compute_label_kappa(labels[:-lag], labels[lag:]) for lag in (1, len(labels) // 10))
    minority_count = max(1, len(labels) - np.bincount(labels).max())
    return bool(near > max(MIN_LABEL_AUTOCORRELATION, 3 / np.sqrt(minority_count), 2 * far))
