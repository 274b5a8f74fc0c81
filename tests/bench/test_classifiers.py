"""scikit-learn classifiers as methods of `dgt run`."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from dgt import DGTClassifier
from dgt.bench import fold
from dgt.data.sampling import assign_folds

BASELINES = ["logistic", "forest", "boosting", "knn"]
QUICK_PARAMS = ["--set", "params.n_estimators=5", "params.max_iter=15"]
TREE = "sklearn.tree:DecisionTreeClassifier"


@pytest.fixture
def first_fold_options(tmp_path):
    (tmp_path / "first.toml").write_text("only_folds = [0]")
    return ["--config", "first.toml", "--jobs", 1, "--json"]


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_classifiers_record_equals_a_plain_script(class_count, cli, make_blobs, write_csv_file):
    X, y = make_blobs(120, class_count)
    arguments = ["--method", "sklearn.linear_model:LogisticRegression", "--set", "params.C=0.05", "--json"]
    row_folds = assign_folds(y, 4, 0)
    for record in cli("run", "--dataset", write_csv_file(X, y), *arguments).records:
        is_test = row_folds == record["fold"]
        is_train = ~is_test & (row_folds != (record["fold"] + 1) % 4)
        Z = (X - X[is_train].mean(axis=0)) / X[is_train].std(axis=0)
        oracle = LogisticRegression(C=0.05).fit(Z[is_train], y[is_train])
        y_true = y[is_test]
        y_predicted = oracle.predict(Z[is_test])
        probabilities = oracle.predict_proba(Z[is_test])
        scores = probabilities[:, 1] if class_count == 2 else probabilities
        expected = {
            "kappa": metrics.cohen_kappa_score(y_true, y_predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(y_true, y_predicted),
            "f1_macro": metrics.f1_score(y_true, y_predicted, average="macro"),
            "auc": metrics.roc_auc_score(y_true, scores, multi_class="ovr"),
            "log_loss": metrics.log_loss(y_true, probabilities),
        }
        assert {name: record[name] for name in expected} == pytest.approx(expected)
        assert (record["engine"], record["kernel"]) == (None, None)


def test_a_class_that_is_absent_from_training_gets_probability_zero(cli, make_blobs, write_csv_file):
    X, y = make_blobs(80)
    y[0] = 9
    records = cli("run", "--dataset", write_csv_file(X, y), "--method", "logistic", "--json").records
    (record,) = [each for each in records if sum(each["confusion"][2])]
    assert record["log_loss"] > -np.log(np.finfo(float).eps) / 20
    assert all(0.7 < each["auc"] <= 1 for each in records)


@pytest.mark.parametrize("metric", ["kappa", "log_loss"])
def test_a_baseline_selects_the_best_grid_point_on_the_validation_fold(
    metric, cli, make_blobs, write_csv_file, first_fold_options
):
    X, y = make_blobs(200, 3)
    arguments = ["--method", "knn", "--set", f"metric={metric}", *first_fold_options]
    (record,) = cli("run", "--dataset", write_csv_file(X, y), *arguments).records
    row_folds = assign_folds(y, 4, 0)
    is_train, is_validation = row_folds > 1, row_folds == 1
    Z = (X - X[is_train].mean(axis=0)) / X[is_train].std(axis=0)
    kappas, losses = {}, {}
    for k in (25, 15, 9, 5, 3, 1):
        oracle = KNeighborsClassifier(k).fit(Z[is_train], y[is_train])
        kappas[k] = round(metrics.cohen_kappa_score(y[is_validation], oracle.predict(Z[is_validation])), 9)
        losses[k] = metrics.log_loss(y[is_validation], oracle.predict_proba(Z[is_validation]))
    expected = max(kappas, key=kappas.get) if metric == "kappa" else min(losses, key=losses.get)
    assert record["details"]["choice"] == {"n_neighbors": expected}
    assert record["validation_kappa"] == pytest.approx(kappas[expected])
    assert record["t2"] == pytest.approx(record["t_total"] - record["stages"]["search"], abs=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", [*BASELINES, TREE])
def test_changed_test_rows_do_not_affect_a_baselines_model(
    method, cli, make_blobs, write_csv_file, first_fold_options, monkeypatch
):
    fits, run_learner = [], fold.run_learner
    monkeypatch.setattr(
        fold, "run_learner", lambda *arguments: fits.append(run_learner(*arguments)) or fits[-1]
    )
    X, y = make_blobs(160, 3)
    altered_X = np.where((assign_folds(y, 4, 0) == 0)[:, None], 100 - 50 * X, X)
    first, second = (
        cli(
            "run",
            "--dataset",
            write_csv_file(rows, y),
            "--method",
            method,
            *QUICK_PARAMS,
            *first_fold_options,
        ).records[0]
        for rows in (X, altered_X)
    )
    assert first["confusion"] != second["confusion"]
    assert (first["details"], first["validation_confusion"]) == (
        second["details"],
        second["validation_confusion"],
    )
    assert np.array_equal(fits[0].encoder.mean, fits[1].encoder.mean)
    assert np.array_equal(*(fit.model.compute_probabilities(X) for fit in fits))


def test_a_classifier_takes_only_its_own_params_and_no_engine(cli, data_path):
    arguments = ["--dataset", data_path, "--method", "dgl", "knn", TREE, "--engine", "native"]
    result = cli("run", *arguments, "--set", "params.max_depth=2", "params.typo=1")
    assert "none of these methods uses params.typo\n" in result.stderr
    header, row = cli("table", "compare", "--format", "csv").stdout.splitlines()
    assert header == f"Data set,DGL,knn,{TREE} (params.max_depth=2),Remarks"
    assert row.startswith("blobs [native],") and ",," not in row
    assert "recomputed 12" in cli("verify", "--all", "--allow", TREE).stdout


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_classifier_that_stops_at_max_iter_is_unconverged(cli, data_path, first_fold_options):
    arguments = ["--dataset", data_path, "--method", "logistic", "boosting", "--set", "params.max_iter=2"]
    assert [each["converged"] for each in cli("run", *arguments, *first_fold_options).records] == [
        False,
        True,
    ]


def test_a_baseline_fits_in_the_estimator_and_is_refused_by_dgt_fit(cli, make_blobs, data_path):
    X, y = make_blobs(120, 3)
    assert DGTClassifier(method="logistic").fit(X, y).score(X, y) > 0.85
    result = cli("fit", data_path, "--method", "knn", "-o", "model.dgt", code=1)
    assert "pickle" in result.stderr
