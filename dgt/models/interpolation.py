"""`np.interp` for many columns, with a branch-free binary search that avoids its branch mispredictions."""

import numpy as np

from dgt.runtime.compilation import compile_cached

BATCH_SIZE = 128  # these rows and one column's knots fit the CPU cache together


@compile_cached
def interpolate_columns(
    values: np.ndarray, columns: np.ndarray, knots: np.ndarray, levels: np.ndarray
) -> None:
    """Interpolate `columns` of `values` in place, each with its own row of `knots` and `levels`."""
    last_knot = knots.shape[1] - 1
    knot_indices, arguments = np.empty(BATCH_SIZE, np.int64), np.empty(BATCH_SIZE)
    for start in range(0, len(values), BATCH_SIZE):
        row_count = min(BATCH_SIZE, len(values) - start)
        for index in range(len(columns)):
            column, x, y = columns[index], knots[index], levels[index]
            for row in range(row_count):
                knot_indices[row], arguments[row] = 0, values[start + row, column]
            span = last_knot + 1
            while span > 1:
                half = span // 2
                for row in range(row_count):
                    knot_indices[row] += half * (x[np.uint64(knot_indices[row] + half)] <= arguments[row])
                span -= half
            for row in range(row_count):
                knot, level = knot_indices[row], y[knot_indices[row]]
                if knot < last_knot and arguments[row] > x[knot]:
                    level += (y[knot + 1] - level) / (x[knot + 1] - x[knot]) * (arguments[row] - x[knot])
                values[start + row, column] = level
