"""`dgt compile`: fills the cache of compiled code, so that no later command waits for the compiler."""

import shutil
import warnings

import click
import numpy as np
from scipy.sparse import csr_matrix

from dgt.data.rows import Rows
from dgt.estimator import DGTClassifier
from dgt.learners.auto import warm_up_auto
from dgt.runtime.code_cache import used_paths


@click.command()
@click.option("--copy-to", type=click.Path(exists=True, file_okay=False), hidden=True)  # for the wheel
def command(copy_to: str | None) -> None:
    """Compile dgt's numerical code for this processor, unless the cache already has it."""
    for engine in ("native", "libsvm"):
        warm_up_auto(engine)
    X = np.random.default_rng(0).random((90, 300))
    y = np.arange(len(X)) % 3
    with warnings.catch_warnings(action="ignore"):
        for features in (X[:, :3], X, csr_matrix(X * (X > 0.97))):
            for class_count in (2, 3):
                _fit_and_predict(features, y % class_count)
        X_large = X.reshape(-1, 9)  # enough rows for the solver to use a second thread
        DGTClassifier("smo", n_jobs=2).fit(X_large, X_large[:, 0] > X_large[:, 1])
    if copy_to:
        for path in used_paths:
            shutil.copy(path, copy_to)


def _fit_and_predict(X: Rows, y: np.ndarray) -> None:
    """Call every compiled function that a fit of `X` and `y` and its predictions can reach."""
    for model in (DGTClassifier(probability=True), DGTClassifier("dms", C=1, engine="libsvm")):
        model.fit(X, y).predict(X)
        model.decision_function(X)
