"""The summary that `dgt fit` prints: how the file was read, what was selected, and the held-out score."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgt.cli.scores import format_score_lines
from dgt.data.schema import CATEGORY, DATE, NUMBER
from dgt.predictor.explanation import Importance, select_important_columns
from dgt.predictor.predictor import Predictor
from dgt.predictor.preparation import PreparedDataset

_MAX_LISTED = 60  # names on one line
_MAX_IMPORTANT = 5
_MEMBER_TITLES = {"least_squares": "a least-squares SVM", "svm": "an exact SVM"}
_SPLIT_TITLES = {
    "random": "held out",
    "latest": "held out (the latest rows)",
    "period": "held out (an earlier period, as the latest has one class)",
}


def describe_data(prepared: PreparedDataset) -> dict[str, Any]:
    """Return the keys of `fit --json` that describe the data."""
    dataset, schema = prepared.dataset, prepared.dataset.schema
    assert schema is not None
    kinds = {column.name: column.kind for column in schema.features}
    class_counts = np.bincount(dataset.y, minlength=len(dataset.classes)).tolist()
    return {
        "rows": dataset.row_count,
        "header": schema.has_header,
        "label": schema.label,
        "classes": dict(zip(dataset.classes, class_counts, strict=True)),
        "columns": kinds or dict.fromkeys(dataset.table.number_names, NUMBER),
        "levels": dict(zip(dataset.table.category_names, map(len, dataset.table.levels), strict=True)),
        "left_out": schema.excluded_columns,
        "missing": dataset.count_missing_values(),
        "unlabelled": dataset.unlabelled_count,
        "duplicates": prepared.duplicate_count,
    }


def format_data_lines(file: str, data: dict[str, Any]) -> Iterator[str]:
    """Yield the lines for `data`, a result of `describe_data`."""
    kinds = data["columns"]
    yield f"{file}: {data['rows']:,} rows, {len(kinds):,} feature{'s' * (len(kinds) > 1)}" + (
        "" if data["header"] else ", no header"
    )
    lists = {
        "label": [data["label"]],
        "classes": [f"{name} ({count:,})" for name, count in data["classes"].items()],
        "numbers": [name for name in kinds if kinds[name] == NUMBER],
        "dates": [name for name in kinds if kinds[name] == DATE],
        "categories": [f"{name} ({count})" for name, count in data["levels"].items()],
        "left out": [f"{name} ({reason})" for name, reason in data["left_out"].items()],
        "imputed": [
            f"{name} ({count:,} to {'a level of their own' if kinds[name] == CATEGORY else 'the median'})"
            for name, count in data["missing"].items()
        ],
    }
    for title, items in lists.items():
        if items:
            suffix = f" and {len(items) - _MAX_LISTED:,} more" if len(items) > _MAX_LISTED else ""
            yield f"  {title:11} {', '.join(items[:_MAX_LISTED])}{suffix}"
    if data["duplicates"]:
        yield f"  {'duplicates':11} {data['duplicates']:,} rows repeat an earlier row, and stay in its fold"


def format_model_lines(
    predictor: Predictor, importances: Sequence[Importance], row_count: int, output: Path
) -> Iterator[str]:
    about, score = predictor.about, predictor.about["held_out"]
    choices = (
        [" stacked with ".join(_MEMBER_TITLES[name] for name in about["members"])] if about["members"] else []
    )
    choices += [f"{about['kernel']} kernel"] if about["kernel"] else []
    choices += [f"{name} {about[name]:.4g}" for name in ("gamma", "C") if about[name]]
    choices += ["on transformed features"] if about["warped"] else []
    yield f"{about['method']} chose: {', '.join(choices)}"
    if (threshold := predictor.threshold_) is not None:
        positive = predictor.classes[predictor.model.classes[1]]
        yield f"threshold: {threshold:.8g} (predicts {positive} where p({positive}) >= {threshold:.8g})"
    if score:
        weighted = np.array(score["weighted_confusion"]) if "weighted_confusion" in score else None
        title, confusion = _SPLIT_TITLES[score["split"]], np.array(score["confusion"])
        yield from format_score_lines(
            title, confusion, predictor.classes, score["kappa_interval"], weighted, score["auc"]
        )
    if names := select_important_columns(importances):
        yield f"most important: {', '.join(names[:_MAX_IMPORTANT])}"
    vectors = f", {about['n_support']:,} support vectors" if about["n_support"] else ""
    yield f"wrote {output}: trained on {about['n_train']:,} of {row_count:,} rows{vectors}"
