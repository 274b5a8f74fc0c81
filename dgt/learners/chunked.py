"""Learners that train on every row, in one solve or in chunks."""

from collections.abc import Callable

import numpy as np

from dgt.data.rows import Rows
from dgt.kernels.definitions import Kernel
from dgt.learners.search import ValidationSplit
from dgt.learners.task import Task
from dgt.learners.training_data import TrainingData
from dgt.learners.tuning import select_closed_form_gamma
from dgt.models.svm import SVM
from dgt.runtime.resources import Resources
from dgt.solvers.chunking.chunk import MAX_VIOLATOR_FRACTION, ChunkingConfig
from dgt.solvers.chunking.passing import PassPercentages
from dgt.solvers.chunking.reduction import reduce_support
from dgt.solvers.chunking.topologies import ChunkedTrainer


def fit_smo(task: Task) -> SVM:
    """Train on all N rows without chunking, with the closed-form gamma."""
    X, y = task.training()
    model = task.train(select_closed_form_gamma(task, X, y))
    return reduce_support(model, task.settings.alpha_cutoff, task.weights, task.resources)


def fit_sequential(task: Task) -> SVM:
    """Train chunks in sequence, each passing rows to the next."""
    return _train_in_chunks(task, ChunkedTrainer.train_sequence)


def fit_tree(task: Task) -> SVM:
    """Train each level's chunks in parallel, and pool the rows that they pass."""
    return _train_in_chunks(task, lambda trainer: trainer.train_tree(task.executor))


def train_tree(
    task: Task,
    X: Rows,
    y: np.ndarray,
    weights: np.ndarray | None,
    kernel: Kernel,
    C: float,
    resources: Resources,
) -> SVM:
    """Return an SVM of `X` and `y` from the tree topology, for use by another learner."""
    return ChunkedTrainer(X, y, _make_chunking_config(task, kernel, C), weights, resources).train_tree(
        task.executor
    )


def _train_in_chunks(task: Task, topology: Callable[[ChunkedTrainer], SVM]) -> SVM:
    X, y = task.training()
    kernel = Kernel(task.kernel, select_closed_form_gamma(task, X, y))

    def make_trainer(rows: TrainingData | ValidationSplit, C: float) -> ChunkedTrainer:
        return ChunkedTrainer(
            rows.X, rows.y, _make_chunking_config(task, kernel, C), rows.weights, task.resources
        )

    def predict_split(split: ValidationSplit) -> np.ndarray:
        return np.array(
            [topology(make_trainer(split, C)).predict(split.X_held, task.resources) for C in task.Cs]
        )

    trainer = make_trainer(task.data, task.search_C(predict_split))
    model = topology(trainer)
    task.details["trace"] = trainer.trace
    return model


def _make_chunking_config(task: Task, kernel: Kernel, C: float) -> ChunkingConfig:
    settings = task.settings
    percentages = {name: getattr(settings, f"pass_{name}") for name in PassPercentages._fields}
    passing = PassPercentages(
        **{name: percent for name, percent in percentages.items() if percent is not None}
    )
    return ChunkingConfig(
        kernel=kernel,
        C=C,
        engine=settings.engine or "libsvm",
        tol=settings.tol,
        chunk_size=settings.chunk_size,
        passing=passing,
        alpha_cutoff=settings.alpha_cutoff,
        # Other percentages ask for the chapter's method, which feeds nothing back.
        max_violator_fraction=0
        if settings.exact
        else MAX_VIOLATOR_FRACTION
        if passing == PassPercentages()
        else None,
        seed=int(task.random("chunks").integers(2**32)),
    )
