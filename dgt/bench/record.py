"""The record of one run (one method, data set, seed and fold), and its stored JSON form."""

import math
import os
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin

from dgt.data.metrics import METRICS, Metric

FORMAT = 1


class MethodTraits(NamedTuple):
    """The traits of a method that reports need, so that they never import or identify the method."""

    is_built_in: bool = True
    default_engine: str | None = "libsvm"  # None: the engine does not affect the method
    default_kernel: str | None = "rbf"  # None: the method has no kernel
    uses_scheduler: bool = False  # whether a scheduler distributes the work of one run


@dataclass(frozen=True, kw_only=True)
class Record:
    """`STORED_KEYS` gives the JSON key of each field. Scores are fractions and times are seconds."""

    format: int = FORMAT
    key: str  # see `dgt.bench.identity.compute_key`
    created_at: str  # UTC, ISO 8601
    reused_at: str | None = None  # when `dgt run` returned to this record after running another version

    dataset: str
    source: str  # a catalogue name or a path: absolute in memory, stored relative to the results directory
    checksum: str
    test_source: str | None = None  # the path of `--test`, stored like `source`
    test_checksum: str | None = None
    row_count: int  # Q
    available_train_count: int  # N, the rows of the training folds
    feature_count: int  # I, before one-hot encoding
    classes: list[str]

    method: str
    traits: MethodTraits = field(default_factory=MethodTraits)
    engine: str | None = None
    kernel: str | None = None
    settings: dict[str, Any]  # every setting that can affect the result
    overrides: dict[str, Any]  # the settings that differ from their defaults
    seed: int
    fold: int
    fold_count: int  # 1 with a fixed test set

    status: str  # ok, failed or out-of-memory
    error: str | None = None
    gamma: float | None = None
    d_gamma: float | None = None  # the paper's D(gamma)
    C: float | None = None
    validation_kappa: float | None = None
    validation_confusion: list[list[int]] | None = None
    # Test metrics, each stored under its own name. None: undefined, or the model lacks the required output.
    metrics: dict[str, float | None] = field(default_factory=dict)
    undefined_metrics: list[str] = field(default_factory=list)
    confusion: list[list[int]] | None = None  # true class by predicted class
    duplicate_fraction: float | None = None  # of test rows whose features equal a training row's
    train_count: int | None = None  # the rows that the method trained on
    support_count: int | None = None
    converged: bool | None = None
    kkt_gap: float | None = None
    # gs: gammas, Cs, kappa_map (validation kappa, gamma by C), closed_form_gamma, d_curve, same_class_share
    # and mean_distance. Chunking: trace and executor. auto and the scikit-learn baselines: choice.
    details: dict[str, Any] = field(default_factory=dict)

    t1: float | None = None
    t2: float | None = None
    t3: float | None = None
    t_total: float | None = None  # T2 plus the search for C
    stages: dict[str, float] = field(default_factory=dict)
    parallel_folds: int = 1
    threads: int = 1
    code_version: str = ""  # hash of dgt's source files
    method_version: str = ""  # hash of a plug-in's source files
    versions: dict[str, str] = field(default_factory=dict)
    machine: dict[str, Any] = field(default_factory=dict)

    @property
    def succeeded(self) -> bool:
        return self.status == "ok"

    @property
    def last_used_at(self) -> str:
        return self.reused_at or self.created_at

    @property
    def kappa(self) -> float | None:
        return self.metrics.get("kappa")

    def get_score(self, metric: Metric) -> float | None:
        """Return the test value of `metric`: NaN if it is undefined on this fold, None if it is unavailable.

        A metric that the record predates is computed from the confusion matrix where that is sufficient.
        """
        if metric.name in self.undefined_metrics:
            return math.nan
        if metric.name in self.metrics:
            return self.metrics[metric.name]
        return self._apply_metric(metric, self.confusion)

    def get_validation_score(self, metric: Metric) -> float | None:
        """Return the validation value of `metric`, with NaN and None as in `get_score`."""
        if metric.name == "kappa" and self.validation_kappa is not None:
            return self.validation_kappa
        return self._apply_metric(metric, self.validation_confusion)

    def _apply_metric(self, metric: Metric, confusion: list[list[int]] | None) -> float | None:
        is_computable = not metric.needs_scores and is_confusion_matrix(confusion, len(self.classes))
        return metric.function(confusion) if is_computable else None


STORED_KEYS = {record_field.name: record_field.name for record_field in fields(Record)} | {
    "created_at": "created",
    "reused_at": "reused",
    "row_count": "n_rows",
    "available_train_count": "n_train_folds",
    "feature_count": "n_inputs",
    "fold_count": "folds",
    "train_count": "n_train",
    "support_count": "n_support",
    "code_version": "code",
    "method_version": "method_code",
}
_STORED_TRAIT_KEYS = {
    "is_built_in": "built_in",
    "default_engine": "engine",
    "default_kernel": "kernel",
    "uses_scheduler": "scheduler",
}
_PATH_FIELDS = ("source", "test_source")

# Records of dgt 0.1.0 store no traits. These are the traits of that release's methods.
_VERSION_1_SVM_METHODS = ("dgs", "dms", "gs", "dgl", "dml", "scale", "median", "random", "smo", "chunk-seq")
_VERSION_1_TRAITS = dict.fromkeys(_VERSION_1_SVM_METHODS, MethodTraits()) | {
    "lsvm": MethodTraits(default_engine=None, default_kernel="linear"),
    "auto": MethodTraits(default_engine="native", default_kernel="auto"),
    "chunk-tree": MethodTraits(uses_scheduler=True),
}


def is_confusion_matrix(rows: list | None, class_count: int) -> bool:
    """Return True if `rows` is a nonzero `class_count` by `class_count` matrix of counts."""
    if not rows or len(rows) != class_count:
        return False
    if any(type(row) is not list or len(row) != class_count for row in rows):
        return False
    return all(type(count) is int and 0 <= count < 2**40 for row in rows for count in row) and any(
        map(any, rows)
    )


def is_file_source(source: str) -> bool:
    """Return True if `source` is a path. A catalogue name contains no separator."""
    return "/" in source or os.sep in source


def serialize_record(record: Record, results_directory: Path) -> dict[str, Any]:
    """Return the JSON object of `record`, with its paths relative to `results_directory`."""
    stored: dict[str, Any] = {}
    for name, key in STORED_KEYS.items():
        value = getattr(record, name)
        if name == "metrics":
            stored |= value
        elif name == "traits":
            stored[key] = {_STORED_TRAIT_KEYS[trait]: item for trait, item in value._asdict().items()}
        elif name in _PATH_FIELDS and value and is_file_source(value):
            relative_path = Path(os.path.relpath(value, results_directory)).as_posix()
            stored[key] = relative_path if "/" in relative_path else f"./{relative_path}"
        else:
            stored[key] = value
    return stored


def _get_json_types(annotation: Any) -> set[type]:
    members = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    types = {get_origin(member) or member for member in members}
    return types | {int} if float in types else types


_FIELD_NAMES = {key: name for name, key in STORED_KEYS.items() if name != "metrics"}
_JSON_TYPES = (
    {STORED_KEYS[each.name]: _get_json_types(each.type) for each in fields(Record) if each.name != "metrics"}
    | {"traits": {dict}}
    | dict.fromkeys(METRICS, _get_json_types(float | None))
)
_REQUIRED_KEYS = [
    STORED_KEYS[each.name] for each in fields(Record) if each.default is each.default_factory is MISSING
]


def deserialize_record(stored: object, results_directory: Path) -> Record:
    """Return the record of a JSON object from `results_directory`, or raise `ValueError` with the defect."""
    if not isinstance(stored, dict):
        raise ValueError(f"expected a JSON object; got {type(stored).__name__}")
    _validate_fields(stored)
    values = {_FIELD_NAMES[key]: value for key, value in stored.items() if key in _FIELD_NAMES}
    values["metrics"] = {name: stored[name] for name in METRICS if name in stored}
    for name in _PATH_FIELDS:
        if values.get(name):
            values[name] = _resolve_source(values[name], results_directory)
    if "traits" in stored:
        values["traits"] = MethodTraits(*map(stored["traits"].get, _STORED_TRAIT_KEYS.values()))
    else:
        _migrate_version_1(values)
    return Record(**values)


def _validate_fields(stored: dict[str, Any]) -> None:
    if isinstance(stored.get("format"), int) and stored["format"] > FORMAT:
        raise ValueError(f"record format {stored['format']} requires a newer dgt")
    for key in _REQUIRED_KEYS + (["accuracy"] if stored.get("status") == "ok" else []):
        if stored.get(key) is None:
            raise ValueError(f"required field {key!r} is missing")
    for key, value in stored.items():
        if key in _JSON_TYPES and type(value) not in _JSON_TYPES[key]:
            raise ValueError(f"field {key!r} has the invalid value {value!r:.40}")
    if not 0 <= stored["fold"] < stored["folds"] <= 10_000:
        raise ValueError(f"fold {stored['fold']} of {stored['folds']} is out of range")


@cache
def _resolve_source(source: str, results_directory: Path) -> str:
    return os.path.normpath(results_directory / source) if is_file_source(source) else source


def _migrate_version_1(values: dict[str, Any]) -> None:
    """Add to the fields of a dgt 0.1.0 record its traits, and replace its 0 for an undefined kappa."""
    values["traits"] = _VERSION_1_TRAITS.get(values["method"], MethodTraits(is_built_in=False))
    if not values["traits"].is_built_in:
        values["method_version"] = values.get("code_version", "")

    def is_undefined(kappa: float | None, confusion: list | None) -> bool:
        is_candidate = kappa == 0 and is_confusion_matrix(confusion, len(values["classes"]))
        return is_candidate and math.isnan(METRICS["kappa"].function(confusion))

    if is_undefined(values["metrics"].get("kappa"), values.get("confusion")):
        values["metrics"]["kappa"], values["undefined_metrics"] = None, ["kappa"]
    if is_undefined(values.get("validation_kappa"), values.get("validation_confusion")):
        values["validation_kappa"] = None
