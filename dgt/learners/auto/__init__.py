"""`auto`: a kernel learned by marginal likelihood, and a stack of a least-squares SVM and an exact SVM.

docs/auto.md describes the method. `search` selects a `Choice`; this module trains its members on all rows.
"""

import math
import time
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from dgt.kernels.gradient import DifferentiableKernelMatrix
from dgt.kernels.weighted import WeightedKernel
from dgt.learners.auto.choice import Choice
from dgt.learners.auto.kernel_learning import KERNEL_NAMES, START_NOISE, LearnedKernel
from dgt.learners.auto.least_squares_member import LeastSquaresMember
from dgt.learners.auto.rows import SAMPLE_SIZE, TrainingRows
from dgt.learners.auto.search import Components, Search, allows_feature_weights, is_svm_fixed
from dgt.learners.auto.simplification import simplify_kernel
from dgt.learners.auto.svm_member import SvmMember
from dgt.learners.fitting import EncodedModel
from dgt.learners.task import Task
from dgt.models.base import Model
from dgt.models.calibrated import CalibratedModel
from dgt.models.ensemble import LEAST_SQUARES, SVM_MEMBER, Ensemble
from dgt.models.pairs import ClassPairs
from dgt.models.transform import FeatureTransform
from dgt.runtime.threads import serial_blas
from dgt.solvers.trainer import warm_up

EFFORTS = (1.0, 0.5, 0.25, 0.125)
FULL_EFFORT_BYTES = 700 * 2**20  # the least-squares problem's peak, which scales as the effort squared
FULL_EFFORT_PROBES = 250  # its time in units of the probe, which scales as the effort to the power of 2.5
LEAST_SQUARES_TIME_FRACTION = 0.3  # of a time budget
MIN_SIMPLIFIED_ROWS = 500_000
SINGLE_TERM_EFFORT = 1.5  # spends the time that a dropped kernel term saves on more centers
ALL_COMPONENTS = Components()


def fit_auto(task: Task, components: Components = ALL_COMPONENTS) -> EncodedModel:
    """Return the model that `task.selected.choice` describes, or else the one that a search selects."""
    if task.settings.time_budget:
        warm_up_auto(task.settings.engine or "native")
    started = time.monotonic()
    rows = TrainingRows(task, components.transform and allows_feature_weights(task))
    choice = Choice.from_json(task.selected.choice, rows.feature_names, rows.classes)
    with serial_blas:

        def make_search(effort: float) -> Search:
            size = min(int(effort * SAMPLE_SIZE), rows.max_resident_count)
            return Search(
                task, rows, rows.draw_sample(size, task.random("sample")), components, effort, started
            )

        search = make_search(choice.effort if choice else _select_effort(task, rows))
        if choice is None:
            with task.stage("search"):
                choice = search.run()
                has_many_rows = len(rows) >= MIN_SIMPLIFIED_ROWS and not task.settings.time_budget
                if has_many_rows and choice.kernel and not choice.svm and not search.is_wide:
                    kernel = simplify_kernel(choice.kernel, search.compute_approximation_error)
                    can_grow = task.resources.memory.total >= SINGLE_TERM_EFFORT**2 * FULL_EFFORT_BYTES
                    search = make_search(
                        SINGLE_TERM_EFFORT if can_grow and len(kernel.kernels) == 1 else choice.effort
                    )
                    choice = search.run_least_squares(kernel)
        deadline = started + (task.settings.time_budget or math.inf)
        members: dict[str, Model] = {}
        row_counts = []
        if choice.kernel and choice.ridge:
            own_deadline = (time.monotonic() + deadline) / 2 if choice.svm else deadline
            members[LEAST_SQUARES], row_count = search.get_least_squares(choice.kernel).fit(
                choice.ridge, np.arange(len(rows)), task.resources.with_deadline(own_deadline)
            )
            row_counts.append(row_count)
        svm_start = search.svm_start
        del search  # frees the least-squares matrices for the SVM's kernel cache
        if choice.svm:
            members[SVM_MEMBER], row_count = SvmMember(task, rows).fit_final(
                choice.svm, choice.kernel, svm_start, deadline
            )
            row_counts.append(row_count)
    task.details["choice"] = choice.to_json(rows.feature_names, rows.classes)
    model = _combine_members(members, choice, rows.classes, is_svm_fixed(task))
    return EncodedModel(model, rows.encoder, max(row_counts))


@cache
def warm_up_auto(engine: str) -> None:
    """Import and compile all that `fit_auto` uses, so that no clock counts it."""
    warm_up(engine)
    FeatureTransform.make_identity(2)(np.eye(2))
    for X in (np.eye(2), csr_array(np.eye(2, 2000))):
        matrix = DifferentiableKernelMatrix(WeightedKernel("rbf", 1.0, np.ones(X.shape[1])), X)
        matrix.compute_gradient(np.eye(2, dtype=np.float32))


def _select_effort(task: Task, rows: TrainingRows) -> float:
    """Return the highest of EFFORTS at which the least-squares problem fits the memory and time budgets."""
    max_effort = math.sqrt(task.resources.memory.total / FULL_EFFORT_BYTES)
    if task.settings.time_budget and not is_svm_fixed(task):
        # The probe is the least-squares problem at the lowest effort.
        started, random = time.monotonic(), task.random("probe")
        sample = rows.draw_sample(int(EFFORTS[-1] * SAMPLE_SIZE), random)
        weights = np.full(len(rows.feature_names), 1 / len(rows.feature_names))
        kernel = LearnedKernel(
            tuple(WeightedKernel(name, 1.0, weights) for name in KERNEL_NAMES), START_NOISE
        )
        LeastSquaresMember(rows, sample, kernel, EFFORTS[-1], random, task.resources)
        full_seconds = FULL_EFFORT_PROBES * (time.monotonic() - started)
        max_effort = min(
            max_effort, (LEAST_SQUARES_TIME_FRACTION * task.settings.time_budget / full_seconds) ** 0.4
        )
    return next((effort for effort in EFFORTS if effort <= max_effort), EFFORTS[-1])


def _combine_members(members: dict[str, Model], choice: Choice, classes: np.ndarray, is_fixed: bool) -> Model:
    """Return the stack of `members`. A single SVM stays one, which predicts fastest and can be exported."""
    (slopes, class_coefficients), (threshold, offsets) = choice.stack, choice.decision
    if is_fixed and threshold is None:
        return members[SVM_MEMBER]
    if LEAST_SQUARES in members or offsets.any() or len(members[SVM_MEMBER].classes) < len(classes):
        return Ensemble(classes, members, slopes, class_coefficients, offsets, threshold)
    pairs, intercepts = ClassPairs(len(classes)), class_coefficients[0]
    sigmoids = np.column_stack(
        [np.full(len(pairs), slopes[0]), intercepts[pairs.first] - intercepts[pairs.second]]
    )
    model = CalibratedModel.from_sigmoids(members[SVM_MEMBER], sigmoids)
    return model if threshold is None else model.with_threshold(threshold)
