import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("method", ["smo", "auto"])
def test_no_row_is_predicted_by_a_model_that_saw_it_or_its_copy(cli, method):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(150, 8))).add_prefix("x").assign(y=random.integers(2, size=150))
    pd.concat([frame, frame]).to_csv("noise.csv", index=False)
    cli("fit", "noise.csv", "-o", "m.dgt", "--method", method, "--out-of-fold", "out.csv")
    output = pd.read_csv("out.csv")
    assert list(output) == ["y", "prediction", "p(0)", "p(1)"]
    assert np.mean(output.prediction == output.y) < 0.65


def test_rows_keep_their_order_and_identifiers_with_unlabelled_and_weightless_rows(cli):
    x = np.random.default_rng(0).normal(size=200)
    expected = np.where(x > 0, "yes", "no")
    frame = pd.DataFrame({"id": [f"c{row}" for row in range(200)], "x": x, "w": np.sign(np.arange(200) % 9)})
    frame.assign(y=np.where(np.arange(200) % 7, expected, "")).to_csv("data.csv", index=False)
    cli("fit", "data.csv", "-o", "m.dgt", "--method", "dgs", "--weight", "w", "--out-of-fold", "out.csv.gz")
    output = pd.read_csv("out.csv.gz")
    assert output.id.tolist() == frame.id.tolist()
    assert np.mean(output.prediction == expected) > 0.95


def test_a_catalogue_data_set_has_a_row_for_each_row(cli):
    cli("fit", "german", "-o", "m.dgt", "--method", "lsvm", "--out-of-fold", "out.csv")
    assert len(pd.read_csv("out.csv")) == 1000


def test_the_outputs_must_differ(cli, make_blobs, write_csv_file):
    assert (
        "different files"
        in cli("fit", write_csv_file(*make_blobs()), "-o", "m", "--out-of-fold", "m", code=2).stderr
    )
