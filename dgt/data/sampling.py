"""Seeded, stratified folds and samples, in time linear in the row count."""

import zlib

import numpy as np

from dgt.runtime.errors import DgtError

MAX_FOLDS = 100


def make_generator(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return an independent random stream for each `purpose`. Changing a purpose string changes results."""
    return np.random.default_rng([seed, zlib.crc32(repr(purpose).encode())])


def assign_folds(y: np.ndarray, fold_count: int, seed: int, groups: np.ndarray | None = None) -> np.ndarray:
    """Return each row's fold. Every class is distributed evenly, or as evenly as `groups` allow."""
    generator = make_generator(seed, "folds")
    if groups is not None:
        return _assign_groups(y, groups, fold_count, generator)
    check_fold_count(len(y), "rows", fold_count)
    folds = np.empty(len(y), np.int8)
    # The round-robin sequence continues from class to class, so fold sizes differ by at most one row.
    fold_sequence = np.tile(np.arange(fold_count, dtype=np.int8), len(y) // fold_count + 1)
    for class_indices in _split_by_class(y):
        class_folds, fold_sequence = np.split(fold_sequence, [len(class_indices)])
        folds[class_indices] = generator.permutation(class_folds)
    return folds


def check_fold_count(count: int, unit_name: str, fold_count: int) -> None:
    """Raise `DgtError` if `count` rows or groups cannot fill `fold_count` folds."""
    if count < fold_count:
        raise DgtError(f"{count} {unit_name} are too few for {fold_count} folds")


def find_rows(mask: np.ndarray) -> np.ndarray:
    """Return the ascending indices where `mask` is true, as int32 if they fit."""
    return np.flatnonzero(mask).astype(np.int32 if len(mask) < 2**31 else np.int64)


def sample_stratified(y: np.ndarray, size: int, generator: np.random.Generator) -> np.ndarray:
    """Return ascending indices of `size` rows in the class proportions of `y`, with every class present."""
    if size >= len(y):
        return np.arange(len(y))
    classes = _split_by_class(y)
    quotas = _compute_quotas(np.array([len(indices) for indices in classes]), size)
    samples = [
        generator.choice(indices, quota, replace=False)
        for indices, quota in zip(classes, quotas, strict=True)
    ]
    return np.sort(np.concatenate(samples))


def _split_by_class(y: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of each class that occurs in `y`."""
    counts = np.bincount(y)
    # NumPy's stable sort is a radix sort for integers of 16 bits or fewer.
    order = np.argsort(y.astype(np.min_scalar_type(len(counts)), copy=False), kind="stable")
    return np.split(order, np.cumsum(counts[counts > 0])[:-1])


def _compute_quotas(counts: np.ndarray, size: int) -> np.ndarray:
    """Return integers of at least 1, proportional to `counts`, that sum to `size` where possible."""
    exact_quotas = counts * size / counts.sum()
    quotas = np.maximum(1, exact_quotas.astype(np.int64))
    while quotas.sum() < size:
        quotas[np.argmax(exact_quotas - quotas)] += 1
    while quotas.sum() > max(size, len(counts)):
        quotas[np.argmax(np.where(quotas > 1, quotas - exact_quotas, -np.inf))] -= 1
    return quotas


def _assign_groups(
    y: np.ndarray, groups: np.ndarray, fold_count: int, generator: np.random.Generator
) -> np.ndarray:
    """Assign the groups by descending size, each to the fold with the fewest rows of its rarest class."""
    sizes = np.bincount(groups)
    group_codes = generator.permutation(np.flatnonzero(sizes))
    check_fold_count(len(group_codes), "groups", fold_count)
    class_ranks = np.argsort(np.argsort(np.bincount(y), kind="stable")).astype(np.int32)
    rarest_ranks = np.full(len(sizes), len(class_ranks), np.int32)
    np.minimum.at(rarest_ranks, groups, class_ranks[y])

    order = group_codes[np.argsort(-sizes[group_codes], kind="stable")]
    class_row_counts = [[0] * fold_count for _ in class_ranks]
    row_counts = [0] * fold_count
    assigned_folds = []
    for size, rank in zip(sizes[order].tolist(), rarest_ranks[order].tolist(), strict=True):
        *_, fold = min(zip(class_row_counts[rank], row_counts, range(fold_count), strict=True))
        class_row_counts[rank][fold] += size
        row_counts[fold] += size
        assigned_folds.append(fold)
    group_folds = np.zeros(len(sizes), np.int8)
    group_folds[order] = assigned_folds
    return group_folds[groups]
