"""Times each command and Python entry point on generated data of many shapes, compared with a baseline.

Usage: python benchmarks/interfaces.py [python | commands | serving | reports ...] [--shape NAME ...]
The baselines are the SVC of scikit-learn and of scikit-learn-intelex, each after a StandardScaler.
"""

import argparse
import json
import pickle
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table
from processes import DGT, measure_command
from scipy.sparse import csr_matrix
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file, make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from dgt import DGTClassifier, direct_gamma, load_model
from dgt.runtime.files import get_resource_path
from dgt.solvers.trainer import warm_up

BASELINE = (sys.executable, Path(__file__).with_name("plain_sklearn.py"))
PARSE_RECORDS_SCRIPT = """
import json, pathlib, sys
[json.loads(line) for file in pathlib.Path(sys.argv[1]).glob("*.jsonl") for line in file.open()]
"""
MAX_PREDICTED_ROWS = 20_000  # from Python
INTELEX_ONLY_SHAPES = ("200,000 rows", "text")  # scikit-learn takes too long on these


def make_dense_data(
    row_count: int, feature_count: int = 20, **options: object
) -> tuple[np.ndarray, np.ndarray]:
    options = {"n_informative": 8, "class_sep": 2.0, "flip_y": 0.005} | options
    return make_classification(row_count, feature_count, random_state=0, **options)


def make_sparse_data() -> tuple[csr_matrix, np.ndarray]:
    generator = np.random.default_rng(0)
    X = (generator.random((5000, 2000)) < 0.01) * 1.0
    return csr_matrix(X), 1 * (X @ generator.normal(size=2000) > 0)


def make_text_data() -> tuple[csr_matrix, np.ndarray]:
    """Return counts of 80 words a row, from 50,000 whose frequencies depend on Zipf's law and the class."""
    generator, y = np.random.default_rng(0), np.arange(10_000) % 2
    word_indices = (30 * (50_000 / 30) ** generator.random((len(y), 80))).astype(int)
    word_indices[:, :20] += (word_indices[:, :20] + y[:, None]) % 2
    X = csr_matrix((np.ones(word_indices.size), (np.repeat(np.arange(len(y)), 80), word_indices.ravel())))
    return X, y


SHAPES = {
    "150 rows": lambda: make_dense_data(150),
    "20,000 rows": lambda: make_dense_data(20_000),
    "200,000 rows": lambda: make_dense_data(200_000),
    "2,000 features": lambda: make_dense_data(3000, 2000),
    "sparse": make_sparse_data,
    "text": make_text_data,
    "100 classes": lambda: make_dense_data(10_000, n_classes=100, n_informative=12, n_clusters_per_class=1),
    "duplicated": lambda: tuple(np.repeat(array, 40, axis=0) for array in make_dense_data(500)),
    "imbalanced": lambda: make_dense_data(20_000, weights=[0.995]),
}


def time_call(function: Callable[..., object], *arguments: object) -> float:
    """Return the seconds that `function(*arguments)` takes: the minimum of three calls, if under 0.3 s."""
    times: list[float] = []
    while not times or (len(times) < 3 and times[0] < 0.3):
        start_time = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start_time)
    return min(times)


def format_pair(dgt_time: float, baseline_time: float) -> str:
    number_format = ".2g" if max(dgt_time, baseline_time) < 10 else ".1f"
    return f"{dgt_time:{number_format}} / {baseline_time:{number_format}}"


def measure_python_calls(shape: str) -> list[object]:
    from sklearnex.svm import SVC as IntelSVC

    X, y = SHAPES[shape]()
    is_dense, X_new = isinstance(X, np.ndarray), X[:MAX_PREDICTED_ROWS]
    model = DGTClassifier("smo", C=10)
    fit_seconds = time_call(model.fit, X, y)
    baselines = [
        make_pipeline(
            StandardScaler(with_mean=is_dense), svc_class(C=10, gamma=model.gamma_, cache_size=2000)
        )
        for svc_class in ([IntelSVC] if shape in INTELEX_ONLY_SHAPES else [IntelSVC, SVC])
    ]

    def time_fastest_baseline(method_name: str, *arguments: object) -> float:
        return min(time_call(getattr(baseline, method_name), *arguments) for baseline in baselines)

    def compute_variances() -> object:
        return X.var(axis=0) if is_dense else StandardScaler(with_mean=False).fit(X)

    def save_and_load_model(path: Path) -> None:
        model.save(path)
        load_model(path)

    def pickle_and_load_baseline(path: Path) -> None:
        path.write_bytes(pickle.dumps(baselines[-1]))
        pickle.loads(path.read_bytes())

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model")
        return [
            shape,
            format_pair(1e3 * time_call(direct_gamma, X, y), 1e3 * time_call(compute_variances)),
            format_pair(fit_seconds, time_fastest_baseline("fit", X, y)),
            *(
                format_pair(time_call(getattr(model, name), X_new), time_fastest_baseline(name, X_new))
                for name in ("predict", "decision_function")
            ),
            format_pair(
                1e3 * time_call(save_and_load_model, path), 1e3 * time_call(pickle_and_load_baseline, path)
            ),
            f"{time_call(DGTClassifier().fit, X, y):.2g}",
        ]


def print_python_table(shapes: list[str]) -> None:
    warm_up("native")
    header = ["Data", "`direct_gamma`, ms", "`fit`", "`predict`", "`decision_function`", "Save and load, ms"]
    print_table([*header, "`fit`, auto"], map(measure_python_calls, shapes))


def print_serving_table() -> None:
    """Print the milliseconds that a loaded `auto` model and a scikit-learn pipeline take for one row."""
    rows = []
    for row_count in (300, 5000):
        X, y = make_dense_data(row_count)
        frame = pd.DataFrame(X).add_prefix("x").assign(plan=np.where(X[:, 0] > 0, "basic", "plus"))
        encoder = make_column_transformer((OneHotEncoder(), ["plan"]), remainder=StandardScaler())
        cases = {
            "array": (X, X[:1], X[:1], StandardScaler()),
            "DataFrame": (frame, frame[:1], frame[:1], encoder),
            "dict": (frame, frame[:1].to_dict("records")[0], frame[:1], encoder),
        }
        pairs = []
        for training_rows, row, baseline_row, preprocessor in cases.values():
            model = DGTClassifier().fit(training_rows, y).model_
            pipeline = make_pipeline(preprocessor, SVC()).fit(training_rows, y)
            calls = partial(model.predict, row), partial(pipeline.predict, baseline_row)
            pairs.append(
                format_pair(*(1000 * np.median(timeit.repeat(call, number=1, repeat=200)) for call in calls))
            )
        rows.append([f"{row_count:,}", *pairs])
    print_table(["Training rows", *cases], rows)


def time_dgt(*arguments: object) -> float:
    return measure_command(*DGT, *arguments).seconds


def measure_commands(shape: str) -> list[object]:
    X, y = SHAPES[shape]()
    with tempfile.TemporaryDirectory() as directory:
        data = str(Path(directory, "data.csv" if isinstance(X, np.ndarray) else "data.svm"))
        model = Path(directory, "model.dgt")
        if isinstance(X, np.ndarray):
            pd.DataFrame(X).add_prefix("x").round(4).assign(label=y).to_csv(data, index=False)
        else:
            dump_svmlight_file(X, y, data, zero_based=False)

        def time_baseline(action: str) -> float:
            library = "sklearnex" if shape in INTELEX_ONLY_SHAPES else "sklearn"
            return measure_command(*BASELINE, action, data, Path(directory, "model.pickle"), library).seconds

        run_options = ("--method=dgl", "--engine=native", "--results", directory)
        return [
            shape,
            format_pair(time_dgt("gamma", data), time_baseline("read")),
            format_pair(time_dgt("fit", data, "-o", model, "--method=smo", "--C=10"), time_baseline("fit")),
            format_pair(time_dgt("predict", model, data), time_baseline("predict")),
            format_pair(time_dgt("export", model, data, "-o", directory), time_baseline("export")),
            f"{time_dgt('run', '--dataset', data, *run_options):.2g}",
        ]


def print_command_table(shapes: list[str]) -> None:
    header = ["Data", "`gamma`", "`fit`", "`predict`", "`export`", "`run`"]
    print_table(header, map(measure_commands, shapes))


def print_report_table() -> None:
    paths = get_resource_path("results/reference").glob("*.jsonl")
    records = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    rows = []
    for copy_count in (1, 10):
        with tempfile.TemporaryDirectory() as directory:
            for index in range(copy_count):
                copies = ({**record, "dataset": f"{record['dataset']}{index or ''}"} for record in records)
                Path(directory, f"{index}.jsonl").write_text(
                    "".join(json.dumps(copy) + "\n" for copy in copies)
                )
            times = [time_dgt(name, "--results", directory, "--out", directory) for name in ("table", "plot")]
            parse_seconds = measure_command(sys.executable, "-c", PARSE_RECORDS_SCRIPT, directory).seconds
        rows.append([f"{copy_count * len(records):,}", parse_seconds, *times])
    print_table(["Records", "JSON parsing alone", "`table`", "`plot`"], rows)


def main() -> None:
    sections = {
        "python": lambda: print_python_table(options.shape),
        "commands": lambda: print_command_table(options.shape),
        "serving": print_serving_table,
        "reports": print_report_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--shape", nargs="+", default=list(SHAPES), choices=SHAPES)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    measure_command(*DGT, "compile")
    for name in options.sections:
        sections[name]()


if __name__ == "__main__":
    main()
