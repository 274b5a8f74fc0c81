"""Checks of a stored record: against its own confusion matrices, and against a recomputed record."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dgt.bench.identity import get_version
from dgt.bench.record import STORED_KEYS, Record, is_confusion_matrix
from dgt.data.metrics import METRICS


class Tolerance(NamedTuple):
    relative: float = 0.0
    absolute: float = 0.0

    def accepts_values(self, stored: float | None, recomputed: float | None) -> bool:
        if stored is None or recomputed is None:
            return stored is recomputed
        return math.isclose(stored, recomputed, rel_tol=self.relative, abs_tol=self.absolute)


# A solver stops anywhere within its tolerance, so another CPU's rounding moves the rows nearest the boundary.
HYPERPARAMETER_TOLERANCE = Tolerance(relative=1e-6)
D_GAMMA_TOLERANCE = Tolerance(absolute=1e-5)
SUPPORT_COUNT_TOLERANCE = Tolerance(relative=0.05, absolute=5)
SAME_ENVIRONMENT_TOLERANCE = Tolerance(absolute=1e-4)  # of AUC and log loss
MIN_KAPPA_TOLERANCE = 0.01
MAX_MOVED_ROWS = 2  # or MAX_MOVED_FRACTION of the test rows, whichever is greater
MAX_MOVED_FRACTION = 0.005
SEQUENTIAL_SEARCH_TOLERANCE = 0.05  # of validation kappa, where each search step depends on the previous one
MAX_UNSTABLE_GRID_FRACTION = 0.1  # at extreme gamma and C, rounding decides many predictions

_EXACT_FIELDS = ("row_count", "available_train_count", "feature_count", "classes", "train_count", "kernel")


def find_inconsistencies(record: Record) -> Iterator[str]:
    """Yield a message for each score of `record` that does not follow from its confusion matrix."""
    checks = [
        (name, METRICS[name], value, record.confusion)
        for name, value in record.metrics.items()
        if not METRICS[name].needs_scores
    ]
    if record.validation_kappa is not None or record.validation_confusion is not None:
        checks.append(
            ("validation_kappa", METRICS["kappa"], record.validation_kappa, record.validation_confusion)
        )
    for name, metric, stored, confusion in checks:
        if not is_confusion_matrix(confusion, len(record.classes)):
            yield f"{name} has no valid confusion matrix"
            return
        expected = metric.function(confusion)
        if not Tolerance(absolute=1e-9).accepts_values(stored, None if math.isnan(expected) else expected):
            yield f"{name} is {stored}, but its confusion matrix gives {expected:.6g}"
    for name in record.undefined_metrics:
        if name not in record.metrics or record.metrics[name] is not None:
            yield f"{name} is listed in undefined_metrics, but is not null"


def find_differences(stored: Record, recomputed: Record) -> Iterator[str]:
    """Yield a message for each field, other than times, in which the records differ beyond its tolerance."""
    if not recomputed.succeeded:
        yield f"recomputation failed: {recomputed.error}"
        return
    kappa_tolerance = _compute_kappa_tolerance(recomputed.confusion)
    tolerances = {
        "gamma": HYPERPARAMETER_TOLERANCE,
        "C": HYPERPARAMETER_TOLERANCE,
        "d_gamma": D_GAMMA_TOLERANCE,
        "validation_kappa": _compute_kappa_tolerance(recomputed.validation_confusion),
        "support_count": SUPPORT_COUNT_TOLERANCE,
    }
    if stored.duplicate_fraction is not None:
        tolerances["duplicate_fraction"] = Tolerance(absolute=1e-9)
    for name in (*_EXACT_FIELDS, "converged", *tolerances):
        old, new = getattr(stored, name), getattr(recomputed, name)
        if not (tolerances[name].accepts_values(old, new) if name in tolerances else old == new):
            yield f"{STORED_KEYS[name]} was {old} and is now {new}"

    # The other metrics of a confusion matrix are covered by the comparison of the matrix itself.
    score_tolerance = Tolerance(kappa_tolerance.absolute, kappa_tolerance.absolute)
    if _describe_environment(stored) == _describe_environment(recomputed):
        score_tolerance = SAME_ENVIRONMENT_TOLERANCE
    for name, old in stored.metrics.items():
        tolerance = score_tolerance if METRICS[name].needs_scores else kappa_tolerance
        is_compared = name == "kappa" or METRICS[name].needs_scores
        if is_compared and not tolerance.accepts_values(old, recomputed.metrics[name]):
            yield f"{name} was {old} and is now {recomputed.metrics[name]}"

    if stored.classes == recomputed.classes:
        confusion = np.array(recomputed.confusion)
        moved_count = int(np.abs(np.array(stored.confusion) - confusion).sum()) // 2
        if moved_count > max(MAX_MOVED_ROWS, MAX_MOVED_FRACTION * confusion.sum()):
            yield f"{moved_count} test rows moved in the confusion matrix"
    if not _has_same_kappa_map(stored, recomputed):
        yield "the search's map of validation kappa differs"


def is_near_tie(stored: Record, recomputed: Record) -> bool:
    """Return True if a search selected other hyperparameters at a validation kappa within tolerance."""
    has_search = "search" in recomputed.stages or recomputed.details.keys() & {"kappa_map", "choice"}
    if not (recomputed.succeeded and has_search):
        return False
    old, new = ((record.gamma, record.C, record.details.get("choice")) for record in (stored, recomputed))
    tolerance = _compute_kappa_tolerance(stored.validation_confusion).absolute
    if "choice" in recomputed.details:
        tolerance = max(tolerance, SEQUENTIAL_SEARCH_TOLERANCE)
    kappas = stored.validation_kappa, recomputed.validation_kappa
    return old != new and Tolerance(absolute=tolerance).accepts_values(*kappas)


def _describe_environment(record: Record) -> tuple:
    return record.machine, record.versions, record.threads, get_version(record)


def _has_same_kappa_map(stored: Record, recomputed: Record) -> bool:
    try:
        old, new = (np.array(record.details.get("kappa_map", [0]), float) for record in (stored, recomputed))
    except (TypeError, ValueError):
        return False
    tolerance = _compute_kappa_tolerance(recomputed.validation_confusion).absolute
    return old.shape == new.shape and bool(np.mean(abs(old - new) > tolerance) <= MAX_UNSTABLE_GRID_FRACTION)


def _compute_kappa_tolerance(confusion: list[list[int]] | None) -> Tolerance:
    """Return about the effect of MAX_MOVED_ROWS rows on kappa, and at least MIN_KAPPA_TOLERANCE."""
    if confusion is None:
        return Tolerance(absolute=MIN_KAPPA_TOLERANCE)
    class_sizes = [sum(row) for row in confusion]
    minority_count = sum(class_sizes) - max(class_sizes)
    return Tolerance(absolute=max(MIN_KAPPA_TOLERANCE, MAX_MOVED_ROWS / max(10, minority_count)))
