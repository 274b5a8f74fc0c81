"""Learning a Laplacian and an RBF kernel, with a weight for each feature, by marginal likelihood.

The class indicators Y of a batch of rows are modelled as a Gaussian process with the covariance

    C = a exp(-sum_j w_j |x_j - y_j|) + b exp(-sum_j v_j (x_j - y_j)^2) + noise + group_variance [same group]

The gradient of -log p(Y) with respect to C is (C^-1 - alpha alpha^T) / 2 for each output, with
alpha = C^-1 Y. Adam follows it on the logarithms of all parameters, under a normal prior at the start values.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from dgt.data.rows import Rows, count_values_per_row, is_sparse
from dgt.kernels.gradient import DifferentiableKernelMatrix, RescaledKernelMatrix
from dgt.kernels.nystrom import factorize_cholesky
from dgt.kernels.pairwise import distances
from dgt.kernels.weighted import KernelSum, WeightedKernel, scale_columns
from dgt.learners.auto.features import compute_relevance
from dgt.learners.auto.rows import Sample
from dgt.models.least_squares import encode_targets
from dgt.runtime.cancellation import DeadlineExceeded
from dgt.runtime.resources import Resources

KERNEL_NAMES = ("laplacian", "rbf")
BATCH_SIZE = 768
STEP_COUNT = 30
SHORT_STEP_COUNT = 16  # when every batch holds all rows, or only the global parameters are learned
LEARNING_RATE = 0.3
MOMENTUM, SQUARED_MOMENTUM = 0.7, 0.9
WEIGHT_PRIOR_VARIANCE = 0.25  # of a log weight's own part, and of the part that both kernels share
GLOBAL_PRIOR_VARIANCE = 4.0
START_AMPLITUDE, START_NOISE, START_GROUP_VARIANCE = 0.5, 0.4, 0.2
MIN_RELATIVE_NOISE = 1e-3  # of the amplitudes; keeps the float32 covariance positive definite
MIN_CLOSED_FORM_FEATURES = 130  # from here on, weights start at each feature's closed-form relevance
MAX_LEARNED_FEATURES = 2_000  # beyond this, only a common factor of the weights is learned
DISTANCE_PAIR_COUNT = 2_000
MAX_DISTANCE_VALUES = 2**22  # in those pairs


@dataclass(frozen=True, eq=False)
class LearnedKernel:
    """The weights are those of features. `expand` gives each encoded column its feature's weight."""

    kernels: KernelSum
    noise: float

    def expand(self, column_features: np.ndarray) -> KernelSum:
        return tuple(
            WeightedKernel(kernel.name, kernel.amplitude, kernel.weights[column_features])
            for kernel in self.kernels
        )


class _Parameters(NamedTuple):
    """Views of one vector of log parameters, each relative to its start value."""

    own_weights: np.ndarray  # (kernels, learned features)
    shared_weights: np.ndarray
    weight_factors: np.ndarray  # of each kernel
    amplitudes: np.ndarray
    variances: np.ndarray  # of the noise and of the groups

    @classmethod
    def from_vector(cls, vector: np.ndarray, kernel_count: int) -> "_Parameters":
        end = len(vector) - 2 * kernel_count - 2
        weights = vector[:end].reshape(kernel_count + 1, -1)
        return cls(
            weights[:-1],
            weights[-1],
            vector[end : end + kernel_count],
            vector[end + kernel_count : -2],
            vector[-2:],
        )


def average_kernels(learned: list[LearnedKernel]) -> LearnedKernel:
    """Return the kernel whose parameters are the geometric means of those in `learned`."""

    def average(values: list) -> np.ndarray:
        return np.asarray(np.exp(np.log(values).mean(axis=0)))

    kernels = tuple(
        WeightedKernel(
            terms[0].name,
            float(average([term.amplitude for term in terms])),
            average([term.weights for term in terms]),
        )
        for terms in zip(*(each.kernels for each in learned), strict=True)
    )
    return LearnedKernel(kernels, float(average([each.noise for each in learned])))


def learn_kernel(
    sample: Sample,
    column_features: np.ndarray,
    random: np.random.Generator,
    resources: Resources,
    names: tuple[str, ...] = KERNEL_NAMES,
    batch_size: int = BATCH_SIZE,
    learns_weights: bool = True,
) -> LearnedKernel:
    """Return the kernels `names` fitted to `sample`, or the latest iterate at the deadline of `resources`."""
    batch_size = min(batch_size, len(sample))
    objective = _MarginalLikelihood(sample, column_features, random, names, batch_size, learns_weights)
    step_count = STEP_COUNT if batch_size < len(sample) and objective.learned_count else SHORT_STEP_COUNT
    vector, mean, mean_square = (np.zeros_like(objective.prior_precisions) for _ in range(3))
    for step in range(step_count):
        try:
            resources.check_cancelled()
        except DeadlineExceeded:
            break
        gradient = objective.compute_gradient(vector)
        gradient += objective.prior_precisions * vector * batch_size / len(sample)
        mean += (1 - MOMENTUM) * (gradient - mean)
        mean_square += (1 - SQUARED_MOMENTUM) * (gradient**2 - mean_square)
        scale = np.sqrt(mean_square / (1 - SQUARED_MOMENTUM ** (step + 1))) + 1e-3
        rate = LEARNING_RATE * min(1, 2 * (1 - step / step_count))
        vector -= rate * mean / (1 - MOMENTUM ** (step + 1)) / scale
    return objective.build_kernel(vector)


class _MarginalLikelihood:
    def __init__(
        self,
        sample: Sample,
        column_features: np.ndarray,
        random: np.random.Generator,
        names: tuple[str, ...],
        batch_size: int,
        learns_weights: bool,
    ) -> None:
        self._sample = sample
        self._column_features = column_features
        self._random = random
        self._names = names
        feature_count = int(column_features[-1]) + 1
        relevance = np.ones(feature_count)
        if learns_weights and feature_count >= MIN_CLOSED_FORM_FEATURES:
            relevance = compute_relevance(sample.X, sample.y, column_features)
        pair_count = min(DISTANCE_PAIR_COUNT, MAX_DISTANCE_VALUES // count_values_per_row(sample.X) + 8)
        first, second = random.integers(len(sample), size=(2, pair_count))
        differences = abs(scale_columns(sample.X[first] - sample.X[second], relevance[column_features]))
        self._start_weights = [_normalize_weights(relevance, differences, name) for name in names]

        # Batches favour rare classes, which otherwise have too few rows to show which features matter.
        self._probabilities = sample.sample_weights / np.sqrt(
            np.bincount(sample.y, sample.sample_weights)[sample.y]
        )
        self._probabilities /= self._probabilities.sum()
        class_count = int(sample.y.max()) + 1
        targets = encode_targets(sample.y, class_count)
        targets -= self._probabilities @ targets
        self._targets = (targets / np.sqrt(self._probabilities @ np.square(targets).mean(axis=1))).astype(
            np.float32
        )
        self._output_count = np.count_nonzero(np.bincount(sample.y)) - 1

        self.learned_count = feature_count if learns_weights and feature_count <= MAX_LEARNED_FEATURES else 0
        self.prior_precisions = np.repeat(
            [1 / WEIGHT_PRIOR_VARIANCE, 1 / GLOBAL_PRIOR_VARIANCE],
            [(len(names) + 1) * self.learned_count, 2 * len(names) + 2],
        )
        self._batch_size = batch_size
        # The distances then change only by a factor, so one batch serves all steps.
        if not self.learned_count:
            self._fixed_batch = self._draw_batch()
            self._distances = []
            for name, weights in zip(names, self._start_weights, strict=True):
                X = WeightedKernel(name, 1.0, weights[column_features]).scale_rows(
                    sample.X[self._fixed_batch]
                )
                self._distances.append(distances(name, X, X))

    def _draw_batch(self) -> np.ndarray:
        """Return distinct row indices, drawn in proportion to the rows' sampling probabilities."""
        size = self._batch_size
        keys = self._random.exponential(size=len(self._sample)) / self._probabilities
        return np.sort(np.argpartition(keys, size - 1)[:size])

    def build_kernel(self, vector: np.ndarray) -> LearnedKernel:
        parameters = _Parameters.from_vector(vector, len(self._names))
        amplitudes = START_AMPLITUDE * np.exp(parameters.amplitudes)
        log_factors = parameters.weight_factors[:, None]
        if parameters.shared_weights.size:
            log_factors = log_factors + parameters.own_weights + parameters.shared_weights
        weights = np.exp(log_factors) * self._start_weights
        kernels = tuple(map(WeightedKernel, self._names, amplitudes.tolist(), weights))
        noise = self._get_variances(parameters).sum() + MIN_RELATIVE_NOISE * amplitudes.sum()
        return LearnedKernel(kernels, float(noise))

    def compute_gradient(self, vector: np.ndarray) -> np.ndarray:
        """Return the gradient of the next batch's negative log likelihood with respect to `vector`."""
        learned, parameters = self.build_kernel(vector), _Parameters.from_vector(vector, len(self._names))
        noise, group_variance = self._get_variances(parameters)
        matrices: list[DifferentiableKernelMatrix | RescaledKernelMatrix]
        if self.learned_count:
            batch = self._draw_batch()
            X = self._sample.X[batch]
            matrices = [
                DifferentiableKernelMatrix(kernel, X) for kernel in learned.expand(self._column_features)
            ]
        else:
            batch, amplitudes = self._fixed_batch, [kernel.amplitude for kernel in learned.kernels]
            matrices = list(
                map(RescaledKernelMatrix, self._distances, amplitudes, np.exp(parameters.weight_factors))
            )
        covariance = np.zeros((len(batch), len(batch)), np.float32)
        for matrix in matrices:
            covariance += matrix.values
        if (groups := self._sample.groups) is not None:
            is_same_group = groups[batch, None] == groups[batch]
            covariance[is_same_group] += group_variance
        gradient = np.zeros_like(vector)
        factor = factorize_cholesky(covariance, learned.noise - group_variance)
        parts = _Parameters.from_vector(gradient, len(self._names))
        if factor is None:  # rounding exceeded the noise, so step towards more noise
            parts.variances[0] = -len(batch)
            return gradient

        # The upper triangle of C^-1 - alpha alpha^T. Its diagonal is halved, as it has no mirror image.
        alpha = lapack.spotrs(factor, self._targets[batch], lower=True)[0]
        inverse = lapack.spotri(factor, lower=True, overwrite_c=True)[0]
        derivative = blas.ssyrk(-1 / alpha.shape[1], alpha, 1.0, inverse, lower=True, overwrite_c=True).T
        derivative.flat[:: len(batch) + 1] /= 2
        trace = derivative.trace(dtype=np.float64)
        for index, (matrix, kernel) in enumerate(zip(matrices, learned.kernels, strict=True)):
            log_amplitude, log_weights = matrix.compute_gradient(derivative)
            parts.amplitudes[index] = log_amplitude + trace * MIN_RELATIVE_NOISE * kernel.amplitude
            parts.weight_factors[index] = log_weights.sum()
            if parts.shared_weights.size:
                parts.own_weights[index] = np.bincount(self._column_features, log_weights)
        parts.shared_weights[:] = parts.own_weights.sum(axis=0)
        parts.variances[0] = noise * trace
        if groups is not None:
            parts.variances[1] = group_variance * derivative[is_same_group].sum(dtype=np.float64)
        return np.asarray(self._output_count * gradient)

    def _get_variances(self, parameters: _Parameters) -> np.ndarray:
        start_group_variance = 0 if self._sample.groups is None else START_GROUP_VARIANCE
        starts = np.array([START_NOISE - start_group_variance, start_group_variance])
        return np.asarray(starts * np.exp(parameters.variances))


def _normalize_weights(relevance: np.ndarray, differences: Rows, name: str) -> np.ndarray:
    """Return the weights under which the mean distance is 1, given `differences` scaled by `relevance`."""
    power = 2 if name == "rbf" else 1
    values = differences.data if is_sparse(differences) else differences
    mean_distance = np.sum(values**power) / differences.shape[0]
    return np.asarray(relevance**power / (mean_distance or 1.0))
