"""Every serialization of one table must be read as the same rows."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import duckdb
import numpy as np
import pandas as pd
import pytest

from dgt.readers.opening import open_dataset
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import DgtError, DgtWarning


def format_csv(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def format_aligned(frame, **options):
    lines = csv.reader(
        io.StringIO(format_csv(frame, na_rep="NA", **options)), delimiter=options.get("sep", ",")
    )
    return "".join("".join((f'"{c}"' if " " in c else c).rjust(12) for c in line) + "\n" for line in lines)


def format_money(frame, separators=",."):
    swap = str.maketrans(",.", separators)
    return frame.assign(income=[f"${value:,.2f}".translate(swap) for value in frame.income])


VARIANTS = {
    "clean": format_csv,
    "tabs": lambda frame: format_csv(frame, sep="\t"),
    "pipes": lambda frame: format_csv(frame, sep="|"),
    "semicolons": lambda frame: format_csv(frame, sep=";"),
    "decimal commas": lambda frame: format_csv(frame, sep=";", decimal=","),
    "quoted decimal commas": lambda frame: format_csv(frame, decimal=","),
    "decimal commas and blank rows": lambda frame: format_csv(frame, sep=";", decimal=",") + ";;;;\n",
    "aligned": format_aligned,
    "aligned decimal commas": lambda frame: format_aligned(frame, sep=";", decimal=","),
    "bom": lambda frame: "\ufeff" + format_csv(frame),
    "crlf": lambda frame: format_csv(frame, lineterminator="\r\n"),
    "cr": lambda frame: format_csv(frame, lineterminator="\r"),
    "no last newline": lambda frame: format_csv(frame).rstrip(),
    "titles": lambda frame: "Survey of customers\nExported 3 May, by hand\n\n" + format_csv(frame),
    "padded titles": lambda frame: "Survey,,,,\nYear,2024,,,\n,,,,\n" + format_csv(frame),
    "a title as wide as the header": lambda frame: "Made by Ann, Bob, Cy, Di, and Ed\n" + format_csv(frame),
    "a date for a title": lambda frame: "2024-01-01,,,,\n" + format_csv(frame),
    "many comments": lambda frame: "# remark\n" * 250 + format_csv(frame),
    "aligned without quotes": lambda frame: format_aligned(frame).replace('"', " "),
    "comments": lambda frame: "# one\n# two\n" + format_csv(frame),
    "commented header": lambda frame: "# " + format_csv(frame),
    "excel hint": lambda frame: "sep=;\n" + format_csv(frame, sep=";"),
    "blank rows": lambda frame: format_csv(frame).replace("yes\n", "yes\n\n,,,,\n  \n"),
    "padded": lambda frame: format_csv(frame).replace(",", " , ").replace("\n", " \n"),
    "quoted": lambda frame: format_csv(frame, quoting=csv.QUOTE_ALL),
    "trailing separator": lambda frame: format_csv(frame).replace("\n", ",\n"),
    "trailing separator below the header": lambda frame: (
        format_csv(frame).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "thousands": lambda frame: format_csv(format_money(frame)),
    "european thousands": lambda frame: format_csv(format_money(frame, ".,"), sep=";", decimal=","),
    "unicode minus": lambda frame: format_csv(frame).replace("-", "\N{MINUS SIGN}"),
    **{
        f"missing as {mark}": lambda frame, mark=mark: format_csv(frame, na_rep=mark)
        for mark in ("?", "NA", "null", "#N/A")
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_reads_text_variants(read_dataset, people, list_rows, expected_rows, variant, small_blocks):
    dataset = read_dataset(VARIANTS[variant](people))
    assert list_rows(dataset) == expected_rows
    assert dataset.schema.names == list(people.columns)


@pytest.mark.parametrize("preamble", ["", "A title\n", "|1x3 Cross validator\n"])
@pytest.mark.parametrize("sep", [",", ";", "\t"])
def test_keeps_first_row_without_header(read_dataset, people, list_rows, expected_rows, preamble, sep):
    assert list_rows(read_dataset(preamble + format_csv(people, header=False, sep=sep))) == expected_rows


@pytest.mark.parametrize("header", [True, False])
def test_infers_header_of_text_columns(read_dataset, people, header):
    dataset = read_dataset(
        format_csv(people[["city", "label"]].assign(size=["S", "M", "L"] * 20), header=header)
    )
    assert (dataset.row_count, dataset.schema.has_header) == (60, header)


@pytest.mark.parametrize(
    "names", [(0, 1, 2, "target"), (400, 410, 420, "kind"), (0, 1, 2, 3), ("a", 2019, "c", "y")]
)
@pytest.mark.parametrize("labels", [(0, 1), ("u", "v")])
def test_infers_numeric_header(read_dataset, names, labels):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3))).assign(y=labels * 15)
    dataset = read_dataset(frame.set_axis(names, axis=1))
    assert (dataset.row_count, dataset.classes) == (30, list(map(str, labels)))


@pytest.mark.parametrize("first_value", [",,,,u", "p,,,,u", "?,?,?,?,u"])
@pytest.mark.parametrize("header", ["", "a,b,c,d,y\n"])
@pytest.mark.parametrize("later_rows", ["p,q,q,q,u\nr,s,s,s,v\n", "p,1,2,3,u\nr,2,1,0,v\n"])
def test_keeps_first_row_with_missing_values(read_dataset, header, first_value, later_rows):
    assert read_dataset(f"{header}{first_value}\n{later_rows * 9}").row_count == 19


def test_rejects_ambiguous_header(read_dataset):
    with pytest.raises(DgtError, match="--header or --no-header"):
        read_dataset("1,2,3,rare\n" + "1,2,0,u\n4,1,1,v\n" * 9)


def test_warns_of_header_with_wrong_width(read_dataset):
    with pytest.warns(UserWarning, match="4 fields for 3 columns"):
        assert read_dataset("a,b,c,y\n" + "1,2,u\n4,1,v\n" * 9).row_count == 18


def test_applies_header_option(read_dataset):
    content = "7,3,1\n" + "1,2,0\n4,1,1\n" * 3
    assert (read_dataset(content).row_count, read_dataset(content, options={"header": True}).row_count) == (
        7,
        6,
    )


def test_excludes_unnamed_row_names(read_dataset, people, list_rows, expected_rows):
    with pytest.warns(UserWarning, match="'unnamed 1' is excluded"):
        assert list_rows(read_dataset(format_csv(people, index=True).removeprefix(","))) == expected_rows


def test_reads_repeated_tabs(read_dataset, list_rows):
    rows = [[float(i * i), float(i % 7), "ab"[i % 2]] for i in range(30)]
    lines = [("\t\t" if i % 10 == 9 else "\t").join(map(str, row)) for i, row in enumerate(rows)]
    assert list_rows(read_dataset("\n".join(lines))) == rows


def test_reads_quoted_line_breaks_across_batches(
    read_dataset, people, list_rows, expected_rows, small_blocks
):
    multiline_text = "Os" + "\n" * 200 + 'l"o'
    for memory in (0, 2**30):
        dataset = read_dataset(people.replace("Oslo", multiline_text), memory=memory, threads=2)
        assert list_rows(dataset) == [
            [multiline_text if cell == "Oslo" else cell for cell in row] for row in expected_rows
        ]


def make_zip(data, names=("data.csv", "__MACOSX/._data.csv")):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", make_zip)],
)
def test_reads_compressed_file(read_dataset, people, list_rows, expected_rows, suffix, compress):
    compressed = compress(format_csv(people).encode())
    dataset = read_dataset(compressed, f"data.csv.{suffix}")
    assert (list_rows(dataset), dataset.name) == (expected_rows, "data")
    for damaged in (compressed[:-40], b"plain text"):
        with pytest.raises(DgtError, match="truncated or is not"):
            read_dataset(damaged, f"data.csv.{suffix}")


def test_rejects_zip_of_several_files(read_dataset, people):
    with pytest.raises(DgtError, match="contains 2 files"):
        read_dataset(make_zip(format_csv(people), ["a.csv", "b.csv"]), "data.zip")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_requires_option_for_other_encodings(read_dataset, people, list_rows, expected_rows, encoding):
    content = format_csv(people).encode(encoding)
    with pytest.raises(DgtError, match="--encoding"):
        read_dataset(content)
    assert list_rows(read_dataset(content, options={"encoding": encoding})) == expected_rows


@pytest.mark.parametrize("memory", [0, 2**30])
def test_reads_parquet(tmp_path, people, list_rows, expected_rows, memory):
    plain, path = tmp_path / "plain.parquet", tmp_path / "data [1].parquet"
    duckdb.from_df(people.assign(__index_level_0__=7)).write_parquet(str(plain))
    assert list_rows(open_dataset(str(plain.rename(path)), memory=memory)) == expected_rows


def test_reads_nullable_parquet_types(tmp_path, list_rows):
    duckdb.sql(
        "SELECT nullif(i % 3, 0) AS n, nullif(i % 3, 0) = 1 AS flag, (i / 4)::DECIMAL(6, 2) AS price,"
        " DATE '1970-01-02' + nullif(i % 3, 0)::INT AS day, i % 2 AS y FROM range(30) AS t(i)"
    ).write_parquet(path := str(tmp_path / "typed.parquet"))
    assert list_rows(open_dataset(path))[:2] == [[None, None, 0, None, "0"], [1, 1, 0.25, 2, "1"]]


def test_reads_workbook(tmp_path, people, list_rows, expected_rows):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        people.to_excel(book, sheet_name="rows", index=False, startrow=3, startcol=1)
        book.sheets["rows"]["B2"] = "Survey"
    assert list_rows(open_dataset(str(path))) == expected_rows

    with pd.ExcelWriter(path, mode="a") as book:
        people.astype(object).assign(age=["old", *people.age[1:]])[:40].to_excel(
            book, sheet_name="more", index=False
        )
    with pytest.raises(DgtError, match=r"'rows', 'more'.*--sheet"):
        open_dataset(str(path))
    with pytest.raises(DgtError, match="column 'age': 'old'"):
        open_dataset(str(path), options=ReadOptions(sheet="more"))


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_rejects_text_with_binary_suffix(read_dataset, name):
    with pytest.raises(DgtError, match="damaged or is not"):
        read_dataset("a,b\n1,2\n", name)


ARFF = """% a comment
@RELATION 'some people'
@attribute 'body mass' REAL
@attribute floor {1, 2, 'top, left'}
@attribute seen date "yyyy-MM-dd"
@attribute class{no,'it\\'s'}
@data
1.5, 2, 1970-01-03, no % a remark
?,'top, left','1970-01-02','it\\'s'

{0 4, 2 1970-01-05}
"""


def test_reads_arff(read_dataset, list_rows):
    dataset = read_dataset(ARFF, "data.arff")
    assert list_rows(dataset) == [[1.5, 2, "2", "no"], [None, 1, "top, left", "it's"], [4, 4, "1", "no"]]
    assert dataset.schema.names == ["body mass", "floor", "seen", "class"]
    with pytest.raises(DgtError, match="line 12: a sparse row"):
        read_dataset(ARFF + "{9 1}\n", "data.arff")


@pytest.mark.parametrize("memory", [0, 2**30])
@pytest.mark.parametrize("base", [0, 1])
def test_reads_libsvm_written_by_scikit_learn(read_dataset, list_rows, base, memory, small_blocks):
    from sklearn.datasets import dump_svmlight_file

    random = np.random.default_rng(0)
    X = random.integers(1, 99, (60, 9)) / 8 * (random.random((60, 9)) < 0.3)
    X[:40, [0, 8]] = X[7] = 0  # the first and last index occur late, and one row has no pairs
    y = random.choice([-1, 1], 60)
    dump_svmlight_file(
        X, y, file := io.BytesIO(), zero_based=not base, comment="made up", query_id=np.arange(60)
    )
    dataset = read_dataset(file.getvalue(), "data.txt", memory=memory)
    assert list_rows(dataset) == [[*row, str(label)] for row, label in zip(X.tolist(), y, strict=True)]


def test_merges_equal_libsvm_labels(read_dataset, list_rows):
    dataset = read_dataset("+1 2:1 1:3 # unsorted\n\n-1\t1:2\n1.0 2:5\n", "data")
    assert list_rows(dataset) == [[3, 1, "+1"], [2, 0, "-1"], [0, 5, "+1"]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1:x", "'1:x' is not"),
        ("1:2 3", "'3' is not"),
        ("1:inf", "finite"),
        ("2:1 2:1", "twice"),
        ("4000001:1", "limit"),
    ],
)
def test_locates_libsvm_errors(read_dataset, row, cause):
    with pytest.raises(DgtError, match=f"line 5: .*{cause}"):
        read_dataset("1 1:1\n0 2:1\n" * 2 + f"1 {row}\n", "data")


@pytest.mark.parametrize("labels", [("007", "NA", "a b"), ("01", "1.50", "3")])
def test_keeps_label_spelling_in_wide_file(tmp_path, labels):
    rows = [[*(f"{n * j % 7}.5" for j in range(200)), f"{labels[n % 3]}"] for n in range(30)]
    rows[4][-1], rows[5][3] = "", "NA"
    lines = [[f"x{j}" for j in range(201)], *rows, [""] * 201]
    (wide := tmp_path / "wide.csv").write_text("".join(", ".join(line) + "\n" for line in lines))
    (narrow := tmp_path / "narrow.csv").write_text("".join(", ".join(line[-9:]) + "\n" for line in lines))
    with pytest.warns(DgtWarning):
        wide_dataset, expected_rows = open_dataset(str(wide)), open_dataset(str(narrow))
    assert (wide_dataset.classes, wide_dataset.y.tolist()) == (
        expected_rows.classes,
        expected_rows.y.tolist(),
    )
    assert (sorted(wide_dataset.classes), wide_dataset.count_missing_values()) == (sorted(labels), {"x3": 1})


@pytest.mark.parametrize("last_value", ["7", "-", "007"])
def test_reads_very_wide_file(read_dataset, last_value):
    X = np.random.default_rng(0).normal(size=(6, 5000))
    X[0, 0] = X[2, 9] = np.nan
    labels = ["NA", "007"] * 3
    frame = pd.DataFrame(X).add_prefix("x").assign(n=[*"12121", last_value], y=labels)
    dataset = read_dataset(frame)
    np.testing.assert_array_equal(dataset.table.numbers[:, :5000], X)
    assert [dataset.classes[code] for code in dataset.y] == labels
    assert dataset.schema.features[-1].kind == ("category" if last_value == "007" else "number")
