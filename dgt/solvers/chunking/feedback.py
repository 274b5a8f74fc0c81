"""The search for dropped rows that violate the final model's KKT conditions, with a margin below 1 - tol."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dgt.models.svm import SVM
from dgt.runtime.executors import Executor
from dgt.runtime.resources import Resources
from dgt.solvers.chunking.chunk import Chunk, ChunkingConfig
from dgt.solvers.chunking.duals import compute_margins, split_into_batches

_MIN_SAMPLE_COUNT = 50  # a sampled count of this size has a relative standard error of about 15%


def compute_min_margins(model: SVM, chunk: Chunk, resources: Resources) -> np.ndarray:
    """Return the smallest margin, over the class pairs of `model`, of each row of `chunk`."""
    resources.check_cancelled()
    resources.report_progress("searching for KKT violators")
    batches = split_into_batches(len(chunk.y), len(model.classes))
    return np.concatenate(
        [compute_margins(model, chunk.X[batch], chunk.y[batch], resources).min(axis=1) for batch in batches]
    )


@dataclass(frozen=True)
class Shards:
    """A random partition of rows into chunks, which are uploaded to `executor` once."""

    rows: list[np.ndarray]
    chunks: list[Any]  # the result of `executor.upload_items`
    executor: Executor

    def select_feedback_rows(
        self, model: SVM, kept_rows: np.ndarray, config: ChunkingConfig, max_count: int, resources: Resources
    ) -> np.ndarray:
        """Return up to `max_count` violators outside `kept_rows`, and as many rows with the next margins.

        The result is empty if the violators are within `config.max_violator_fraction`.
        """
        rows = np.concatenate(self.rows)
        is_dropped = ~np.isin(rows, kept_rows)
        allowed_count = (config.max_violator_fraction or 0) * model.n_support
        sample_size = math.ceil(len(self.chunks) * _MIN_SAMPLE_COUNT / max(allowed_count, _MIN_SAMPLE_COUNT))
        chunk_margins: list[np.ndarray] = []
        for chunks in filter(None, (self.chunks[:sample_size], self.chunks[sample_size:])):
            chunk_margins += self.executor.map(compute_min_margins, model, chunks, resources)
            checked_count = sum(map(len, chunk_margins))
            margins = np.where(is_dropped[:checked_count], np.concatenate(chunk_margins), np.inf)
            violator_count = int(np.count_nonzero(margins < 1 - config.tol))
            if violator_count <= allowed_count * checked_count / len(rows):
                return rows[:0]
        # Retraining moves the boundary, so the rows with the next margins would be the next violators.
        count = min(2 * min(violator_count, max_count), int(is_dropped.sum()))
        return rows[np.argsort(margins, kind="stable")[:count]]
