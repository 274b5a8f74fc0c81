"""Inference of column types and labels, and the errors for ambiguous or invalid input."""

import numpy as np
import pandas as pd
import pytest

from dgt.readers.arrays import from_arrays
from dgt.readers.opening import open_dataset
from dgt.runtime.errors import DgtError, DgtWarning


def make_frame(values, name="v"):
    """Return a table whose second column is `values`."""
    rows = np.arange(len(values))
    return pd.DataFrame({"x": np.sin(rows), name: values, "label": np.where(rows % 2, "a", "b")})


def get_kinds(dataset):
    return {column.name: column.kind for column in dataset.schema.features}


@pytest.mark.parametrize("row", [0, 57, 199])
@pytest.mark.parametrize("values", [np.arange(200) * 1.5, np.arange(200) % 3])
def test_locates_single_word_among_numbers(read_dataset, small_blocks, values, row):
    column = values.astype(object)
    column[row] = "oops"
    with pytest.raises(DgtError, match=f"line {row + 2}, column 'v': 'oops' is not a number"):
        read_dataset(make_frame(column))


@pytest.mark.parametrize("first_value", ["2", ""])
def test_infers_category_from_late_words(read_dataset, list_rows, small_blocks, first_value):
    values = [first_value] * 400 + ["3"] * 50 + ["more"] * 100
    assert [row[1] for row in list_rows(read_dataset(make_frame(values)))] == [
        value or None for value in values
    ]


def test_applies_categorical_option(read_dataset):
    assert (
        get_kinds(read_dataset(make_frame([10, 20, 35] * 9), options={"categorical": ("v",)}))["v"]
        == "category"
    )


@pytest.mark.parametrize(
    ("field_text", "value"),
    [
        ("12%", 0.12),
        ("(3.5)", -3.5),
        ("3.5-", -3.5),
        ("€ 1 200.5", 1200.5),
        ("1,23,456.5", 123456.5),
        ("-", None),
        ("TRUE", 1),
    ],
)
def test_parses_number_notations(read_dataset, list_rows, field_text, value):
    assert list_rows(read_dataset(make_frame(["0.5", field_text, "1.25", "7"])))[1][1] == value


def test_parses_floats_exactly(read_dataset):
    values = np.random.default_rng(0).normal(size=500) * 1e5
    assert np.array_equal(read_dataset(make_frame(values)).table.numbers[:, 1], values)


@pytest.mark.parametrize(("sep", "field_text", "decimal"), [(",", "1,234", "."), (";", "1.234", ",")])
def test_rejects_ambiguous_decimal_mark(read_dataset, list_rows, sep, field_text, decimal):
    content = make_frame([field_text, "999", "17", "5"]).drop(columns="x").to_csv(index=False, sep=sep)
    with pytest.raises(DgtError, match=r"line 2.*--decimal"):
        read_dataset(content)
    assert list_rows(read_dataset(content, options={"decimal": decimal}))[0][0] == 1234


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%b %d, %Y", "%d-%b-%y"],
)
def test_converts_dates_to_days(read_dataset, date_format):
    days = 19000 + 11 * np.arange(40)
    dataset = read_dataset(make_frame(pd.to_datetime(days, unit="D").strftime(date_format)))
    assert get_kinds(dataset)["v"] == "date"
    assert np.array_equal(dataset.table.numbers[:, 1], days)


def test_rejects_ambiguous_dates(read_dataset):
    with pytest.raises(
        DgtError, match="line 2, column 'v': '01/02/2024' could have the day or the month first"
    ):
        read_dataset(make_frame(["01/02/2024", "03/04/2024"] * 4))


def test_rejects_mixed_day_and_month_order(read_dataset, small_blocks):
    with pytest.raises(DgtError, match="'01/13/1970' is not a date"):
        read_dataset(make_frame(["13/01/1970"] * 100 + ["01/13/1970"] * 100))


def test_infers_date_order_from_later_batch(read_dataset, small_blocks):
    dataset = read_dataset(make_frame(["01/02/1970"] * 100 + ["13/01/1970"] * 2))
    assert dataset.table.numbers[[0, -1], 1].tolist() == [31, 12]


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("note", [f"text {i}" for i in range(60)], "free text"),
        ("code", [f"k{i % 1100}" for i in range(4000)], "more than 1,000"),
        ("CustomerID", np.random.default_rng(0).permutation(999)[:60], "an identifier"),
        ("n", np.arange(1, 61), "numbers the rows"),
        ("n", np.delete(np.arange(500, 561), 30), "numbers the rows"),
        ("n", np.arange(60)[::-1], "numbers the rows"),
        ("rownames", 3 * np.arange(60), "an identifier"),
        ("house", ["4-6", *7 * np.arange(59)], "because '4-6' is not a number"),
        ("blank", [""] * 60, "empty"),
    ],
)
def test_excludes_uninformative_columns(read_dataset, name, values, reason):
    with pytest.warns(DgtWarning, match=f"column '{name}' is excluded: .*{reason}"):
        dataset = read_dataset(make_frame(values, name))
    assert list(dataset.table.number_names) == ["x"]
    assert dataset.feature_count == 1


@pytest.mark.parametrize(
    "labels", [("NA", "None"), ("007", "1.50"), ("+1", "-1"), ("False", "True"), ("?", "nan"), ("2", "10")]
)
def test_keeps_label_spelling(read_dataset, list_rows, labels, small_blocks):
    field_text = [*["word"] * 300, *labels * 50]
    for rows in (field_text, field_text[300:]):
        dataset = read_dataset(make_frame(np.arange(len(rows)) % 5).assign(label=rows))
        assert [row[-1] for row in list_rows(dataset)] == rows


@pytest.mark.parametrize("labels", [("NA", "null"), ("007", "1.50")])
def test_validates_rows_of_wide_file(read_dataset, labels):
    frame = pd.DataFrame(np.random.default_rng(0).random((8, 99))).mask(lambda x: x < 0.1).add_prefix("x")
    content = frame.assign(label=labels * 4).to_csv(index=False, na_rep="NA")
    dataset = read_dataset(content)
    assert set(dataset.classes) == set(labels)
    np.testing.assert_array_equal(dataset.table.numbers, frame)
    for row, line in [(content + "1,2\n", 10), (content.replace("\n", "\n1,2\n", 1), 2)]:
        with pytest.raises(DgtError, match=f"line {line}: expected 100 fields"):
            read_dataset(row)


def test_applies_label_drop_and_group(read_dataset, people):
    dataset = read_dataset(people.assign(who=list("abc") * 20), label="LABEL", drop=["2"], group="who")
    assert list(get_kinds(dataset)) == ["age", "city", "ratio"]
    assert dataset.groups.tolist() == [0, 1, 2] * 20
    with pytest.raises(DgtError, match="unknown column 'lable'; did you mean 'label'"):
        read_dataset(people, label="lable")


HEAD = "a,b,label\n1,2,x\n3,5,y\n4,1,x\n2,2,y\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,label\n", "no rows of data"),
        (HEAD + "1,x\n1,2,x\n", "line 6: expected 3 fields.*found 2"),
        (HEAD + "\n1,2,3,x\n", "line 7: expected 3 fields.*found 4"),
        (HEAD.replace("1,2,x", "1,2,3,x"), "line 2: expected 3 fields.*found 4"),
        (HEAD.replace("1,2,x", "1,x"), "line 2: expected 3 fields.*found 2"),
        ("1,2\n" + HEAD.partition("\n")[2], "line 1: expected 3 fields"),
        (HEAD + '1,2,"x\n', "line 6: a quotation mark is never closed"),
        (HEAD + "1,-inf,x\n", "line 6, column 'b': the value is infinite"),
        (HEAD + "1e200,1,x\n", "line 6, column 'a'"),
        (HEAD + HEAD, "line 6 repeats the header"),
        (HEAD.replace("y", "x"), "only one class"),
        ("a,b,label\n1,u,x\n1,u,y\n1,u,y\n", "every feature column is constant"),
        ("label\nx\ny\nx\n", "no feature column"),
        ("a,y\n" + "".join(f"{i % 7},{i / 3}\n" for i in range(50)), "regression"),
        ("a,y\n" + "".join(f"{i % 7},{i % 300 * 50}\n" for i in range(900)), "regression"),
        ("a,y\n" + "".join(f"{i % 7},c{i % 1001}\n" for i in range(3000)), "more than 1,000 classes"),
        ("1," * 100_001 + "x\n", "100,002 columns; the limit is 100,000"),
        ('[{"a": 1, "b": 2}]', "JSON"),
        ('{"a": 1, "b": 2}\n{"a": 1,\n', "line 2: invalid JSON"),
        ("a\tb\ty\nc\td\td\n\t\tclass\n" + "1\tp\tu\n2\tq\tv\n" * 9, "lines 2 and 3.*Orange"),
        ("1,2 1:0.5 2:1\n2 1:1\n 2:3\n1,2 3:4\n", "line 1: '1,2' is a multi-label target"),
        ("1 0:1 1:4 2:1 3:0\n1 0:2 1:1 2:2 3:1\n2 0:3 1:0 2:1 3:5\n", "precomputed-kernel"),
        (b"\x93NUMPY\x01\x00", "NumPy .npy file"),
        (b"ARROW1\x00\x00\xff", "Feather"),
    ],
    ids=lambda value: str(value[-25:]),
)
def test_reports_cause_of_invalid_file(read_dataset, content, message):
    with pytest.raises(DgtError, match=message):
        read_dataset(content)


def test_locates_short_row_when_label_is_first(read_dataset):
    with pytest.raises(DgtError, match="line 4: expected 3 fields"):
        read_dataset("y,a,b\nu,1,2\nv,2,\nu,3\nv,4,5\nu,5,5\n", label="y")


def test_rejects_source_that_is_no_file(tmp_path):
    for source, message in [
        (tmp_path, "a directory"),
        (tmp_path / "no.csv", "no such file"),
        ("adlut", "'adult'"),
    ]:
        with pytest.raises(DgtError, match=message):
            open_dataset(str(source))


def get_values(dataset, name="v"):
    return dataset.table.numbers[:, dataset.table.number_names.index(name)]


@pytest.mark.parametrize("count", [2, 40, 300])
@pytest.mark.parametrize(
    "values", [np.arange(100) / 7, np.arange(100) * 3, pd.date_range("2020", periods=100).astype(str)]
)
def test_reads_recurring_placeholder_as_missing(read_dataset, small_blocks, values, count):
    with pytest.warns(DgtWarning, match=f"'pending' is read as a missing value in {count} rows"):
        dataset = read_dataset(make_frame([*values, *["pending"] * count]))
    assert dataset.count_missing_values() == {"v": count}
    assert np.isfinite(get_values(dataset)[:100]).all()


@pytest.mark.filterwarnings("ignore::dgt.runtime.errors.DgtWarning")
@pytest.mark.parametrize(
    ("common", "rare", "expected"),
    [
        (np.arange(400) % 50 + 10000, ["04889"], "category"),
        (np.arange(400) % 4, ["more"] * 9, "category"),
        (np.arange(400) % 50, ["4-6"], "category"),
        (np.arange(400) / 8, ["n.d."] * 3, "number"),
        (np.arange(400) / 8, ["<0.5"] * 3, "is not a number"),
        (np.arange(400) / 8, ["n.d.", "oops"] * 3, "is not a number"),
        (["1,234", "999"] * 200, ["1,5"], "number"),
        ([""] * 400, ["2020-01-02"] * 2, "date"),
        (["01/02/2020"] * 400, ["13/02/2020"], "date"),
        (["01/02/2020"] * 400, ["13/02/2020", "02/13/2020"], "is not a date"),
    ],
)
def test_infers_same_type_in_any_row_order(read_dataset, small_blocks, common, rare, expected):
    outcomes = []
    for values in ([*common, *rare], [*rare, *common], [*common[:350], *rare, *common[350:]]):
        try:
            dataset = read_dataset(
                make_frame(values).drop(columns="x").assign(x=np.arange(len(values)) % 3 * 2), label="label"
            )
        except DgtError as error:
            outcomes.append(expected if expected in str(error) else str(error))
        else:
            assert dataset.row_count == len(values)
            outcomes.append(get_kinds(dataset)["v"])
            assert np.nanmax(dataset.table.numbers) < 20_000  # 1,234 is read with the late decimal comma
    assert outcomes == [expected] * 3


def test_applies_decimal_mark_from_last_row(read_dataset, small_blocks):
    for separator in ";\t":
        dataset = read_dataset(
            make_frame(["1.250", "70"] * 200 + ["2,5"]).drop(columns="x").to_csv(index=False, sep=separator)
        )
        assert get_values(dataset)[[0, 1, -1]].tolist() == [1250, 70, 2.5]


@pytest.mark.parametrize(
    ("texts", "days"),
    [
        (["1970-03", "1971-01"], [59, 365]),
        (["Mar 1970", "Jan 1971"], [59, 365]),
        (["06:00", "6:00 PM"], [0.25, 0.75]),
        (["24:00", "1:12:00"], [24 / 1440, 72 / 1440]),
        (["36:00:00", "1 days 06:00:00"], [1.5, 1.25]),
        (["1970-01-02", "13/01/1970"], [1, 12]),
        (["1970-01-02T06:00:00+06:00", "1970-01-02 12:00"], [1, 1.5]),
    ],
)
def test_parses_months_times_and_durations(read_dataset, texts, days):
    np.testing.assert_allclose(get_values(read_dataset(make_frame(texts * 5)))[:2], days)


@pytest.mark.parametrize("years", [(1945, 1999), (1925, 2005), (2019, 2024), (2025, 2045), (1995, 2028)])
def test_infers_century_of_two_digit_years(read_dataset, small_blocks, years):
    dates = pd.to_datetime([f"{year}-03-14" for year in range(years[0], years[1] + 1)] * 2)
    expected_days = (dates - pd.Timestamp(0)).days.tolist()
    assert get_values(read_dataset(make_frame(dates.strftime("%m/%d/%y")))).tolist() == expected_days


@pytest.mark.parametrize("spelling", ["zürich", "Zürich.", "Zu\u0308rich", "ZÜRICH"])
def test_merges_spellings_of_level_and_label(read_dataset, spelling):
    values = [spelling, *["Zürich", "Rome"] * 10]
    with pytest.warns(DgtWarning, match=f"read {spelling!r} as 'Zürich'") as records:
        dataset = read_dataset(make_frame(values).assign(label=values))
    assert dataset.classes == dataset.table.levels[0] == ["Rome", "Zürich"]
    assert (dataset.y[0], dataset.level_counts["v"].tolist(), len(records)) == (1, [0, 10, 11], 2)


@pytest.mark.parametrize("codes", [["A", "a"], ["AA", "Aa", "aa"], ["MW", "mW"], ["1.1", "1.10", "x1"]])
def test_keeps_distinct_codes_apart(read_dataset, codes):
    dataset = read_dataset(make_frame(codes * 9).assign(label=codes * 9))
    assert dataset.classes == dataset.table.levels[0] == codes


def test_distinguishes_level_na_from_empty_field(read_dataset):
    assert read_dataset(make_frame(["NA", "EU", "", "?"] * 5)).level_counts["v"].tolist() == [10, 5, 5]
    assert read_dataset(make_frame(["NA", "EU"] * 5)).level_counts["v"].tolist() == [5, 5]


@pytest.mark.parametrize("memory", [0, 2**30])
def test_skips_marker_among_numeric_labels(read_dataset, list_rows, small_blocks, memory):
    labels = ["NA"] * 40 + ["0", "1"] * 30
    with pytest.warns(DgtWarning, match="missing in 40 of the rows"):
        dataset = read_dataset(make_frame(np.arange(100) / 2).assign(label=labels), memory=memory)
    assert (dataset.classes, dataset.unlabelled_count, list_rows(dataset)[0][1:]) == (
        ["0", "1"],
        40,
        [20, "0"],
    )
    dataset = read_dataset(make_frame(np.arange(101) / 2).assign(label=[*labels[::-1], "other"]))
    assert dataset.classes == ["0", "1", "NA", "other"]


def test_orders_numeric_classes_by_value(read_dataset):
    labels = np.array([10, 2, 33] * 3)
    frame = make_frame(np.arange(9) / 2).assign(label=labels)
    for dataset in (
        read_dataset(frame),
        from_arrays(frame[["x"]], labels),
        from_arrays(frame[["x"]], labels.astype(str)),
    ):
        assert (dataset.classes, dataset.y[:3].tolist()) == (["2", "10", "33"], [1, 0, 2])


@pytest.mark.parametrize("closing_line", ['"large,2.5,b', 'large",2.5,b'])
def test_rejects_quote_that_merges_rows(read_dataset, small_blocks, closing_line):
    lines = ["size,x,label", *["small,1.5,a", "large,2.5,b"] * 60]
    lines[10], lines[50] = '"' + lines[10], closing_line
    with pytest.raises(DgtError, match="line 11: a quotation mark is not closed until line 51"):
        read_dataset("\n".join(lines))


def test_reads_multiline_field_with_separators(read_dataset):
    address = "1 Main St, Apt 2\nSpringfield, IL"
    assert read_dataset(make_frame([address, "none"] * 9)).table.levels == [[address, "none"]]


def test_distinguishes_stray_quotes_from_multiline_field_among_text(read_dataset):
    content = "a,b,label\n" + "p,q,u\nr,s,v\n" * 9
    assert read_dataset(content + 'p,"1 Main St, Apt 2\nSpringfield, IL",u\n').row_count == 19
    with pytest.raises(DgtError, match="line 20: a quotation mark is not closed until line 21"):
        read_dataset(content + '"p,q,u\n"r,s,v\n')
