"""What `dgt predict` reports about its rows, and how it writes text."""

import numpy as np
import pandas as pd
import pytest

from dgt.predictor import profile


@pytest.fixture
def predict_frame(cli):
    """Return a function that fits one DataFrame and runs `dgt predict` on another."""

    def run_predict(train, new, *arguments):
        train.to_csv("train.csv", index=False)
        new.to_csv("new.csv", index=False)
        cli("fit", "train.csv", "-o", "m.dgt", "--method", "smo", "--C", 1)
        return cli("predict", "m.dgt", "new.csv", *arguments)

    return run_predict


def make_frame(seed, decimals=9):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(300, 2)).round(decimals), columns=["a", "b"])
    frame["b"] = frame.b.mask(random.random(300) < 0.1)
    return frame.assign(wood=random.choice(["oak", "elm"], 300), y=frame.a + random.normal(size=300) > 0)


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_new_rows_from_the_same_distribution_give_no_warning(predict_frame, decimals):
    assert "warning" not in predict_frame(make_frame(0, decimals), make_frame(1, decimals)).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": [1000, -1000, 0]}, "outside the training range: column 'a' in 2 of 3 rows"),
        ({"a": [None, 0, 0]}, "median: column 'a' in 1 of 3 rows"),
        ({"b": "#REF!"}, "median: column 'b' in 3 of 3 rows"),
        ({"wood": ["ash", "fir", "oak"]}, "column 'wood' in 2 of 3 rows ('ash', 'fir')"),
    ],
)
def test_an_anomalous_column_is_named_with_its_row_count(predict_frame, changes, message):
    warnings = predict_frame(make_frame(0), make_frame(1)[:3].assign(**changes)).stderr
    assert message in warnings
    assert warnings.count("warning") == 1


@pytest.mark.parametrize("decimals", [0, 9])
def test_the_training_file_is_recognised_in_any_order(predict_frame, decimals):
    train = make_frame(0, decimals)
    result = predict_frame(train, train[::-1][["wood", "b", "a"]])
    assert "300 of 300 rows were in the training set" in result.stderr


def test_training_rows_among_new_rows_are_counted_or_estimated(predict_frame, monkeypatch):
    new = pd.concat([make_frame(0)[:150], make_frame(1)])
    assert ": 150 of 450 rows were in the training set" in predict_frame(make_frame(0), new).stderr
    monkeypatch.setattr(profile, "MAX_STORED_HASHES", 100)
    estimate = predict_frame(make_frame(0), new).stderr.partition("about ")[2].split()[0]
    assert int(estimate) == pytest.approx(150, abs=45)


def test_formulas_are_escaped_unless_verbatim(predict_frame):
    train = make_frame(0).assign(y=lambda frame: np.where(frame.a > 0, "=1+1", "-1"))
    texts = ["@SUM(A1)", "-2+3", "+cmd", "-1.5e3", "+7", "-", "a=b"]
    new = train[:7].assign(**{"a": [-3] * 6 + [3], "=id": texts})
    assert predict_frame(train, new, "--keep", "=id").stdout.split() == [
        "'=id,prediction",
        *("'@SUM(A1),-1", "'-2+3,-1", "'+cmd,-1", "-1.5e3,-1", "+7,-1", "-,-1", "a=b,'=1+1"),
    ]
    assert "'" not in predict_frame(train, new, "--keep", "=id", "--verbatim").stdout
