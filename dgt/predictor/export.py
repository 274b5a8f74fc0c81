"""LibSVM's text formats, for an RBF model and for rows as that model's kernel receives them."""

import re
from collections.abc import Iterator

import numpy as np

from dgt.data.rows import Rows, as_sparse
from dgt.models.base import RbfExpansion
from dgt.models.pairs import ClassPairs
from dgt.predictor.predictor import Predictor
from dgt.runtime.errors import DgtError


def get_exportable_svm(predictor: Predictor) -> RbfExpansion:
    expansion = predictor.model.get_rbf_expansion()
    if expansion is None:
        kernel = predictor.model.get_summary().kernel
        raise DgtError(
            f"only one RBF SVM can be exported; this model's kernel is {kernel}; fit it with --kernel rbf"
        )
    return expansion


def assign_label_numbers(classes: list[str]) -> list[int]:
    """Return LibSVM's integer label for each class: its name if all are integers, else its index."""
    numbers = [int(name) for name in classes if re.fullmatch(r"[-+]?[0-9]{1,9}", name)]
    return numbers if len(set(numbers)) == len(classes) else list(range(len(classes)))


def format_model_lines(svm: RbfExpansion, labels: list[int]) -> Iterator[str]:
    """Yield the lines of a LibSVM model file. `labels` holds the integer label of each class code."""
    class_codes, class_indices = np.unique(svm.labels, return_inverse=True)
    yield "svm_type c_svc"
    yield "kernel_type rbf"
    yield f"gamma {float(svm.gamma)!r}"
    yield f"nr_class {len(class_codes)}"
    yield f"total_sv {len(svm.labels)}"
    yield f"rho {_join_numbers((-svm.bias).tolist())}"
    yield f"label {_join_numbers([labels[code] for code in class_codes])}"
    yield f"nr_sv {_join_numbers(np.bincount(class_indices).tolist())}"
    yield "SV"
    # A vector has one coefficient against each other class, in class order.
    terms = svm.coef.tocoo()
    first, second = ClassPairs(len(class_codes)).indices[terms.row].T
    coefficients = np.zeros((len(svm.labels), len(class_codes) - 1))
    coefficients[terms.col, np.where(class_indices[terms.col] == first, second - 1, first)] = terms.data
    vectors = as_sparse(svm.vectors)
    for index in np.argsort(class_indices, kind="stable"):
        yield f"{_join_numbers(coefficients[index].tolist())} {_format_features(vectors, index)}"


def format_row_lines(svm: RbfExpansion, X: Rows, labels: list[int]) -> Iterator[str]:
    """Yield a LIBSVM data line for each encoded row of `X`, labelled by `labels`."""
    X = as_sparse(svm.transform(X) if svm.transform else X)
    for row, label in enumerate(labels):
        yield f"{label} {_format_features(X, row)}"


def _join_numbers(values: list[float] | list[int]) -> str:
    return " ".join(map(repr, values))


def _format_features(X: Rows, row: int) -> str:
    entries = slice(*X.indptr[row : row + 2])
    pairs = zip(X.indices[entries].tolist(), X.data[entries].tolist(), strict=True)
    # svm-predict rejects a subnormal number.
    return " ".join(f"{index + 1}:{value!r}" for index, value in pairs if abs(value) > 1e-300)
