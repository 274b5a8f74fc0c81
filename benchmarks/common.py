"""Helpers for the benchmarks: the data sets used for tuning, fold loading, and Markdown output."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dgt.data.sampling import assign_folds
from dgt.kernels.gamma import compute_closed_form_gamma
from dgt.learners.task import Task
from dgt.readers.opening import open_dataset

# Both the solver and `auto` were tuned on these data sets.
TUNED_LARGE = "adult magic letter shuttle ijcnn1 skin poker connect-4 kddcup"
TUNED_SMALL = (
    "abalone balance car dermatology german grid heart ion kr-vs-kp nursery pendigits satimage segment "
    "spambase tic-tac-toe voting wdbc yeast"
)
TUNED = frozenset(f"{TUNED_LARGE} {TUNED_SMALL}".split())
FOLD_COUNT = 4


class Split(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Fold(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_validation: np.ndarray
    y_validation: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    gamma: float


def split_rows(y: np.ndarray, fold: int) -> Split:
    """Return the row indices of the protocol's trial that tests on `fold`, with seed 0."""
    offsets = (assign_folds(y, FOLD_COUNT, 0).astype(int) - fold) % FOLD_COUNT
    return Split(np.flatnonzero(offsets > 1), np.flatnonzero(offsets == 1), np.flatnonzero(offsets == 0))


def load_fold(name: str, all_rows: bool = False) -> Fold:
    """Return the encoded first trial of the data set `name`, sampled to DGL's L rows unless `all_rows`."""
    dataset = open_dataset(name)
    split = split_rows(dataset.y, 0)
    task = Task(dataset, split.train, split.validation)
    X, y = task.training(task.L if task.is_large and not all_rows else None)
    X_test = task.data.encoder.transform(dataset.select_rows(split.test))
    y_test = dataset.y[split.test].astype(int)
    return Fold(X, y, *task.validation(), X_test, y_test, compute_closed_form_gamma(X, y))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_format_value, row))} |", flush=True)
    print()


def _format_value(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.3g}" if abs(value) < 999 else f"{value:,.0f}"
