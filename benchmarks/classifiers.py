"""The overhead of `dgt run` for a scikit-learn classifier, relative to a plain script on the same folds.

Both run in this process on one thread, after a warm-up that completes their imports.
"""

import contextlib
import io
import pkgutil
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from dgt.cli import main
from dgt.data.sampling import assign_folds

CLASSIFIERS = ["sklearn.linear_model:LogisticRegression", "sklearn.ensemble:HistGradientBoostingClassifier"]
REPEAT_COUNTS = {1_000: 5, 200_000: 2}  # by row count
FOLD_COUNT = 4


def run_plain_script(path: Path, classifier_name: str) -> None:
    frame = pd.read_csv(path)
    X, y = frame.iloc[:, :-1].to_numpy(), frame.iloc[:, -1].to_numpy()
    row_folds = assign_folds(y, FOLD_COUNT, seed=0)
    for fold in range(FOLD_COUNT):
        is_test = row_folds == fold
        is_train = ~is_test & (row_folds != (fold + 1) % FOLD_COUNT)
        scaler = StandardScaler()
        classifier = pkgutil.resolve_name(classifier_name)(random_state=0)
        classifier.fit(scaler.fit_transform(X[is_train]), y[is_train])
        X_test, y_true = scaler.transform(X[is_test]), y[is_test]
        y_predicted, probabilities = classifier.predict(X_test), classifier.predict_proba(X_test)
        metrics.cohen_kappa_score(y_true, y_predicted)
        metrics.roc_auc_score(y_true, probabilities[:, 1])
        metrics.log_loss(y_true, probabilities)


def run_dgt(path: Path, classifier_name: str) -> None:
    arguments = ["run", "--dataset", str(path), "--method", classifier_name, "--jobs", "1", "--force"]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        main.main([*arguments, "--results", str(path.parent / "results")], standalone_mode=False)


def compare_times(path: Path, classifier_name: str, repeat_count: int) -> None:
    """Print the minimum time of each implementation over `repeat_count` alternating runs."""
    seconds: dict = {run_plain_script: [], run_dgt: []}
    for _ in range(repeat_count):
        for function, samples in seconds.items():
            path.touch()  # invalidates dgt's cached checksum
            start_time = time.perf_counter()
            function(path, classifier_name)
            samples.append(time.perf_counter() - start_time)
    plain_seconds, dgt_seconds = map(min, seconds.values())
    times = f"{plain_seconds:.3f} | {dgt_seconds:.3f} | {dgt_seconds / plain_seconds:.2f}"
    print(f"| {path.stem} | {classifier_name.partition(':')[2]} | {times} |", flush=True)


if __name__ == "__main__":
    print("| Rows | Classifier | Plain script (s) | dgt run (s) | Ratio |\n|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        for row_count, repeat_count in REPEAT_COUNTS.items():
            X, y = make_classification(row_count, 20, n_informative=10, random_state=0)
            path = Path(directory, f"{row_count}.csv")
            pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(path, index=False, float_format="%.5f")
            for name in CLASSIFIERS:
                compare_times(path, name, repeat_count)
