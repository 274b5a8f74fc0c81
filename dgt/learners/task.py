"""The argument of a learner: training and validation rows, settings, and the protocol's search and timing."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dgt.data.dataset import Dataset
from dgt.data.encoder import Encoder
from dgt.data.rows import Rows, has_distinct_rows, stack_rows
from dgt.data.sampling import make_generator, sample_stratified
from dgt.kernels.definitions import Kernel
from dgt.learners.search import ValidationSplit, compute_pooled_kappas, make_inner_splits
from dgt.learners.settings import PAPER_C, Settings
from dgt.learners.training_data import TrainingData, combine_weights
from dgt.models.path import RegularizationPath
from dgt.models.svm import SVM
from dgt.runtime.batching import BatchedExecutor
from dgt.runtime.errors import DgtError
from dgt.runtime.executors import Executor, ThreadExecutor
from dgt.runtime.resources import Resources
from dgt.runtime.timing import Stopwatch
from dgt.solvers.trainer import Trainer


@dataclass(frozen=True)
class Hyperparameters:
    """What a fit selected, so that a refit on other rows does not search again."""

    gamma: float | None = None
    C: float | None = None
    choice: dict[str, Any] | None = None  # auto's details["choice"]
    is_large: bool | None = None  # whether the fit treated its data set as large


class Task:
    """One training job. `train` and `validation` are ascending row indices of `dataset`, which is not kept.

    Without `train`, every row is a training row. Without `validation`, searches hold out training rows.
    `is_timed` requests the runs without a warm start that T1 and T2 measure.

    The rows are immutable. `encode_training_rows` returns a value with its own encoder; `training`, the form
    that the manual documents, also makes that value the default of the other methods.
    """

    def __init__(
        self,
        dataset: Dataset,
        train: np.ndarray | None = None,
        validation: np.ndarray | None = None,
        *,
        settings: Settings | None = None,
        seed: int = 0,
        fold: int = 0,
        resources: Resources | None = None,
        executor: Executor | None = None,
        selected: Hyperparameters | None = None,
        is_timed: bool = False,
        allow_sparse: bool = False,
    ) -> None:
        self.settings = settings or Settings()
        self.seed = seed
        self.resources = resources or Resources()
        self._executor: Executor = executor or ThreadExecutor()
        self.selected = selected or Hyperparameters()
        self.is_timed = is_timed
        self.allow_sparse = allow_sparse
        self.classes = list(dataset.classes)
        self.details: dict[str, Any] = {}
        self.search_results: dict[str, float] = {}  # gamma and C, where a search selected them
        self.stopwatch = Stopwatch()
        self._fold = fold
        self._data: TrainingData | None = None
        with self.stage("prepare"):
            self.train_set = dataset if train is None else dataset.select_subset(train)
        self._validation_set = None if validation is None else dataset.select_subset(validation)

    @property
    def N(self) -> int:
        return self.train_set.row_count

    @property
    def L(self) -> int:
        """The number of rows that a sampling method trains on (eq. 14)."""
        settings = self.settings
        return min(self.N, settings.L or min(settings.L_max, int(settings.L_share * self.N)))

    @property
    def is_large(self) -> bool:
        """Whether N exceeds `small_rows`. A refit keeps the first fit's value, and so its sampling rule."""
        is_large = self.selected.is_large
        return self.settings.small_rows < self.N if is_large is None else is_large

    @property
    def kernel(self) -> str:
        return self.settings.kernel or "rbf"

    @property
    def executor(self) -> Executor:
        """The executor of chunks, which runs at most `max_chunks` concurrently."""
        limit = self.settings.max_chunks
        return BatchedExecutor(self._executor, limit) if limit else self._executor

    @property
    def has_validation(self) -> bool:
        return self._validation_set is not None

    @property
    def Cs(self) -> tuple[float, ...]:
        """The candidate values of C."""
        C = self.settings.C
        if C is None or isinstance(C, str):
            C = self.selected.C or C or (PAPER_C if self.is_large else "grid")
        return self.settings.C_grid if isinstance(C, str) else (C,)

    @property
    def data(self) -> TrainingData:
        """The rows of the latest call of `training`."""
        if self._data is None:
            raise DgtError("a method must call task.training() before it uses rows or returns a model")
        return self._data

    @property
    def weights(self) -> np.ndarray | None:
        return self.data.weights

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Time a block under `name`. "gamma" is T1; every stage but "search" counts towards T2."""
        self.resources.check_cancelled()
        self.resources.report_progress(name)
        return self.stopwatch.stage(name)

    def random(self, purpose: str) -> np.random.Generator:
        """Return a generator that depends only on the seed, the fold and `purpose`."""
        return make_generator(self.seed, self._fold, purpose)

    def encode_training_rows(self, size: int | None = None, marks_missing: bool = False) -> TrainingData:
        """Return all N rows, or a stratified sample of `size`, encoded by an encoder fitted to those rows."""
        dataset = self.train_set
        with self.stage("sample"):
            rows = self._sample_rows(dataset.y, size or self.N, "training")
            y = dataset.y[rows].astype(np.intp)
            if y.min() == y.max():
                raise DgtError(f"the training rows hold only one class, {self.classes[y[0]]!r}")
            table = dataset.select_rows(rows)
        with self.stage("prepare"):
            needs_simplex = self.kernel == "sentropic"
            scale = "simplex" if needs_simplex and self.settings.scale == "standard" else self.settings.scale
            encoder = Encoder.fit(table, scale, self.allow_sparse and not needs_simplex, marks_missing)
            X = encoder.transform(table)
            if not has_distinct_rows(X):
                raise DgtError(f"every feature is constant in the {len(y):,} training rows")
            sample_weights, groups, times = (
                None if values is None else values[rows]
                for values in (dataset.weights, dataset.groups, dataset.times)
            )
            weights = combine_weights(y, sample_weights, self.settings.class_weight, self.classes)
        return TrainingData(X, y, encoder, weights, sample_weights, groups, times, rows)

    def training(self, size: int | None = None, *, marks_missing: bool = False) -> tuple[Rows, np.ndarray]:
        """Return X and y of `encode_training_rows(size, marks_missing)`, which becomes `data`."""
        self._data = self.encode_training_rows(size, marks_missing)
        return self._data.X, self._data.y

    def subsample(self, size: int) -> tuple[Rows, np.ndarray]:
        """Return X and y of a stratified sample of `size` rows of `data`: the paper's U of the L rows."""
        with self.stage("sample"):
            rows = self._sample_rows(self.data.y, size, "subsample")
            return self.data.X[rows], self.data.y[rows]

    def validation(self, size: int | None = None) -> tuple[Rows, np.ndarray]:
        """Return encoded X and y of the validation fold, or of a stratified sample of at most `size` rows."""
        split = self._make_fold_split(self.data, size)
        return split.X_held, split.y_held

    def trials(self, pooled: bool = False, data: TrainingData | None = None) -> list[ValidationSplit]:
        """Return the splits that a search evaluates: the validation fold, or else splits of `data`.

        `pooled` cross-validates over both together, which selects better on few rows.
        """
        data = data or self.data
        if not self.has_validation:
            return make_inner_splits(data, self.seed)
        split = self._make_fold_split(data, self.settings.search_rows)
        if not pooled or data.groups is not None or data.weights is not None:
            return [split]
        X, y = stack_rows([split.X, split.X_held]), np.concatenate([split.y, split.y_held])
        return make_inner_splits(TrainingData(X, y, data.encoder), self.seed, fold_count=3)

    def compute_kappa_map(self, gammas: Sequence[float], Cs: Sequence[float]) -> np.ndarray | None:
        """Return the validation kappa of each gamma (rows) and C (columns), or None if there is no split."""
        resources = self.resources.split_threads(len(gammas))
        code_type = np.min_scalar_type(len(self.classes))

        def predict_split(split: ValidationSplit) -> np.ndarray:
            def predict_path(path: RegularizationPath) -> np.ndarray:
                return path.predict(split.X_held, resources).astype(code_type)

            trainer = self._make_trainer(split)
            if len(gammas) == 1:
                return predict_path(trainer.fit_path(Kernel(self.kernel, gammas[0]), list(Cs)))[np.newaxis]
            return np.array(trainer.fit_grid(self.kernel, list(gammas), list(Cs), predict_path))

        splits = self.trials()
        return compute_pooled_kappas(splits, predict_split) if splits else None

    def search_C(self, predict: Callable[[ValidationSplit], np.ndarray]) -> float:
        """Return the best of `Cs`. `predict` returns a split's validation predictions at each of them."""
        if len(self.Cs) == 1:
            return self._select_C(None)
        with self.stage("search"):
            splits = self.trials()
            return self._select_C(compute_pooled_kappas(splits, predict) if splits else None)

    def train(self, gamma: float, C: float | None = None) -> SVM:
        """Return an SVM of `data`, trained without a warm start, after a search for C unless C is fixed."""
        if C is None and len(self.Cs) > 1:
            with self.stage("search"):
                kappas = self.compute_kappa_map([gamma], self.Cs)
                C = self._select_C(None if kappas is None else kappas[0])
        with self.stage("train"):
            return self._make_trainer(self.data).fit(Kernel(self.kernel, float(gamma)), C or self.Cs[0])

    def _select_C(self, kappas: np.ndarray | None) -> float:
        """Return the value of `Cs` with the highest of `kappas`, or without them the nearest to 100."""
        nearest = np.argmin(np.abs(np.log(np.divide(self.Cs, PAPER_C))))
        self.search_results["C"] = self.Cs[nearest if kappas is None else np.argmax(kappas)]
        return self.search_results["C"]

    def _make_trainer(self, rows: TrainingData | ValidationSplit) -> Trainer:
        engine = self.settings.engine or "libsvm"
        return Trainer(engine, rows.X, rows.y, self.resources, weights=rows.weights, tol=self.settings.tol)

    def _make_fold_split(self, data: TrainingData, size: int | None) -> ValidationSplit:
        dataset = self._validation_set
        if dataset is None:
            raise DgtError("this task has no validation fold (see task.has_validation); use task.trials()")
        rows = sample_stratified(dataset.y, size or dataset.row_count, self.random("validation"))
        X_held = data.encoder.transform(dataset.select_rows(rows))
        weights_held = None if dataset.weights is None else dataset.weights[rows]
        y_held = dataset.y[rows].astype(np.intp)
        return ValidationSplit(data.X, data.y, data.weights, X_held, y_held, weights_held)

    def _sample_rows(self, y: np.ndarray, size: int, purpose: str) -> np.ndarray:
        # The closed form needs pairs of one class, so a sample has at least two rows for each class.
        return sample_stratified(y, max(size, 2 * len(self.classes)), self.random(purpose))
