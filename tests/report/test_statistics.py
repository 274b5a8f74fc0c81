import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from dgt.report import statistics

quick_settings = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def make_paired_samples(min_size, max_size):
    scores = st.integers(0, 6).map(float)  # few values, so that ties are frequent
    return st.lists(st.tuples(scores, scores), min_size=min_size, max_size=max_size).map(
        lambda rows: np.array(rows).T
    )


def test_rank_sum_gives_the_values_that_octave_and_matlab_publish():
    tied = [33.3, 33.4, 32.9, 32.6, 32.5, 33.0], [34.5, 34.8, 33.8, 33.4, 33.7, 33.9]
    assert statistics.compute_rank_sum_p(*tied) == pytest.approx(0.004329004329004329, abs=1e-14)


@pytest.mark.parametrize(("size", "p"), [(1, 1.0), (3, 2 / 20), (4, 2 / 70), (9, 2 / 48620)])
def test_rank_sum_p_of_disjoint_samples_is_two_over_the_split_count(size, p):
    assert statistics.compute_rank_sum_p(range(size), range(50, 50 + size)) == pytest.approx(p)


@quick_settings
@given(make_paired_samples(2, 5))
def test_small_rank_sum_is_the_permutation_test(samples):
    expected = stats.mannwhitneyu(*samples, method=stats.PermutationMethod(n_resamples=np.inf)).pvalue
    assert statistics.compute_rank_sum_p(*samples) == pytest.approx(expected)


@quick_settings
@given(make_paired_samples(10, 40).filter(lambda samples: samples.std() > 0))
def test_large_rank_sum_is_normal_with_both_corrections(samples):
    expected = stats.mannwhitneyu(*samples, method="asymptotic").pvalue
    assert statistics.compute_rank_sum_p(*samples) == pytest.approx(expected)


def test_signed_rank_gives_the_value_for_darwins_maize():
    differences = [6, 8, 14, 16, 23, 24, 28, 29, 41, -48, 49, 56, 60, -67, 75]
    assert statistics.compute_signed_rank_p(differences, [0] * 15) == 0.041259765625


@quick_settings
@given(make_paired_samples(1, 9))
def test_signed_rank_counts_every_choice_of_signs(samples):
    differences = np.subtract(*samples)
    differences = differences[differences != 0]
    ranks = stats.rankdata(abs(differences))
    sums = np.array([ranks @ signs for signs in product([-1, 1], repeat=len(ranks))])
    expected = np.mean(abs(sums) >= abs(ranks @ np.sign(differences)))
    assert statistics.compute_signed_rank_p(*samples.tolist()) == pytest.approx(expected)


def test_signed_rank_is_normal_for_many_pairs():
    first, second = np.random.default_rng(0).integers(0, 20, (2, 90))
    expected = stats.wilcoxon(first, second, correction=True, method="asymptotic").pvalue
    assert statistics.compute_signed_rank_p(first.tolist(), second.tolist()) == pytest.approx(expected)


@pytest.mark.parametrize("size", [1, 5, 20, 80])
@pytest.mark.parametrize("test", [statistics.compute_rank_sum_p, statistics.compute_signed_rank_p])
def test_tied_samples_give_a_p_value_of_one(test, size):
    assert test([0.3] * size, [0.1 + 0.2] * size) == 1


def test_holm_steps_down_and_never_decreases():
    assert statistics.apply_holm_correction([0.01, 0.04, 0.03, 0.005]) == pytest.approx(
        [0.03, 0.06, 0.06, 0.02]
    )
    assert statistics.apply_holm_correction([0.9, 0.6]) == [1, 1]


@pytest.mark.parametrize("method_count", [3, 4, 7, 12])
def test_friedman_with_ties_agrees_with_scipy(method_count):
    scores = (
        np.random.default_rng(method_count).integers(0, 4, (14, method_count)) + np.arange(method_count) // 2
    )
    test, expected = statistics.run_friedman_test(scores.tolist()), stats.friedmanchisquare(*scores.T)
    assert (test.statistic, test.p_value) == pytest.approx((expected.statistic, expected.pvalue))
    q = stats.studentized_range.ppf(0.95, method_count, np.inf) / math.sqrt(2)
    assert test.select_post_hoc_test(False).critical_difference == pytest.approx(
        q * math.sqrt(method_count * (method_count + 1) / (6 * 14))
    )


@pytest.mark.parametrize(
    ("scores", "reason"),
    [([], "requires 5 data sets"), ([[1, 2]] * 9, "requires 3 methods"), ([[1, 1, 1]] * 9, "tie on every")],
)
def test_friedman_rejects_insufficient_data(scores, reason):
    with pytest.raises(statistics.InsufficientDataError, match=reason):
        statistics.run_friedman_test(scores)


@pytest.mark.parametrize("method_count", [3, 10])
def test_the_bonferroni_dunn_critical_difference_agrees_with_scipy(method_count):
    post_hoc = statistics.FriedmanTest(0, 0, method_count, 14).select_post_hoc_test(has_control=True)
    quantile = stats.norm.isf(0.025 / (method_count - 1))
    expected = quantile * math.sqrt(method_count * (method_count + 1) / (6 * 14))
    assert post_hoc.critical_difference == pytest.approx(expected)
