"""The feature transform that `auto` applies before its kernels, and the closed-form relevance of features."""

import numpy as np

from dgt.data.encoder import Encoder
from dgt.data.moments import Moments
from dgt.data.rows import Rows, as_dense, is_sparse
from dgt.models.transform import FeatureTransform

MAX_QUANTILE_ROWS = 20_000
KNOT_COUNT = 256
MAX_MAPPED_COLUMNS = 2_000  # wider dense data keeps its z-scores, because the knots would outweigh the model
MIN_MAPPED_DENSITY = 0.2  # a sparser column of sparse data is only scaled
BINARY_RANGE = 1.4  # two different values are then about as far apart as two values of a continuous feature
ONE_HOT_RANGE = 0.7  # two different levels differ in two columns
MIN_RELEVANCE = 0.02  # of the mean


def list_feature_names(encoder: Encoder) -> list[str]:
    return [*encoder.number_names, *encoder.category_names, *encoder.indicator_names]


def map_columns_to_features(encoder: Encoder) -> np.ndarray:
    """Return the feature index of each encoded column. The levels of a category share one."""
    widths = [1] * len(encoder.number_names) + [len(levels) for levels in encoder.levels]
    widths += [1] * len(encoder.indicator_names)
    return np.repeat(np.arange(len(widths)), widths)


def fit_feature_transform(X: Rows, encoder: Encoder) -> FeatureTransform:
    """Return the map of each z-score z in `X` to the mean of its standardized quantile and 2 asinh(z / 2).

    A column with two values is scaled to a fixed range. For sparse `X`, 0 stays 0.
    """
    column_features = map_columns_to_features(encoder)
    ranges = as_dense(X.max(axis=0) - X.min(axis=0)).ravel()
    is_one_hot = np.bincount(column_features)[column_features] > 1
    weights = np.where(is_one_hot, ONE_HOT_RANGE, BINARY_RANGE) / np.where(ranges > 0, ranges, np.inf)

    sample, candidates = X[:: 1 + X.shape[0] // MAX_QUANTILE_ROWS], np.arange(len(encoder.number_names))
    if is_sparse(X):
        densities = np.bincount(sample.indices, minlength=X.shape[1]) / sample.shape[0]
        candidates = candidates[densities[candidates] >= MIN_MAPPED_DENSITY]
    elif len(candidates) > MAX_MAPPED_COLUMNS:
        weights[candidates], candidates = 1, candidates[:0]
    columns = np.sort(as_dense(sample[:, candidates]).T, axis=1)
    is_mapped = ((columns > columns[:, :1]) & (columns < columns[:, -1:])).any(axis=1)
    columns, mapped = columns[is_mapped], candidates[is_mapped]
    weights[mapped] = 1

    row_count = sample.shape[0]
    knots = columns[:, np.linspace(0, row_count - 1, min(KNOT_COUNT, row_count)).round().astype(int)]
    levels = np.empty_like(knots)
    for column, column_knots, column_levels in zip(columns, knots, levels, strict=True):
        ranks = column.searchsorted(column_knots) + column.searchsorted(column_knots, "right")
        quantiles = ranks / (2 * row_count) - 0.5
        column_levels[:] = np.sqrt(12) * quantiles / 2 + np.arcsinh((column_knots - column.mean()) / 2)
    transform = FeatureTransform(weights, mapped, knots, levels)
    if not is_sparse(X):
        return transform
    levels_of_zero = transform(np.zeros((1, X.shape[1])))[0, mapped]
    return FeatureTransform(weights, mapped, knots, levels - levels_of_zero[:, None])


def compute_relevance(X: Rows, y: np.ndarray, column_features: np.ndarray) -> np.ndarray:
    """Return each feature's correlation ratio with `y`, less its value by chance, scaled to a mean of 1."""
    moments, classes = Moments.from_numbers(X), np.unique(y)
    between = sum(np.sum(y == code) * (X[y == code].mean(axis=0) - moments.mean) ** 2 for code in classes)
    total = np.bincount(column_features, moments.sum_of_squares)
    fractions = np.bincount(column_features, between) / np.where(total > 0, total, np.inf)
    ratios = np.sqrt(np.maximum(fractions - (len(classes) - 1) / len(y), 0))
    return np.maximum(ratios / ratios.mean(), MIN_RELEVANCE) if ratios.any() else np.ones_like(ratios)
