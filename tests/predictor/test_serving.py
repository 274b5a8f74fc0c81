"""A loaded model answers dictionaries as it answers a DataFrame."""

import io
from pathlib import Path

import numpy as np
import pytest

from dgt import DGTClassifier, DgtError, load_model


@pytest.mark.parametrize("columns", [["spend", "plan", "visits"], ["spend", "plan", "since"]])
@pytest.mark.parametrize("method", ["dgs", "auto"])
def test_records_give_the_results_of_a_frame(shop, tmp_path, method, columns):
    DGTClassifier(method, probability=True).fit(shop[columns], shop.tier).save(tmp_path / "m.dgt")
    model = load_model(io.BytesIO(Path(tmp_path / "m.dgt").read_bytes()))
    frame = shop[:30]
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for function in (model.predict_proba, model.decision_function):
        np.testing.assert_allclose(function(records), function(frame), atol=1e-9)
        np.testing.assert_allclose(function(frame.to_dict("list")), function(frame), atol=1e-9)
    assert [model.predict(record)[0] for record in records] == model.predict(frame).tolist()
    as_text = {name: str(value) for name, value in records[0].items()}
    np.testing.assert_allclose(model.predict_proba(as_text), model.predict_proba(frame[:1]), atol=1e-9)
    with pytest.raises(DgtError, match="lacks the column 'plan'"):
        model.predict({name: value for name, value in records[0].items() if name != "plan"})


def test_a_model_of_an_array_takes_keys_by_position(make_blobs):
    X, y = make_blobs()
    model = DGTClassifier("smo").fit(X, y).model_
    record = {3: X[0, 2], 1: X[0, 0], 2: X[0, 1]}
    assert model.decision_function(record) == pytest.approx(model.decision_function(X)[:1])
    with pytest.raises(DgtError, match="lacks the key '1'"):
        model.predict({"a": 1, "b": 2, "c": 3})
