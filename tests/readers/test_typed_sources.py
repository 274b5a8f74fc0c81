"""Formats and frames that declare their column types."""

import json
import zipfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest

from dgt import DGTClassifier, load_model
from dgt.readers.arrays import from_arrays
from dgt.readers.opening import open_dataset
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import DgtError

pytestmark = pytest.mark.filterwarnings("ignore::dgt.runtime.errors.DgtWarning")
HAS_ARROW, HAS_POLARS = bool(find_spec("pyarrow")), bool(find_spec("polars"))
ROW_COUNT = 60


def make_random_table(generator):
    """Return a frame with a column of each type, each with missing values, and the label `y`."""
    draw_values = partial(generator.choice, size=ROW_COUNT)
    frame = pd.DataFrame(
        {
            "real": generator.normal(size=ROW_COUNT).round(6) * 10.0 ** generator.integers(4),
            "count": pd.array(generator.integers(-50, 50, ROW_COUNT), "Int64"),
            "flag": pd.array(draw_values([True, False]), "boolean"),
            "city": draw_values(["Zürich", "New York", "a, b", "NA"]).astype(object),
            "zip": draw_values(["04889", "10001", "00501"]).astype(object),
            "day": pd.to_datetime(generator.integers(-4000, 20000, ROW_COUNT), unit="D"),
            "duration": pd.to_timedelta(generator.integers(25 * 60, 9000, ROW_COUNT), unit="min"),
        }
    )
    frame = frame.mask(np.eye(ROW_COUNT, frame.shape[1], dtype=bool) | (generator.random(frame.shape) < 0.05))
    return frame.assign(y=draw_values(["007", "1.10", "low"]).astype(object))


def list_records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def write_workbook(rows, path, merged_ranges=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for merged_range in merged_ranges:
        book.active.merge_cells(merged_range)
    book.save(path)
    return str(path)


def write_arff(frame, path):
    types = {"real": "real", "count": "integer", "day": 'date "dd/MM/yyyy"', "zip": "{04889,10001,00501}"}
    header = "".join(f"@attribute {name} {types.get(name, 'string')}\n" for name in frame)
    records = list_records(frame.assign(day=frame.day.dt.strftime("%d/%m/%Y")))
    lines = (",".join("?" if value is None else f"'{value}'" for value in row.values()) for row in records)
    path.write_text(f"@relation r\n{header}@data\n" + "\n".join(lines), encoding="utf-8")


def write_json_lines(frame, path):
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in list_records(frame)))


def convert_to_polars(frame):
    import polars

    frame = frame.assign(duration=pd.Series(list(frame.duration.dt.to_pytimedelta()), frame.index, object))
    return polars.DataFrame(list_records(frame), infer_schema_length=None)


def convert_to_arrow(frame):
    import pyarrow

    return pyarrow.Table.from_pandas(frame, preserve_index=False)


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "b.csv.gz": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y"
    ),
    "c.arff": write_arff,
    "d.jsonl": write_json_lines,
    "e.xlsx": lambda frame, path: write_workbook(
        [list(frame), *(list(row.values()) for row in list_records(frame))], path
    ),
    "f.parquet": lambda frame, path: duckdb.from_df(frame.astype({"city": object})).write_parquet(str(path)),
    **({"g.parquet": lambda frame, path: frame.to_parquet(path)} if HAS_ARROW else {}),
    **({"h.parquet": lambda frame, path: convert_to_polars(frame).write_parquet(path)} if HAS_POLARS else {}),
}
CONVERTERS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "categorical": lambda frame: frame.astype({"city": "category", "zip": "category"}),
    "object": lambda frame: frame.astype(object),
    **({"arrow": convert_to_arrow} if HAS_ARROW else {}),
    **({"arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow")} if HAS_ARROW else {}),
    **({"polars": convert_to_polars} if HAS_POLARS else {}),
}


def shuffle_table(frame, generator):
    return frame.iloc[generator.permutation(len(frame)), generator.permutation(frame.shape[1])]


def describe_schema(schema):
    return {column.name: (column.kind, column.levels) for column in schema.features}


@pytest.mark.parametrize("seed", range(3))
def test_gives_same_schema_and_predictions_in_every_format(cli, tmp_path, seed):
    generator = np.random.default_rng(seed)
    table, new_rows = make_random_table(generator), make_random_table(generator)
    options = [
        "--label",
        "y",
        "--method",
        "smo",
        "--gamma",
        "0.1",
        "--C",
        "1",
        "--split",
        "random",
        "-j",
        "1",
    ]
    WRITERS["a.csv"](table, tmp_path / "reference.csv")
    cli("fit", "reference.csv", "-o", "model.dgt", *options)
    model = load_model(tmp_path / "model.dgt")
    expected_scores = model.decision_function(new_rows)
    expected = open_dataset(str(tmp_path / "reference.csv"), label="y")
    assert [kind for kind, _ in describe_schema(expected.schema).values()] == [
        *("number", "number", "number", "category", "category", "date", "number")
    ]

    def check_dataset(dataset, rows):
        assert describe_schema(dataset.schema) == describe_schema(expected.schema)
        assert (dataset.classes, dataset.y.tolist()) == (expected.classes, expected.y[rows].tolist())
        order = [dataset.table.number_names.index(name) for name in expected.table.number_names]
        np.testing.assert_allclose(dataset.table.numbers[:, order], expected.table.numbers[rows])
        order = [dataset.table.category_names.index(name) for name in expected.table.category_names]
        np.testing.assert_array_equal(dataset.table.codes[:, order], expected.table.codes[rows])

    for name, write_table in WRITERS.items():
        write_table(shuffled := shuffle_table(table, generator), tmp_path / name)
        check_dataset(open_dataset(str(tmp_path / name), label="y"), shuffled.index)
        write_table(shuffled := shuffle_table(new_rows, generator), tmp_path / name)
        np.testing.assert_allclose(
            model.decision_function(tmp_path / name), expected_scores[shuffled.index], atol=1e-6
        )
    for convert_frame in CONVERTERS.values():
        shuffled = shuffle_table(table, generator)
        check_dataset(from_arrays(convert_frame(shuffled.drop(columns="y")), shuffled.y), shuffled.index)
        shuffled = shuffle_table(new_rows, generator)
        np.testing.assert_allclose(
            model.decision_function(convert_frame(shuffled)), expected_scores[shuffled.index], atol=1e-6
        )


def test_applies_arrow_and_pandas_metadata(list_rows):
    """pyarrow wrote the fixture: a named index, two categoricals, a duration, a time and a decimal."""
    path = Path(__file__).with_name("pandas-types.parquet")
    dataset = open_dataset(str(path))
    assert (dataset.schema.label, dataset.schema.excluded_columns) == ("y", {"site": "the DataFrame index"})
    assert list_rows(dataset) == [[0.25, 0.25, "10", "1", "1.10"], [1.5, None, "20", "2", "2.00"]]
    assert open_dataset(str(path), group="site").groups.tolist() == [0, 1]


@pytest.mark.parametrize("name", ["data.parquet", "data.jsonl", "frame"])
def test_expands_fixed_length_lists(tmp_path, list_rows, name):
    frame = pd.DataFrame({"v": [[1.5, 2], None, [3, None]], "x": [7, 8, 9], "y": [2**60, 2**60 + 1, 2**60]})
    {"data.parquet": lambda frame, path: duckdb.from_df(frame).write_parquet(str(path))}.get(
        name, write_json_lines
    )(frame, tmp_path / name)
    dataset = (
        from_arrays(frame[["v", "x"]], frame.y) if name == "frame" else open_dataset(str(tmp_path / name))
    )
    assert dataset.table.number_names == ["v[0]", "v[1]", "x"]
    assert list_rows(dataset) == [
        [1.5, 2, 7, str(2**60)],
        [None, None, 8, str(2**60 + 1)],
        [3, None, 9, str(2**60)],
    ]


def test_reads_masked_values_as_missing():
    X = np.random.default_rng(0).normal(size=(40, 2))
    y, mask = X[:, 0] > 0, np.eye(40, 2, dtype=bool)
    masked, with_nan = np.ma.masked_array(np.where(mask, 1e9, X), mask), np.where(mask, np.nan, X)
    scores = [DGTClassifier("smo", C=1).fit(data, y).decision_function(data) for data in (masked, with_nan)]
    np.testing.assert_array_equal(*scores)


def test_reads_feature_from_named_index(people):
    X = people.drop(columns="label")
    model = DGTClassifier("smo", C=1).fit(X, people.label).model_
    np.testing.assert_array_equal(model.decision_function(X.set_index("city")), model.decision_function(X))


def test_applies_arff_date_format(read_dataset, list_rows):
    header = (
        "@relation r\n@attribute day date \"MM/dd/yyyy'T'HH\"\n@attribute n real\n@attribute y {a,b}\n@data\n"
    )
    content = header + "01/02/1970T06,007,a\n?,8,b\n"
    assert list_rows(read_dataset(content, memory=0)) == [[1.25, 7, "a"], [None, 8, "b"]]
    with pytest.raises(DgtError, match="line 8, column 'day': '1970' is not a date"):
        read_dataset(content + "1970,1,a\n")


def test_fills_merged_cells(tmp_path, list_rows):
    rows = [
        ["Title"],
        ["site", "x", "y"],
        ["north", 1, "a"],
        [None, 2, "b"],
        ["south", 3, "a"],
        [None, 4, "b"],
    ]
    dataset = open_dataset(write_workbook(rows, tmp_path / "data.xlsx", ["A1:C1", "A3:A4", "A5:A6"]))
    assert [row[1] for row in list_rows(dataset)] == ["north", "north", "south", "south"]


def test_fills_merged_ods_cells(tmp_path, list_rows):
    def format_cell(text, attributes=""):
        content = f"<text:p>{text}</text:p>"
        return f'<table:table-cell office:value-type="string" {attributes}>{content}</table:table-cell>'

    rows = [
        format_cell("site") + format_cell("y"),
        format_cell("north", 'table:number-rows-spanned="2"') + format_cell("a"),
        "<table:covered-table-cell/>" + format_cell("b"),
        format_cell("south") + format_cell("b"),
    ]
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path := tmp_path / "data.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}>"
            f'<table:table table:name="s">{table}</table:table></office:document-content>',
        )
    assert list_rows(open_dataset(str(path))) == [["north", "a"], ["north", "b"], ["south", "b"]]


def test_applies_decimal_option_only_to_workbook_text(tmp_path):
    path = write_workbook([["x", "y"], ["1,250", "a"], [2.125, "b"], ["3.500", "a"]], tmp_path / "data.xlsx")
    assert open_dataset(path, options=ReadOptions(decimal=",")).table.numbers.ravel().tolist() == [
        1.25,
        2.125,
        3500,
    ]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_ignores_hidden_sheet(tmp_path, state):
    book = openpyxl.load_workbook(
        write_workbook([["x", "y"], [1, "a"], [2, "b"]], path := tmp_path / "data.xlsx")
    )
    book.copy_worksheet(book.active).sheet_state = state
    book.save(path)
    assert open_dataset(str(path)).row_count == 2


def test_bounds_cost_of_distant_cell(tmp_path):
    book = openpyxl.load_workbook(
        write_workbook([["x", "y"], [1, "a"], [2, "b"]], path := tmp_path / "data.xlsx")
    )
    book.active["Z900"] = " "
    book.save(path)
    assert open_dataset(str(path)).schema.names == ["x", "y"]
    book.active["XFD1048576"] = " "
    book.save(path)
    with pytest.raises(DgtError, match="extends to cell XFD1048576"):
        open_dataset(str(path))


def test_takes_json_label_from_commonest_key_order(read_dataset):
    content = '{"y": "a"}\n' + '{"x": 1, "y": "a"}\n{"x": 2, "y": "b"}\n' * 2 + '{"y": "b", "z": 3}\n'
    assert read_dataset(content).schema.names == ["z", "x", "y"]
    with pytest.raises(DgtError, match="line 1: invalid JSON"):
        read_dataset("// a comment\n" + content)


def test_keeps_spelling_of_typed_labels(tmp_path):
    path = write_workbook([["x", "y"], [1, True], [2, False]], tmp_path / "data.xlsx")
    assert open_dataset(path).classes == ["FALSE", "TRUE"]
    y = pd.Series([2**60, 2**60 + 1] * 5, dtype="Int64")
    assert DGTClassifier("smo", C=1).fit(np.eye(10), y).model_.classes == [str(2**60), str(2**60 + 1)]
