"""The sections of `solver.py` that time the `dgt.svm` estimators, with their default parameters."""

import sys
import time
import timeit
import warnings
from functools import partial
from importlib import import_module
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from common import print_table
from implementations import CACHE_MB, predict_in_threads
from sklearn.datasets import load_iris

from dgt.learners.task import Task
from dgt.readers.opening import open_dataset
from dgt.solvers.trainer import warm_up

# Of these, only occupancy was used for tuning.
DATASETS = ["census-kdd", "dota2", "kddcup-test", "older-people", "occupancy"]
NOISY_DATASETS = ["adult", "bank"]
TRAIN_ROW_COUNT, TEST_ROW_COUNT = 10_000, 5_000
JOBS = [("SVC", "rbf"), ("SVR", "rbf"), ("OneClassSVM", "rbf"), ("SVC", "poly"), ("SVC", "linear")]
MODULES = {"dgt": "dgt.svm", "scikit-learn": "sklearn.svm", "intelex": "sklearnex.svm"}
MAX_REGRESSION_DIFFERENCE = 0.01  # in standard deviations of the target, for two predictions to agree


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray


class Timing(NamedTuple):
    seconds: float
    predicted: np.ndarray


def load_sample(name: str, row_count: int) -> Sample:
    """Return `row_count` random training rows and up to `TEST_ROW_COUNT` test rows, encoded and z-scored."""
    dataset = open_dataset(name)
    order = np.random.default_rng(0).permutation(len(dataset.y))
    task = Task(dataset, np.sort(order[:row_count]), np.sort(order[row_count : row_count + TEST_ROW_COUNT]))
    return Sample(*task.training(task.N), task.validation()[0])


def make_regression_sample(sample: Sample) -> Sample:
    """Return the task of predicting the feature of `sample` that has the most distinct values."""
    column = np.argmax([len(np.unique(values)) for values in sample.X.T])
    return Sample(
        np.delete(sample.X, column, axis=1), sample.X[:, column], np.delete(sample.X_test, column, axis=1)
    )


def time_estimator(implementation: str, estimator: Any, sample: Sample) -> Timing:
    """Return the duration of a fit and a prediction: the best of three, if one takes under a second."""
    estimator.fit(sample.X[::50], sample.y[::50]).predict(sample.X_test[:100])
    timings: list[Timing] = []
    while not timings or (len(timings) < 3 and timings[-1].seconds < 1):
        start = time.perf_counter()
        predict = estimator.fit(sample.X, sample.y).predict
        predicted = (
            predict_in_threads(predict, sample.X_test)
            if implementation == "scikit-learn"
            else predict(sample.X_test)
        )
        timings.append(Timing(time.perf_counter() - start, predicted))
    return min(timings, key=lambda timing: timing.seconds)


def print_speedups(dataset_names: list[str]) -> None:
    """Print each job's speed-up over the faster baseline, and its agreement with scikit-learn's outputs."""
    warnings.simplefilter("ignore")
    warm_up("native")
    modules = {implementation: import_module(name) for implementation, name in MODULES.items()}
    samples = {name: load_sample(name, TRAIN_ROW_COUNT) for name in dataset_names}
    rows = []
    for class_name, kernel in JOBS:
        speedups, agreements = [], []
        for name, sample in samples.items():
            sample = make_regression_sample(sample) if class_name == "SVR" else sample
            timings = {
                implementation: time_estimator(
                    implementation, estimator_class(kernel=kernel, cache_size=CACHE_MB), sample
                )
                for implementation, module in modules.items()
                if (estimator_class := getattr(module, class_name, None))  # intelex has no OneClassSVM
            }
            print(
                name,
                class_name,
                kernel,
                {key: round(each.seconds, 4) for key, each in timings.items()},
                file=sys.stderr,
            )
            native = timings.pop("dgt")
            speedups.append(min(timing.seconds for timing in timings.values()) / native.seconds)
            differences = np.abs(native.predicted.astype(float) - timings["scikit-learn"].predicted)
            agreements.append(100 * float(np.mean(differences < MAX_REGRESSION_DIFFERENCE)))
        rows.append(
            [f"{class_name}, {kernel}", *speedups, geometric_mean(speedups), f"{min(agreements):.2f}"]
        )
    print_table(["Job", *dataset_names, "Geometric mean", "Lowest agreement, %"], rows)


def print_latencies() -> None:
    """Print the microseconds to fit and predict the 150 rows of iris, and to predict one row."""
    X, y = load_iris(return_X_y=True)
    large = load_sample("htru2", TRAIN_ROW_COUNT)

    def time_call(function: Any) -> float:
        return 1e6 * min(timeit.repeat(function, number=10, repeat=5)) / 10

    def measure_latencies(module_name: str, class_name: str, kernel: str) -> list[float]:
        estimator = getattr(import_module(module_name), class_name)(kernel=kernel)
        latencies = [
            time_call(lambda: estimator.fit(X, y).predict(X)),
            time_call(lambda: estimator.predict(X[:1])),
        ]
        estimator.fit(large.X[:3000], large.y[:3000])
        return [*latencies, time_call(lambda: estimator.predict(large.X_test[:1]))]

    rows = []
    for job in JOBS:
        runs = [[measure_latencies(MODULES[key], *job) for key in ("dgt", "scikit-learn")] for _ in range(5)]
        native, baseline = np.min(runs, axis=0)
        rows.append(
            [", ".join(job), *(f"{a:,.0f} / {b:,.0f}" for a, b in zip(native, baseline, strict=True))]
        )
    print_table(
        ["dgt / scikit-learn, microseconds", "150 rows", "1 row, iris model", "1 row, htru2 model"], rows
    )


def print_thread_scaling(dataset_names: list[str]) -> None:
    """Print the speed-up of two threads on 20,000 rows, and the serial fraction by Amdahl's law."""
    from dgt.svm import SVC

    rows = []
    for name in dataset_names:
        X, y, _ = load_sample(name, 20_000)
        for C in (1, 100):
            fits = [partial(SVC(C=C, n_jobs=count).fit, X, y) for count in (1, 2)]
            seconds = [[timeit.timeit(fit, number=1) for fit in fits] for _ in range(5)]
            serial, parallel = np.min(seconds, axis=0).tolist()
            rows.append([name, C, serial, parallel, serial / parallel, 2 * parallel / serial - 1])
    print_table(["Data set", "C", "1 thread, s", "2 threads, s", "Speed-up", "Serial fraction"], rows)
