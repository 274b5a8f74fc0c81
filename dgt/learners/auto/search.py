"""The search of `auto`: learn the kernel, tune both members, and stack them on out-of-fold outputs."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dgt.data.metrics import get_metric
from dgt.data.rows import is_sparse
from dgt.data.sampling import sample_stratified
from dgt.data.splits import iterate_holdouts
from dgt.learners.auto.choice import Choice, SvmChoice
from dgt.learners.auto.decision import tune_decision
from dgt.learners.auto.folds import Fold, concatenate_validation, select_frequent_classes, take_first_folds
from dgt.learners.auto.kernel_learning import (
    BATCH_SIZE,
    KERNEL_NAMES,
    MAX_LEARNED_FEATURES,
    LearnedKernel,
    average_kernels,
    learn_kernel,
)
from dgt.learners.auto.least_squares_member import LeastSquaresMember, compute_squared_error, select_ridge
from dgt.learners.auto.rows import FOLD_COUNT, Sample, TrainingRows
from dgt.learners.auto.stacking import (
    MIN_RELATIVE_GAIN,
    OutOfFold,
    fit_stack,
    select_members,
)
from dgt.learners.auto.svm_member import FIRST_FIT_ROWS, Evaluation, SvmMember
from dgt.learners.settings import PAPER_C
from dgt.learners.task import Task
from dgt.models.ensemble import (
    LEAST_SQUARES,
    SVM_MEMBER,
    compute_margin_features,
    compute_regression_features,
)
from dgt.models.svm import SVM
from dgt.runtime.cancellation import DeadlineExceeded

TUNING_VALIDATION_ROWS = 1_000
STACKING_VALIDATION_ROWS = 4_000
TIME_VALIDATION_ROWS = 500  # earlier periods are added only to reach this count
FULL_SIZE_VALIDATION_ROWS = 10_000
MIN_ROWS_PER_FEATURE = 20  # with fewer, weights overfit, so each fold learns its own
MAX_LAPLACIAN_ASPECT = 20  # columns per row; wider dense data gets only the RBF kernel, a matrix product
MIN_EXPONENT_ROWS = 300  # with fewer rows, the weight exponent keeps its start value
MAX_LEFT_OUT_GROUP_SIZE = 256  # leaving out a larger group costs more than a fit for each fold
MAX_TUNING_CLASSES = 50  # the SVM's cost is quadratic in the class count
SECOND_STAGE_WORK = 4e7  # rows times support vectors
KERNEL_TIME_FRACTION, SEARCH_TIME_FRACTION = 0.15, 0.5  # of a time budget


@dataclass(frozen=True)
class Components:
    """What `auto` may use. The ablation turns each off."""

    laplacian: bool = True
    rbf: bool = True
    transform: bool = True
    weights: bool = True
    least_squares: bool = True
    svm: bool = True
    threshold: bool = True


class Search:
    """Selects a `Choice`. `get_least_squares` and `svm_start` let the final fits reuse its work."""

    def __init__(
        self,
        task: Task,
        rows: TrainingRows,
        sample: Sample,
        components: Components,
        effort: float,
        started: float,
    ) -> None:
        self._task, self._rows, self._sample, self._components = task, rows, sample, components
        self._effort, self._metric = effort, get_metric(task.settings.metric)
        budget = task.settings.time_budget or math.inf
        self._kernel_resources = task.resources.with_deadline(started + KERNEL_TIME_FRACTION * budget)
        self._resources = task.resources.with_deadline(started + SEARCH_TIME_FRACTION * budget)
        self._svm = SvmMember(task, rows)
        enabled = [name for name in KERNEL_NAMES if getattr(components, name)]
        if not is_sparse(sample.X) and sample.X.shape[1] > max(
            MAX_LEARNED_FEATURES, MAX_LAPLACIAN_ASPECT * len(sample)
        ):
            enabled = enabled[-1:]
        fixed_kernel = task.settings.kernel or ("rbf" if task.settings.gamma else None)
        self._kernel_names = [fixed_kernel] if fixed_kernel else enabled
        self.is_wide = len(sample) < MIN_ROWS_PER_FEATURE * len(rows.feature_names)
        self._kernel: LearnedKernel | None = None
        self._ridge: float | None = None
        self._regression_features: np.ndarray | None = None  # of the folds' validation rows
        self._least_squares: LeastSquaresMember | None = None
        self.svm_start: SVM | None = None

    def run(self) -> Choice:
        folds = self._make_folds()
        if not folds or (is_svm_fully_fixed(self._task) and len(self._rows.classes) > 2):
            return self._make_untuned_choice()
        if allows_feature_weights(self._task):
            folds = self._learn_kernels(folds)
        if self._kernel and self._components.least_squares and not is_svm_fixed(self._task):
            self._tune_least_squares(self._kernel, folds)
        best = self._tune_svm(folds) if self._components.svm else None
        if best is None:
            return self._make_choice(self._collect_features(folds, None), None)

        svm = self._svm.resolve_choice(best.candidate, self._kernel, self._sample, best.support_fraction)
        data = self._collect_features(best.folds, best.features)
        with suppress(DeadlineExceeded):
            if len(self._sample) < len(self._rows):
                data = self._validate_on_all_rows(svm, data)
            elif sum(len(fold.train) for fold in folds) > sum(len(fold.train) for fold in best.folds):
                best = self._svm.evaluate(best.candidate, folds, self._metric, self._resources, tunes_C=False)
                data = self._collect_features(folds, best.features)
        names = select_members(data, self._metric)
        return self._make_choice(data.select_members(*names), svm if SVM_MEMBER in names else None)

    def run_least_squares(self, kernel: LearnedKernel) -> Choice:
        """Return the choice of the least-squares member alone, under the given `kernel`."""
        self._kernel, folds = kernel, self._make_folds()
        self._tune_least_squares(kernel, folds)
        return self._make_choice(self._collect_features(folds, None), None)

    def compute_approximation_error(self, kernel: LearnedKernel) -> float:
        """Return the squared error on the sample of half the centers, at the ridge per row of all rows."""
        sample, random = self._sample, self._task.random("centers")
        member = LeastSquaresMember(
            self._rows, sample, kernel, self._effort / 2, random, self._task.resources
        )
        scores = member.make_scorer(sample)(kernel.noise * len(sample) / len(self._rows))
        return compute_squared_error(scores, sample.y, sample.sample_weights)

    def _make_folds(self) -> list[Fold]:
        sample = self._sample
        folds = [
            Fold(sample.select_rows(train), sample.select_rows(validation), None)
            for train, validation, _ in sample.list_holdouts(self._task.seed)
        ]
        if sample.times is not None:
            return take_first_folds(folds, TIME_VALIDATION_ROWS)
        return take_first_folds(folds, TUNING_VALIDATION_ROWS if self.is_wide else STACKING_VALIDATION_ROWS)

    def _learn_kernels(self, folds: list[Fold]) -> list[Fold]:
        """Learn the kernel, and return `folds` with kernels that do not overfit their validation rows."""
        self._task.resources.report_progress("learning the kernel")
        names = tuple("rbf" if name == "rbf" else "laplacian" for name in self._kernel_names)
        batch_size = int(BATCH_SIZE * math.sqrt(self._effort))

        def learn_from(sample: Sample) -> LearnedKernel:
            features, random = self._rows.column_features, self._task.random("kernel")
            resources, learns_weights = self._kernel_resources, self._components.weights
            return learn_kernel(sample, features, random, resources, names, batch_size, learns_weights)

        if not self.is_wide:
            self._kernel = learn_from(self._sample)
            return [fold._replace(kernel=self._kernel) for fold in folds]
        kernels = self._task.resources.map(lambda fold: learn_from(fold.train), folds)
        self._kernel = average_kernels(kernels)
        return [fold._replace(kernel=kernel) for fold, kernel in zip(folds, kernels, strict=True)]

    def _tune_least_squares(self, kernel: LearnedKernel, folds: list[Fold]) -> None:
        """Select the ridge by leaving out each group, or on `folds` where that would leak or be slow."""
        self._task.resources.report_progress("least squares")
        sample = self._sample
        y, weights, indices = (
            concatenate_validation(folds, name) for name in ("y", "sample_weights", "indices")
        )
        largest_group = 1 if sample.groups is None else np.unique(sample.groups, return_counts=True)[1].max()
        if self.is_wide or sample.times is not None or largest_group > MAX_LEFT_OUT_GROUP_SIZE:
            scorers = [
                self._make_least_squares(fold.kernel or kernel, fold.train).make_scorer(fold.validation)
                for fold in folds
            ]
        else:
            scorers = [partial(self.get_least_squares(kernel).compute_left_out_scores, indices=indices)]

        def compute_scores(ridge: float) -> np.ndarray:
            return np.concatenate([compute_fold_scores(ridge) for compute_fold_scores in scorers])

        self._ridge, scores = select_ridge(compute_scores, kernel.noise, y, weights, self._metric)
        self._regression_features = compute_regression_features(scores)

    def get_least_squares(self, kernel: LearnedKernel) -> LeastSquaresMember:
        """Return the least-squares member of the sample, which the first call builds with `kernel`."""
        self._least_squares = self._least_squares or self._make_least_squares(kernel, self._sample)
        return self._least_squares

    def _make_least_squares(self, kernel: LearnedKernel, sample: Sample) -> LeastSquaresMember:
        random, resources = self._task.random("centers"), self._task.resources
        return LeastSquaresMember(self._rows, sample, kernel, self._effort, random, resources)

    def _tune_svm(self, folds: list[Fold]) -> Evaluation | None:
        """Return the best SVM, or None if it adds nothing to the least-squares member or time ran out."""
        self._task.resources.report_progress("tuning the SVM")
        svm, metric, resources = self._svm, self._metric, self._resources
        subset_folds = select_frequent_classes(folds, MAX_TUNING_CLASSES)
        omits_classes, folds = subset_folds is not folds, take_first_folds(folds, TUNING_VALIDATION_ROWS)
        first_folds = self._shrink_folds(
            take_first_folds(subset_folds, TUNING_VALIDATION_ROWS), FIRST_FIT_ROWS
        )
        evaluations: list[Evaluation] = []
        with suppress(DeadlineExceeded):
            for candidate in svm.list_start_candidates(self._kernel_names):
                is_required = not evaluations and self._ridge is None
                candidate_resources = self._task.resources if is_required else resources
                evaluations.append(svm.evaluate(candidate, first_folds, metric, candidate_resources))
        if not evaluations:
            return None
        best = min(evaluations, key=lambda evaluation: evaluation.loss)
        gamma_coordinates = [] if self._task.settings.gamma else ["gamma_factor"]
        has_weights = self._kernel is not None and self._components.weights
        tunes_exponent = has_weights and len(self._sample) >= MIN_EXPONENT_ROWS
        for coordinate in ["weight_exponent"] * tunes_exponent + gamma_coordinates:
            best = svm.tune(best, coordinate, metric, resources)

        size = min(len(folds[0].train), int(math.sqrt(SECOND_STAGE_WORK / best.support_fraction)))
        if omits_classes:
            try:
                own_resources = self._task.resources if self._ridge is None else resources
                folds = self._shrink_folds(folds, size)
                best = svm.evaluate(best.candidate, folds, metric, own_resources, tunes_C=False)
            except DeadlineExceeded:
                return None
        elif size > 1.5 * FIRST_FIT_ROWS:
            with suppress(DeadlineExceeded):
                best = svm.evaluate(
                    best.candidate, self._shrink_folds(folds, size), metric, resources, tunes_C=False
                )
                if self._is_svm_useful(best):
                    best = svm.evaluate(best.candidate, best.folds, metric, resources)
                    for coordinate in gamma_coordinates:
                        best = svm.tune(best, coordinate, metric, resources)
        return best if self._is_svm_useful(best) else None

    def _is_svm_useful(self, evaluation: Evaluation) -> bool:
        """Apply a lenient test, because the SVM has been trained on fewer rows than the other member."""
        data = self._collect_features(evaluation.folds, evaluation.features)
        return SVM_MEMBER in select_members(data, self._metric, MIN_RELATIVE_GAIN / 2)

    def _shrink_folds(self, folds: list[Fold], size: int) -> list[Fold]:
        return [fold._replace(train=fold.train.draw_rows(size, self._task.random("race"))) for fold in folds]

    def _collect_features(self, folds: list[Fold], svm_features: np.ndarray | None) -> OutOfFold:
        """Return the members' features of the validation rows of `folds`, a prefix of the search's folds."""
        y, weights = (concatenate_validation(folds, name) for name in ("y", "sample_weights"))
        features = {LEAST_SQUARES: self._regression_features, SVM_MEMBER: svm_features}
        present = {name: values[:, : len(y)] for name, values in features.items() if values is not None}
        return OutOfFold(present, y, weights)

    def _validate_on_all_rows(self, svm: SvmChoice, sample_data: OutOfFold) -> OutOfFold:
        """Return the features of members that are trained on all rows outside one fold.

        The members gain differently from more rows, so the stack of the sample would weight them wrongly.
        """
        rows, task, resources = self._rows, self._task, self._resources
        holdouts = iterate_holdouts(rows.y, FOLD_COUNT, task.seed, rows.groups, rows.times)
        holdout = next((each for each in holdouts if np.ptp(rows.y[each.validation_indices])), None)
        if holdout is None:
            return sample_data
        indices = holdout.validation_indices
        indices = indices[
            sample_stratified(rows.y[indices], FULL_SIZE_VALIDATION_ROWS, task.random("validation"))
        ]
        validation, features = rows.read_sample(indices), {}
        if self._kernel and self._ridge and LEAST_SQUARES in select_members(sample_data, self._metric):
            model, _ = self.get_least_squares(self._kernel).fit(self._ridge, holdout.train_indices, resources)
            scores = replace(model, transform=None).compute_scores(validation.X, resources)
            features[LEAST_SQUARES] = compute_regression_features(scores)
        train = self._svm.draw_final_rows(svm)
        train = train.select_rows(np.flatnonzero(np.isin(train.indices, holdout.train_indices, kind="table")))
        self.svm_start = self._svm.fit(svm, self._kernel, train, resources)
        X = self._svm.scale_rows(validation.X, svm, self._kernel)
        features[SVM_MEMBER] = compute_margin_features(
            replace(self.svm_start, transform=None), X, rows.classes, resources
        )
        return OutOfFold(features, validation.y, validation.sample_weights)

    def _make_untuned_choice(self) -> Choice:
        """Return one SVM with the default stack, for which no rows are held out."""
        candidate = self._svm.list_start_candidates(self._kernel_names)[-1]
        candidate = candidate if isinstance(self._task.settings.C, float) else replace(candidate, C=PAPER_C)
        features = {SVM_MEMBER: np.empty((1, 0, len(self._rows.classes)))}
        svm = self._svm.resolve_choice(candidate, None, self._sample, 1.0)
        return self._make_choice(
            OutOfFold(features, self._sample.y[:0], self._sample.sample_weights[:0]), svm
        )

    def _make_choice(self, data: OutOfFold, svm: SvmChoice | None) -> Choice:
        stack = fit_stack(data, mixes_classes=True)
        decision = tune_decision(stack, data, self._rows, self._metric, self._components.threshold)
        ridge = self._ridge if LEAST_SQUARES in data.features else None
        return Choice(self._effort, self._kernel, ridge, svm, stack, decision)


def is_svm_fixed(task: Task) -> bool:
    """Return whether the settings fix the kernel, gamma or C, which asks for one exact SVM."""
    settings = task.settings
    return bool(settings.kernel or settings.gamma) or isinstance(settings.C, float)


def is_svm_fully_fixed(task: Task) -> bool:
    return bool(task.settings.gamma) and isinstance(task.settings.C, float)


def allows_feature_weights(task: Task) -> bool:
    """Return False for a fixed gamma or probability vectors, which are meant for the features as they are."""
    return not task.settings.gamma and task.settings.kernel != "sentropic"
