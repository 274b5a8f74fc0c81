import math
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401
from libsvm.svm import libsvm
from threadpoolctl import threadpool_info, threadpool_limits

from dgt.runtime import threads
from dgt.runtime.cancellation import DeadlineExceeded
from dgt.runtime.resources import Resources
from dgt.runtime.threads import call_with_openmp_threads, map_in_threads, serial_blas

TIMEOUT_SECONDS = 60
FORK_SCRIPT = """
import multiprocessing
import numpy as np
from libsvm.svmutil import svm_train
from dgt import DGTClassifier

X = np.random.default_rng(0).normal(size=(4500, 2))
y = X[:, 0] > 0
X[y] += 3

def fit_model(_=None):
    model = DGTClassifier("smo", gamma=0.5, C=1, engine="libsvm", n_jobs=2)
    return model.fit(X, y).score(X, y)

def call_in_child(function):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function).get(timeout=60)

def train_with_openmp():
    return svm_train(y[:200] * 1, X[:200], "-q").l > 0

expected = fit_model()
assert call_in_child(train_with_openmp)  # dgt left no pool that hangs another library
train_with_openmp()
assert call_in_child(fit_model) == expected == 1  # another library's pool does not hang dgt
"""

requires_openmp = pytest.mark.skipif(
    not hasattr(libsvm, "omp_set_num_threads"), reason="LibSVM has no OpenMP"
)


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_limit_is_restored_by_the_last_thread_to_exit():
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(1) as other_thread:
        with serial_blas:
            other_thread.submit(serial_blas.__enter__).result()
        assert get_blas_thread_counts() == {1}
        other_thread.submit(serial_blas.__exit__).result()
        assert get_blas_thread_counts() == {3}


@requires_openmp
@pytest.mark.parametrize("thread_count", [1, 2])
def test_openmp_thread_count_applies_only_to_the_call(thread_count):
    with threadpool_limits(5, "openmp"):
        assert call_with_openmp_threads(libsvm, thread_count, libsvm.omp_get_max_threads) == thread_count
        assert libsvm.omp_get_max_threads() == 5


@requires_openmp
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_child_process_trains_after_a_fork():
    subprocess.run([sys.executable, "-c", FORK_SCRIPT], check=True)


@pytest.mark.parametrize(
    "share, quota, expected",
    [("", math.inf, 16), ("", 2.5, 3), ("4", math.inf, 4), ("4,2", 2, 2), ("0", math.inf, 16), ("x", 8, 8)],
)
def test_default_thread_count_respects_the_quota_and_the_joblib_share(monkeypatch, share, quota, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(threads, "get_cpu_quota", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    assert Resources().threads == expected


def test_map_continues_when_the_system_refuses_a_thread(monkeypatch):
    def refuse_thread(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_get_thread_pool", lambda _: ThreadPoolExecutor(8))
    monkeypatch.setattr(threading.Thread, "start", refuse_thread)
    assert map_in_threads(abs, range(-5, 0), 8) == [5, 4, 3, 2, 1]
    assert call_with_openmp_threads(libsvm, 2, lambda: 7) == 7


def test_map_raises_an_error_only_after_running_items_finish():
    barrier, finished = threading.Barrier(2, timeout=TIMEOUT_SECONDS), []
    calling_thread = threading.current_thread()

    def process_item(item):
        barrier.wait()
        if threading.current_thread() is calling_thread:
            raise ValueError(item)
        time.sleep(0.05)
        finished.append(item)

    with pytest.raises(ValueError):
        map_in_threads(process_item, [0, 1], 2)
    assert len(finished) == 1


def test_deadline_applies_only_to_the_derived_resources_and_not_to_progress():
    messages = []
    resources = Resources(4, progress=messages.append)
    expired = resources.with_deadline(time.monotonic() - 1).with_deadline(math.inf).split_threads(2)
    expired.report_progress("training")
    resources.check_cancelled()
    with pytest.raises(DeadlineExceeded):
        expired.check_cancelled()
    assert (messages, expired.threads) == (["training"], 2)


def test_ctrl_c_in_map_cancels_the_derived_resources():
    def raise_interrupt(_):
        raise KeyboardInterrupt

    resources = Resources(2)
    derived = resources.with_deadline(math.inf)
    with pytest.raises(KeyboardInterrupt):
        resources.map(raise_interrupt, [0, 1])
    with pytest.raises(KeyboardInterrupt):
        derived.check_cancelled()
