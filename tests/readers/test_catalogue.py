import csv
import gzip
import json
import os
from collections import Counter
from pathlib import Path

import pytest

from dgt.readers import catalogue
from dgt.readers.download import fetch_file
from dgt.readers.opening import open_dataset

MIRROR = Path(os.environ.get("DGT_DATA_MIRROR", ""))
needs_mirror = pytest.mark.skipif(not (MIRROR / "MANIFEST.csv").exists(), reason="no mirror directory")
ENTRIES = [entry for entry in map(catalogue.get_entry, catalogue.list_datasets()) if not entry.local_paths]
BUNDLED = [entry for entry in ENTRIES if entry.is_bundled]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "entry", [pytest.param(e, id=e.name, marks=() if e.is_bundled else needs_mirror) for e in ENTRIES]
)
def test_reads_stated_shape(entry):
    dataset = open_dataset(entry.name)
    assert (dataset.row_count, dataset.feature_count, len(dataset.classes)) == (
        entry.row_count,
        entry.feature_count,
        entry.class_count,
    )


@needs_mirror
def test_lists_every_mirror_dataset():
    rows = Counter()
    for line in csv.DictReader((MIRROR / "MANIFEST.csv").read_text().splitlines()):
        entry = catalogue.get_entry(line["name"])
        assert (entry.feature_count, entry.class_count) == (int(line["inputs"]), int(line["classes"]))
        rows[entry.name] += int(line["rows"])
    assert all(catalogue.get_entry(name).row_count == total for name, total in rows.items())


@needs_mirror
@pytest.mark.parametrize(
    "entry", [entry for entry in BUNDLED if entry.remote_files], ids=lambda entry: entry.name
)
def test_bundles_published_rows(entry):
    def read_rows(path):
        lines = gzip.decompress(path.read_bytes()).decode().splitlines()
        split = (
            line.replace(",", " ").strip().removesuffix(".").split() for line in lines if line[:1] not in "|"
        )
        return [
            tuple(float(c) if c[-1].isdigit() and c[0] in "-.0123456789" else c for c in row)
            for row in split
            if row
        ]

    published = [row for file in entry.remote_files for row in read_rows(fetch_file(entry.name, file))]
    assert Counter(read_rows(entry.fetch_paths()[0])[entry.header :]) == Counter(published)
    if entry.test_row_count:
        test_rows = read_rows(fetch_file(entry.name, entry.remote_files[-1]))
        assert Counter(read_rows(entry.fetch_paths()[0])[-entry.test_row_count :]) == Counter(test_rows)


def test_limits_and_credits_bundle():
    assert sum(entry.fetch_paths()[0].stat().st_size for entry in BUNDLED) < 3_000_000
    assert all(entry.licence and entry.creators and entry.origin for entry in BUNDLED)


def test_runs_list_info_and_fetch(cli, monkeypatch):
    monkeypatch.delenv("DGT_DATA_MIRROR", raising=False)
    assert len(cli("datasets").stdout.splitlines()) == len(ENTRIES) + 1
    assert "CC BY 4.0" in cli("datasets", "info", "adult").stdout
    result = cli("datasets", "fetch", "pima", "adult", code=1)  # pima is mirror-only
    assert "DGT_DATA_MIRROR" in result.stderr
    assert "adult.csv.gz" in result.stdout


def test_registers_local_copy(cli, people, list_rows, expected_rows, tmp_path):
    assert "dgt datasets register wisdm" in cli("datasets", "info", "wisdm", code=1).stderr
    for name, rows in {"a.csv": people[:30], "b.csv": people[30:]}.items():
        rows.assign(extra=1).to_csv(tmp_path / name, index=False, encoding="cp1252")
    cli(
        "datasets",
        "register",
        "wisdm",
        "a.csv",
        "b.csv",
        "--label",
        "label",
        "--drop",
        "extra",
        "--encoding",
        "cp1252",
    )
    assert list_rows(open_dataset("wisdm")) == list_rows(open_dataset("wisdm", memory=0)) == expected_rows

    before = catalogue.compute_checksum("wisdm")
    (tmp_path / "b.csv").write_bytes((tmp_path / "a.csv").read_bytes())
    assert catalogue.compute_checksum("wisdm") != before
    for name in ("adult", "../up"):
        cli("datasets", "register", name, "a.csv", code=2)


def test_registers_test_split(cli, people, write_file):
    people.loc[[0, 59], "label"] = None
    write_file(people[:40], "train.csv")
    write_file(people[40:], "test.csv")
    assert "last 19 rows" in cli("datasets", "register", "mine", "train.csv", "--test", "test.csv").stdout
    assert (catalogue.get_entry("mine").test_row_count, open_dataset("mine").row_count) == (19, 58)
    cli("datasets", "register", "mine", "train.csv", "--test", "train.csv", code=2)


def test_opens_registration_of_first_release(people, write_file, data_home, list_rows, expected_rows):
    path = write_file(people.assign(extra=1))
    stored = {
        **{
            "name": "old",
            "title": "Your copy",
            "rows": 60,
            "inputs": 4,
            "classes": 2,
            "origin": "",
            "creators": "",
        },
        **{"licence": "", "note": "", "bundled": False, "parts": [], "local": [str(path)], "header": None},
        **{
            "reading": {"decimal": "."},
            "label": "label",
            "drop": ["extra"],
            "group": None,
            "label_suffix": "",
        },
    }
    (data_home / "registered").mkdir(parents=True)
    (data_home / "registered" / "old.json").write_text(json.dumps(stored))
    assert list_rows(open_dataset("old")) == expected_rows
