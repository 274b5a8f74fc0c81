import numpy as np
import pandas as pd
import pytest

from dgt.readers.formats import input_file
from dgt.readers.matching import PredictionReader
from dgt.readers.opening import open_dataset
from dgt.readers.options import ReadOptions


@pytest.fixture(autouse=True)
def data_home(tmp_path, monkeypatch):
    monkeypatch.setenv("DGT_DATA_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def small_blocks(monkeypatch):
    """Split even a small file into many batches."""
    monkeypatch.setattr(input_file, "BLOCK_CHARACTERS", 300)


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text, bytes, or a DataFrame as CSV, and returns the path."""

    def write_content(content, name="data.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False, lineterminator="\n")
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_content


@pytest.fixture
def read_dataset(write_file):
    """Return a function that writes a file and opens it as a data set."""

    def open_content(content, name="data.csv", options=None, **keywords):
        return open_dataset(str(write_file(content, name)), options=ReadOptions(**options or {}), **keywords)

    return open_content


@pytest.fixture
def read_new_rows(write_file):
    """Return a function that reads a file with a training data set's schema, and returns its features."""

    def read_content(dataset, content, name="new.csv", **options):
        reader = PredictionReader.from_file(write_file(content, name), dataset.schema, ReadOptions(**options))
        return [row for batch in reader for row in convert_to_lists(batch.table)]

    return read_content


@pytest.fixture
def people():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": generator.integers(18, 80, 60),
            "income": generator.lognormal(8, 1, 60).round(2),
            "city": generator.choice(["Zürich", "New York", "Oslo"], 60),
            "ratio": generator.normal(size=60).round(2),
            "label": generator.choice(["yes", "no"], 60),
        }
    )
    frame.loc[3, "ratio"] = np.nan
    frame.loc[5, "city"] = None
    return frame


def convert_to_lists(table):
    """Return each row of `table` as its numbers and then its levels, with None for a missing value."""
    numbers = table.numbers.toarray() if table.is_sparse else table.numbers
    return [
        [
            *(None if np.isnan(value) else value for value in values),
            *([*levels, None][code] for levels, code in zip(table.levels, codes, strict=True)),
        ]
        for values, codes in zip(numbers.tolist(), table.codes, strict=True)
    ]


@pytest.fixture
def list_rows():
    """Return a function that lists a data set's rows as numbers, levels and the label."""

    def list_dataset_rows(dataset, rows=None):
        rows = np.arange(dataset.row_count) if rows is None else rows
        features = convert_to_lists(dataset.select_rows(rows))
        return [
            [*values, dataset.classes[code]] for values, code in zip(features, dataset.y[rows], strict=True)
        ]

    return list_dataset_rows


@pytest.fixture
def expected_rows(people):
    ordered = people[["age", "income", "ratio", "city", "label"]].astype(object)
    return ordered.where(ordered.notna(), None).to_numpy().tolist()
