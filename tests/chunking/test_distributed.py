import threading
from functools import partial

import numpy as np
import psutil
import pytest

from dgt.runtime.executors import open_executor
from dgt.solvers.chunking.chunk import Chunk
from dgt.solvers.chunking.passing import PassPercentages

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with open_executor("local", 2) as executor:
        yield executor


def are_models_equal(first, second):
    return all(np.array_equal(value, second.to_arrays()[name]) for name, value in first.to_arrays().items())


def test_threads_and_cluster_give_equal_models_after_a_worker_is_killed(
    cluster, train_chunked, make_blobs, tmp_path
):
    class WorkerKillingExecutor:
        """An executor that kills the first worker to receive chunk 0 of level 2."""

        upload_items = cluster.upload_items

        def map(self, function, shared, items, resources):
            def run_task(config, chunk, resources):
                if (chunk.level, chunk.number) == (2, 0) and not (tmp_path / "killed").exists():
                    (tmp_path / "killed").touch()
                    psutil.Process().kill()
                return function(config, chunk, resources)

            return cluster.map(run_task, shared, items, resources)

    for engine, others in (("native", [cluster]), ("libsvm", [cluster, WorkerKillingExecutor()])):
        train_tree = partial(
            train_chunked,
            "tree",
            *make_blobs(900, 3),
            engine=engine,
            passing=PassPercentages(80, 60, 5),
            alpha_cutoff=0.1,
            max_violator_fraction=0,
        )
        model, trace = train_tree(threads=1)
        for other, other_trace in [
            train_tree(threads=2),
            *(train_tree(executor=executor) for executor in others),
        ]:
            assert are_models_equal(model, other) and trace == other_trace
        assert trace != train_tree(seed=1)[1]
    assert (tmp_path / "killed").exists()


def test_each_chunk_is_uploaded_once_across_feedback_rounds(cluster, train_chunked, make_blobs, monkeypatch):
    sent, client_thread = [], threading.current_thread()

    def record_pickling(chunk):
        if threading.current_thread() is client_thread:  # the local scheduler pickles too, to forward it
            sent.append((chunk.level, chunk.number))
        return Chunk, tuple(chunk)

    monkeypatch.setattr(Chunk, "__reduce_ex__", lambda chunk, _: record_pickling(chunk))
    _, trace = train_chunked(
        "tree", *make_blobs(600), executor=cluster, passing=PassPercentages(50, 50), max_violator_fraction=0
    )
    assert any("fed_back" in entry for entry in trace)
    assert [position for position in sent if position[0] == 1] == [(1, number) for number in range(10)]
