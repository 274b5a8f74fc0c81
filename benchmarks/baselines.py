"""The classifiers that `auto` is compared with, and `auto` with one component turned off.

Each baseline selects its size on a held-out fifth of the training rows, and is then refitted on all of them.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from dgt.learners.auto import fit_auto
from dgt.learners.auto.search import Components
from dgt.learners.fitting import EncodedModel
from dgt.learners.task import Task

COMPONENTS = [component.name for component in fields(Components)]
EARLY_STOPPING_ROUNDS = 50


class FittedBaseline(NamedTuple):
    model: Any
    validation_probabilities: np.ndarray  # of the held-out fifth, for the threshold


def split_rows(X: pd.DataFrame, y: np.ndarray) -> list[Any]:
    """Return the training features, validation features, training labels and validation labels."""
    return list(train_test_split(X, y, test_size=0.2, stratify=y, random_state=0))


def fit_lightgbm(X: pd.DataFrame, y: np.ndarray) -> FittedBaseline:
    from lightgbm import LGBMClassifier, early_stopping

    options: dict[str, Any] = {"learning_rate": 0.05, "reg_lambda": 1, "colsample_bytree": 0.8}
    options |= {"n_jobs": 1, "random_state": 0, "verbose": -1}
    X_train, X_validation, y_train, y_validation = split_rows(X, y)
    callbacks: list[Any] = [early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)]
    model = LGBMClassifier(n_estimators=2000, **options)
    model.fit(X_train, y_train, eval_set=[(X_validation, y_validation)], callbacks=callbacks)
    refitted = LGBMClassifier(n_estimators=model.best_iteration_, **options).fit(X, y)
    return FittedBaseline(refitted, np.asarray(model.predict_proba(X_validation)))


def fit_catboost(X: pd.DataFrame, y: np.ndarray) -> FittedBaseline:
    from catboost import CatBoostClassifier

    options: dict[str, Any] = {"learning_rate": 0.08, "cat_features": list(X.select_dtypes("category"))}
    options |= {"thread_count": 1, "random_seed": 0, "verbose": False, "allow_writing_files": False}
    X_train, X_validation, y_train, y_validation = split_rows(X, y)
    model = CatBoostClassifier(iterations=600, early_stopping_rounds=EARLY_STOPPING_ROUNDS, **options)
    model.fit(X_train, y_train, eval_set=(X_validation, y_validation))
    refitted = CatBoostClassifier(iterations=model.get_best_iteration() + 1, **options).fit(X, y)
    return FittedBaseline(refitted, model.predict_proba(X_validation))


def fit_logistic(X: pd.DataFrame, y: np.ndarray) -> FittedBaseline:
    def make_model(C: float) -> Any:
        encoder = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
            remainder=make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()),
        )
        return make_pipeline(encoder, LogisticRegression(C=C, max_iter=500))

    X_train, X_validation, y_train, y_validation = split_rows(X, y)
    outputs = {C: make_model(C).fit(X_train, y_train).predict_proba(X_validation) for C in (0.01, 0.1, 1, 10)}
    best_C = min(outputs, key=lambda C: log_loss(y_validation, outputs[C], labels=np.unique(y)))
    return FittedBaseline(make_model(best_C).fit(X, y), outputs[best_C])


BASELINES = {"Logistic": fit_logistic, "LightGBM": fit_lightgbm, "CatBoost": fit_catboost}


def make_ablated_learner(component: str) -> Callable[[Task], EncodedModel]:
    def fit_ablated(task: Task) -> EncodedModel:
        task.settings = replace(task.settings, kernel=None)  # a plug-in's default is "rbf"
        return fit_auto(task, Components(**{component: False}))

    return fit_ablated


# The methods `baselines:fit_without_NAME`.
globals().update({f"fit_without_{component}": make_ablated_learner(component) for component in COMPONENTS})
