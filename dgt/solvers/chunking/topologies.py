"""The order in which chunks are trained: in sequence or in a tree, then a final chunk with feedback.

See the package for the problem and the notation.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, vstack

from dgt.data.rows import Rows
from dgt.data.sampling import make_generator
from dgt.models.svm import SVM
from dgt.runtime.executors import Executor, ThreadExecutor
from dgt.runtime.resources import Resources
from dgt.solvers.chunking.chunk import (
    Chunk,
    ChunkingConfig,
    assign_row_sets,
    make_trace_entry,
    process_chunk,
    train_chunk,
)
from dgt.solvers.chunking.duals import extract_alphas
from dgt.solvers.chunking.feedback import Shards
from dgt.solvers.chunking.reduction import reduce_support
from dgt.solvers.trainer import validate_training_rows

MAX_PASSED_FRACTION = 0.95  # a level that passes more of its rows is the last before the final chunk
INITIAL_CHUNK_SIZE = 2000
INITIAL_ROWS_PER_CLASS = 150
_BYTES_PER_KERNEL_VALUE = 16  # in LibSVM, which needs more than the native engine


class Pool(NamedTuple):
    """The indices of training rows that await a chunk, with their latest alphas."""

    rows: np.ndarray
    alphas: csr_matrix

    def select_rows(self, indices: np.ndarray) -> "Pool":
        return Pool(self.rows[indices], self.alphas[indices])


def _concatenate_pools(*pools: Pool) -> Pool:
    return Pool(np.concatenate([pool.rows for pool in pools]), vstack([pool.alphas for pool in pools], "csr"))


@dataclass
class ChunkedTrainer:
    """One chunked training run. `trace` has an entry per chunk, in the same order on every executor."""

    X: Rows
    y: np.ndarray
    config: ChunkingConfig
    weights: np.ndarray | None = None
    resources: Resources = field(default_factory=Resources)
    trace: list[dict[str, int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.y = np.asarray(self.y, np.intp)
        self._rows = np.flatnonzero(validate_training_rows(self.X, self.y, self.weights).weights)
        self._class_count = int(self.y.max()) + 1

    def train_sequence(self) -> SVM:
        """Return the model from chunks that each add new rows to those passed by the previous chunk."""
        pending_rows = self._rows[self._shuffle_rows(self._rows, level=1)]
        passed = self._create_pool(pending_rows[:0])
        for level in count(1):
            # By default the new rows are twice the passed rows, so that retraining those does not dominate.
            default_size = max(self._get_initial_size(), min(2 * len(passed.rows), self._get_max_size()))
            size = self.config.chunk_size or default_size
            if len(pending_rows) < 2 * size:
                break
            pool = _concatenate_pools(passed, self._create_pool(pending_rows[:size]))
            pending_rows = pending_rows[size:]
            passed = self._train_level(Shards([pool.rows], [self._make_chunk(pool, level)], ThreadExecutor()))
        all_shards = self._split_pool(
            self._create_pool(self._rows), self._get_initial_size(), 1, ThreadExecutor()
        )
        return self._train_final_chunk(
            _concatenate_pools(passed, self._create_pool(pending_rows)), level, all_shards
        )

    def train_tree(self, executor: Executor | None = None) -> SVM:
        """Return the model from levels of chunks that `executor` trains concurrently."""
        pool, level, all_shards = self._create_pool(self._rows), 1, None
        size = self.config.chunk_size or self._get_initial_size()
        while len(pool.rows) >= 2 * size:
            previous_count = len(pool.rows)
            shards = self._split_pool(pool, size, level, executor or ThreadExecutor())
            all_shards = all_shards or shards
            pool, level = self._train_level(shards), level + 1
            if len(pool.rows) > MAX_PASSED_FRACTION * previous_count:
                break
            size = self.config.chunk_size or min(2 * size, self._get_max_size())
        return self._train_final_chunk(pool, level, all_shards)

    def _get_max_size(self) -> int:
        """Return the largest chunk size whose kernel matrix fits the memory budget."""
        return math.isqrt(self.resources.memory.for_kernels // _BYTES_PER_KERNEL_VALUE)

    def _get_initial_size(self) -> int:
        return min(max(INITIAL_CHUNK_SIZE, INITIAL_ROWS_PER_CLASS * self._class_count), self._get_max_size())

    def _shuffle_rows(self, rows: np.ndarray, level: int) -> np.ndarray:
        """Return a stratified random permutation of the indices of `rows` that starts with every class."""
        order = make_generator(self.config.seed, "shuffle", level).permutation(len(rows))
        order = order[np.argsort(self.y[rows[order]], kind="stable")]
        quantiles = np.concatenate([np.arange(size) / max(size, 1) for size in np.bincount(self.y[rows])])
        return order[np.argsort(quantiles, kind="stable")]

    def _create_pool(self, rows: np.ndarray) -> Pool:
        return Pool(rows, csr_matrix((len(rows), self._class_count)))

    def _make_chunk(self, pool: Pool, level: int, number: int = 0) -> Chunk:
        weights = None if self.weights is None else self.weights[pool.rows]
        return Chunk(self.X[pool.rows], self.y[pool.rows], weights, pool.alphas, level, number)

    def _split_pool(self, pool: Pool, size: int, level: int, executor: Executor) -> Shards:
        subsets = np.split(self._shuffle_rows(pool.rows, level), np.arange(1, len(pool.rows) // size) * size)
        chunks = [
            self._make_chunk(pool.select_rows(subset), level, number) for number, subset in enumerate(subsets)
        ]
        return Shards([pool.rows[subset] for subset in subsets], executor.upload_items(chunks), executor)

    def _train_level(self, shards: Shards) -> Pool:
        results = shards.executor.map(process_chunk, self.config, shards.chunks, self.resources)
        self.trace += [result.trace_entry for result in results]
        pairs = zip(shards.rows, results, strict=True)
        return _concatenate_pools(*(Pool(rows[result.indices], result.alphas) for rows, result in pairs))

    def _train_final_chunk(self, pool: Pool, level: int, all_shards: Shards | None) -> SVM:
        """Return the model of `pool`, retrained with the KKT violators in `all_shards` while there are any.

        No row is dropped after the first round, so the loop terminates.
        """
        config, resources = self.config, self.resources
        for round_index in count():
            pool = pool.select_rows(np.argsort(pool.rows))
            chunk = self._make_chunk(pool, level + round_index)
            model = train_chunk(config, chunk, resources)
            kept = Pool(pool.rows, extract_alphas(model, *pool.alphas.shape))
            kept = kept if round_index else kept.select_rows(model.rows)
            if not all_shards or config.max_violator_fraction is None or len(pool.rows) == len(self._rows):
                break
            max_count = max(len(kept.rows), self._get_initial_size())
            feedback_rows = all_shards.select_feedback_rows(model, kept.rows, config, max_count, resources)
            if not len(feedback_rows):
                break
            entry = make_trace_entry(
                chunk, assign_row_sets(config, chunk, model, model, resources), len(kept.rows)
            )
            self.trace.append(entry | {"fed_back": len(feedback_rows)})
            pool = _concatenate_pools(kept, self._create_pool(feedback_rows))
        reduced_model = reduce_support(model, config.alpha_cutoff, chunk.weights, resources)
        self.trace.append(
            make_trace_entry(chunk, assign_row_sets(config, chunk, model, reduced_model, resources), 0)
        )
        return replace(reduced_model, rows=pool.rows[reduced_model.rows])
