"""The native engine and `dgt.svm` compared with the fastest baseline on each data set.

Usage: python benchmarks/solver.py [SECTION ...] [--dataset NAME ...] [--timeout SECONDS]
In the sections `fit`, `path` and `grid`, each measurement has its own process. A baseline is stopped at the
timeout, and its ratio is then a lower bound.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import time
import timeit
from multiprocessing.connection import Connection
from statistics import geometric_mean

import estimators
import implementations
import numpy as np
from common import TUNED, Fold, load_fold, print_table
from implementations import BASELINES, Job, run_grid, run_path, run_single_fit
from joblib.externals.loky import get_reusable_executor

from dgt.bench.provenance import describe_machine
from dgt.kernels.definitions import Kernel
from dgt.runtime.threads import serial_blas

# The solver was tuned on all of these. `estimators.DATASETS` has others.
LARGE = ["adult", "magic", "letter", "shuttle", "ijcnn1", "chess", "avila", "htru2", "bank", "occupancy"]
SMALL = ["heart", "ion", "wdbc", "german", "car", "wine", "sonar", "glass", "pima", "vehicle"]
MAX_REPEATED_SECONDS = 0.5  # a faster job runs three times, and its minimum is reported

Measurement = dict[str, float]


def _run_measurement(job: Job, implementation: str, fold: Fold, connection: Connection) -> None:
    implementations.warm_up_implementation(implementation, job)
    connection.send("ready")
    runs: list[Measurement] = []
    while not runs or (len(runs) < 3 and runs[0]["seconds"] < MAX_REPEATED_SECONDS):
        start = time.perf_counter()
        runs.append(job(implementation, fold) | {"seconds": time.perf_counter() - start})
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**30 if sys.platform == "darwin" else 2**20
    )
    connection.send({key: min(run[key] for run in runs) for key in runs[0]} | {"peak_gb": peak_gb})
    get_reusable_executor().shutdown()


def measure_job(job: Job, implementation: str, fold: Fold, timeout: float | None = None) -> Measurement:
    """Return the results and the duration of `job` in a new process, which is killed after `timeout`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["implementations", "numba", "sklearnex.svm"])
    parent_connection, child_connection = context.Pipe()
    process = context.Process(target=_run_measurement, args=(job, implementation, fold, child_connection))
    process.start()
    child_connection.close()
    parent_connection.recv()
    if not parent_connection.poll(timeout):
        process.kill()
        return {"seconds": timeout, "predict": np.inf, "timed_out": True}
    measurement = parent_connection.recv()
    process.join()
    return measurement


def measure_baselines(job: Job, fold: Fold, timeout: float) -> dict[str, Measurement]:
    """Return the measurement of each baseline, stopping one that is slower than an earlier one."""
    results: dict[str, Measurement] = {}
    for baseline in BASELINES:
        best_seconds = min((result["seconds"] for result in results.values()), default=timeout)
        # scikit-learn always finishes the single fit, because its kappa is the reference.
        is_reference = job is run_single_fit and baseline == "scikit-learn"
        results[baseline] = measure_job(
            job, baseline, fold, None if is_reference else min(timeout, max(2, best_seconds))
        )
    return results


def compare_single_fit(fold: Fold, timeout: float) -> dict[str, object]:
    native = measure_job(run_single_fit, "dgt", fold)
    baselines = measure_baselines(run_single_fit, fold, timeout)
    fastest = min(baselines, key=lambda baseline: baselines[baseline]["seconds"])
    return {
        "Fit and test, s": native["seconds"],
        "Fastest baseline": fastest,
        "Fit x": baselines[fastest]["seconds"] / native["seconds"],
        "Predict x": min(result["predict"] for result in baselines.values()) / native["predict"],
        "Kappa minus LibSVM's": round(native["kappa"] - baselines["scikit-learn"]["kappa"], 2),
        "Peak, GB": native["peak_gb"],
    }


def compare_path(fold: Fold, timeout: float) -> dict[str, object]:
    native = measure_job(run_path, "dgt", fold)
    fastest = min(measure_baselines(run_path, fold, timeout).values(), key=lambda result: result["seconds"])
    return {
        "Path, s": native["seconds"],
        "Path x": fastest["seconds"] / native["seconds"],
        "Baseline": "timed out" if "timed_out" in fastest else "finished",
        "Peak, GB": native["peak_gb"],
    }


def compare_grid(fold: Fold, timeout: float) -> dict[str, object]:
    native, baseline = (
        measure_job(run_grid, implementation, fold) for implementation in ("dgt", "scikit-learn")
    )
    return {
        "Grid, s": native["seconds"],
        "Grid x": baseline["seconds"] / native["seconds"],
        "Best accuracy minus baseline's": round(native["accuracy"] - baseline["accuracy"], 2),
    }


COMPARISONS = {"fit": compare_single_fit, "path": compare_path, "grid": compare_grid}


def print_comparison(section: str, dataset_names: list[str], timeout: float) -> None:
    """Print the table of `section` for `dataset_names`, with the geometric mean of each ratio."""
    rows = []
    for name in dataset_names:
        fold = load_fold(name)
        label = name + ("" if name in TUNED or name in LARGE else " *")
        rows.append({"Data set": label, "Rows": len(fold.y)} | COMPARISONS[section](fold, timeout))
        print(rows[-1], file=sys.stderr, flush=True)
    means = {key: geometric_mean(row[key] for row in rows) if key.endswith(" x") else "" for key in rows[0]}
    print_table(
        list(rows[0]), [list(row.values()) for row in [*rows, means | {"Data set": "Geometric mean"}]]
    )


def print_block_throughput() -> None:
    """Print one thread's time per float32 RBF value, and its fraction of a large matrix product's FLOP/s."""
    from dgt.kernels.blocks import compute_kernel_block
    from dgt.kernels.packing import pack_columns
    from dgt.kernels.preparation import KernelPreprocessor

    size, generator = 2048, np.random.default_rng(0)
    matrix, out = generator.random((size, size), np.float32), np.empty((size, size), np.float32)

    def measure_block(feature_count: int) -> list[float]:
        X, rows = generator.normal(size=(size, feature_count)), np.arange(size)
        prepared = KernelPreprocessor.fit("rbf", X).transform(X, np.float32)
        arguments = (
            prepared,
            rows,
            pack_columns(prepared, rows),
            0,
            size,
            Kernel("rbf", 1 / feature_count).function,
            out,
        )
        seconds = min(timeit.repeat(lambda: compute_kernel_block(*arguments), number=1))
        return [
            feature_count,
            1e9 * seconds / size**2,
            100 * 2 * feature_count * size**2 / seconds / peak_flops,
        ]

    with serial_blas:
        peak_flops = 2 * size**3 / min(timeit.repeat(lambda: np.matmul(matrix, matrix, out=out), number=1))
        print(f"Matrix-product peak of one core: {peak_flops / 1e9:.0f} GFLOP/s\n")
        print_table(["Features", "ns per value", "% of peak"], map(measure_block, (10, 30, 100, 300, 1000)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sections = [*COMPARISONS, "estimators", "latency", "threads", "blocks"]
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; by default all")
    parser.add_argument("--dataset", action="append", dest="datasets")
    parser.add_argument("--timeout", type=float, default=30)
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"unknown sections {sorted(unknown)}; expected any of {sections}")
    os.environ["PYTHONWARNINGS"] = (
        "ignore"  # joblib's resource tracker reports each directory that it removes
    )
    print(describe_machine(), "\n* not used for tuning\n")
    for section in options.sections or sections:
        if section in COMPARISONS:
            for names in (
                [options.datasets] if options.datasets else [SMALL] if section == "grid" else [LARGE, SMALL]
            ):
                print_comparison(section, names, options.timeout)
        elif section == "estimators":
            estimators.print_speedups(options.datasets or estimators.DATASETS)
        elif section == "latency":
            estimators.print_latencies()
        elif section == "threads":
            estimators.print_thread_scaling(options.datasets or estimators.NOISY_DATASETS)
        else:
            print_block_throughput()


if __name__ == "__main__":
    main()
