"""The registry of kernels, and a kernel with its parameters."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from dgt.kernels.absdiff import RootManhattanDistance
from dgt.kernels.base import Distance
from dgt.kernels.laplacian import ManhattanDistance
from dgt.kernels.rbf import SquaredEuclideanDistance
from dgt.kernels.sentropic import SymmetricDivergence
from dgt.runtime.errors import UsageError, make_unknown_name_error

DISTANCES: dict[str, Distance] = {
    "rbf": SquaredEuclideanDistance(),
    "laplacian": ManhattanDistance(),
    "absdiff": RootManhattanDistance(),
    "sentropic": SymmetricDivergence(),
}
KERNELS = tuple(DISTANCES)  # the kernels exp(-gamma * d), which have a closed-form gamma

IDENTITY, EXPONENTIAL, POLYNOMIAL, SIGMOID = range(4)
# Only `dgt.svm` offers these. For "precomputed", the rows are the matrix of inner products.
INNER_PRODUCT_FORMS = {"linear": IDENTITY, "poly": POLYNOMIAL, "sigmoid": SIGMOID, "precomputed": IDENTITY}


class KernelFunction(NamedTuple):
    """The function that compiled code applies to a distance or an inner product t.

    IDENTITY is t, EXPONENTIAL is 2^(scale * t) - offset, POLYNOMIAL is (scale * t + offset)^degree, and
    SIGMOID is tanh(scale * t + offset).
    """

    form: int = IDENTITY
    scale: float = 0.0
    offset: float = 0.0
    degree: int = 1


def check_kernel(name: str) -> None:
    """Raise `UsageError` unless `name` is in `KERNELS`."""
    if name not in KERNELS:
        raise make_unknown_name_error("kernel", str(name), KERNELS)


@dataclass(frozen=True)
class Kernel:
    """A kernel and its parameters. `degree` and `coef0` have scikit-learn's meaning."""

    name: str
    gamma: float
    degree: int = 3
    coef0: float = 0.0

    def __post_init__(self) -> None:
        if self.name not in INNER_PRODUCT_FORMS:
            check_kernel(self.name)
            if not 0 < self.gamma < math.inf:
                raise UsageError(f"gamma must be a positive number; got {self.gamma}")

    @property
    def has_distance(self) -> bool:
        """Whether the kernel is exp(-gamma * d), so that K(x, x) = 1."""
        return self.name in DISTANCES

    @property
    def function(self) -> KernelFunction:
        """The function whose value is K(x, y)."""
        if self.has_distance:
            return KernelFunction(EXPONENTIAL, -float(self.gamma) / math.log(2))
        form = INNER_PRODUCT_FORMS[self.name]
        return KernelFunction(form, float(self.gamma), float(self.coef0), int(self.degree))

    @property
    def shift(self) -> float:
        """The constant that `shifted_function` subtracts, so that float32 resolves values close to 1."""
        return float(self.has_distance)

    @property
    def shifted_function(self) -> KernelFunction:
        """The function whose value is K(x, y) - `shift`."""
        return self.function._replace(offset=self.shift) if self.has_distance else self.function
