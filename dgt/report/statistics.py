"""Two-sided rank tests for comparing methods over data sets.

They use only the standard library, because importing `scipy.stats` takes longer than printing every table.
The tests check them against SciPy.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from statistics import NormalDist, fmean
from typing import NamedTuple

SIGNIFICANCE_LEVEL = 0.05
MAX_EXACT_RANK_SUM_SIZE = 19  # of both samples together, as in Octave's `ranksum`
MAX_EXACT_SIGNED_RANK_PAIRS = 50
MIN_FRIEDMAN_DATASETS = 5  # the chi-square approximation is inaccurate with fewer
_TIE_DECIMALS = 10  # scores that are equal to this many decimals are tied
_NORMAL = NormalDist()


class InsufficientDataError(ValueError):
    """The scores do not allow a test."""


class Tally(NamedTuple):
    wins: int
    ties: int
    losses: int


def compute_ranks(values: Sequence[float]) -> list[float]:
    """Return the rank of each of `values`, from 1 for the smallest. Ties get their mean rank."""
    rounded_values = [round(value, _TIE_DECIMALS) for value in values]
    last_ranks = {value: rank for rank, value in enumerate(sorted(rounded_values), 1)}
    counts = Counter(rounded_values)
    return [last_ranks[value] - (counts[value] - 1) / 2 for value in rounded_values]


def count_wins(first: Sequence[float], second: Sequence[float]) -> Tally:
    """Return in how many pairs `first` is greater than, equal to and less than `second`."""
    differences = _list_nonzero_differences(first, second)
    win_count = sum(difference > 0 for difference in differences)
    return Tally(win_count, len(first) - len(differences), len(differences) - win_count)


def compute_rank_sum_p(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the p-value of Wilcoxon's unpaired test, by the rules of Octave's `ranksum`."""
    ranks = compute_ranks([*first, *second])
    size, total_size = len(first), len(ranks)
    observed_sum = sum(ranks[:size])
    if total_size <= MAX_EXACT_RANK_SUM_SIZE:
        subset_counts = Counter({(0, 0.0): 1})  # by the subset's size and its rank sum
        for rank in ranks:
            subset_counts += Counter(
                {(n + 1, total + rank): count for (n, total), count in subset_counts.items() if n < size}
            )
        distribution = {total: count for (n, total), count in subset_counts.items() if n == size}
        return _compute_exact_p(distribution, observed_sum)
    mean_rank = (total_size + 1) / 2
    sum_of_squares = sum((rank - mean_rank) ** 2 for rank in ranks)
    variance = size * (total_size - size) / (total_size * (total_size - 1)) * sum_of_squares
    return _compute_normal_p(abs(observed_sum - size * mean_rank), variance)


def compute_signed_rank_p(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the p-value of Wilcoxon's paired test, without the tied pairs."""
    differences = _list_nonzero_differences(first, second)
    ranks = compute_ranks([abs(difference) for difference in differences])
    observed_sum = sum(rank for rank, difference in zip(ranks, differences, strict=True) if difference > 0)
    if len(ranks) > MAX_EXACT_SIGNED_RANK_PAIRS:
        return _compute_normal_p(abs(observed_sum - sum(ranks) / 2), sum(rank**2 for rank in ranks) / 4)
    counts = [1]  # of sign assignments, by twice the sum of the positive ranks, which is an integer
    for rank in ranks:
        padding = [0] * round(2 * rank)
        counts = [sum(pair) for pair in zip(counts + padding, padding + counts, strict=True)]
    return _compute_exact_p(dict(enumerate(counts)), 2 * observed_sum)


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` adjusted by Holm's step-down procedure."""
    order = sorted(range(len(p_values)), key=p_values.__getitem__)
    scaled_values = (min(1.0, (len(order) - step) * p_values[index]) for step, index in enumerate(order))
    adjusted_values = dict(zip(order, accumulate(scaled_values, max), strict=True))
    return [adjusted_values[index] for index in range(len(order))]


def compute_mean_ranks(scores: Sequence[Sequence[float]]) -> list[float]:
    """Return each method's mean rank, from 1 for the highest. `scores` is data sets by methods."""
    ranks = [compute_ranks([-score for score in row]) for row in scores]
    return [fmean(column) for column in zip(*ranks, strict=True)]


class PostHocTest(NamedTuple):
    name: str
    critical_difference: float  # between two mean ranks, at SIGNIFICANCE_LEVEL


@dataclass(frozen=True)
class FriedmanTest:
    statistic: float
    p_value: float
    method_count: int
    dataset_count: int

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL

    def select_post_hoc_test(self, has_control: bool) -> PostHocTest:
        """Return the Bonferroni-Dunn test against a control method, or else Nemenyi's test of all pairs."""
        count = self.method_count
        standard_error = math.sqrt(count * (count + 1) / (6 * self.dataset_count))
        if has_control:
            quantile = _NORMAL.inv_cdf(1 - SIGNIFICANCE_LEVEL / (2 * (count - 1)))
            return PostHocTest("Bonferroni-Dunn", quantile * standard_error)
        return PostHocTest("Nemenyi", _compute_range_quantile(count) / math.sqrt(2) * standard_error)


def run_friedman_test(scores: Sequence[Sequence[float]]) -> FriedmanTest:
    """Return Friedman's test of `scores` (data sets by methods), with the correction for ties."""
    dataset_count = len(scores)
    if dataset_count < MIN_FRIEDMAN_DATASETS:
        raise InsufficientDataError(
            f"Friedman's test requires {MIN_FRIEDMAN_DATASETS} data sets that every method finished; "
            f"got {dataset_count}."
        )
    method_count = len(scores[0])
    if method_count < 3:
        raise InsufficientDataError(f"Friedman's test requires 3 methods; got {method_count}.")
    expected_rank = (method_count + 1) / 2
    total_squares = sum((rank - expected_rank) ** 2 for row in scores for rank in compute_ranks(row))
    if not total_squares:
        raise InsufficientDataError("Friedman's test is undefined: the methods tie on every data set.")
    method_squares = sum((dataset_count * (rank - expected_rank)) ** 2 for rank in compute_mean_ranks(scores))
    statistic = (method_count - 1) * method_squares / total_squares
    p_value = _compute_chi_square_tail(statistic, method_count - 1)
    return FriedmanTest(statistic, p_value, method_count, dataset_count)


def _list_nonzero_differences(first: Sequence[float], second: Sequence[float]) -> list[float]:
    return list(filter(None, (round(a - b, _TIE_DECIMALS) for a, b in zip(first, second, strict=True))))


def _compute_exact_p(distribution: dict[float, int], observed: float) -> float:
    lower_tail = sum(count for value, count in distribution.items() if value <= observed)
    upper_tail = sum(count for value, count in distribution.items() if value >= observed)
    return min(1.0, 2 * min(lower_tail, upper_tail) / sum(distribution.values()))


def _compute_normal_p(deviation: float, variance: float) -> float:
    """Return the two-sided p-value of `deviation` from the mean, with the continuity correction."""
    return math.erfc((deviation - 0.5) / math.sqrt(2 * variance)) if deviation > 0.5 else 1.0


def _compute_chi_square_tail(statistic: float, degrees_of_freedom: int) -> float:
    """Return the upper tail probability of the chi-square distribution, by its finite series."""
    if statistic <= 0:
        return 1.0
    half, parity = statistic / 2, degrees_of_freedom % 2
    powers = (step + parity / 2 for step in range(degrees_of_freedom // 2))
    series = sum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(1.0, series + parity * math.erfc(math.sqrt(half)))


@cache
def _compute_range_quantile(count: int) -> float:
    """Return the 1 - SIGNIFICANCE_LEVEL quantile of the range of `count` standard normal variables."""
    step = 0.25  # the trapezoid rule converges exponentially on this integrand
    minima = [step * index for index in range(-32, 33)]
    low, high = 0.0, 12.0
    while high - low > 1e-7:
        width = (low + high) / 2
        terms = (_NORMAL.pdf(z) * (_NORMAL.cdf(z + width) - _NORMAL.cdf(z)) ** (count - 1) for z in minima)
        low, high = (width, high) if count * step * sum(terms) < 1 - SIGNIFICANCE_LEVEL else (low, width)
    return low
