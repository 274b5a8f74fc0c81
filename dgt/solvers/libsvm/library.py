"""The call of LibSVM's `svm_train`. See the package for the problem and the notation."""

import ctypes
from typing import NamedTuple

import numpy as np
from libsvm import svm as binding

from dgt.runtime.memory import MB
from dgt.runtime.threads import call_with_openmp_threads
from dgt.solvers.bindings import allocate_structure, set_pointers

MIN_PARALLEL_ROWS = 4000

# This print hook has no effect. As a C function, it neither acquires the GIL nor discards Ctrl-C.
_SILENT_HOOK = ctypes.cast(ctypes.pythonapi.Py_IsInitialized, ctypes.CFUNCTYPE(None, ctypes.c_char_p))


class LibsvmRows(NamedTuple):
    addresses: np.ndarray  # of each row's nodes, ordered by class
    gamma: float | None  # of LibSVM's RBF kernel, or None if the rows are those of the kernel matrix
    cache_bytes: int


class LibsvmModel(NamedTuple):
    coef: np.ndarray  # (classes - 1, rows): each row's coefficients against the other classes, in order
    bias: np.ndarray  # of each class pair


def train_libsvm(
    rows: LibsvmRows,
    class_indices: np.ndarray,
    class_weights: np.ndarray,
    C: float,
    tol: float,
    thread_count: int = 1,
) -> LibsvmModel:
    """Return LibSVM's one-vs-one model of `rows`, whose `class_indices` are ascending."""
    problem, parameter = allocate_structure(binding.svm_problem), allocate_structure(binding.svm_parameter)
    labels, weight_labels = class_indices.astype(np.float64), np.arange(len(class_weights), dtype=np.intc)
    problem.l = len(labels)
    set_pointers(problem, y=labels, x=rows.addresses)
    parameter.kernel_type = binding.kernel_names.RBF if rows.gamma else binding.kernel_names.PRECOMPUTED
    parameter.gamma, parameter.C, parameter.eps = rows.gamma or 0, C, tol
    parameter.cache_size = rows.cache_bytes / MB
    parameter.shrinking = 1
    parameter.nr_weight = len(class_weights)
    set_pointers(parameter, weight_label=weight_labels, weight=class_weights)

    library = binding.libsvm
    library.svm_set_print_string_function(_SILENT_HOOK)
    thread_count = thread_count if len(labels) > MIN_PARALLEL_ROWS else 1
    pointer = call_with_openmp_threads(library, thread_count, lambda: library.svm_train(problem, parameter))
    try:
        model, coef = pointer.contents, np.zeros((len(class_weights) - 1, len(labels)))
        if model.l:
            support = np.frombuffer(ctypes.string_at(model.sv_indices, 4 * model.l), np.intc) - 1
            for index in range(len(coef)):
                coef[index, support] = np.frombuffer(ctypes.string_at(model.sv_coef[index], 8 * model.l))
        pair_count = len(coef) * len(class_weights) // 2
        return LibsvmModel(coef, -np.frombuffer(ctypes.string_at(model.rho, 8 * pair_count)))
    finally:
        library.svm_free_and_destroy_model(ctypes.byref(pointer))
