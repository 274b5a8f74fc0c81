"""Plug-ins that return a model which is not dgt's own."""

import pickle
import sys

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from dgt import DGTClassifier, DgtError

PLUGIN = """
from sklearn.neighbors import KNeighborsClassifier
row_counts = []

def fit_knn(task):
    row_counts.append(task.N)
    return KNeighborsClassifier(5).fit(*task.training())
"""


@pytest.fixture(autouse=True)
def _install_plugin(tmp_path, monkeypatch):
    (tmp_path / "knn_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("knn_plugin", None)


@pytest.mark.parametrize("class_count", [2, 3])
def test_the_estimator_predicts_calibrates_and_pickles(make_blobs, class_count, tmp_path):
    X, y = make_blobs(200, class_count)
    classifier = pickle.loads(pickle.dumps(DGTClassifier("knn_plugin:fit_knn").fit(X, y)))
    assert classifier.kernel_ is None
    assert np.array_equal(classifier.predict(X), KNeighborsClassifier(5).fit(scale(X), y).predict(scale(X)))
    assert len(classifier.decision_function(X)) == 200
    calibrated = DGTClassifier("knn_plugin:fit_knn", probability=True).fit(X, y)
    assert calibrated.predict_proba(X)[np.arange(200), y].mean() > 0.8
    with pytest.raises(DgtError, match="KNeighborsClassifier, which cannot be saved without pickle"):
        calibrated.save(tmp_path / "m.dgt")


def test_fit_refuses_before_training_on_the_file(cli, make_blobs, write_csv_file):
    result = cli(
        "fit", write_csv_file(*make_blobs(3000)), "-o", "m.dgt", "--method", "knn_plugin:fit_knn", code=1
    )
    assert "cannot be saved without pickle" in result.stderr
    assert sys.modules["knn_plugin"].row_counts == [200]
