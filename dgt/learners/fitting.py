"""Running a learner on a task."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dgt.data.encoder import Encoder
from dgt.data.table import Table
from dgt.learners.registry import get_learner
from dgt.learners.task import Hyperparameters, Task
from dgt.models.base import Model, ModelSummary
from dgt.models.external import adapt_model
from dgt.runtime.resources import Resources


class EncodedModel(NamedTuple):
    """What a learner returns when its model was not trained on the rows of the latest `task.training`."""

    model: Model
    encoder: Encoder
    train_row_count: int


@dataclass(frozen=True)
class FitResult:
    model: Model
    encoder: Encoder
    train_row_count: int
    summary: ModelSummary  # the model's, with gamma and C from the task's search where the model has none
    hyperparameters: Hyperparameters
    details: dict[str, Any]
    stages: dict[str, float]

    def predict(self, table: Table, resources: Resources | None = None) -> np.ndarray:
        """Return the class code of each row of `table`."""
        return np.concatenate(
            [self.model.predict(X, resources) for X in self.encoder.transform_blocks(table)]
        )


def run_learner(name: str, task: Task) -> FitResult:
    """Run the learner `name` on `task`, which then holds only the settings that can affect that learner."""
    learner = get_learner(name)
    function = learner.load_function()
    task.settings, task.allow_sparse = learner.resolve_settings(task.settings), learner.traits.accepts_sparse
    with task.stage("train"):  # for the time that the learner does not put under a stage
        fitted = function(task)
    if not isinstance(fitted, EncodedModel):
        model = adapt_model(fitted, task.data.y, len(task.classes))
        fitted = EncodedModel(model, task.data.encoder, len(task.data.y))

    gamma, C = task.search_results.get("gamma"), task.search_results.get("C")
    summary = fitted.model.get_summary()
    return FitResult(
        model=fitted.model,
        encoder=fitted.encoder,
        train_row_count=fitted.train_row_count,
        summary=replace(summary, gamma=summary.gamma or gamma, C=summary.C or C),
        hyperparameters=Hyperparameters(gamma, C, task.details.get("choice"), task.is_large),
        details=task.details,
        stages=dict(task.stopwatch.seconds),
    )
