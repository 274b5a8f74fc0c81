import itertools

import numpy as np
from scipy.sparse import csr_array

from dgt.data.hashing import hash_rows
from dgt.data.table import Table


def make_table(numbers):
    return Table.from_numbers(numbers, list("abcdef")[: numbers.shape[1]])


def test_distinct_rows_hash_differently_and_sparse_equals_dense():
    X = np.array(list(itertools.product([0, 1, -1, 2, 0.5, np.nan], repeat=6)))
    hashes = hash_rows(make_table(X))
    assert len(set(hashes.tolist())) == len(X)
    assert np.array_equal(hash_rows(make_table(csr_array(X))), hashes)
    assert np.array_equal(hash_rows(make_table(np.asfortranarray(X))), hashes)


def test_signs_of_zero_and_nan_do_not_matter():
    first, second = hash_rows(make_table(np.array([[0.0, np.nan], [-0.0, -np.nan]])))
    assert first == second


def test_a_level_hashes_by_its_text_and_not_by_its_code():
    first = Table(np.zeros((3, 0)), np.array([[0], [1], [-1]]), [], ["c"], [["x", "y"]])
    second = Table(np.zeros((3, 0)), np.array([[2], [0], [-1]]), [], ["c"], [["y", "z", "x"]])
    assert np.array_equal(hash_rows(first), hash_rows(second))
    assert len(set(hash_rows(first).tolist())) == 3
