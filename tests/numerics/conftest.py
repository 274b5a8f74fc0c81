"""Oracles that share no code with dgt."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist


def compute_distances(name, A, B):
    if name == "sentropic":
        A, B = np.maximum(A, 1e-5)[:, None], np.maximum(B, 1e-5)
        return ((A - B) * (np.log(A) - np.log(B))).sum(axis=2)
    values = cdist(A, B, "sqeuclidean" if name == "rbf" else "cityblock")
    return np.sqrt(values) if name == "absdiff" else values


def compute_kernel(kernel, A, B):
    return np.exp(-kernel.gamma * compute_distances(kernel.name, A, B))


def iterate_pair_solutions(model, X, y):
    """Yield the rows, the signs and y * alpha of each class pair of `model`."""
    for index, (first, second) in enumerate(combinations(model.classes, 2)):
        rows = np.flatnonzero((y == first) | (y == second))
        coef = np.zeros(len(y))
        coef[model.rows] = model.coef[[index]].toarray()[0]
        assert not np.delete(coef, rows).any()
        yield rows, np.where(y[rows] == first, 1.0, -1.0), coef[rows]


def compute_objective(model, X, y):
    return sum(
        np.abs(coef).sum() - coef @ compute_kernel(model.kernel, X[rows], X[rows]) @ coef / 2
        for rows, _, coef in iterate_pair_solutions(model, X, y)
    )


def compute_kkt_gap(model, X, y, weights=None, C=None):
    """Return the largest KKT gap of `model` over its pairs, with the bias, and assert its constraints."""
    max_gap = 0.0
    for bias, (rows, signs, coef) in zip(model.bias, iterate_pair_solutions(model, X, y), strict=True):
        upper_bounds = (C or model.C) * (np.ones(len(y)) if weights is None else weights)[rows]
        alpha = signs * coef
        assert (alpha >= 0).all() and (alpha <= upper_bounds * (1 + 1e-9)).all()
        assert abs(coef.sum()) <= 1e-8 * max(1, alpha.sum())
        support = coef != 0
        gradient = signs - compute_kernel(model.kernel, X[rows], X[rows[support]]) @ coef[support]
        is_below_bound = alpha < upper_bounds * (1 - 1e-9)
        top = gradient[np.where(signs > 0, is_below_bound, support)].max(initial=-np.inf)
        bottom = gradient[np.where(signs > 0, support, is_below_bound)].min(initial=np.inf)
        max_gap = max(max_gap, top - bottom, top - bias, bias - bottom)
    return max_gap


def make_data(row_count, feature_count=4, class_count=2, kernel="rbf", seed=0, noise=0.5):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(row_count, feature_count))
    score = X[:, 0] * X[:, -1] + X[:, 0] + noise * generator.normal(size=row_count)
    y = np.argsort(np.argsort(score)) * class_count // row_count
    if kernel == "sentropic":
        X = np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)
    return X, y


@pytest.fixture(scope="session")
def oracle():
    return SimpleNamespace(
        compute_distances=compute_distances,
        compute_kernel=compute_kernel,
        compute_objective=compute_objective,
        compute_kkt_gap=compute_kkt_gap,
        make_data=make_data,
    )
