"""Stored records as a pandas DataFrame."""

import os
from typing import TYPE_CHECKING, Any

from dgt.bench import store
from dgt.bench.identity import get_result_key, get_variant, select_current
from dgt.bench.record import STORED_KEYS, Record
from dgt.bench.values import flatten_params
from dgt.data.metrics import METRICS

if TYPE_CHECKING:
    from pandas import DataFrame

_FLOAT_FIELDS = (
    *("validation_kappa", "duplicate_fraction", "gamma", "d_gamma", "C", "t1", "t2", "t3", "t_total"),
    *("train_count", "support_count"),
)
_OTHER_FIELDS = (
    *("status", "error", "converged", "engine", "kernel", "row_count", "feature_count", "fold_count"),
    *("checksum", "code_version", "method_version", "created_at"),
)
_FLOAT_COLUMNS = [*METRICS, *(STORED_KEYS[name] for name in _FLOAT_FIELDS)]
_COLUMNS = [
    *("dataset", "method", "variant", "seed", "fold"),
    *_FLOAT_COLUMNS,
    *(STORED_KEYS[name] for name in _OTHER_FIELDS),
]


def load_results(results_directory: str | os.PathLike[str] = store.DEFAULT_DIRECTORY) -> "DataFrame":
    """Return a row for each current record in `results_directory`, or in the reference for "reference".

    Metrics are fractions, and NaN where they are undefined or unavailable. `variant` lists the settings that
    differ from their defaults, and each of them without a column of its own also gets one.
    """
    import pandas as pd

    records = select_current(store.load_records(store.resolve_directory(results_directory))).current
    rows = [_make_row(record) for record in sorted(records, key=get_result_key)]
    setting_columns = sorted({name for row in rows for name in row} - set(_COLUMNS))
    frame = pd.DataFrame(rows, columns=[*_COLUMNS, *setting_columns])
    return frame.astype(dict.fromkeys(_FLOAT_COLUMNS, float))


def _make_row(record: Record) -> dict[str, Any]:
    field_names = ("dataset", "method", "seed", "fold", *_FLOAT_FIELDS, *_OTHER_FIELDS)
    return {
        **flatten_params(record.overrides),
        **{STORED_KEYS[name]: getattr(record, name) for name in field_names},
        **{name: record.get_score(metric) for name, metric in METRICS.items()},
        "variant": str(get_variant(record)),
    }
