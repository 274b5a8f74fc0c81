import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression

from dgt import DGTClassifier, load_model
from dgt.data.encoder import Encoder
from dgt.data.metrics import compute_auc, compute_label_kappa, compute_log_loss, get_metric
from dgt.kernels.weighted import WeightedKernel
from dgt.learners.auto import fit_auto
from dgt.learners.auto.decision import tune_threshold
from dgt.learners.auto.features import fit_feature_transform
from dgt.learners.auto.kernel_learning import LearnedKernel
from dgt.learners.auto.search import Components
from dgt.learners.auto.simplification import simplify_kernel
from dgt.learners.auto.stacking import OutOfFold, fit_stack
from dgt.learners.fitting import run_learner
from dgt.learners.settings import Settings
from dgt.learners.task import Hyperparameters, Task
from dgt.predictor.storage import write_model
from dgt.readers.arrays import from_arrays
from dgt.readers.matrices import make_numeric_table
from dgt.runtime.memory import MemoryBudget
from dgt.runtime.resources import Resources

SMALL_MEMORY = 12 * 2**20  # a sample of 2,048 rows, so that a few thousand rows take the large-data path


def make_xor_data(row_count, feature_count=12, seed=0):
    """Return rows whose class depends on the first two features only."""
    X = np.random.default_rng(seed).normal(size=(row_count, feature_count))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


def make_noisy_data(row_count, seed=0):
    """Return rows with a rare class and noisy labels, and each row's true probability."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(row_count, 5))
    probabilities = expit(X[:, 0] + np.sin(2 * X[:, 1]) - 2.5)
    return X, (random.random(row_count) < probabilities).astype(int), probabilities


def fit_learner(X, y, method="auto", threads=2, memory=2**32, selected=None, dataset=None, **settings):
    resources = Resources(threads, MemoryBudget(memory))
    task = Task(
        dataset or from_arrays(X, y), settings=Settings(**settings), resources=resources, selected=selected
    )
    return run_learner(method, task)


def compute_kappa(result, X, y):
    return compute_label_kappa(y, result.predict(make_numeric_table(X)))


def compute_probabilities(result, X):
    return result.model.compute_probabilities(result.encoder.transform(make_numeric_table(X)))


def test_informative_features_get_the_largest_weights():
    result = fit_learner(*make_xor_data(600))
    weights = result.details["choice"]["kernels"]["rbf"]["weights"]
    assert min(weights[:2]) > 3 * max(weights[2:])
    new_rows = make_xor_data(1000, seed=1)
    baseline = fit_learner(*make_xor_data(600), "dgs", engine="native")
    assert compute_kappa(result, *new_rows) > compute_kappa(baseline, *new_rows) + 0.05


def test_wide_data_finds_its_informative_features():
    X, _ = make_xor_data(1000, 200)
    y = (X[:, 0] + X[:, 1] > 0).astype(int)
    result = fit_learner(X[:300], y[:300])
    assert set(np.argsort(result.details["choice"]["kernels"]["rbf"]["weights"])[-2:]) == {0, 1}
    assert compute_kappa(result, X[300:], y[300:]) > 0.85


def test_very_wide_data_is_learned_with_closed_form_weights():
    X, _ = make_xor_data(400, 2500)
    y = np.arange(400) % 2
    X[:, :40] += y[:, None]
    assert compute_kappa(fit_learner(X[:80], y[:80]), X[80:], y[80:]) > 0.9


def test_wide_noise_gets_no_confident_probabilities():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(600, 300)), random.integers(2, size=600)
    assert compute_log_loss(y[100:], compute_probabilities(fit_learner(X[:100], y[:100]), X[100:])) < 0.75


def test_noisy_labels_give_probabilities_near_the_true_ones():
    X, y, true_probabilities = make_noisy_data(6000)
    result = fit_learner(X[:1500], y[:1500])
    probabilities = compute_probabilities(result, X[1500:])
    assert result.details["choice"]["ridge"] is not None
    assert np.abs(probabilities[:, 1] - true_probabilities[1500:]).mean() < 0.03
    assert compute_auc(y[1500:], probabilities) > compute_auc(y[1500:], np.column_stack([X[1500:, 0]] * 2))


def test_separable_classes_keep_one_svm():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = np.arange(600) % 3
    result = fit_learner(X + 12 * np.eye(3)[y], y)
    assert result.details["choice"]["ridge"] is None and result.summary.support_count < 600


@pytest.mark.parametrize("has_noise", [True, False])
def test_one_seed_gives_one_model_on_any_number_of_threads(has_noise):
    X, y = make_noisy_data(5000)[:2] if has_noise else make_xor_data(5000, 4)
    one, two = (fit_learner(X, y, threads=threads, memory=SMALL_MEMORY) for threads in (1, 2))
    assert one.train_row_count == 5000 and one.details == two.details
    assert np.array_equal(compute_probabilities(one, X[:200]), compute_probabilities(two, X[:200]))


def test_simplification_keeps_the_steps_that_lower_the_error():
    terms = tuple(
        WeightedKernel(name, amplitude, np.array([1.0, 0.01]))
        for name, amplitude in [("laplacian", 0.1), ("rbf", 1)]
    )

    def compute_error(kernel):
        weights = kernel.kernels[-1].weights
        return 1 + abs(weights[0] - 0.5) + weights[1]

    (term,) = simplify_kernel(LearnedKernel(terms, 1.0), compute_error).kernels
    assert term.name == "rbf" and term.weights.tolist() == [0.5, 0]


def test_a_simplified_kernel_keeps_the_accuracy_and_can_be_replayed(monkeypatch):
    monkeypatch.setattr("dgt.learners.auto.MIN_SIMPLIFIED_ROWS", 1000)
    X, y, true_probabilities = make_noisy_data(4000)
    task = Task(from_arrays(X, y), resources=Resources(2, MemoryBudget(SMALL_MEMORY)))
    probabilities = compute_probabilities(fit_auto(task, Components(svm=False)), X)
    assert np.abs(probabilities[:, 1] - true_probabilities).mean() < 0.04
    replayed = fit_learner(X, y, memory=SMALL_MEMORY, selected=Hyperparameters(choice=task.details["choice"]))
    np.testing.assert_allclose(compute_probabilities(replayed, X), probabilities, atol=1e-4)


def test_a_streamed_file_is_trained_on_every_row(monkeypatch):
    monkeypatch.setattr("dgt.learners.auto.rows.MAX_ENCODER_ROWS", 2100)
    X, y, _ = make_noisy_data(5000)
    dataset, block_sizes = from_arrays(X, y), []

    class Stream:
        def select_rows(self, rows):
            for start in range(0, len(rows), 1000):
                block_sizes.append(len(rows[start : start + 1000]))
                yield dataset.table.select_rows(rows[start : start + 1000])

    streamed = replace(dataset, table=dataset.table.select_rows(slice(0)), stream=Stream())
    expected, result = (fit_learner(X, y, memory=SMALL_MEMORY, dataset=each) for each in (dataset, streamed))
    assert result.train_row_count == 5000 and sum(block_sizes) > 2 * 5000
    np.testing.assert_allclose(
        compute_probabilities(result, X), compute_probabilities(expected, X), atol=1e-3
    )


@pytest.mark.parametrize("group_size", [4, 300])
def test_labels_that_only_identify_a_group_get_no_confident_probabilities(group_size):
    random = np.random.default_rng(0)
    groups = np.arange(2400) // group_size
    X = random.normal(size=(groups[-1] + 1, 6))[groups] + 0.01 * random.normal(size=(2400, 6))
    y = groups % 2
    result = fit_learner(X[:1800], y[:1800], dataset=from_arrays(X[:1800], y[:1800], groups[:1800]))
    assert compute_log_loss(y[1800:], compute_probabilities(result, X[1800:])) < 0.8


def test_sample_weights_shift_the_probabilities():
    X, y, _ = make_noisy_data(4000)
    weights = np.where(y, 5.0, 1.0)
    probabilities = (
        DGTClassifier(probability=True).fit(X[:500], y[:500], weights[:500]).predict_proba(X)[:, 1]
    )
    assert np.average(probabilities, weights=weights) == pytest.approx(
        np.average(y, weights=weights), abs=0.05
    )


def test_a_missing_value_is_informative():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(3, size=(300, 2)), columns=["a", "b"], dtype=float)
    y = np.arange(300) % 2
    X.loc[y == 1, "a"] = np.nan
    model, file = DGTClassifier().fit(X, y), io.BytesIO()
    write_model(file, vars(model.model_))
    file.seek(0)
    assert load_model(file).predict(X).tolist() == list(map(str, y))


@pytest.mark.parametrize(
    "fixed", [{"kernel": "absdiff"}, {"gamma": 0.3}, {"C": 7.0}, {"kernel": "rbf", "gamma": 2.0, "C": 0.5}]
)
def test_a_fixed_setting_gives_one_svm_with_that_setting(fixed):
    result = fit_learner(*make_xor_data(150, 3), **fixed)
    selected = {name: getattr(result.summary, name) for name in ("kernel", "gamma", "C")}
    assert selected | fixed == selected and result.details["choice"]["ridge"] is None
    assert result.summary.transforms_features == ("gamma" not in fixed)


def test_a_stored_choice_reproduces_the_model():
    X, y, _ = make_noisy_data(400)
    first = fit_learner(X, y)
    choice = json.loads(json.dumps(first.details["choice"]))
    second = fit_learner(X, y, selected=Hyperparameters(choice=choice))
    assert second.details["choice"] == choice and "search" not in second.stages
    np.testing.assert_allclose(compute_probabilities(second, X), compute_probabilities(first, X), atol=1e-6)


def test_a_choice_of_the_released_format_is_searched_again():
    choice = {"kernel": "rbf", "ranks": True, "gamma_factor": 1.0, "C": 4.0, "shift": 0.0, "weights": None}
    assert "search" in fit_learner(*make_xor_data(60, 2), selected=Hyperparameters(choice=choice)).stages


@pytest.mark.parametrize(("kernel", "row_count"), [(None, 2048), ("rbf", 2500)])
def test_an_expired_deadline_still_gives_a_model(kernel, row_count):
    X, y = make_xor_data(5000, 3)
    result = fit_learner(X, y, time_budget=1e-6, kernel=kernel)
    assert result.train_row_count == row_count and compute_kappa(result, X, y) > 0.85
    assert fit_learner(X, y, time_budget=1000, kernel=kernel, memory=SMALL_MEMORY).train_row_count == 5000


@pytest.mark.parametrize("settings", [{}, {"kernel": "rbf"}, {"kernel": "rbf", "time_budget": 1e-6}])
def test_many_classes_are_tuned_on_a_subset_and_all_predicted(monkeypatch, settings):
    monkeypatch.setattr("dgt.learners.auto.search.MAX_TUNING_CLASSES", 4)
    random, y = np.random.default_rng(0), np.arange(120) % 12
    X = np.eye(12)[y] + 0.05 * random.normal(size=(120, 12))
    assert compute_kappa(fit_learner(X, y, **settings), X, y) == 1


@pytest.mark.parametrize("y", [[0, 0, 1], [0, 1, 0, 1], [0, 0, 0, 0, 0, 0, 1], [0, 0, 1, 1, 2, 3]])
def test_very_few_rows_give_a_model_of_every_class(y):
    X = np.array(y, dtype=float)[:, None]
    assert fit_learner(X, np.array(y)).model.classes.tolist() == sorted(set(y))


@pytest.mark.parametrize("name", ["kappa", "accuracy", "balanced_accuracy", "f1_macro"])
def test_the_threshold_is_as_good_as_the_best_by_brute_force(name):
    _, y, p = make_noisy_data(50_000)
    metric = get_metric(name)
    threshold = tune_threshold(np.column_stack([1 - p, p]), np.ones(len(p)), metric)
    best = max(metric.compute(y, 1 * (p >= candidate), 2) for candidate in np.linspace(0.02, 0.9, 45))
    assert metric.compute(y, 1 * (p >= threshold), 2) > best - 0.004


def test_the_metric_reaches_auto_from_the_estimator_and_the_command(cli, tmp_path):
    X, y, _ = make_noisy_data(200)
    assert DGTClassifier(metric="accuracy").fit(X, y).threshold_ == 0.5
    pd.DataFrame(X, columns=list("abcde")).assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["fit", tmp_path / "rows.csv", "-o", tmp_path / "model.dgt", "--metric"]
    assert "threshold: 0.5 " in cli(*arguments, "accuracy").stdout
    assert "unknown metric" in cli(*arguments, "acuracy", code=2).stderr


def test_the_metric_selects_the_threshold():
    X, y, _ = make_noisy_data(500)
    accuracy, kappa, balanced = (
        fit_learner(X, y, metric=name).model.get_threshold()
        for name in ("accuracy", "kappa", "balanced_accuracy")
    )
    assert accuracy == 0.5 > kappa > balanced == pytest.approx(y.mean(), abs=0.02)


def test_a_balanced_metric_favours_a_rare_third_class_and_class_weights_keep_the_most_probable():
    X, y, _ = make_noisy_data(500)
    y, table = np.where(y, 2, X[:, 2] > 0), make_numeric_table(X)
    default, balanced = (
        fit_learner(X, y, **each).predict(table) for each in ({}, {"metric": "balanced_accuracy"})
    )
    assert np.sum(balanced == 2) > 1.5 * np.sum(default == 2)
    weighted = fit_learner(X, y, class_weight="balanced")
    probabilities = weighted.model.compute_probabilities(weighted.encoder.transform(table))
    assert np.array_equal(weighted.predict(table), probabilities.argmax(axis=1))


def test_the_stack_is_a_logistic_regression():
    X, y, _ = make_noisy_data(20_000)
    features = np.stack([np.zeros(len(y)), X[:, 0]], axis=1)[None]
    stack = fit_stack(OutOfFold({"svm": features}, y, np.ones(len(y))))
    expected = LogisticRegression(C=1e6).fit(X[:, :1], y)
    assert stack.slopes[0] == pytest.approx(expected.coef_[0, 0], abs=0.01)
    assert np.diff(stack.class_coefficients[0])[0] == pytest.approx(expected.intercept_[0], abs=0.01)


def test_the_transform_averages_the_quantile_and_the_compressed_z_score():
    random = np.random.default_rng(0)
    table = make_numeric_table(
        np.column_stack(
            [random.lognormal(size=200), random.poisson(1, 200), random.random(200) < 0.1, np.ones(200)]
        )
    )
    encoder = Encoder.fit(table)
    X = encoder.transform(table)
    transformed = fit_feature_transform(X, encoder)(X)
    quantiles = np.sqrt(12) * ((rankdata(X[:, :2], axis=0) - 0.5) / 200 - 0.5)
    np.testing.assert_allclose(transformed[:, :2], (quantiles + 2 * np.arcsinh(X[:, :2] / 2)) / 2, atol=1e-12)
    np.testing.assert_allclose(np.ptp(transformed[:, 2:], axis=0), [1.4, 0])


def test_many_rows_train_in_chunks_on_libsvm(monkeypatch):
    monkeypatch.setattr("dgt.learners.auto.svm_member.MAX_LIBSVM_ROWS", 1000)
    X, y = make_xor_data(4200, 2)
    result = fit_learner(X, y, engine="libsvm", kernel="laplacian", gamma=1.0, C=10.0)
    assert result.train_row_count == 4200 and compute_kappa(result, *make_xor_data(500, 2, seed=1)) > 0.95
