import os

import numba
import numpy as np
import pytest

from dgt.runtime import llvm_optimizer
from dgt.runtime.compilation import compile_cached, compile_fastmath, compile_when_called


def make_call_chain():
    """Return an entry point that calls an inlinable function, which calls one too large to inline."""
    offset = 1.0  # closures bypass the disk cache

    @compile_cached
    def sum_sorted_differences(values):
        if not len(values):
            raise ValueError("values must not be empty")
        return np.abs(values[1:] - values[:-1] * 2).sum() + values.copy().max() + offset

    @compile_when_called
    def forward_values(values):
        return sum_sorted_differences(values)

    @compile_cached
    def compute_total(values):
        return forward_values(values) + forward_values(values[1:])

    return compute_total, sum_sorted_differences


@pytest.mark.parametrize("worker_state", ["running", "killed", "absent"])
def test_call_chain_matches_python_with_or_without_the_worker(monkeypatch, worker_state):
    monkeypatch.setattr(llvm_optimizer, "count_available_cores", lambda: 1 if worker_state == "absent" else 2)
    optimizer = llvm_optimizer._Optimizer()
    monkeypatch.setattr(llvm_optimizer, "_get_optimizer", {os.getpid(): optimizer}.get)
    if worker_state == "killed":
        optimizer._worker.kill()
    compute_total, callee = make_call_chain()
    values = np.arange(9.0) ** 2
    assert compute_total(values) == callee.py_func(values) + callee.py_func(values[1:])
    with pytest.raises(ValueError, match="must not be empty"):
        compute_total(values[:1])
    if worker_state == "running":
        assert optimizer._worker.poll() is None
        assert numba.njit(lambda values: callee(values))(values) == callee(values) == callee.py_func(values)
        llvm_optimizer._stop_worker(optimizer._worker)


def test_callee_does_not_inherit_fastmath_from_its_first_caller():
    zero = 0.0

    @compile_cached
    def add_and_subtract(small, large):
        return (small + large) - large + zero

    @compile_fastmath
    def call_from_fastmath(small, large):
        return add_and_subtract(small, large)

    assert call_from_fastmath(1.0, 1e20) == add_and_subtract(1.0, 1e20) == 0
