"""Training of a `Predictor` on all rows, with a score and a calibration from held-out rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.sampling import MAX_FOLDS, make_generator, sample_stratified
from dgt.data.splits import Holdout, iterate_holdouts
from dgt.learners.fitting import FitResult, run_learner
from dgt.learners.registry import get_learner
from dgt.learners.search import MIN_SINGLE_SPLIT_ROWS
from dgt.learners.settings import Settings
from dgt.learners.task import Hyperparameters, Task
from dgt.models.base import Model
from dgt.models.sigmoids import CalibrationData, concatenate_calibration_data
from dgt.predictor.calibration import calibrate_model, collect_calibration_data
from dgt.predictor.evaluation import Evaluation, assign_clusters, predict_by_fold, summarize_score
from dgt.predictor.predictor import Predictor, check_threshold
from dgt.predictor.preparation import warn_about_unscaled_ranges
from dgt.predictor.profile import TrainingProfile
from dgt.runtime.errors import DgtError, warn
from dgt.runtime.executors import Executor
from dgt.runtime.resources import Resources

DEFAULT_METHOD = "auto"

_FOLD_COUNT = 4
_HELD_OUT_ROWS = 20_000  # estimates kappa to about one point
_HELD_OUT_GROUPS = 1_000
_MIN_SCORED_ROWS, _MAX_SCORED_ROWS = 5_000, 100_000
_SCORED_PAIR_VALUES = 50_000_000  # rows times classes squared, which the time of probabilities follows
_PROBE_ROWS = 200


class TrainingResult(NamedTuple):
    predictor: Predictor
    evaluation: Evaluation | None  # None if no row could be held out


@dataclass(frozen=True)
class TrainingJob:
    """`dataset` and `profile` come from `prepare_dataset`."""

    dataset: Dataset
    profile: TrainingProfile
    method: str
    settings: Settings
    seed: int
    resources: Resources
    threshold: float | None = None
    executor: Executor | None = None  # trains the chunks of chunk-tree; None means threads

    def __post_init__(self) -> None:
        if self.threshold is not None:
            check_threshold(self.threshold, len(self.dataset.classes))

    def fit(self, probability: bool = False) -> Predictor:
        """Search and train on all rows. `probability` or a threshold adds up to four fits for calibration."""
        result = self._run_learner(None)
        if result.model.is_calibrated or not (probability or self.threshold):
            return self._build_predictor(result, None)
        blocks = []
        for holdout in self._iterate_holdouts():
            fold_result = self._run_learner(holdout.train_indices, result.hyperparameters)
            blocks.append(self._collect_calibration_data(fold_result, holdout.validation_indices))
            if self.dataset.row_count >= MIN_SINGLE_SPLIT_ROWS:
                break
        return self._build_predictor(result, concatenate_calibration_data(blocks))

    def fit_and_score(self) -> TrainingResult:
        """Search without the held-out rows, score on them, then train on all rows with what was selected."""
        holdout = next(self._iterate_holdouts(), None)
        if holdout is None and self.dataset.times is not None:
            warn("no period of the time column holds two classes, so the split is random")
            return replace(self, dataset=replace(self.dataset, times=None)).fit_and_score()
        if holdout is None:
            warn("there are too few rows to hold any out, so the model has no score and rough probabilities")
            return TrainingResult(self.fit(probability=True), None)
        budget = self.settings.time_budget
        job = replace(self, settings=replace(self.settings, time_budget=budget and budget / 2))
        result = job._run_learner(holdout.train_indices)
        result.model.check_serializable()

        self.resources.report_progress("scoring")
        holdout = self._limit_scored_rows(holdout)
        is_calibrated = result.model.is_calibrated
        data = None if is_calibrated else self._collect_calibration_data(result, holdout.validation_indices)
        evaluation = self._evaluate_result(result, data, holdout)
        score = summarize_score(self.dataset, evaluation) | {"split": self._describe_split(holdout)}

        if self._should_refit(result, holdout):
            result = job._run_learner(None, result.hyperparameters)
        predictor = self._build_predictor(result, data)
        return TrainingResult(replace(predictor, about=predictor.about | {"held_out": score}), evaluation)

    def check_serializable(self) -> None:
        """Raise `DgtError` if the method's model cannot be saved. A plug-in is tried on a small sample."""
        is_serializable = get_learner(self.method).traits.is_serializable
        if is_serializable is False:
            raise DgtError(f"the model of method {self.method!r} cannot be saved without pickle")
        if is_serializable is None:
            size = max(_PROBE_ROWS, 4 * len(self.dataset.classes))
            rows = sample_stratified(self.dataset.y, size, make_generator(self.seed, "probe"))
            probe = None
            with suppress(Exception):  # a method may need more rows; the real fit reports any other error
                probe = self._run_learner(rows)
            if probe:
                probe.model.check_serializable()

    def _run_learner(self, rows: np.ndarray | None, selected: Hyperparameters | None = None) -> FitResult:
        task = Task(
            self.dataset,
            rows,
            settings=self.settings,
            seed=self.seed,
            resources=self.resources,
            executor=self.executor,
            selected=selected,
        )
        return run_learner(self.method, task)

    def _iterate_holdouts(self) -> Iterator[Holdout]:
        """Yield the splits whose held-out rows have two classes and whose training rows repeat a class."""
        y, groups = self.dataset.y, self.dataset.groups
        fold_count = min(MAX_FOLDS, len(y) // _HELD_OUT_ROWS)
        if groups is not None:
            fold_count = min(fold_count, int(np.count_nonzero(np.bincount(groups))) // _HELD_OUT_GROUPS)
        for holdout in iterate_holdouts(
            y, max(_FOLD_COUNT, fold_count), self.seed, groups, self.dataset.times
        ):
            held_out_class_count = np.count_nonzero(np.bincount(y[holdout.validation_indices]))
            if held_out_class_count > 1 and np.bincount(y[holdout.train_indices]).max() > 1:
                yield holdout

    def _limit_scored_rows(self, holdout: Holdout) -> Holdout:
        rows = holdout.validation_indices
        size = np.clip(
            _SCORED_PAIR_VALUES // len(self.dataset.classes) ** 2, _MIN_SCORED_ROWS, _MAX_SCORED_ROWS
        )
        sample = sample_stratified(self.dataset.y[rows], int(size), make_generator(self.seed, "held out"))
        return holdout._replace(validation_indices=rows[sample])

    def _describe_split(self, holdout: Holdout) -> str:
        if self.dataset.times is None:
            return "random"
        return "latest" if holdout.fold == 0 else "period"

    def _should_refit(self, result: FitResult, holdout: Holdout) -> bool:
        """Return False if the method trained on a small random sample, which more rows would not enlarge."""
        is_sampled = 2 * result.train_row_count + 1 < len(holdout.train_indices)
        has_all_classes = len(result.model.classes) == len(self.dataset.classes)
        return not (is_sampled and has_all_classes and self.dataset.times is None)

    def _collect_calibration_data(self, result: FitResult, rows: np.ndarray) -> CalibrationData:
        return collect_calibration_data(result, self.dataset, rows, self.seed, self.resources)

    def _finalize_model(self, model: Model, data: CalibrationData | None) -> Model:
        """Return `model` calibrated on `data`, if given, and with the requested threshold."""
        if data is not None:
            model = calibrate_model(model, data, len(self.dataset.classes))
        return model if self.threshold is None else model.with_threshold(float(self.threshold))

    def _evaluate_result(
        self, result: FitResult, data: CalibrationData | None, holdout: Holdout
    ) -> Evaluation:
        """Predict the held-out rows, each with a calibration that was fitted without its label."""
        dataset, rows = self.dataset, holdout.validation_indices
        fold_count = 1 if data is None else _FOLD_COUNT
        folds = assign_clusters(dataset, rows) % fold_count
        predictors = [
            self._build_predictor(
                result, data and data.select_entries(folds[rows.searchsorted(data.row)] != fold)
            )
            for fold in range(fold_count)
        ]
        prediction = predict_by_fold(predictors, folds, dataset.iterate_blocks(rows), self.resources)
        return Evaluation(self._build_predictor(result, data), holdout.train_indices, rows, *prediction)

    def _build_predictor(self, result: FitResult, data: CalibrationData | None) -> Predictor:
        if self.settings.scale == "none":
            warn_about_unscaled_ranges(self.dataset)
        model, summary = self._finalize_model(result.model, data), result.summary
        about = {
            "method": self.method,
            "kernel": summary.kernel,
            "gamma": summary.gamma,
            "C": summary.C,
            "threshold": model.get_threshold(),
            "members": list(summary.members),
            "warped": summary.transforms_features,
            "n_train": result.train_row_count,
            "n_support": summary.support_count,
            "converged": summary.converged,
            "seed": self.seed,
            "held_out": None,
        }
        return Predictor(
            self.dataset.classes, result.encoder, model, self.dataset.schema, self.profile, about
        )
