"""Training of one chunk, and selection of the rows that it passes on. See the package for the notation."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from dgt.data.rows import Rows
from dgt.data.sampling import make_generator
from dgt.kernels.definitions import Kernel
from dgt.models.svm import SVM
from dgt.runtime.resources import Resources
from dgt.solvers.chunking.duals import build_warm_start, compute_margins, extract_alphas
from dgt.solvers.chunking.passing import PassPercentages
from dgt.solvers.chunking.reduction import reduce_support
from dgt.solvers.trainer import Trainer

SUPPORT, PENALTY, POLARIZATION, VIOLATORS = range(4)
MAX_VIOLATOR_FRACTION = 0.05  # with the default settings
_BOUND_FRACTION = 1 - 1e-9  # an alpha above this fraction of its upper bound is at the bound


@dataclass(frozen=True, kw_only=True)
class ChunkingConfig:
    kernel: Kernel
    C: float
    engine: str = "libsvm"
    tol: float = 1e-3
    chunk_size: int | None = None  # None derives it from the data and the memory budget
    passing: PassPercentages = field(default_factory=PassPercentages)
    alpha_cutoff: float = 0.0
    # Feedback stops at this ratio of KKT violators to support vectors. 0 is exact, and None disables it.
    max_violator_fraction: float | None = None
    seed: int = 0


class Chunk(NamedTuple):
    """The data that a worker needs to train one chunk."""

    X: Rows
    y: np.ndarray
    weights: np.ndarray | None
    alphas: csr_matrix  # from the previous level, for the warm start
    level: int
    number: int  # within the level


class ChunkResult(NamedTuple):
    indices: np.ndarray  # of the passed rows, in the chunk
    alphas: csr_matrix
    trace_entry: dict[str, int]


def train_chunk(config: ChunkingConfig, chunk: Chunk, resources: Resources) -> SVM:
    """Return the SVM of `chunk`. The native engine is warm-started from `chunk.alphas`."""
    resources.check_cancelled()
    resources.report_progress(f"level {chunk.level}: a chunk of {len(chunk.y):,} rows")
    start = None
    if config.engine == "native":
        start = build_warm_start(chunk.alphas, chunk.X, chunk.y, config.kernel, config.C)
    trainer = Trainer(config.engine, chunk.X, chunk.y, resources, chunk.weights, config.tol)
    return trainer.fit(config.kernel, config.C, start)


def process_chunk(config: ChunkingConfig, chunk: Chunk, resources: Resources) -> ChunkResult:
    """Train `chunk`, and return the percentage of each set of its rows that `config.passing` specifies."""
    size = len(chunk.y)
    if chunk.y.min() == chunk.y.max():  # one class cannot be trained, so every row is passed
        return ChunkResult(
            np.arange(size), chunk.alphas, make_trace_entry(chunk, np.full(size, POLARIZATION), size)
        )
    model = train_chunk(config, chunk, resources)
    reduced_model = reduce_support(model, config.alpha_cutoff, chunk.weights, resources)
    row_sets = assign_row_sets(config, chunk, model, reduced_model, resources)
    alphas = extract_alphas(reduced_model, *chunk.alphas.shape)

    generator = make_generator(config.seed, "passing", chunk.level, chunk.number)
    is_passed = np.zeros(size, bool)
    for row_set, percentage in enumerate(config.passing):
        indices = np.flatnonzero(row_sets == row_set)
        count = math.ceil(len(indices) * percentage / 100)
        if 0 < count < len(indices):
            if row_set == SUPPORT:
                margins = compute_margins(reduced_model, chunk.X[indices], chunk.y[indices], resources)
                indices = indices[np.argsort(np.abs(margins).min(axis=1), kind="stable")]
            else:
                indices = generator.permutation(indices)
        is_passed[indices[:count]] = True
    # Every class passes at least one row, for any percentages.
    for missing_class in np.setdiff1d(chunk.y, chunk.y[is_passed]):
        indices = np.flatnonzero(chunk.y == missing_class)
        is_passed[indices[alphas[indices].sum(axis=1).argmax()]] = True
    indices = np.flatnonzero(is_passed)
    return ChunkResult(indices, alphas[indices], make_trace_entry(chunk, row_sets, len(indices)))


def assign_row_sets(
    config: ChunkingConfig, chunk: Chunk, model: SVM, reduced_model: SVM, resources: Resources
) -> np.ndarray:
    """Return the set of each row of `chunk`. A row that is free in any class pair is in `SUPPORT`.

    Violators are determined from `model`, because `reduced_model` violates the KKT conditions by design.
    """
    bounds = _BOUND_FRACTION * config.C * (np.ones(len(chunk.y)) if chunk.weights is None else chunk.weights)
    entries = extract_alphas(reduced_model, *chunk.alphas.shape).tocoo()
    row_sets = np.full(len(chunk.y), POLARIZATION)
    row_sets[entries.row] = PENALTY
    row_sets[entries.row[entries.data < bounds[entries.row]]] = SUPPORT
    if not model.converged:
        alphas = extract_alphas(model, *chunk.alphas.shape)[:, model.classes].toarray()
        slack = compute_margins(model, chunk.X, chunk.y, resources) - 1
        is_too_small = (slack < -config.tol) & (alphas < bounds[:, None])
        is_too_large = (slack > config.tol) & (alphas > 0)
        row_sets[(is_too_small | is_too_large).any(axis=1)] = VIOLATORS
    return row_sets


def make_trace_entry(chunk: Chunk, row_sets: np.ndarray, passed_count: int) -> dict[str, int]:
    """Return the level and size of `chunk`, the row count of each of its sets, and `passed_count`."""
    counts = dict(zip(PassPercentages._fields, np.bincount(row_sets, minlength=4).tolist(), strict=True))
    return {"level": chunk.level, "size": len(row_sets), **counts, "passed": passed_count}
