"""The size limits of input data, which docs/files.md states."""

from dgt.runtime.errors import DgtError

MAX_COLUMNS = 100_000  # before and after one-hot encoding
MAX_SPARSE_COLUMNS = 4_000_000
MAX_CATEGORIES = 1_000  # in one column
MAX_CLASSES = 1_000
MAX_MAGNITUDE = 1e100  # squared distances must not overflow
MAX_LINE = 2**24  # characters

BLOCK_VALUES = 2**21  # values in a block of rows, once encoded


def check_width(column_count: int, subject: str, is_sparse: bool = False) -> None:
    """Raise DgtError if the `column_count` of `subject` exceeds the limit."""
    limit = MAX_SPARSE_COLUMNS if is_sparse else MAX_COLUMNS
    if column_count > limit:
        raise DgtError(f"{subject} has {column_count:,} columns; the limit is {limit:,}")
