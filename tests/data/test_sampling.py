import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgt.data.sampling import assign_folds, make_generator, sample_stratified
from dgt.runtime.errors import DgtError

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
class_counts = st.lists(st.integers(0, 60), min_size=2, max_size=8).filter(lambda counts: sum(counts) >= 6)


def make_labels(counts):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts), dtype=np.int8), counts))


@quick
@given(class_counts, st.integers(3, 6), st.integers(0, 99))
def test_folds_differ_by_one_row_in_every_class_and_in_all(counts, folds, seed):
    y = make_labels(counts)
    table = np.zeros((len(counts), folds), int)
    np.add.at(table, (y, assign_folds(y, folds, seed)), 1)
    assert np.ptp(table, axis=1).max() <= 1
    assert np.ptp(table.sum(axis=0)) <= 1


def test_folds_follow_the_seed_and_not_the_type_of_the_labels():
    y = make_labels([40, 30])
    assert np.array_equal(assign_folds(y, 4, 1), assign_folds(y.astype(np.int64), 4, 1))
    assert not np.array_equal(assign_folds(y, 4, 1), assign_folds(y, 4, 2))


@quick
@given(class_counts, st.integers(1, 300))
def test_a_sample_keeps_every_class_and_the_proportions(counts, size):
    y, counts = make_labels(counts), np.array(counts)
    rows = sample_stratified(y, size, make_generator(0))
    sampled = np.bincount(y[rows], minlength=len(counts))
    assert (np.diff(rows) > 0).all()
    assert len(rows) == min(len(y), max(size, np.count_nonzero(counts)))
    assert np.array_equal(sampled > 0, counts > 0)
    expected = counts * len(rows) / len(y)
    if expected[counts > 0].min() >= 1:
        assert np.abs(sampled - expected).max() < 1


def test_a_sample_of_a_sorted_file_covers_its_whole_range():
    rows = sample_stratified(np.repeat([0, 1, 2], [9000, 999, 1]), 500, make_generator(0))
    assert rows[-1] == 9999
    assert np.histogram(rows, bins=5, range=(0, 10000))[0].min() > 70


@quick
@given(st.lists(st.integers(1, 30), min_size=4, max_size=20), st.integers(0, 99))
def test_a_group_lies_in_one_fold_and_no_fold_is_empty(sizes, seed):
    groups = make_labels(sizes)
    y = np.random.default_rng(seed).integers(3, size=len(groups))
    row_folds = assign_folds(y, 4, seed, groups)
    assert len(set(zip(groups, row_folds, strict=True))) == len(sizes)
    assert set(row_folds) == {0, 1, 2, 3}


def test_the_groups_of_a_rare_class_are_spread_over_the_folds():
    groups = np.repeat(np.arange(40), 5)
    y = (groups < 4).astype(int)
    row_folds = assign_folds(y, 4, 0, groups)
    assert np.bincount(row_folds[y == 1]).tolist() == [5] * 4
    assert np.bincount(row_folds).tolist() == [50] * 4


def test_too_few_groups_are_rejected():
    with pytest.raises(DgtError, match="3 groups are too few for 4 folds"):
        assign_folds(np.arange(12) % 2, 4, 0, np.arange(12) % 3)
