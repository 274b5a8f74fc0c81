"""Class probabilities from pairwise decision values, for `SVC(probability=True)`."""

import numpy as np
from scipy.special import expit

from dgt.models.pairs import ClassPairs

MIN_PAIRWISE_PROBABILITY = 1e-7  # as in LibSVM


def couple_probabilities(log_odds: np.ndarray, class_count: int) -> np.ndarray:
    """Return the class probabilities of rows whose pairs' first classes have `log_odds` (rows, pairs).

    They minimise the sum of (r_ji p_i - r_ij p_j)^2, where r_ij is the probability of class i in its pair
    with j. This is the second method of Wu, Lin and Weng, "Probability Estimates for Multi-class
    Classification by Pairwise Coupling" (2004).
    """
    pairs, diagonal = ClassPairs(class_count), np.arange(class_count)
    probabilities, batch_size = np.empty((len(log_odds), class_count)), max(1, 2**18 // class_count**2)
    for start in range(0, len(log_odds), batch_size):
        pairwise = expit(pairs.build_pairwise_matrix(log_odds[start : start + batch_size]))
        pairwise = np.clip(pairwise, MIN_PAIRWISE_PROBABILITY, 1 - MIN_PAIRWISE_PROBABILITY)
        pairwise[:, diagonal, diagonal] = 0
        hessians = -pairwise * pairwise.swapaxes(1, 2)
        hessians[:, diagonal, diagonal] = np.square(pairwise).sum(axis=1)
        # Adding a matrix of ones makes the Hessian definite, and is constant on the simplex.
        solutions = np.linalg.solve(hessians + 1, np.ones((len(pairwise), class_count, 1)))[..., 0]
        probabilities[start : start + batch_size] = np.maximum(solutions, np.finfo(np.float64).tiny)
    return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))
