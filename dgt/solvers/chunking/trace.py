"""The text format of a chunked training run's trace."""

from itertools import groupby

from dgt.solvers.chunking.passing import PassPercentages

_SET_NAMES = PassPercentages._fields


def format_trace(trace: list[dict[str, int]]) -> list[str]:
    """Return lines with the chunk sizes, the set sizes and the passed row count of each level of `trace`."""
    lines = []
    for level, group in groupby(trace, lambda entry: entry["level"]):
        entries = list(group)
        size_counts = ((size, len(list(run))) for size, run in groupby(entry["size"] for entry in entries))
        sizes = " ".join(
            f"{count} x [{size:,}]" if count > 4 else " ".join([f"[{size:,}]"] * count)
            for size, count in size_counts
        )
        totals = {
            key: sum(entry.get(key, 0) for entry in entries) for key in (*_SET_NAMES, "passed", "fed_back")
        }
        label = "final" if level == trace[-1]["level"] else f"level {level}"
        lines.append(f"{label:<9} {sizes}  " + ", ".join(f"{totals[name]:,} {name}" for name in _SET_NAMES))
        if totals["passed"]:
            feedback = f", and {totals['fed_back']:,} KKT violators fed back" if totals["fed_back"] else ""
            lines.append(f"{'':<9}  | {totals['passed']:,} passed on{feedback}")
    return lines
