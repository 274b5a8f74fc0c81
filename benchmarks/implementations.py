"""The native engine and its baselines behind one interface. Each has all cores, a 2 GB cache and tol 1e-3."""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from common import Fold
from scipy.sparse import csr_matrix
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.svm import SVC

from dgt.data.metrics import compute_label_kappa
from dgt.kernels.definitions import Kernel
from dgt.learners.settings import Settings
from dgt.runtime.threads import count_available_cores
from dgt.solvers.trainer import Trainer, warm_up

CACHE_MB = 2000
CS, GAMMAS = Settings().C_grid, Settings().gamma_grid
BASELINES = ("intelex", "scikit-learn", "libsvm")
WARM_UP_ROW_COUNT = 20

Predictor = Callable[[np.ndarray], Any]
Job = Callable[[str, Fold], dict[str, float]]


def fit_model(implementation: str, fold: Fold, C: float) -> Predictor:
    """Return the prediction function of an RBF SVM that `implementation` fits to `fold`."""
    if implementation == "dgt":
        return Trainer("native", fold.X, fold.y).fit(Kernel("rbf", fold.gamma), C).predict
    if implementation == "libsvm":
        from libsvm import svmutil

        model = svmutil.svm_train(fold.y, csr_matrix(fold.X), f"-q -m {CACHE_MB} -c {C} -g {fold.gamma}")
        return lambda X: svmutil.svm_predict([], csr_matrix(X), model, "-q")[0]
    if implementation == "intelex":
        from sklearnex.svm import SVC as IntelSVC

        return IntelSVC(C=C, gamma=fold.gamma, cache_size=CACHE_MB).fit(fold.X, fold.y).predict
    return SVC(C=C, gamma=fold.gamma, cache_size=CACHE_MB).fit(fold.X, fold.y).predict


def predict_in_threads(predict: Predictor, X: np.ndarray) -> np.ndarray:
    """Return `predict(X)`, with a large `X` split between all cores, because scikit-learn uses only one."""
    if len(X) <= 1000:
        return np.asarray(predict(X))
    with ThreadPoolExecutor(count_available_cores()) as pool:
        return np.concatenate(list(pool.map(predict, np.array_split(X, count_available_cores()))))


def run_single_fit(implementation: str, fold: Fold) -> dict[str, float]:
    """Fit at C = 100, and return the prediction time and the kappa on the test rows."""
    predict = fit_model(implementation, fold, 100)
    start = time.perf_counter()
    predicted = (
        predict_in_threads(predict, fold.X_test) if implementation == "scikit-learn" else predict(fold.X_test)
    )
    seconds = time.perf_counter() - start
    return {"predict": seconds, "kappa": 100 * compute_label_kappa(fold.y_test, np.array(predicted, int))}


def run_path(implementation: str, fold: Fold) -> dict[str, float]:
    """Fit each of the 23 values of C, and return the best validation kappa."""
    if implementation == "dgt":
        predictions = (
            Trainer("native", fold.X, fold.y)
            .fit_path(Kernel("rbf", fold.gamma), CS)
            .predict(fold.X_validation)
        )
    else:
        with ThreadPoolExecutor(count_available_cores() if implementation == "scikit-learn" else 1) as pool:
            predictions = list(
                pool.map(lambda C: fit_model(implementation, fold, C)(fold.X_validation), CS[::-1])
            )
    kappas = (compute_label_kappa(fold.y_validation, np.array(predicted, int)) for predicted in predictions)
    return {"kappa": 100 * max(kappas)}


def run_grid(implementation: str, fold: Fold) -> dict[str, float]:
    """Fit all 41 x 23 grid points, and return the best validation accuracy."""
    if implementation == "dgt":
        accuracies = Trainer("native", fold.X, fold.y).fit_grid(
            "rbf",
            GAMMAS,
            CS,
            lambda path: (path.predict(fold.X_validation) == fold.y_validation).mean(axis=1),
        )
        return {"accuracy": 100 * np.max(accuracies)}
    split = PredefinedSplit(np.repeat([-1, 0], [len(fold.y), len(fold.y_validation)]))
    grid = {"gamma": GAMMAS, "C": CS} if len(fold.y) > WARM_UP_ROW_COUNT else {"C": CS}
    search = GridSearchCV(
        SVC(cache_size=CACHE_MB), grid, cv=split, n_jobs=count_available_cores(), refit=False
    )
    search.fit(np.vstack([fold.X, fold.X_validation]), np.concatenate([fold.y, fold.y_validation]))
    return {"accuracy": 100 * search.best_score_}


def warm_up_implementation(implementation: str, job: Job) -> None:
    """Run the imports, the compilation and the worker start-up that `job` needs, so that it is not timed."""
    warnings.simplefilter("ignore")
    if implementation == "dgt":
        warm_up("native")
    X, y = np.random.default_rng(0).normal(size=(WARM_UP_ROW_COUNT, 3)), np.arange(WARM_UP_ROW_COUNT) % 2
    (job if job is run_grid else run_single_fit)(implementation, Fold(X, y, X, y, X, y, 0.3))
