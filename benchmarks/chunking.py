"""Chunked SMO: its accuracy, its speed compared with LibSVM, its memory, and its traffic on a cluster.

Usage: chunking.py [accuracy] [speed] [million] [--engine libsvm|native] [--folds N] [--rows N]
"""

import argparse
import pickle
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from common import FOLD_COUNT, load_fold, print_table, split_rows
from scipy.sparse import csr_matrix

from dgt.data.metrics import compute_label_kappa
from dgt.kernels.definitions import Kernel
from dgt.kernels.gamma import compute_closed_form_gamma
from dgt.learners.fitting import run_learner
from dgt.learners.settings import Settings
from dgt.learners.task import Task
from dgt.readers.opening import open_dataset
from dgt.runtime.executors import ThreadExecutor
from dgt.runtime.memory import GB
from dgt.runtime.threads import count_available_cores
from dgt.solvers.chunking.chunk import MAX_VIOLATOR_FRACTION, ChunkingConfig
from dgt.solvers.chunking.topologies import ChunkedTrainer
from dgt.solvers.trainer import Trainer, warm_up

DATASETS = ["adult", "ijcnn1", "magic", "letter", "skin"]
METHODS = ["smo", "chunk-seq", "chunk-tree"]
C = 100.0
WORKER_COUNTS = [16, 256]
LINK_BYTES_PER_SECOND = 125e6  # assumed: 1 Gbit/s from the client
SCHEDULER_SECONDS = 0.004  # assumed: for each job, serially
LIBSVM_CACHE_MB = {"LibSVM, default cache": 100, "LibSVM, 2 GB cache": 2000}


class TimedResult(NamedTuple):
    value: Any
    seconds: float


class TrainingResult(NamedTuple):
    kappa: float  # in percent
    support_count: int
    seconds: float


class MeteredExecutor(ThreadExecutor):
    """Records each job's CPU time and pickled size, and the wall-clock time spent in `map`."""

    def __init__(self):
        self.job_seconds_by_level, self.sent_sizes, self.returned_sizes = [], [], []
        self.map_seconds, self.chunk_count = 0.0, 0

    def upload_items(self, items):
        self.sent_sizes += [len(pickle.dumps(item)) for item in items]
        self.chunk_count += len(items)
        return items

    def map(self, function, shared, items, resources, on_result=None):
        job_seconds = []
        self.sent_sizes.append(len(pickle.dumps(shared)))

        def run_job(shared, item, resources):
            start_time = time.thread_time()
            result = function(shared, item, replace(resources, threads=1))
            job_seconds.append(time.thread_time() - start_time)
            self.returned_sizes.append(len(pickle.dumps(result)))
            return result

        results, seconds = time_call(super().map, run_job, shared, items, resources, on_result)
        self.job_seconds_by_level.append(job_seconds)
        self.map_seconds += seconds
        return results

    def project_seconds(self, worker_count, total_seconds):
        """Return `total_seconds` as projected if each job ran on the first idle of `worker_count` workers."""
        transfer_seconds = sum(self.sent_sizes + self.returned_sizes) / LINK_BYTES_PER_SECOND
        seconds = total_seconds - self.map_seconds + transfer_seconds
        for job_seconds in self.job_seconds_by_level:
            finish_times = np.zeros(worker_count)
            for duration in job_seconds:
                finish_times[finish_times.argmin()] += duration
            seconds += max(finish_times.max(), len(job_seconds) * SCHEDULER_SECONDS)
        return float(seconds)


class GeneratedRun(NamedTuple):
    result: TrainingResult
    peak_bytes: int
    executor: MeteredExecutor


def time_call(function, *arguments):
    start_time = time.perf_counter()
    return TimedResult(function(*arguments), time.perf_counter() - start_time)


def call_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def make_config(X, y, engine):
    warm_up(engine)
    kernel = Kernel("rbf", compute_closed_form_gamma(X, y, "rbf"))
    return ChunkingConfig(kernel=kernel, C=C, engine=engine, max_violator_fraction=MAX_VIOLATOR_FRACTION)


def measure_training(method, X, y, X_test, y_test, config, executor=None):
    """Return the `TrainingResult` of `method`, one of `METHODS`. Only chunk-tree uses `executor`."""
    training_functions = {
        "smo": lambda: Trainer(config.engine, X, y).fit(config.kernel, C),
        "chunk-seq": lambda: ChunkedTrainer(X, y, config).train_sequence(),
        "chunk-tree": lambda: ChunkedTrainer(X, y, config).train_tree(executor),
    }
    model, seconds = time_call(training_functions[method])
    return TrainingResult(100 * compute_label_kappa(y_test, model.predict(X_test)), model.n_support, seconds)


def measure_libsvm(fold, cache_mb):
    """Return the `TrainingResult` of libsvm-official on `fold`, with a kernel cache of `cache_mb`."""
    from libsvm.svmutil import svm_parameter, svm_predict, svm_problem, svm_train

    parameter = svm_parameter(f"-c {C} -g {fold.gamma} -m {cache_mb} -q")
    model, seconds = time_call(svm_train, svm_problem(fold.y, csr_matrix(fold.X)), parameter)
    y_predicted = np.array(svm_predict([], csr_matrix(fold.X_test), model, "-q")[0], int)
    return TrainingResult(100 * compute_label_kappa(fold.y_test, y_predicted), model.get_nr_sv(), seconds)


def print_projection(executor, seconds):
    print("The last two columns are a projection, not a measurement.\n")
    columns = {
        "Chunks": executor.chunk_count,
        "Sent (MB)": sum(executor.sent_sizes) / 1e6,
        "Returned (MB)": sum(executor.returned_sizes) / 1e6,
        "Measured (s)": seconds,
        "Of that, on the client (s)": seconds - executor.map_seconds,
    }
    for worker_count in WORKER_COUNTS:
        columns[f"{worker_count} workers, projected (s)"] = executor.project_seconds(worker_count, seconds)
    print_table(list(columns), [list(columns.values())])


def print_accuracy_table(options):
    engine = options.engine or "libsvm"
    warm_up(engine)
    rows = []
    for name in DATASETS:
        dataset = open_dataset(name)
        kappas, seconds = {method: [] for method in METHODS}, {method: [] for method in METHODS}
        for fold in range(options.folds):
            split = split_rows(dataset.y, fold)
            for method in METHODS:
                result = run_learner(
                    method, Task(dataset, split.train, settings=Settings(engine=engine), fold=fold)
                )
                y_predicted = result.predict(dataset.select_rows(split.test))
                kappas[method].append(100 * compute_label_kappa(dataset.y[split.test], y_predicted))
                seconds[method].append(result.stages["train"])
        smo_kappa = fmean(kappas["smo"])
        differences = [f"{fmean(kappas[method]) - smo_kappa:+.2f}" for method in METHODS[1:]]
        rows.append(
            [name, f"{len(split.train):,}", f"{smo_kappa:.2f}", *differences, *map(fmean, seconds.values())]
        )
    print(
        f"Default settings, {engine} engine, {options.folds} of {FOLD_COUNT} folds. Times are for training.\n"
    )
    print_table(
        ["Data set", "Rows", "smo kappa", *METHODS[1:], *(f"{method} (s)" for method in METHODS)], rows
    )


def print_speed_table(options):
    fold = load_fold("ijcnn1", all_rows=True)
    arrays = (fold.X, fold.y, fold.X_test, fold.y_test)
    # A subprocess isolates LibSVM from dgt's thread settings.
    results = {name: call_in_subprocess(measure_libsvm, fold, size) for name, size in LIBSVM_CACHE_MB.items()}
    baseline_seconds = [result.seconds for result in results.values()]
    for engine in ("libsvm", "native"):
        config = make_config(fold.X, fold.y, engine)
        results |= {f"{method}, {engine}": measure_training(method, *arrays, config) for method in METHODS}
    print(f"Training on ijcnn1's {len(fold.y):,} rows, with {count_available_cores()} cores for each.\n")
    rows = []
    for name, result in results.items():
        speedups = [f"{seconds / result.seconds:.1f}x" for seconds in baseline_seconds]
        rows.append([name, f"{result.kappa:.2f}", f"{result.support_count:,}", result.seconds, *speedups])
    header = ["Method", "Kappa", "Support vectors", "Seconds", "Speed-up, default cache", "Speed-up, 2 GB"]
    print_table(header, rows)
    executor, config = MeteredExecutor(), make_config(fold.X, fold.y, "libsvm")
    print_projection(executor, measure_training("chunk-tree", *arrays, config, executor).seconds)


def generate_data(row_count, seed):
    """Return two Gaussians in 10 dimensions, whose Bayes error of 0.9% gives about 2% support vectors."""
    generator = np.random.default_rng(seed)
    y = generator.integers(0, 2, row_count)
    X = generator.normal(size=(row_count, 10))
    X[:, 0] += 4.75 * (y - 0.5)
    return X, y


def train_on_generated_data(row_count, engine):
    X, y = generate_data(row_count, 0)
    executor, config = MeteredExecutor(), make_config(X, y, engine)
    result = measure_training("chunk-tree", X, y, *generate_data(50_000, 1), config, executor)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return GeneratedRun(result, peak_bytes, executor)


def print_memory_table(options):
    engine = options.engine or "native"
    result, peak_bytes, executor = call_in_subprocess(train_on_generated_data, options.rows, engine)
    print(f"chunk-tree on generated rows, {engine} engine.\n")
    support = f"{result.support_count:,} ({result.support_count / options.rows:.1%})"
    row = [f"{options.rows:,}", support, result.kappa, result.seconds, peak_bytes / GB]
    print_table(["Rows", "Support vectors", "Kappa", "Seconds", "Peak memory (GB)"], [row])
    print_projection(executor, result.seconds)


def main():
    # million runs first, because a child process inherits its parent's peak memory.
    sections = {"million": print_memory_table, "accuracy": print_accuracy_table, "speed": print_speed_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="|".join(sections))
    parser.add_argument("--engine", choices=["libsvm", "native"], help="default: libsvm; native for million")
    parser.add_argument("--folds", type=int, choices=range(1, FOLD_COUNT + 1), default=FOLD_COUNT)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    if unknown_names := set(options.sections) - set(sections):
        parser.error(f"unknown section {unknown_names.pop()!r}; choose from {', '.join(sections)}")
    for name, print_section in sections.items():
        if name in (options.sections or sections):
            print_section(options)


if __name__ == "__main__":
    main()
