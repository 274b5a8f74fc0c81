"""The protocol for one run: split the rows, fit the method, score it and build the record."""

import json
import math
import traceback
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dgt.bench import provenance
from dgt.bench.identity import get_timestamp
from dgt.bench.plan import RunSpec
from dgt.bench.record import Record
from dgt.bench.splits import LabelledBlock, RunData, Split
from dgt.data.metrics import METRICS, compute_confusion_matrix
from dgt.data.rows import Rows
from dgt.data.sampling import sample_stratified
from dgt.learners.classifier import limit_openmp_threads
from dgt.learners.fitting import FitResult, run_learner
from dgt.learners.task import Hyperparameters, Task
from dgt.runtime.errors import DgtError, OutOfMemoryError
from dgt.runtime.executors import Executor
from dgt.runtime.resources import Resources
from dgt.runtime.timing import Stopwatch


@cache
def warm_up_engine(engine: str | None, kernel: str | None) -> None:
    """Import and compile the solver of a record's `engine` and `kernel`, before any stage is timed."""
    if kernel == "linear":
        from dgt.solvers.liblinear import fit_linear

        fit_linear(np.eye(2), np.arange(2), 1.0)
    elif engine and kernel == "auto":
        from dgt.learners.auto import warm_up_auto

        warm_up_auto(engine)
    elif engine and kernel:
        from dgt.solvers.trainer import warm_up

        warm_up(engine, kernel)


def execute_run(
    run: RunSpec,
    data: RunData,
    resources: Resources,
    *,
    parallel_folds: int = 1,
    executor: Executor | None = None,
    selected: Hyperparameters | None = None,
) -> Record:
    """Return the record of `run`. An exception in the method gives a record with a failure status."""
    record = replace(
        run.planned_record,
        row_count=int(data.dataset.row_count),
        feature_count=int(data.dataset.feature_count),
        classes=data.classes,
        t3=round(data.read_seconds, 6),
        parallel_folds=parallel_folds,
        threads=resources.threads,
        versions=provenance.get_library_versions(),
        machine=provenance.describe_machine(),
    )
    try:
        split = data.split_rows(run)
        record = replace(record, available_train_count=len(split.train))
        warm_up_engine(record.engine, record.kernel)
        task = Task(
            data.dataset,
            split.train,
            split.validation,
            settings=run.settings,
            seed=run.seed,
            fold=run.fold,
            resources=resources,
            executor=executor,
            selected=selected,
            is_timed=True,
        )
        with _limit_threads(run, resources):
            record = replace(record, status="ok", **_measure_method(run, data, split, task))
    except (OutOfMemoryError, MemoryError) as error:
        record = replace(record, status="out-of-memory", error=str(error) or "out of memory")
    except (Exception, SystemExit) as error:
        record = replace(record, status="failed", error=_describe_exception(error))
    return replace(record, created_at=get_timestamp())


def _limit_threads(run: RunSpec, resources: Resources) -> AbstractContextManager:
    """Return a context that keeps a wrapped classifier within the threads of `resources`."""
    if not run.learner.traits.wraps_classifier:
        return nullcontext()
    run.learner.load_function()
    return limit_openmp_threads(run.learner.name, resources.threads)


def _measure_method(run: RunSpec, data: RunData, split: Split, task: Task) -> dict[str, Any]:
    """Fit and evaluate the method of `run`, and return the measured fields of its record as JSON values."""
    fit = run_learner(run.learner.name, task)
    evaluator = _Evaluator(fit, len(data.classes), task.resources)
    no_rows = validation_rows = split.test[:0]
    wraps_classifier = run.learner.traits.wraps_classifier
    # A wrapped classifier's search has scored the validation fold, and without a search it is not needed.
    if split.validation is not None and not wraps_classifier:
        # This is the sample that the searches score.
        y, size = data.dataset.y[split.validation], run.settings.search_rows
        validation_rows = split.validation[sample_stratified(y, size, task.random("validation"))]
    # A streamed file is read once. The test is charged all of that pass, which it would need alone.
    evaluator.evaluate_rows(
        "test", data, split.test, validation_rows if data.dataset.is_streamed else no_rows
    )
    if len(validation_rows) and not data.dataset.is_streamed:
        evaluator.evaluate_rows("validation", replace(data, test_blocks=()), no_rows, validation_rows)

    stages = {"read": data.read_seconds, **fit.stages}
    stages["test"] = stages.get("test", 0.0) + evaluator.stopwatch.seconds["test"]
    total_seconds = sum(stages.values())
    metrics = evaluator.compute_test_metrics()
    wrapped_confusion = fit.details.pop("validation_confusion", None) if wraps_classifier else None
    validation_confusion = evaluator.confusions.get("validation", wrapped_confusion)
    has_validation = validation_confusion is not None
    values = {
        "gamma": fit.summary.gamma,
        "d_gamma": _compute_d_gamma(run, task, fit),
        "C": fit.summary.C,
        "metrics": metrics,
        "undefined_metrics": [name for name, value in metrics.items() if value and math.isnan(value)],
        "confusion": evaluator.confusions["test"],
        "validation_kappa": METRICS["kappa"].function(validation_confusion) if has_validation else None,
        "validation_confusion": validation_confusion,
        "duplicate_fraction": data.compute_duplicate_fraction(split),
        "train_count": fit.train_row_count,
        "support_count": fit.summary.support_count,
        "converged": fit.summary.converged,
        "kkt_gap": fit.summary.kkt_gap,
        "details": fit.details | run.planned_record.details,
        "t1": round(stages["gamma"], 6) if "gamma" in stages else None,
        "t2": round(total_seconds - stages.get("search", 0.0), 6),
        "t_total": round(total_seconds, 6),
        "stages": {name: round(seconds, 6) for name, seconds in stages.items()},
    }
    return json.loads(json.dumps(values, default=_convert_array), parse_constant=lambda _: None)


@dataclass
class _Evaluator:
    """Accumulates a model's confusion matrices, and its class scores on the test rows."""

    fit: FitResult
    class_count: int
    resources: Resources
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    confusions: dict[str, np.ndarray] = field(default_factory=dict)  # by stage: test and validation
    label_blocks: list[np.ndarray] = field(default_factory=list)
    score_blocks: list[np.ndarray] = field(default_factory=list)
    has_probabilities: bool = False

    def evaluate_rows(
        self, stage: str, data: RunData, test_rows: np.ndarray, validation_rows: np.ndarray
    ) -> None:
        """Predict the rows in one pass, and time the reading under `stage`."""
        with self.stopwatch.stage(stage):
            for block in data.iterate_blocks(test_rows, validation_rows):
                self.resources.check_cancelled()
                self.resources.report_progress(stage)
                self._evaluate_block(block)

    def _evaluate_block(self, block: LabelledBlock) -> None:
        stage = "test" if block.is_test else "validation"
        with self.stopwatch.stage(stage):
            y_predicted = self.fit.predict(block.table, self.resources)
            confusion = compute_confusion_matrix(block.y, y_predicted, self.class_count)
            self.confusions[stage] = self.confusions.get(stage, 0) + confusion
        if block.is_test:
            self.label_blocks.append(block.y)
        if block.is_test and self.fit.model.has_scores:
            with self.stopwatch.stage("metrics"):  # excluded from T2
                # A one-vs-one model computes a value for each pair of classes.
                X_blocks = self.fit.encoder.transform_blocks(block.table, self.class_count**2)
                self.score_blocks += map(self._compute_class_scores, X_blocks)

    def _compute_class_scores(self, X: Rows) -> np.ndarray:
        """Return probabilities, or else scores. A class absent from training gets the lowest value."""
        model = self.fit.model
        probabilities = model.compute_probabilities(X, self.resources)
        self.has_probabilities = probabilities is not None
        if probabilities is not None:
            return model.expand_classes(probabilities, self.class_count, 0.0)
        return model.expand_classes(model.compute_scores(X, self.resources), self.class_count, -np.inf)

    def compute_test_metrics(self) -> dict[str, float | None]:
        """Return each registered metric: NaN if it is undefined, None if the model lacks its input."""
        y_true = np.concatenate(self.label_blocks)
        scores = np.concatenate(self.score_blocks) if self.score_blocks else None
        metrics: dict[str, float | None] = dict.fromkeys(METRICS)
        for name, metric in METRICS.items():
            if not metric.needs_scores:
                metrics[name] = metric.function(self.confusions["test"])
            elif scores is not None and (metric.requires == "scores" or self.has_probabilities):
                metrics[name] = metric.function(y_true, scores, None)
        return metrics


def _compute_d_gamma(run: RunSpec, task: Task, fit: FitResult) -> float | None:
    """Return D(gamma), untimed: on all N rows of a small data set, and otherwise on U training rows.

    For a grid search, also add the curve of D and the closed form's terms to `task.details`.
    """
    kernel, gamma = fit.summary.kernel, fit.summary.gamma
    if kernel is None or gamma is None or fit.summary.transforms_features:
        return None
    from dgt.kernels import gamma as gamma_rules

    uses_all_rows = len(task.data.y) == task.N and not task.is_large
    X, y = (task.data.X, task.data.y) if uses_all_rows else task.subsample(task.settings.U)
    curve_gammas = task.details.get("gammas", []) if run.learner.traits.searches_grid else []
    gaps = gamma_rules.compute_ideal_kernel_gap(X, y, kernel, [gamma, *curve_gammas], task.resources)
    if curve_gammas:
        task.details.update(
            d_curve=np.round(gaps[1:], 6),
            closed_form_gamma=gamma_rules.compute_closed_form_gamma(X, y, kernel),
            same_class_share=gamma_rules.compute_same_class_fraction(np.bincount(y)),
            mean_distance=gamma_rules.compute_mean_distance(X, kernel),
        )
    return float(gaps[0])


def _convert_array(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise DgtError(f"task.details must hold JSON values or NumPy arrays; got {type(value).__name__}")


def _describe_exception(error: BaseException) -> str:
    if isinstance(error, DgtError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
