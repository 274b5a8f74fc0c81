"""Time and peak memory on a generated file of 20 features, with ROWS rows and with a tenth as many.

Usage: python benchmarks/scale.py [ROWS] [--directory DIRECTORY]

31 million rows take about 4.7 GB of disk. Exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from processes import DGT, Measurement, measure_command

FEATURE_COUNT = 20
BLOCK_ROWS = 100_000
CLASS_FRACTIONS = (0.6, 0.399, 0.001)
MAX_PEAK_GB = 4
MAX_TIME_GROWTH = 11
MAX_GAMMA_TO_PANDAS_RATIO = 1.3
PANDAS_SCRIPT = "import sys, pandas\nfor _ in pandas.read_csv(sys.argv[1], chunksize=100_000): pass"


class Target(NamedTuple):
    name: str
    value: float
    limit: float


def generate_file(path: Path, row_count: int) -> None:
    """Write `row_count` rows sorted by class, with a rare class last: the worst case for sampling."""
    generator = np.random.default_rng(0)
    centres = generator.normal(scale=0.5, size=(len(CLASS_FRACTIONS), FEATURE_COUNT))
    class_ends = np.cumsum(CLASS_FRACTIONS)[:-1] * row_count
    # A lookup table is much faster than formatting 620 million numbers.
    fields = np.array([f"{value / 1e4:.4f},".encode() for value in range(-99_999, 100_000)])
    labels = np.array([b"common\n", b"usual\n", b"rare\n"], fields.dtype)
    with path.open("wb") as file:
        file.write(",".join([*(f"x{index + 1}" for index in range(FEATURE_COUNT)), "label\n"]).encode())
        for start in range(0, row_count, BLOCK_ROWS):
            y = np.searchsorted(
                class_ends, np.arange(start, min(start + BLOCK_ROWS, row_count)), side="right"
            )
            X = generator.normal(size=(len(y), FEATURE_COUNT)) + centres[y]
            text = fields[np.clip(X * 1e4, -99_999, 99_999).astype(int) + 99_999]
            file.write(np.column_stack([text, labels[y]]).tobytes().replace(b"\0", b""))


def measure_commands(directory: Path, row_count: int) -> dict[str, Measurement]:
    data, model = directory / f"{row_count}.csv", directory / "model.dgt"
    generate_file(data, row_count)
    repeat_count = 3 if row_count < 10**7 else 1
    pairs = [
        (measure_command(sys.executable, "-c", PANDAS_SCRIPT, data), measure_command(*DGT, "gamma", data))
        for _ in range(repeat_count)
    ]
    pandas, gamma = (
        sorted(runs, key=lambda run: run.seconds)[repeat_count // 2] for runs in zip(*pairs, strict=True)
    )
    measurements = {
        "pandas, reading in chunks": pandas,
        "dgt gamma": gamma,
        "dgt run --method dgl": measure_command(
            *DGT, "run", "--dataset", data, "--method", "dgl", "--results", directory / "results", "--json"
        ),
        "dgt fit --method dgl": measure_command(*DGT, "fit", data, "--method", "dgl", "-o", model),
        "dgt predict": measure_command(*DGT, "predict", model, data, "-o", directory / "predictions.csv"),
    }
    data.unlink()
    return measurements


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=31_000_000)
    parser.add_argument("--directory", type=Path, help="for the generated files (default: a temporary one)")
    arguments = parser.parse_args()
    row_counts = (arguments.rows // 10, arguments.rows)
    measure_command(*DGT, "compile")
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        small, large = (measure_commands(Path(directory), row_count) for row_count in row_counts)

    print(
        f"| Command | {row_counts[0]:,} rows | Peak | {row_counts[1]:,} rows | Peak |\n|---|--:|--:|--:|--:|"
    )
    for name in large:
        cells = (f"{run.seconds:.1f} s | {run.peak_bytes / 1e9:.2f} GB" for run in (small[name], large[name]))
        print(f"| {name} | {' | '.join(cells)} |")
    run = large["dgt run --method dgl"]
    print(f"\nrun finished {len(run.output.splitlines())} folds, with a mean kappa of {run.kappa:.1f}")
    time_growth = run.seconds / small["dgt run --method dgl"].seconds
    gamma_ratio = large["dgt gamma"].seconds / large["pandas, reading in chunks"].seconds
    targets = [
        Target("peak memory of run, GB", run.peak_bytes / 1e9, MAX_PEAK_GB),
        Target("time ratio of run for ten times the rows", time_growth, MAX_TIME_GROWTH),
        Target("time ratio of gamma to pandas", gamma_ratio, MAX_GAMMA_TO_PANDAS_RATIO),
    ]
    for name, value, limit in targets:
        print(f"{name}: {value:.2f} (at most {limit:g}: {'met' if value <= limit else 'MISSED'})")
    sys.exit(any(target.value > target.limit for target in targets))


if __name__ == "__main__":
    main()
