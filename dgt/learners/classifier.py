"""The learner for a classifier with scikit-learn's interface, optionally tuned over a grid."""

import inspect
import itertools
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dgt.data.metrics import compute_confusion_matrix, get_metric
from dgt.runtime.errors import DgtError

if TYPE_CHECKING:
    from dgt.learners.search import ValidationSplit
    from dgt.learners.task import Task
    from dgt.learners.training_data import TrainingData


class _Evaluation(NamedTuple):
    parameters: dict[str, Any]
    utility: float  # the validation metric, negated if lower is better, and 0 if it is undefined
    confusion: np.ndarray  # pooled over the validation splits
    classifier: Any  # fitted on the last split
    fit_seconds: float  # of that fit


@dataclass(frozen=True)
class ClassifierMethod:
    """A method that fits `classifier_type`. The setting `params` overrides both `defaults` and `grid`."""

    classifier_type: type
    defaults: Mapping[str, Any] = field(default_factory=dict)
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the first of tied candidates wins

    def accepts_parameter(self, name: str) -> bool:
        parameters = inspect.signature(self.classifier_type).parameters
        return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    def __call__(self, task: "Task") -> Any:
        task.training()
        best = self._search_grid(task) if self.grid else None
        if best is None:
            return self._fit_classifier(task, task.data, {})
        task.details["choice"] = best.parameters
        if not task.has_validation:
            return self._fit_classifier(task, task.data, best.parameters)
        # The search fitted this candidate to all training rows, so that fit is the one that T2 measures.
        task.details["validation_confusion"] = best.confusion
        task.stopwatch.add_seconds("search", -best.fit_seconds)
        task.stopwatch.add_seconds("train", best.fit_seconds)
        return best.classifier

    def list_candidates(self, task: "Task", row_count: int) -> list[dict[str, Any]]:
        """Return the points of `grid` that `params` leaves free and `row_count` training rows allow."""
        grid = {
            name: values for name, values in self.grid.items() if name not in (task.settings.params or {})
        }
        candidates = (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))
        return [candidate for candidate in candidates if candidate.get("n_neighbors", 0) <= row_count]

    def _search_grid(self, task: "Task") -> _Evaluation | None:
        """Return the candidate with the best validation metric, or None if no rows can be held out."""
        with task.stage("search"):
            splits = task.trials()
            if not splits:
                return None
            candidates = self.list_candidates(task, min(len(split.y) for split in splits))
            if task.selected.choice is not None:
                candidates = [task.selected.choice]
            evaluations = (self._evaluate_candidate(task, splits, candidate) for candidate in candidates)
            return max(evaluations, key=lambda evaluation: evaluation.utility)

    def _evaluate_candidate(
        self, task: "Task", splits: Sequence["ValidationSplit"], parameters: dict[str, Any]
    ) -> _Evaluation:
        metric, class_count = get_metric(task.settings.metric), len(task.classes)
        confusion, scores = np.zeros((class_count, class_count), np.int64), []
        for split in splits:
            task.resources.check_cancelled()
            start_time = time.perf_counter()
            classifier = self._fit_classifier(task, split, parameters)
            fit_seconds = time.perf_counter() - start_time
            y_true, y_predicted, weights = split.y_held, classifier.predict(split.X_held), split.weights_held
            confusion = confusion + compute_confusion_matrix(y_true, y_predicted, class_count, weights)
            if metric.needs_scores:
                probabilities = np.zeros((len(y_true), class_count))
                probabilities[:, classifier.classes_] = classifier.predict_proba(split.X_held)
                scores.append(metric.function(y_true, probabilities, weights))
        scores = [score for score in scores or [metric.function(confusion)] if not math.isnan(score)]
        utility = metric.sign * fmean(scores) if scores else 0.0
        return _Evaluation(parameters, utility, confusion, classifier, fit_seconds)

    def _fit_classifier(
        self, task: "Task", rows: "TrainingData | ValidationSplit", parameters: Mapping[str, Any]
    ) -> Any:
        signature = inspect.signature(self.classifier_type).parameters
        arguments = {"random_state": task.seed} if "random_state" in signature else {}
        # Other libraries default to every core. scikit-learn defaults to one, and its forests can use more.
        is_scikit_learn = self.classifier_type.__module__.startswith("sklearn.")
        if "n_jobs" in signature and (not is_scikit_learn or "n_estimators" in signature):
            arguments["n_jobs"] = task.resources.threads
        user_arguments = task.settings.params or {}
        classifier = self.classifier_type(**{**arguments, **self.defaults, **parameters, **user_arguments})
        if rows.weights is None:
            classifier.fit(rows.X, rows.y)
        elif "sample_weight" in inspect.signature(classifier.fit).parameters:
            classifier.fit(rows.X, rows.y, sample_weight=rows.weights)
        else:
            raise DgtError(
                f"{self.classifier_type.__name__} supports neither sample weights nor class_weight"
            )
        if is_scikit_learn and "n_jobs" in arguments and "n_jobs" not in user_arguments:
            classifier.set_params(n_jobs=1)  # parallel prediction sums the trees in a varying order
        return classifier


@cache
def _get_openmp_controller(method_name: str) -> Any:
    """Return a controller of the OpenMP libraries that are loaded once `method_name` has been imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def limit_openmp_threads(method_name: str, thread_count: int) -> AbstractContextManager:
    """Return a context in which OpenMP calls from the current thread use `thread_count` threads."""
    return _get_openmp_controller(method_name).limit(limits=thread_count)
