"""Formatting of a score for the terminal."""

from collections.abc import Iterator, Sequence

import numpy as np

from dgt.data import metrics


def format_score_lines(
    title: str,
    confusion: np.ndarray,
    classes: Sequence[str],
    kappa_interval: Sequence[float] | None = None,
    weighted_confusion: np.ndarray | None = None,
    auc: float | None = None,
) -> Iterator[str]:
    """Yield the overall score, then each class's. The scores are those of `weighted_confusion`, if given."""
    scored = confusion if weighted_confusion is None else weighted_confusion
    kappa = _format_percentage(metrics.compute_kappa(scored, undefined=np.nan))
    if kappa_interval:
        kappa += f" (95% interval {100 * kappa_interval[0]:z.1f} to {100 * kappa_interval[1]:z.1f})"
    accuracy = _format_percentage(metrics.compute_accuracy(scored))
    noun = "rows" if weighted_confusion is None else "weighted rows"
    kappa += "" if auc is None else f", AUC {_format_percentage(auc)}"
    yield f"{title}: kappa {kappa}, accuracy {accuracy}, on {confusion.sum():,} {noun}"
    width = min(40, max(map(len, ["class", *classes])))
    yield f"  {'class':{width}}  {'rows':>10}  recall  precision"
    recalls = map(_format_percentage, metrics.compute_recall(scored))
    precisions = map(_format_percentage, metrics.compute_precision(scored))
    for name, count, recall, precision in zip(
        classes, confusion.sum(axis=1), recalls, precisions, strict=True
    ):
        yield f"  {name:{width}}  {count:10,}  {recall:>6}  {precision:>9}"


def _format_percentage(fraction: float) -> str:
    return "-" if np.isnan(fraction) else f"{100 * fraction:z.1f}%"
