"""64-bit row hashes that depend only on a row's values. Model files store them, so they must not change."""

import hashlib

import numpy as np

from dgt.data.table import Table, iterate_block_slices

_CACHE_VALUES = 2**15  # a block of this size stays in the processor's cache
_MISSING_BITS = np.uint64(0x7FF8000000000001)


def hash_rows(table: Table) -> np.ndarray:
    """Return a uint64 for each row of `table`. Dense and sparse rows with equal values hash equally."""
    number_count = len(table.number_names)
    if table.is_sparse:
        numbers = table.numbers.tocsr()
        terms = _encode_numbers(numbers.data) * _make_column_factors(numbers.indices)
        totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        sums = np.diff(totals[numbers.indptr])
    else:
        factors = _make_column_factors(np.arange(number_count))
        sums = np.empty(len(table), np.uint64)
        for rows in iterate_block_slices(len(table), number_count, _CACHE_VALUES):
            sums[rows] = _encode_numbers(table.numbers[rows]) @ factors
    for index, levels in enumerate(table.levels):
        terms = _hash_texts([*levels, ""]) * _make_column_factors(np.array([number_count + index]))
        sums += terms[table.codes[:, index]]  # the missing code, -1, selects the last term
    return _mix_bits(sums)


def _encode_numbers(values: np.ndarray) -> np.ndarray:
    """Return an injective uint64 image of `values`, with 0 for both zeros and one image for every NaN."""
    bits = (values + 0.0).view(np.uint64)
    bits[np.isnan(values)] = _MISSING_BITS
    # Round numbers differ only in their high bits, which a multiplication would discard.
    bits ^= bits >> np.uint64(31)
    bits ^= bits >> np.uint64(21)
    return bits


def _make_column_factors(column_indices: np.ndarray) -> np.ndarray:
    return _mix_bits(column_indices.astype(np.uint64) + np.uint64(1)) | np.uint64(1)


def _hash_texts(texts: list[str]) -> np.ndarray:
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _mix_bits(values: np.ndarray) -> np.ndarray:
    """Apply the SplitMix64 finalizer to `values`."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> np.uint64(31))
