import gc
import types

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import cohen_kappa_score
from sklearn.svm import SVC

from dgt.data.metrics import compute_label_kappa
from dgt.learners.fitting import run_learner
from dgt.learners.registry import get_learner, list_methods
from dgt.learners.search import find_best_grid_point, make_inner_splits
from dgt.learners.settings import Settings
from dgt.learners.task import Task
from dgt.learners.training_data import TrainingData
from dgt.readers.arrays import from_arrays
from dgt.runtime.errors import DgtError, UsageError
from dgt.runtime.resources import Resources

GAMMAS, CS = [2**-7, 2**-3, 2, 32], [2**-7, 1, 16]
TRAIN, VALIDATION, TEST = np.arange(120), np.arange(120, 180), np.arange(180, 240)


def make_task(X, y, train=TRAIN, validation=VALIDATION, selected=None, **values):
    settings = Settings(**{"gamma_grid": GAMMAS, "C_grid": CS, **values})
    return Task(
        from_arrays(X, y), train, validation, settings=settings, resources=Resources(1), selected=selected
    )


def standardize_features(X):
    return (X - X[TRAIN].mean(axis=0)) / X[TRAIN].std(axis=0)


def compute_pair_statistics(X, y):
    return pdist(X, "sqeuclidean"), pdist(y[:, None], "hamming") == 0


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", list_methods())
def test_every_method_learns_independently_of_the_test_rows(name, classes, make_blobs):
    X, y = make_blobs(240, classes)
    test = from_arrays(X, y).select_rows(TEST)
    first = run_learner(name, make_task(X, y))
    assert compute_label_kappa(y[TEST], first.predict(test)) > 0.6

    X, y = X.copy(), y.copy()
    X[TEST], y[TEST] = 1e6, 0
    second = run_learner(name, make_task(X, y))
    assert (second.summary.gamma, second.summary.C) == (first.summary.gamma, first.summary.C)
    values = [
        result.model.compute_decision_values(result.encoder.transform(test)) for result in (first, second)
    ]
    assert np.array_equal(*values)


def test_a_task_holds_no_reference_to_a_test_row(make_blobs):
    X, y = make_blobs(240)
    X[TEST] = 123456
    task = make_task(X, y)
    task.training()
    seen, pending, arrays = set(), [task], []
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, type | types.ModuleType):
            continue
        seen.add(id(item))
        if isinstance(item, np.ndarray):
            arrays.append(item)
            pending.append(item.base)
        elif isinstance(item, types.FunctionType):
            pending += item.__closure__ or []
        else:
            pending += gc.get_referents(item)
    assert any(np.array_equal(array, X[VALIDATION]) for array in arrays)
    assert not any(len(array) == 240 or (array == 123456).any() for array in arrays)


def test_each_gamma_rule_matches_its_definition(make_blobs):
    X, y = make_blobs(240, 3)
    Z = standardize_features(X)[TRAIN]
    distance, same = compute_pair_statistics(Z, y[TRAIN])
    expected = {
        "dgs": -np.log(same.mean()) / distance.mean(),
        "dms": min(GAMMAS, key=lambda gamma: np.mean((np.exp(-gamma * distance) - same) ** 2)),
        "median": 1 / np.median(distance),
        "scale": SVC().fit(Z, y[TRAIN])._gamma,
    }
    assert {name: run_learner(name, make_task(X, y)).summary.gamma for name in expected} == pytest.approx(
        expected
    )


def test_dgl_trains_on_L_rows_and_takes_gamma_from_U_of_them(make_blobs):
    task = make_task(*make_blobs(240, 3), U=21)
    result = run_learner("dgl", task)
    X, y = task.subsample(21)
    distance, same = compute_pair_statistics(X, y)
    assert (result.train_row_count, result.summary.C, np.bincount(y).tolist()) == (60, 100, [7, 7, 7])
    assert result.summary.gamma == pytest.approx(-np.log(same.mean()) / distance.mean())


@pytest.mark.parametrize("values, rows", [({"L_max": 30}, 30), ({"L": 90}, 90), ({"L": 10**6}, 120)])
def test_the_sample_size_follows_the_L_settings(values, rows, make_blobs):
    assert run_learner("dml", make_task(*make_blobs(240), **values)).train_row_count == rows


def test_a_baseline_trains_like_dgl_on_a_large_dataset(make_blobs):
    result = run_learner("scale", make_task(*make_blobs(240), small_rows=119))
    assert (result.train_row_count, result.summary.C) == (60, 100)


def test_grid_search_equals_a_plain_loop_over_scikit_learn(make_blobs):
    X, y = make_blobs(240, 3)
    Z = standardize_features(X)

    def compute_svc_kappa(gamma, C):
        predicted = SVC(gamma=gamma, C=C).fit(Z[TRAIN], y[TRAIN]).predict(Z[VALIDATION])
        return cohen_kappa_score(y[VALIDATION], predicted)

    expected = np.array([[compute_svc_kappa(gamma, C) for C in CS[1:]] for gamma in GAMMAS])
    result = run_learner("gs", make_task(X, y, C_grid=CS[1:]))
    assert result.details["kappa_map"] == pytest.approx(expected, abs=1e-4)
    assert compute_svc_kappa(result.summary.gamma, result.summary.C) == expected.max()


def test_ties_go_to_the_smaller_C_and_then_the_smaller_gamma():
    assert find_best_grid_point(np.array([[0, 0, 1], [0, 1, 0], [0, 1, 1]])) == (1, 1)


@pytest.mark.parametrize("name", ["dgs", "gs", "random", "lsvm"])
def test_a_refit_reuses_the_selected_hyperparameters(name, make_blobs):
    X, y = make_blobs(240)
    first = run_learner(name, make_task(X, y, validation=None, C="grid"))
    refit = run_learner(name, make_task(X, y, None, None, first.hyperparameters, C="grid"))
    assert "search" in first.stages
    assert "search" not in refit.stages
    assert (refit.summary.C, refit.train_row_count) == (first.summary.C, 240)
    assert (refit.summary.gamma == first.summary.gamma) == (name != "dgs")


@pytest.mark.parametrize("y", [[0, 0, 1], [0, 0, 1, 1], [0, 0, 0, 0, 0, 1, 2]])
@pytest.mark.parametrize("name", ["dgs", "gs", "lsvm", "dgl"])
def test_tiny_data_and_one_row_classes_train_without_a_validation_fold(name, y):
    y = np.array(y)
    X = y[:, None] + np.linspace(0, 0.1, len(y))[:, None]
    result = run_learner(name, make_task(X, y, None, None, C="grid"))
    assert result.model.classes.tolist() == sorted(set(y))


@pytest.mark.parametrize("rows, trials", [(200, 4), (2000, 1)])
def test_an_inner_search_never_splits_a_group(rows, trials):
    groups = np.arange(rows) // 10
    splits = make_inner_splits(TrainingData(groups[:, None], np.arange(rows) % 2, None, groups=groups), 0)
    assert len(splits) == trials
    assert all(set(trial.X[:, 0]).isdisjoint(trial.X_held[:, 0]) for trial in splits)


@pytest.mark.parametrize("weights, sklearn_weights", [("balanced", "balanced"), ({"1": 6}, {1: 6})])
def test_class_weights_equal_scikit_learns(weights, sklearn_weights, make_blobs):
    X, y = make_blobs(240, 6, inputs=2)
    y = (y == 1).astype(int)
    model = run_learner(
        "smo", make_task(X, y, gamma=0.5, C=1, scale=None, class_weight=weights, tol=1e-6)
    ).model
    oracle = SVC(gamma=0.5, class_weight=sklearn_weights, tol=1e-6).fit(X[TRAIN], y[TRAIN])
    assert -model.compute_decision_values(X)[:, 0] == pytest.approx(oracle.decision_function(X), abs=1e-3)


def test_the_sentropic_kernel_gets_probability_vectors(make_blobs):
    X, y = make_blobs(240)
    model = run_learner("dgs", make_task(np.exp(X), y, kernel="sentropic")).model
    assert model.vectors.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("name", ["dgs", "gs", "lsvm", "scale"])
def test_constant_features_are_rejected(name):
    with pytest.raises(DgtError, match="every feature is constant"):
        run_learner(name, make_task(np.ones((240, 2)), np.arange(240) % 2))


@pytest.mark.parametrize(
    "values, message",
    [
        ({"C": 0}, "C must be a number above 0, or 'grid'"),
        ({"gamma": float("nan")}, "gamma must be"),
        ({"gamma": True}, "gamma must be"),
        ({"L": 2.5}, "L must be an integer"),
        ({"U": None}, "U must be an integer"),
        ({"folds": 2}, "3 to 100"),
        ({"pass_support": 101}, "percentage"),
        ({"exact": "maybe"}, "true or false"),
        ({"C_grid": []}, "a list of 1 to"),
        ({"C_grid": [1, -1]}, "each value of C_grid"),
        ({"kernel": "rfb"}, "did you mean 'rbf'"),
        ({"class_weight": {"a": -1}}, "the weight of class 'a'"),
        ({"chunksize": 5}, "did you mean 'chunk_size'"),
    ],
)
def test_an_invalid_setting_raises_a_usage_error(values, message):
    with pytest.raises(UsageError, match=message):
        Settings.from_mapping(values)


def test_irrelevant_settings_are_reset():
    lsvm = get_learner("lsvm")
    assert lsvm.resolve_settings(Settings(kernel="sentropic", L=5, C_grid=[1])) == lsvm.resolve_settings(
        Settings()
    )
    assert lsvm.resolve_settings(Settings(C="grid", C_grid=[1])).C_grid == (1,)
