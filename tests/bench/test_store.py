import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import dgt
from dgt.bench import store
from dgt.bench.record import deserialize_record, serialize_record
from dgt.data.metrics import METRICS
from dgt.runtime.errors import DgtWarning

FIXTURES = Path(__file__).parent
(VERSION_1_PATH,) = (FIXTURES / "version-1").glob("*.json")


@pytest.fixture
def record():
    return store.load_records(VERSION_1_PATH.parent)[0]


def test_a_version_1_record_round_trips_and_reproduces(record, cli):
    stored = json.loads(VERSION_1_PATH.read_text())
    assert stored.items() <= serialize_record(record, VERSION_1_PATH.parent).items()
    summary = cli("verify", "--results", VERSION_1_PATH.parent, code=1).stdout
    assert "recomputed 1 (dgs), skipped 0, missing 3; problems: 0" in summary


def test_a_version_1_record_has_the_metrics_of_its_confusion_matrix(record):
    (true_negatives, false_positives), (false_negatives, true_positives) = record.confusion
    recalls = [
        true_negatives / (true_negatives + false_positives),
        true_positives / (true_positives + false_negatives),
    ]
    assert record.get_score(METRICS["balanced_accuracy"]) == pytest.approx(sum(recalls) / 2)
    assert record.get_score(METRICS["auc"]) is None


def test_a_version_1_kappa_of_zero_on_one_class_is_undefined():
    stored = json.loads(VERSION_1_PATH.read_text()) | {"kappa": 0.0, "confusion": [[9, 0], [0, 0]]}
    assert math.isnan(deserialize_record(stored, Path()).get_score(METRICS["kappa"]))


def test_a_record_with_traits_and_a_test_file_round_trips_and_reproduces(cli):
    directory = FIXTURES / "version-1-extended"
    (record,) = store.load_records(directory)
    assert serialize_record(record, directory) == json.loads(next(directory.glob("*.json")).read_text())
    assert "recomputed 1 (dgs)" in cli("verify", "--all", "--results", directory).stdout


def test_a_failure_does_not_replace_a_success(record, tmp_path):
    failure = replace(record, status="failed", created_at="2999")
    for each in (record, failure):
        store.save_record(tmp_path / "runs", each)
        store.pack_records(tmp_path / "packed", [each])
    assert store.load_records(tmp_path / "runs") == store.load_records(tmp_path / "packed") == [record]


def test_a_dataset_name_cannot_escape_the_results_directory(record, tmp_path):
    store.save_record(tmp_path / "runs", replace(record, dataset="../../" + "x" * 300))
    assert len(store.load_records(tmp_path / "runs")) == 1


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[:200], ""),
        (lambda text: "[]", "expected a JSON object"),
        (lambda text: text.replace('"fold"', '"flod"'), "'fold' is missing"),
        (lambda text: text.replace('"fold": 0', '"fold": 4'), "out of range"),
        (lambda text: text.replace('"seed": 0', '"seed": "0"'), "'seed' has the invalid value '0'"),
        (lambda text: text.replace('"seed": 0', '"seed": NaN'), "NaN"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "requires a newer dgt"),
    ],
)
def test_an_unreadable_record_is_reported_on_load_and_kept_on_pack(corrupt, message, record, tmp_path):
    text = json.dumps(serialize_record(record, tmp_path) | {"future_field": 1})
    path = tmp_path / "german.jsonl"
    path.write_text(f"{corrupt(text)}\n{text}\n")
    with pytest.warns(DgtWarning, match=f"german.jsonl, line 1: .*{message}"):
        assert store.load_records(tmp_path) == [record]
    with pytest.warns(DgtWarning, match="kept an unreadable record"):
        store.pack_records(tmp_path, [replace(record, key="other", fold=1)])
    lines = path.read_text().splitlines()
    assert len(lines) == 3 and {corrupt(text), text} < set(lines)


def test_concurrent_packs_keep_every_record(record, tmp_path):
    records = [replace(record, key=str(seed), seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: store.pack_records(tmp_path, [each]), records))
    assert store.load_records(tmp_path) == records


def test_pack_keeps_every_version_and_makes_the_packed_one_current(record, tmp_path, load_current):
    newer_record = replace(record, key="newer", code_version="newer", created_at=record.created_at + "1")
    for packed_record in (record, newer_record, record):
        store.pack_records(tmp_path / "packed", [packed_record])
        assert [each.key for each in load_current("packed")] == [packed_record.key]
    assert len(store.load_records(tmp_path / "packed")) == 2


def test_the_default_directory_is_the_reference_until_there_are_runs(record, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert store.resolve_directories([]) == [store.get_reference_directory()]
    store.save_record(store.DEFAULT_DIRECTORY, record)
    assert store.resolve_directories([]) == [store.DEFAULT_DIRECTORY]


def test_load_results_returns_a_row_for_each_current_record(record, tmp_path):
    newer_record = replace(
        record, key="a", code_version="newer", created_at="2999", metrics={"accuracy": 0.25}
    )
    for each in (record, newer_record, replace(record, key="b", overrides={"params": {"k": 3}})):
        store.save_record(tmp_path, each)
    frame = dgt.load_results(tmp_path)
    assert frame[["dataset", "method", "variant", "seed", "fold", "accuracy"]].values.tolist() == [
        ["german", "dgs", "", 0, 0, 0.25],
        ["german", "dgs", "params.k=3", 0, 0, record.metrics["accuracy"]],
    ]
    assert frame["params.k"].tolist()[1] == 3
    assert frame["auc"].isna().all() and frame["f1_macro"].notna().all()


def test_load_results_reads_the_reference():
    adult = dgt.load_results("reference").query("dataset == 'adult' and method == 'dgl' and variant == ''")
    assert adult.query("seed == 0").kappa.mean() == pytest.approx(0.548, abs=5e-4)


def test_a_local_directory_named_reference_needs_a_path(record, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store.save_record(Path("reference"), record)
    with pytest.warns(DgtWarning, match="write ./reference"):
        assert store.resolve_directory("reference") == store.get_reference_directory()
    assert store.resolve_directory("./reference") == Path("reference")
