import numpy as np
import pytest

from dgt.kernels.definitions import Kernel
from dgt.kernels.pairwise import compute_kernel_matrix
from dgt.runtime.resources import Resources
from dgt.solvers.chunking.chunk import ChunkingConfig
from dgt.solvers.chunking.topologies import ChunkedTrainer


@pytest.fixture
def train_chunked():
    """Return a function that trains with `topology` and returns the model and its trace."""

    def train_topology(topology, X, y, weights=None, threads=1, executor=None, **options):
        config = ChunkingConfig(**{"kernel": Kernel("rbf", 0.3), "C": 10.0, "chunk_size": 60, **options})
        chunked = ChunkedTrainer(X, y, config, weights, Resources(threads=threads))
        return chunked.train_tree(executor) if topology == "tree" else chunked.train_sequence(), chunked.trace

    return train_topology


@pytest.fixture
def compute_objectives():
    """Return a function that computes the dual objective of each class pair of a model."""

    def compute_pair_objectives(model):
        coef = model.coef.toarray()
        kernel_matrix = compute_kernel_matrix(model.kernel, model.vectors, model.vectors)
        return np.abs(coef).sum(axis=1) - np.einsum("pi,ij,pj->p", coef, kernel_matrix, coef) / 2

    return compute_pair_objectives
