"""Compares `dgt run --method dgl` with a libsvm-official script, and `dgt --help` with importing click.

Usage: python benchmarks/command.py [DATASET ...] [--repeats N]
Both programs read the same file, train on the same rows and may use every core.
On Linux, a child's peak memory is never reported below this script's own, about 0.2 GB.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import FOLD_COUNT, print_table, split_rows
from processes import DGT, measure_command, measure_repeatedly

from dgt.bench.provenance import describe_machine
from dgt.data.sampling import sample_stratified
from dgt.learners.task import Task
from dgt.readers import catalogue
from dgt.readers.opening import open_dataset
from dgt.runtime.memory import DEFAULT_MEMORY, GB

BASELINE = (sys.executable, Path(__file__).with_name("plain_libsvm.py"))
MIN_LARGE_ROWS = 15_000
KAPPA_TOLERANCE = 0.3  # in percentage points
COLUMNS = {
    "s": lambda run: run.seconds,
    "kappa %": lambda run: run.kappa,
    "peak GB": lambda run: run.peak_bytes / GB,
}


def save_row_indices(name: str, path: Path) -> None:
    """Write to `path` the indices of the rows that dgl uses in each fold of the data set `name`."""
    dataset = open_dataset(name)
    indices = {}
    for fold in range(FOLD_COUNT):
        split = split_rows(dataset.y, fold)
        task = Task(dataset, split.train, fold=fold)
        task.training(task.L)
        train_rows = split.train[task.data.row_indices]
        gamma_rows = train_rows[sample_stratified(task.data.y, task.settings.U, task.random("subsample"))]
        indices |= {f"train{fold}": train_rows, f"gamma{fold}": gamma_rows, f"test{fold}": split.test}
    np.savez(path, **indices)


def compare_on_dataset(name: str, directory: Path, repeat_count: int) -> list[object]:
    """Return the table row for the data set `name`, using `directory` for temporary files."""
    entry, indices_path = catalogue.get_entry(name), directory / "rows.npz"
    save_row_indices(name, indices_path)
    run_options = ("--method", "dgl", "--force", "--json", "--results", directory)
    dgt = measure_repeatedly(repeat_count, *DGT, "run", "--dataset", name, *run_options)
    file_description = (entry.fetch_paths()[0], "header" if entry.header else "none", entry.label or "0")
    baseline = measure_repeatedly(repeat_count, *BASELINE, *file_description, indices_path)
    if abs(dgt.kappa - baseline.kappa) > KAPPA_TOLERANCE:
        sys.exit(f"{name}: kappas must agree within {KAPPA_TOLERANCE}; got {dgt.kappa} and {baseline.kappa}")
    values = [get_value(run) for get_value in COLUMNS.values() for run in (dgt, baseline)]
    return [name, baseline.seconds / dgt.seconds, *values]


def main() -> None:
    entries = map(catalogue.get_entry, catalogue.list_datasets())
    large_names = [entry.name for entry in entries if entry.is_bundled and entry.row_count > MIN_LARGE_ROWS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=large_names, help=f"default: {' '.join(large_names)}")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    print(describe_machine())
    measure_command(*DGT, "compile")
    with tempfile.TemporaryDirectory() as directory:
        rows = [compare_on_dataset(name, Path(directory), options.repeats) for name in options.datasets]
    header = [f"{program} {column}" for column in COLUMNS for program in ("dgt", "script")]
    print_table(["Data set", "Speed-up", *header], rows)
    print(f"dgt's memory budget is {DEFAULT_MEMORY / GB:g} GB.")

    help_seconds = measure_repeatedly(15, *DGT, "--help").seconds
    import_seconds = measure_repeatedly(15, sys.executable, "-c", "import click").seconds
    print(
        f"dgt --help: {1000 * help_seconds:.0f} ms; importing click: {1000 * import_seconds:.0f} ms; "
        f"ratio {help_seconds / import_seconds:.2f}"
    )


if __name__ == "__main__":
    main()
