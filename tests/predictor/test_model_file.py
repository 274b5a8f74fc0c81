import json
import pickle
import pickletools
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgt import DGTClassifier, load_model
from dgt.runtime.errors import DgtError

pytestmark = pytest.mark.filterwarnings("ignore::dgt.runtime.errors.DgtWarning")
VERSION_1 = Path(__file__).parent / "version-1"
VERSION_2 = Path(__file__).parent / "version-2"
VERSION_3 = Path(__file__).parent / "version-3"


@pytest.mark.parametrize("choice", [{}, {"method": "lsvm"}, {"method": "dgs", "kernel": "laplacian"}])
def test_a_reloaded_model_predicts_identically(shop, tmp_path, choice):
    X = shop.drop(columns="tier")
    classifier = DGTClassifier(probability=True, **choice).fit(X, shop.tier)
    classifier.save(tmp_path / "m.dgt")
    model = load_model(tmp_path / "m.dgt")
    assert model.predict(X).tolist() == classifier.predict(X).tolist()
    assert model.predict(tmp_path / "shop.csv").tolist() == classifier.predict(X).tolist()
    assert np.array_equal(model.predict_proba(X), classifier.predict_proba(X))


def test_a_model_from_an_array_predicts_a_file(make_blobs, write_csv_file, cli):
    X, y = make_blobs()
    classifier = DGTClassifier("dgs").fit(X, y)
    classifier.save("m.dgt")
    np.savetxt("new.txt", X)
    assert cli("predict", "m.dgt", "new.txt").stdout.split()[1:] == list(map(str, classifier.predict(X)))
    with pytest.raises(DgtError, match="X has 2 columns; the model needs 3"):
        load_model("m.dgt").predict(X[:, :2])


def test_version_1_still_predicts_as_it_did():
    rows = pd.read_csv(VERSION_1 / "rows.csv", dtype={"prediction": str}, keep_default_na=False)
    model = load_model(VERSION_1 / "model.dgt")
    assert model.predict(rows).tolist() == rows.prediction.tolist()
    np.testing.assert_allclose(model.predict_proba(rows), rows.filter(like="p("), atol=1e-4)


def test_version_2_still_predicts_sparse_rows_as_it_did():
    expected = pd.read_csv(VERSION_2 / "predictions.csv", dtype={"prediction": str})
    model, rows = load_model(VERSION_2 / "model.dgt"), VERSION_2 / "rows.libsvm"
    assert model.encoder.is_sparse
    assert model.predict(rows).tolist() == expected.prediction.tolist()
    stored = expected.filter(like="p(").to_numpy()
    is_unadjusted = np.diff(np.sort(stored))[:, -1] > 1e-4  # format 2's dgt tied p where the vote disagreed
    assert is_unadjusted.sum() == 13
    np.testing.assert_allclose(model.predict_proba(rows)[is_unadjusted], stored[is_unadjusted], atol=1e-4)


def test_a_version_3_ensemble_still_predicts_as_it_did():
    rows = pd.read_csv(VERSION_3 / "ensemble-rows.csv")
    model = load_model(VERSION_3 / "ensemble.dgt")
    assert model.about["members"] == ["least_squares", "svm"] and model.encoder.indicator_indices
    assert model.predict(rows).tolist() == rows.prediction.tolist()
    np.testing.assert_allclose(model.predict_proba(rows), rows.filter(like="p("), atol=1e-4)


def test_a_calibrated_svm_of_format_3_keeps_its_predictions():
    rows = pd.read_csv(VERSION_3 / "calibrated-rows.csv")
    model = load_model(VERSION_3 / "calibrated.dgt")
    assert model.threshold_ == 0.3
    assert model.predict(rows).tolist() == rows.prediction.tolist()
    np.testing.assert_allclose(model.predict_proba(rows), rows.filter(like="p("), atol=1e-4)


def rewrite_model_file(path, **changes):
    with np.load(VERSION_1 / "model.dgt") as stored, path.open("wb") as file:
        np.savez(file, **{**stored, **changes})
    return path


def test_a_newer_format_raises_an_upgrade_error(tmp_path):
    header = np.frombuffer(json.dumps({"format": 4}).encode(), np.uint8)
    with pytest.raises(DgtError, match=r"format 4.*upgrade"):
        load_model(rewrite_model_file(tmp_path / "m.dgt", header=header))


@pytest.mark.parametrize("centre", [np.array([{}], object), np.zeros(1)], ids=["pickle", "wrong size"])
def test_invalid_arrays_are_rejected(tmp_path, centre):
    with pytest.raises(DgtError, match="not a dgt model"):
        load_model(rewrite_model_file(tmp_path / "m.dgt", centre=centre))


def test_corruption_is_rejected_or_changes_no_prediction(tmp_path):
    content, path, rng = (VERSION_1 / "model.dgt").read_bytes(), tmp_path / "m.dgt", random.Random(0)
    rows = pd.read_csv(VERSION_1 / "rows.csv")
    expected = load_model(VERSION_1 / "model.dgt").predict_proba(rows)
    for length in (0, 3, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(DgtError, match="truncated"):
            load_model(path)
    for offset in rng.sample(range(len(content)), 150):
        path.write_bytes(
            content[:offset] + bytes([content[offset] ^ 1 << offset % 8]) + content[offset + 1 :]
        )
        try:
            model = load_model(path)
        except DgtError:
            continue
        assert np.array_equal(model.predict_proba(rows), expected)


def test_a_pickle_holds_the_file_format_and_only_public_paths(make_blobs):
    X, y = make_blobs(90, 3)
    classifier = DGTClassifier("dgs", probability=True).fit(X, y)
    pickled = pickle.dumps(classifier)
    names = {argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)}
    assert {name for name in names if name.startswith("dgt")} == {"dgt", "dgt.estimator"}
    assert np.array_equal(pickle.loads(pickled).predict_proba(X), classifier.predict_proba(X))


def test_a_binary_model_of_format_2_keeps_its_labels_and_gains_a_threshold():
    rows = pd.read_csv(VERSION_2 / "binary-rows.csv")
    model = load_model(VERSION_2 / "binary.dgt")
    assert model.predict(rows).tolist() == rows.prediction.tolist()
    assert ((model.predict_proba(rows)[:, 1] >= model.threshold_) == (rows.prediction == "yes")).all()
    assert model.threshold_ < 0.4
