"""The paper's linear baseline: Liblinear's primal solver with a bias, `-s 2 -B 1`.

    minimise  1/2 (w'w + b^2) + C * sum_i weight_i * max(0, 1 - s_i (w'x_i + b))^2

There is one such problem for each class against the rest, with s = +1 for that class (Fan et al., "LIBLINEAR:
A Library for Large Linear Classification", 2008). `coef` is w, `bias` is b and `signs` is s.
"""

import ctypes
import threading
from typing import NamedTuple

import numpy as np
from liblinear import liblinear as binding

from dgt.models.linear import LinearModel
from dgt.runtime.memory import require_memory
from dgt.runtime.resources import Resources
from dgt.solvers.bindings import NODE, allocate_structure, build_dense_nodes, get_class_weights, set_pointers
from dgt.solvers.trainer import validate_training_rows

_thread_state = threading.local()


class LinearSolution(NamedTuple):
    coef: np.ndarray
    bias: float
    converged: bool


@binding.PRINT_STRING_FUN
def _detect_iteration_limit(message: bytes) -> None:
    # Liblinear reports its iteration limit only to this hook, which it calls on the training thread.
    if b"max number of Newton iterations" in message:
        _thread_state.reached_limit = True


def fit_linear(
    X: np.ndarray,
    y: np.ndarray,
    C: float,
    weights: np.ndarray | None = None,
    resources: Resources | None = None,
) -> LinearModel:
    """Return the one-vs-rest linear SVM of `X` and `y`, with its problems solved on separate threads."""
    resources = resources or Resources()
    weights, classes = validate_training_rows(X, y, weights)
    require_memory(len(X) * (X.shape[1] + 6) * NODE.itemsize, f"Liblinear on {len(X):,} rows")
    nodes = build_dense_nodes(X, constant=1.0)
    class_weights = get_class_weights(y, weights)[classes]
    addresses, y = nodes.addresses[weights > 0], y[weights > 0]

    def solve_class(index: int) -> LinearSolution:
        resources.check_cancelled()
        resources.report_progress(f"Liblinear, class {index + 1} of {len(classes)}")
        # As in Liblinear, the negative rows are weighted only if they are a single class.
        sign_weights = np.array([class_weights[index], class_weights[1] if len(classes) == 2 else 1.0])
        return _train_liblinear(
            addresses, np.where(y == classes[index], 1.0, -1.0), X.shape[1], C, sign_weights
        )

    solutions = resources.map(solve_class, range(len(classes) if len(classes) > 2 else 1))
    coef, bias, converged = (np.array(values) for values in zip(*solutions, strict=True))
    return LinearModel(float(C), classes, coef, bias, bool(converged.all()))


def _train_liblinear(
    addresses: np.ndarray, signs: np.ndarray, feature_count: int, C: float, sign_weights: np.ndarray
) -> LinearSolution:
    problem = allocate_structure(binding.problem)
    problem.l, problem.n, problem.bias = len(signs), feature_count + 1, 1.0
    set_pointers(problem, y=signs, x=addresses)
    parameter, labels = binding.parameter("-s 2 -B 1 -q"), np.array([1, -1], np.intc)
    parameter.C, parameter.nr_weight = C, 2
    set_pointers(parameter, weight_label=labels, weight=sign_weights)

    _thread_state.reached_limit = False
    binding.liblinear.set_print_string_function(_detect_iteration_limit)
    model = binding.liblinear.train(problem, parameter)
    try:
        values = np.ctypeslib.as_array(model.contents.w, (feature_count + 1,)).copy()
        return LinearSolution(values[:-1], float(values[-1]), not _thread_state.reached_limit)
    finally:
        binding.liblinear.free_and_destroy_model(ctypes.byref(model))
