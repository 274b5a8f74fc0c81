"""The held-out score of `dgt fit` must estimate the score on new rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from dgt import DGTClassifier, DgtWarning, load_model
from dgt.data.splits import iterate_holdouts
from dgt.predictor.evaluation import compute_kappa_interval
from dgt.predictor.preparation import prepare_dataset
from dgt.readers.arrays import from_arrays
from dgt.readers.opening import open_dataset


@pytest.fixture
def fit_frame(cli):
    """Return a function that runs `dgt fit --json` on a DataFrame."""

    def run_fit(frame, *arguments, method="dgs"):
        frame.to_csv("train.csv", index=False)
        return cli("fit", "train.csv", "-o", "m.dgt", "--json", "--method", method, *arguments)

    return run_fit


def make_noise_frame(row_count, seed=0):
    random = np.random.default_rng(seed)
    return (
        pd.DataFrame(random.normal(size=(row_count, 5)))
        .add_prefix("x")
        .assign(y=random.integers(2, size=row_count))
    )


def make_drifting_frame(row_count=800):
    """Return daily rows whose label depends on `x0` and on a random level that changes every 25 days."""
    frame, random = make_noise_frame(row_count), np.random.default_rng(1)
    frame["y"] = 1 * (frame.x0 + 2 * random.normal(size=row_count // 25).repeat(25) > 0)
    frame.insert(0, "day", pd.date_range("2020-01-01", periods=row_count))
    return frame


@pytest.mark.parametrize("method", ["dgs", "auto"])
@pytest.mark.parametrize("copy_count", [3, 12])
def test_duplicated_noise_scores_near_zero(fit_frame, method, copy_count):
    frame = pd.concat([make_noise_frame(200)] * copy_count).sample(frac=1, random_state=0)
    summary = fit_frame(frame, method=method).records[0]
    assert summary["duplicates"] == 200 * (copy_count - 1)
    low, high = summary["kappa_interval"]
    assert low < 0 < high < 0.55
    assert high - low > 0.3  # 50 independent rows, however many copies


@pytest.mark.parametrize(("feature_count", "copy_count"), [(2, 6), (3, 40), (6, 8)])
def test_parity_of_few_binary_features_is_learnt(fit_frame, feature_count, copy_count):
    frame = pd.DataFrame(list(itertools.product([0, 1], repeat=feature_count)) * copy_count).add_prefix("x")
    assert fit_frame(frame.assign(y=frame.sum(axis=1) % 2)).records[0]["kappa"] == 1


def test_few_frequent_patterns_of_continuous_features_are_learnt(fit_frame):
    assert fit_frame(pd.concat([make_noise_frame(12)] * 30)).records[0]["kappa"] == 1


@pytest.mark.parametrize("method", ["auto", "lsvm"])
def test_an_oversampled_class_is_weighted_back_to_its_rate(fit_frame, method):
    frame, new = make_noise_frame(600), make_noise_frame(2000, seed=1)
    frame["y"] = 1 * (frame.x0 + frame.pop("x4") > 1.5)
    result = fit_frame(pd.concat([frame, *[frame[frame.y == 1]] * 3]), method=method)
    assert "class '1' were oversampled" in result.stderr
    assert load_model("m.dgt").predict_proba(new)[:, 1].mean() == pytest.approx(frame.y.mean(), abs=0.05)


def test_duplicates_in_different_groups_join_those_groups():
    X = np.arange(100.0)[:, None]
    X[99] = X[0]
    groups = prepare_dataset(from_arrays(X, np.arange(100) % 2, np.arange(100) // 10)).dataset.groups
    assert (groups[0] == groups[95], len(set(groups))) == (True, 9)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(0, 999), st.integers(2, 40), st.booleans(), st.booleans())
def test_holdouts_separate_groups_and_fold_0_follows_its_training_rows(seed, size, has_groups, has_times):
    random = np.random.default_rng(seed)
    groups = random.integers(size, size=120) if has_groups else None
    times = random.integers(size, size=120).astype(float) if has_times else None
    for train, validation, fold in iterate_holdouts(random.integers(3, size=120), 4, seed, groups, times):
        assert set(train).isdisjoint(validation)
        assert groups is None or set(groups[train]).isdisjoint(groups[validation])
        assert times is None or fold > 0 or times[train].max() < times[validation].min()


def test_many_single_rows_and_few_groups_split_evenly():
    groups, y = np.maximum(np.arange(50_000), 9), np.arange(50_000) % 2
    holdouts = list(iterate_holdouts(y, 4, 0, groups))
    assert all(abs(len(holdout.validation_indices) - 12_500) < 15 for holdout in holdouts)
    assert sorted(np.sum(holdout.validation_indices < 10) for holdout in holdouts) == [0, 0, 0, 10]


@pytest.mark.parametrize("order", ["ascending", "descending", "shuffled"])
def test_a_date_with_label_drift_orders_the_split_and_is_no_feature(fit_frame, order):
    frame = make_drifting_frame()
    ordered = {
        "ascending": frame,
        "descending": frame[::-1],
        "shuffled": frame.sample(frac=1, random_state=0),
    }
    summary = fit_frame(ordered[order]).records[0]
    assert summary["left_out"] == {"day": "it orders the rows in time"}
    assert summary["held_out"]["split"] == "latest"
    assert np.sum(summary["held_out"]["confusion"], axis=1).tolist() == np.bincount(frame.y[600:]).tolist()
    assert summary["n_train"] == 800
    assert "day" not in load_model("m.dgt").inputs


def test_split_random_keeps_the_date_and_time_names_any_column(fit_frame):
    frame = make_drifting_frame()
    summary = fit_frame(frame, "--split", "random").records[0]
    assert (summary["columns"]["day"], summary["held_out"]["split"]) == ("date", "random")
    summary = fit_frame(frame.drop(columns="day"), "--time", "x1").records[0]
    assert "x1" not in summary["columns"]
    assert np.sum(summary["held_out"]["confusion"], axis=1)[1] == frame.nlargest(200, "x1").y.sum()


def test_a_birth_date_stays_a_feature(fit_frame):
    frame = make_noise_frame(800)
    frame.insert(0, "born", pd.to_datetime((3000 * frame.pop("x0")).round(), unit="D"))
    summary = fit_frame(frame.assign(y=frame.born > "1971")).records[0]
    assert summary["columns"]["born"] == "date"
    assert summary["kappa"] > 0.9


def test_the_estimator_excludes_an_ordering_date_with_a_warning():
    frame = make_drifting_frame()
    with pytest.warns(DgtWarning, match="'day' is not a feature"):
        classifier = DGTClassifier("smo").fit(frame.drop(columns="y"), frame.y)
    assert classifier.model_.inputs == ["x0", "x1", "x2", "x3", "x4"]


def test_a_streamed_file_is_prepared_like_one_in_memory(tmp_path):
    frame = make_drifting_frame().assign(w=np.arange(800) % 3)
    pd.concat([frame, frame[:50]]).to_csv(tmp_path / "train.csv", index=False)
    in_memory, streamed = (
        prepare_dataset(open_dataset(str(tmp_path / "train.csv"), label="y", weight="w", memory=memory))
        for memory in (2**30, 0)
    )
    assert streamed.dataset.is_streamed
    assert in_memory.duplicate_count == streamed.duplicate_count == 33
    assert np.array_equal(in_memory.dataset.row_hashes, streamed.dataset.row_hashes)


@pytest.mark.parametrize("cluster_size", [1, 10])
@pytest.mark.parametrize(("rate", "error_rate"), [(0.5, 0.2), (0.1, 0.05), (0.3, 0.01)])
def test_the_interval_covers_the_true_kappa_95_percent_of_the_time(rate, error_rate, cluster_size):
    random = np.random.default_rng(0)
    predicted_rate = rate * (1 - error_rate) + (1 - rate) * error_rate
    true_kappa = 1 - error_rate / (rate * (1 - predicted_rate) + (1 - rate) * predicted_rate)
    clusters, covered = np.arange(200).repeat(cluster_size), []
    for _ in range(400):
        y_true = random.random(200) < rate
        y_predicted = y_true ^ (random.random(200) < error_rate)
        low, high = compute_kappa_interval(1 * y_true[clusters], 1 * y_predicted[clusters], 2, None, clusters)
        covered.append(low <= true_kappa <= high)
    assert 0.92 <= np.mean(covered) <= 0.985


@pytest.mark.parametrize("kind", ["category", "missing number", "threshold"])
def test_a_column_that_determines_the_label_is_named(fit_frame, kind):
    frame = make_noise_frame(300).sort_values("y")
    frame["y"] = 1 * (np.arange(300) >= 280)
    leaks = {
        "category": frame.y.map({1: "price"}),
        "missing number": frame.x0.where(frame.y == 1),
        "threshold": frame.x0 + 20 * frame.y,
    }
    frame.insert(0, "leak", leaks[kind])
    frame.insert(0, "constant_but_once", 1.0 * (np.arange(300) == 3))
    warnings = fit_frame(frame, method="smo").stderr
    assert warnings.count("alone determines the label") == 1
    assert "column 'leak' alone" in warnings


def test_the_saved_model_has_at_least_the_rows_of_the_scored_one(fit_frame):
    frame = make_noise_frame(8000)
    assert fit_frame(frame.assign(y=frame.x0 > 0), "--C", 1, method="scale").records[0]["n_train"] == 8000


def test_weights_reach_the_model_and_the_score(fit_frame):
    frame = make_noise_frame(600)
    is_reliable = np.arange(600) % 3 == 0
    frame = frame.assign(y=(frame.x0 > 0) == is_reliable, w=np.where(is_reliable, 1, 0.001))
    summary = fit_frame(frame, "--label", "y", "--weight", "w").records[0]
    assert summary["kappa"] > 0.8
    assert cohen_kappa_score(frame.x0 > 0, load_model("m.dgt").predict(frame) == "True") > 0.8
