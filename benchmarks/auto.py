"""`auto` compared with boosted trees, logistic regression and the paper's methods, and its ablation.

Usage: python benchmarks/auto.py [tables | catalogue | large | ablation ...] [--cache DIRECTORY]

`tables` and `ablation` read each *.csv.gz, with its label in the column `class`, from the directory that
DGT_BENCHMARK_TABLES names. Every fit uses one thread. The baselines' outputs and times are cached.
"""

import argparse
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from baselines import BASELINES, COMPONENTS
from common import print_table
from scipy.stats import wilcoxon
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

from dgt import DGTClassifier
from dgt.bench import store
from dgt.bench.identity import select_current
from dgt.data.metrics import compute_auc, compute_label_kappa, compute_log_loss, get_metric
from dgt.data.sampling import assign_folds
from dgt.learners.auto import warm_up_auto
from dgt.learners.auto.decision import tune_threshold
from dgt.readers.opening import open_dataset

TABLES_VARIABLE = "DGT_BENCHMARK_TABLES"
OUTLIER_TABLE = "loan-grade"  # its lead alone would decide a mean
LARGE_ROW_COUNT, LARGE_TEST_ROW_COUNT = 2_000_000, 100_000
LOGIT_SCALE = 2.73  # gives the generated rows a best possible kappa of about 60


class Split(NamedTuple):
    name: str
    fold: int
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


class Score(NamedTuple):
    kappa: float
    auc: float
    log_loss: float
    cpu_seconds: float


def iterate_splits() -> Iterator[Split]:
    """Yield all four stratified folds of a table under 3,000 rows, two under 12,000, and otherwise one."""
    for path in sorted(Path(os.environ[TABLES_VARIABLE]).glob("*.csv.gz")):
        X = pd.read_csv(path)
        y = np.unique(X.pop("class"), return_inverse=True)[1]
        for column in X.columns.difference(X.select_dtypes(["number", "bool"]).columns):
            X[column] = X[column].fillna("").astype(str).astype("category")
        folds = list(StratifiedKFold(4, shuffle=True, random_state=0).split(X, y))
        for fold, (train, test) in enumerate(folds[: 4 if len(y) < 3000 else 2 if len(y) < 12_000 else 1]):
            yield Split(path.name.split(".")[0], fold, X.iloc[train], y[train], X.iloc[test], y[test])


def predict_by_auto_rule(probabilities: np.ndarray, validation_probabilities: np.ndarray) -> np.ndarray:
    """Return the labels that `auto`'s decision rule gives to a baseline's `probabilities`."""
    if probabilities.shape[1] > 2:
        return np.asarray(probabilities.argmax(axis=1))
    weights = np.ones(len(validation_probabilities))
    return 1 * (probabilities[:, 1] >= tune_threshold(validation_probabilities, weights, get_metric("kappa")))


def compute_score(y: np.ndarray, labels: np.ndarray, probabilities: np.ndarray, cpu_seconds: float) -> Score:
    kappa, auc = 100 * compute_label_kappa(y, labels), 100 * compute_auc(y, probabilities)
    return Score(kappa, auc, compute_log_loss(y, probabilities), cpu_seconds)


def score_auto(split: Split, method: str = "auto") -> Score:
    started = time.process_time()
    model = DGTClassifier(method, probability=True, n_jobs=1).fit(split.X, split.y)
    seconds = time.process_time() - started
    return compute_score(
        split.y_test, model.predict(split.X_test), model.predict_proba(split.X_test), seconds
    )


def score_baseline(split: Split, name: str, cache_directory: Path) -> Score:
    path = cache_directory / f"{split.name}.{split.fold}.{name}.npz"
    if not path.exists():
        started = time.process_time()
        model, validation = BASELINES[name](split.X, split.y)
        seconds = time.process_time() - started
        np.savez(path, test=model.predict_proba(split.X_test), validation=validation, seconds=seconds)
    with np.load(path) as cached:
        labels = predict_by_auto_rule(cached["test"], cached["validation"])
        return compute_score(split.y_test, labels, cached["test"], float(cached["seconds"]))


def print_scores(scores: dict[tuple[str, int, str], Score]) -> None:
    """Print the mean of `scores`, which are keyed by table, fold and method, for each table and overall."""
    frame = pd.DataFrame(
        scores.values(), pd.MultiIndex.from_tuples(scores, names=["table", "fold", "method"])
    )
    by_table = frame.groupby(["table", "method"], sort=False).mean()
    others = by_table.drop(OUTLIER_TABLE, errors="ignore")
    groups = {name: by_table.loc[name] for name in by_table.index.unique("table")}
    groups["Mean"] = by_table.groupby("method", sort=False).mean()
    groups[f"Mean without {OUTLIER_TABLE}"] = others.groupby("method", sort=False).mean()
    cell_format = "{:.1f} / {:.1f} / {:.3f} / {:.1f}"
    print("Kappa % / AUC % / log loss / CPU seconds of a fit\n")
    print_table(
        ["Table", *groups["Mean"].index],
        [[name, *(cell_format.format(*row) for row in group.to_numpy())] for name, group in groups.items()],
    )


@threadpool_limits.wrap(limits=1)
def compare_on_tables(cache_directory: Path) -> None:
    scores = {}
    for split in iterate_splits():
        scores[split.name, split.fold, "auto"] = score_auto(split)
        for name in BASELINES:
            scores[split.name, split.fold, name] = score_baseline(split, name, cache_directory)
    print_scores(scores)


def run_ablation(cache_directory: Path) -> None:
    methods = {"Nothing": "auto"} | {name: f"baselines:fit_without_{name}" for name in COMPONENTS}
    splits = [split for split in iterate_splits() if split.fold == 0]
    rows = []
    for name, method in methods.items():
        kappa, auc, log_loss, seconds = np.mean([score_auto(split, method) for split in splits], axis=0)
        rows.append([name, f"{kappa:.1f}", f"{auc:.1f}", f"{log_loss:.3f}", f"{seconds:.1f}"])
    print_table(["Without", "Kappa %", "AUC %", "Log loss", "CPU seconds"], rows)


def compare_on_catalogue(cache_directory: Path) -> None:
    """Print the reference results of `auto`, `gs` and `dgl`, and LightGBM's on the same folds of adult."""
    records = pd.DataFrame(
        {"dataset": record.dataset, "method": record.method, "kappa": record.kappa}
        for record in select_current(store.load_records(store.get_reference_directory())).current
        if record.seed == 0 and set(record.overrides) <= {"engine"}
    )
    kappas = 100 * records.pivot_table("kappa", "dataset", "method").dropna(subset="auto")
    rows = []
    for title, baseline in (("small", "gs"), ("large", "dgl")):
        subset = kappas[kappas["gs"].notna() == (baseline == "gs")]
        gains = (subset["auto"] - subset[baseline]).sort_values()
        losses = ", ".join(f"{name} {gain:.1f}" for name, gain in gains[gains <= -0.05].items())
        means = (f"{subset[method].mean():.1f}" for method in ("auto", baseline))
        rows.append([f"{len(subset)} {title}", baseline, *means, wilcoxon(gains).pvalue, losses])
    print_table(["Data sets", "Baseline", "auto kappa", "Baseline kappa", "Wilcoxon p", "Losses"], rows)

    dataset = open_dataset("adult")
    table, y, folds = dataset.table, dataset.y.astype(int), assign_folds(dataset.y, 4, 0)
    X = pd.DataFrame(table.numbers).join(pd.DataFrame(table.codes + 1, dtype="category"), rsuffix=" code")
    X.columns = X.columns.astype(str)
    scores = []
    for fold in range(4):
        is_train, is_test = ~np.isin(folds, [fold, (fold + 1) % 4]), folds == fold
        split = Split("catalogue-adult", fold, X[is_train], y[is_train], X[is_test], y[is_test])
        scores.append(score_baseline(split, "LightGBM", cache_directory).kappa)
    print(f"adult: auto {kappas['auto']['adult']:.1f}, LightGBM {np.mean(scores):.1f}\n")


def generate_rows(row_count: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return 24 normal features, labels with logistic noise, and the logits: smooth in the first 12."""
    random = np.random.default_rng(0)
    directions, phases = 0.4 * random.normal(size=(12, 24)), random.uniform(0, 2 * np.pi, 24)
    random = np.random.default_rng(seed + 1)
    X = random.normal(size=(row_count, 24))
    logits = LOGIT_SCALE * np.sin(X[:, :12] @ directions + phases).sum(axis=1) / np.sqrt(12)
    return X, 1 * (logits + random.logistic(size=row_count) > 0), logits


def measure_large_fit(model: Any, X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> dict[str, Any]:
    """Return the probabilities of `X_test`, and the CPU seconds of the fit and of that prediction."""
    started = time.process_time()
    model.fit(X, y)
    fitted = time.process_time()
    probabilities = model.predict_proba(X_test)
    return {
        "test": probabilities,
        "seconds": fitted - started,
        "predict_seconds": time.process_time() - fitted,
    }


@threadpool_limits.wrap(limits=1)
def compare_on_large_data(cache_directory: Path) -> None:
    from lightgbm import LGBMClassifier

    X, y, _ = generate_rows(LARGE_ROW_COUNT, 0)
    X_test, y_test, logits = generate_rows(LARGE_TEST_ROW_COUNT, 1)
    path = cache_directory / "generated.LightGBM.npz"
    if not path.exists():
        trees = LGBMClassifier(n_estimators=1000, num_leaves=127, n_jobs=1, verbose=-1)
        measured = measure_large_fit(trees, X, y, X_test)
        np.savez(path, **measured, validation=np.asarray(trees.predict_proba(X[:LARGE_TEST_ROW_COUNT])))
    measured = dict(np.load(path))
    results = [("LightGBM", len(y), measured, predict_by_auto_rule(measured["test"], measured["validation"]))]
    for row_count in (len(y) // 10, len(y)):
        model = DGTClassifier(probability=True, n_jobs=1)
        measured = measure_large_fit(model, X[:row_count], y[:row_count], X_test)
        results.append(("auto", row_count, measured, 1 * (measured["test"][:, 1] >= model.threshold_)))
    print_table(
        ["Method", "Rows", "Kappa %", "AUC %", "Log loss", "Fit CPU seconds", "Predict CPU seconds"],
        [
            [
                name,
                f"{count:,}",
                *compute_score(y_test, labels, each["test"], float(each["seconds"])),
                float(each["predict_seconds"]),
            ]
            for name, count, each, labels in results
        ],
    )
    true_probabilities = 1 / (1 + np.exp(np.column_stack([logits, -logits])))
    best_kappa = compute_label_kappa(y_test, predict_by_auto_rule(true_probabilities, true_probabilities))
    print(f"The true probabilities give a kappa of {100 * best_kappa:.1f}.\n")


def main() -> None:
    sections = {
        "tables": compare_on_tables,
        "catalogue": compare_on_catalogue,
        "large": compare_on_large_data,
        "ablation": run_ablation,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--cache", type=Path, default=Path("build/auto"))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    warm_up_auto("native")
    for name in options.sections:
        if name in ("tables", "ablation") and TABLES_VARIABLE not in os.environ:
            print(f"Skipping {name}: set {TABLES_VARIABLE} to the directory of the tables.\n")
        else:
            sections[name](options.cache)


if __name__ == "__main__":
    main()
