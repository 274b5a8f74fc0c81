"""The exact SVM of `auto`: a coordinate search for its hyperparameters, and its fit within a budget."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dgt.data.metrics import Metric
from dgt.data.rows import Rows, has_distinct_rows
from dgt.kernels.definitions import Kernel
from dgt.kernels.gamma import compute_closed_form_gamma
from dgt.kernels.weighted import scale_columns
from dgt.learners.auto.choice import SvmChoice
from dgt.learners.auto.folds import Fold, concatenate_validation
from dgt.learners.auto.kernel_learning import LearnedKernel
from dgt.learners.auto.rows import Sample, TrainingRows
from dgt.learners.auto.stacking import OutOfFold, compute_selection_loss
from dgt.learners.chunked import train_tree
from dgt.learners.task import Task
from dgt.models.ensemble import SVM_MEMBER, compute_margin_features
from dgt.models.svm import SVM
from dgt.models.transform import FeatureTransform
from dgt.runtime.cancellation import DeadlineExceeded
from dgt.runtime.resources import Resources
from dgt.solvers.trainer import Trainer

STEP = 4.0  # of C and of gamma
START_C, MIN_C, MAX_C = 4.0, 2.0**-4, 2.0**12
MIN_GAMMA_FACTOR, MAX_GAMMA_FACTOR = 2.0**-5, 2.0**7
SEARCH_TOL = 0.02  # ranks the candidates as well as 0.001 does
MIN_GAIN = 0.01  # of the loss, for a step of gamma or of the weight exponent; half of it for a step of C
MIN_ABSOLUTE_GAIN = 2e-4
MIN_THREADED_ROWS = 400
MAX_GAMMA_ROWS = 5_000
FIRST_FIT_ROWS = 2_500
MAX_FINAL_ROWS = 1_000_000
FINAL_WORK = 2.5e9  # rows times support vectors, which the training time follows
MAX_LIBSVM_ROWS = 15_000  # beyond this its kernel matrix would fill the memory budget, so it trains in chunks


@dataclass(frozen=True)
class Candidate:
    kernel: str
    weight_exponent: float = 0.5
    gamma_factor: float = 1.0  # on the closed form, which follows the weights
    C: float = START_C


class Evaluation(NamedTuple):
    candidate: Candidate
    loss: float
    features: np.ndarray  # of the folds' validation rows
    support_fraction: float
    folds: list[Fold]


class SvmMember:
    def __init__(self, task: Task, rows: TrainingRows) -> None:
        self._task, self._rows, self.classes = task, rows, rows.classes
        self._max_row_count = min(len(rows), rows.max_resident_count, MAX_FINAL_ROWS)
        self._fixed_C = task.settings.C if isinstance(task.settings.C, float) else None

    def list_start_candidates(self, kernel_names: list[str]) -> list[Candidate]:
        C = self._fixed_C or START_C
        return [
            Candidate(name, gamma_factor=2.0 if name == "laplacian" else 1.0, C=C) for name in kernel_names
        ]

    def evaluate(
        self,
        candidate: Candidate,
        folds: list[Fold],
        metric: Metric,
        resources: Resources,
        tunes_C: bool = True,
    ) -> Evaluation:
        """Return `candidate` with its best C, on a warm-started path that ends when the loss levels off."""
        if len(folds[0].train) < MIN_THREADED_ROWS:
            resources = replace(resources, threads=1)
        paths = [_FoldPath(self, candidate, fold, resources.split_threads(len(folds))) for fold in folds]
        y, weights = (concatenate_validation(folds, name) for name in ("y", "sample_weights"))

        def evaluate_C(C: float) -> Evaluation:
            features = np.concatenate(resources.map(lambda path: path.advance(C), paths), axis=1)
            loss = compute_selection_loss(OutOfFold({SVM_MEMBER: features}, y, weights), metric)
            return Evaluation(replace(candidate, C=C), loss, features, paths[0].support_fraction, folds)

        if self._fixed_C or not tunes_C:
            return evaluate_C(self._fixed_C or candidate.C)
        best = evaluate_C(min(max(candidate.C / STEP, MIN_C), MAX_C / STEP))
        while best.candidate.C < MAX_C:
            challenger = evaluate_C(best.candidate.C * STEP)
            if not _is_better(challenger, best, MIN_GAIN / 2):
                break
            best = challenger
        return best

    def list_neighbors(self, candidate: Candidate, coordinate: str) -> list[Candidate]:
        """Return the candidates one step away along `coordinate`, in the order in which to try them."""
        if coordinate == "weight_exponent":
            exponents = (candidate.weight_exponent + step for step in (0.5, -0.5))
            return [replace(candidate, weight_exponent=value) for value in exponents if 0 <= value <= 1]
        return [
            replace(candidate, gamma_factor=candidate.gamma_factor * step, C=candidate.C / step)
            for step in (1 / STEP, STEP)
            if MIN_GAMMA_FACTOR <= candidate.gamma_factor * step <= MAX_GAMMA_FACTOR
        ]

    def tune(self, start: Evaluation, coordinate: str, metric: Metric, resources: Resources) -> Evaluation:
        """Step along `coordinate` while the loss falls, or until the deadline of `resources`."""
        best, visited = start, {getattr(start.candidate, coordinate)}
        with suppress(DeadlineExceeded):
            while neighbors := [
                neighbor
                for neighbor in self.list_neighbors(best.candidate, coordinate)
                if getattr(neighbor, coordinate) not in visited
            ]:
                visited.add(getattr(neighbors[0], coordinate))
                challenger = self.evaluate(neighbors[0], start.folds, metric, resources)
                best = challenger if _is_better(challenger, best, MIN_GAIN) else best
        return best

    def resolve_choice(
        self, candidate: Candidate, kernel: LearnedKernel | None, sample: Sample, support_fraction: float
    ) -> SvmChoice:
        """Return `candidate` with gamma as a number: the fixed one, or a multiple of the closed form."""
        exponent, gamma = candidate.weight_exponent if kernel else 0.0, self._task.settings.gamma
        choice = SvmChoice(candidate.kernel, exponent, gamma or 1.0, candidate.C, support_fraction)
        if gamma:
            return choice
        rows = sample.draw_rows(MAX_GAMMA_ROWS, self._task.random("gamma"))
        rows = rows if rows is sample or has_distinct_rows(rows.X) else sample
        closed_form = compute_closed_form_gamma(
            self.scale_rows(rows.X, choice, kernel), rows.y, choice.kernel
        )
        return replace(choice, gamma=candidate.gamma_factor * closed_form)

    def draw_final_rows(self, choice: SvmChoice) -> Sample:
        """Return all rows, or as many as the budgets of work and memory allow."""
        count = min(self._max_row_count, int(math.sqrt(FINAL_WORK / choice.support_fraction)))
        return self._rows.draw_sample(count, self._task.random("svm"))

    def fit(
        self,
        choice: SvmChoice,
        kernel: LearnedKernel | None,
        sample: Sample,
        resources: Resources,
        start: SVM | None = None,
    ) -> SVM:
        """Return the SVM of `sample`, for rows that are not yet transformed.

        Its `rows` index all training rows. `start` is such a model of a subset of `sample`.
        """
        settings, svm_kernel = self._task.settings, Kernel(choice.kernel, choice.gamma)
        X, y = self.scale_rows(sample.X, choice, kernel), self._rows.classes[sample.y]
        if settings.engine == "libsvm" and len(y) > MAX_LIBSVM_ROWS:
            model = train_tree(self._task, X, y, sample.weights, svm_kernel, choice.C, resources)
        else:
            can_start = start is not None and np.array_equal(start.classes, np.unique(y))
            start = (
                replace(start, rows=sample.indices.searchsorted(start.rows)) if start and can_start else None
            )
            model = self.make_trainer(X, sample, resources, settings.tol).fit(svm_kernel, choice.C, start)
        transform = self._rows.transform
        if (scales := self._compute_scales(choice, kernel)) is not None:
            transform = (transform or FeatureTransform.make_identity(len(scales))).scale_weights(scales)
        return replace(model, transform=transform, rows=sample.indices[model.rows])

    def fit_final(
        self, choice: SvmChoice, kernel: LearnedKernel | None, start: SVM | None, deadline: float
    ) -> tuple[SVM, int]:
        """Return the final SVM and its row count.

        A finite `deadline` replaces the budget of work: fits use more and more rows, and the last one that
        finishes is returned. The first always runs.
        """
        resources, max_count = self._task.resources, self._max_row_count
        if math.isinf(deadline):
            sample = self.draw_final_rows(choice)
            return self.fit(choice, kernel, sample, resources, start), len(sample)
        count = min(max_count, FIRST_FIT_ROWS)
        with suppress(DeadlineExceeded):
            while True:
                started, sample = time.monotonic(), self._rows.draw_sample(count, self._task.random("svm"))
                result = self.fit(choice, kernel, sample, resources), len(sample)
                resources, now = resources.with_deadline(deadline), time.monotonic()
                # The time is quadratic in the row count.
                growth = min(4.0, math.sqrt(0.7 * max(0.0, deadline - now) / (now - started)))
                if count >= max_count or growth < 1.2:
                    break
                count = min(max_count, int(growth * count))
        return result

    def make_trainer(self, X: Rows, sample: Sample, resources: Resources, tol: float) -> Trainer:
        engine = self._task.settings.engine or "native"
        return Trainer(engine, X, self._rows.classes[sample.y], resources, np.array(sample.weights), tol)

    def scale_rows(self, X: Rows, choice: SvmChoice, kernel: LearnedKernel | None) -> Rows:
        scales = self._compute_scales(choice, kernel)
        return X if scales is None else scale_columns(X, scales)

    def _compute_scales(self, choice: SvmChoice, kernel: LearnedKernel | None) -> np.ndarray | None:
        """Return the factors on the columns, from the learned kernel with the same distance."""
        if kernel is None or not choice.weight_exponent:
            return None
        term = next(term for term in kernel.kernels if (term.name == "rbf") == (choice.kernel == "rbf"))
        scales = term.column_scales**choice.weight_exponent
        return np.asarray(scales / scales.mean())[self._rows.column_features]


class _FoldPath:
    """The SVMs of one candidate on one fold, for ascending values of C."""

    def __init__(self, member: SvmMember, candidate: Candidate, fold: Fold, resources: Resources) -> None:
        choice = member.resolve_choice(candidate, fold.kernel, fold.train, 1.0)
        self._kernel = Kernel(choice.kernel, choice.gamma)
        self._resources = resources
        self._row_count = len(fold.train)
        X = member.scale_rows(fold.train.X, choice, fold.kernel)
        self._trainer = member.make_trainer(X, fold.train, resources, SEARCH_TOL)
        self._validation_X = member.scale_rows(fold.validation.X, choice, fold.kernel)
        self._classes = member.classes
        self._model: SVM | None = None
        self.support_fraction = 1.0

    def advance(self, C: float) -> np.ndarray:
        """Return the stacking features of the validation rows at the next value `C`."""
        self._model = self._trainer.fit(self._kernel, C, self._model)
        self.support_fraction = max(1, self._model.n_support) / self._row_count
        return compute_margin_features(self._model, self._validation_X, self._classes, self._resources)


def _is_better(challenger: Evaluation, incumbent: Evaluation, min_gain: float) -> bool:
    return incumbent.loss - challenger.loss > max(min_gain * incumbent.loss, MIN_ABSOLUTE_GAIN)
