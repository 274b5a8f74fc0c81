"""The training rows as `auto` sees them: an in-memory sample to search on, and all rows on demand."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dgt.data.encoder import estimate_row_width
from dgt.data.rows import Rows, count_values_per_row, has_distinct_rows, stack_rows
from dgt.data.sampling import sample_stratified
from dgt.data.splits import Holdout, iterate_holdouts
from dgt.learners.auto.features import fit_feature_transform, list_feature_names, map_columns_to_features
from dgt.learners.task import Task
from dgt.learners.training_data import combine_weights

MAX_ENCODER_ROWS = 100_000
MIN_ENCODER_ROWS = 2_000
ENCODED_COPY_COUNT = 4  # of the encoded rows, at the peak of a fit
FOLD_COUNT = 4
SAMPLE_SIZE = 16_384


@dataclass(frozen=True, eq=False)
class Sample:
    """Transformed rows. `y` holds indices into `TrainingRows.classes`."""

    indices: np.ndarray  # among all training rows
    X: Rows
    y: np.ndarray
    weights: np.ndarray  # sample weights times class weights
    sample_weights: np.ndarray
    groups: np.ndarray | None
    times: np.ndarray | None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_trainable(self) -> bool:
        """Whether the rows have several classes and values, and repeat a class as the closed form needs."""
        return 1 < np.bincount(self.y).max(initial=0) < len(self) and has_distinct_rows(self.X)

    def select_rows(self, rows: np.ndarray) -> "Sample":
        arrays = {name: values[rows] for name, values in vars(self).items() if values is not None}
        return replace(self, **arrays)

    def draw_rows(self, size: int, random: np.random.Generator) -> "Sample":
        """Return a stratified sample of `size` rows, or all rows if there are no more."""
        return self if size >= len(self) else self.select_rows(sample_stratified(self.y, size, random))

    def list_holdouts(self, seed: int) -> list[Holdout]:
        """Return the folds whose training rows are trainable."""
        holdouts = iterate_holdouts(self.y, FOLD_COUNT, seed, self.groups, self.times)
        return [holdout for holdout in holdouts if self.select_rows(holdout.train_indices).is_trainable]


class TrainingRows:
    """All rows that `auto` may train on, with the encoder and the transform that a sample of them gave."""

    def __init__(self, task: Task, transforms_features: bool) -> None:
        settings, dataset, memory = task.settings, task.train_set, task.resources.memory.total
        width = estimate_row_width(dataset.table, settings.scale)
        cache_size = min(MAX_ENCODER_ROWS, memory // (64 * ENCODED_COPY_COUNT * max(1, width)))
        rescales = transforms_features and settings.scale == "standard"
        task.training(settings.L or max(MIN_ENCODER_ROWS, cache_size), marks_missing=rescales)
        data = task.data
        self._cached_indices = np.asarray(data.row_indices)
        if settings.L:
            dataset = dataset.select_subset(self._cached_indices)
            self._cached_indices = np.arange(len(data.y))
        self._dataset = dataset
        with task.stage("prepare"):
            self.encoder = data.encoder
            self.transform = fit_feature_transform(data.X, data.encoder) if rescales else None
            self._cached_X = self.transform(data.X) if self.transform else data.X
            if not has_distinct_rows(self._cached_X):  # what varies is rarer than the quantiles resolve
                self.transform, self._cached_X = None, data.X
        self.feature_names = list_feature_names(self.encoder)
        self.column_features = map_columns_to_features(self.encoder)
        self.max_resident_count = max(
            len(data.y), memory // (8 * ENCODED_COPY_COUNT * count_values_per_row(data.X))
        )

        self.classes = np.flatnonzero(np.bincount(dataset.y))
        self.y = self.classes.searchsorted(np.arange(self.classes[-1] + 1)).astype(np.int16)[dataset.y]
        self.groups, self.times = dataset.groups, dataset.times
        ones = np.broadcast_to(1.0, self.y.shape)
        weights = combine_weights(dataset.y, dataset.weights, settings.class_weight, task.classes)
        self.weights = ones if weights is None else weights
        self.sample_weights = ones if dataset.weights is None else dataset.weights
        self.class_weights: np.ndarray | None = None
        if settings.class_weight is not None:
            self.class_weights = np.bincount(self.y, self.weights) / np.bincount(self.y, self.sample_weights)

    def __len__(self) -> int:
        return len(self.y)

    def draw_sample(self, size: int, random: np.random.Generator) -> Sample:
        """Return a stratified sample of `size` rows, from the cached rows if there are enough."""
        indices = self._cached_indices if size <= len(self._cached_indices) else np.arange(len(self))
        return self.read_sample(indices[sample_stratified(self.y[indices], size, random)])

    def read_sample(self, indices: np.ndarray) -> Sample:
        """Return the rows at the ascending `indices`."""
        positions = self._cached_indices.searchsorted(indices).clip(max=len(self._cached_indices) - 1)
        if np.array_equal(self._cached_indices[positions], indices):
            return self._make_sample(indices, self._cached_X[positions])
        return self._make_sample(indices, stack_rows([block.X for block in self.iterate_samples(indices)]))

    def iterate_samples(self, indices: np.ndarray) -> Iterator[Sample]:
        """Yield the rows at the ascending `indices` in blocks of bounded size."""
        if len(self._cached_indices) == len(self):
            yield self.read_sample(indices)
            return
        start = 0
        for table in self._dataset.iterate_blocks(indices):
            for X in self.encoder.transform_blocks(table):
                block_indices, start = indices[start : start + X.shape[0]], start + X.shape[0]
                yield self._make_sample(block_indices, self.transform(X) if self.transform else X)

    def _make_sample(self, indices: np.ndarray, X: Rows) -> Sample:
        groups, times = (None if values is None else values[indices] for values in (self.groups, self.times))
        y = self.y[indices].astype(np.intp)
        return Sample(indices, X, y, self.weights[indices], self.sample_weights[indices], groups, times)
