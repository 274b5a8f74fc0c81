import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from dgt.bench import store, verify
from dgt.data.metrics import METRICS


@pytest.fixture
def records(cli, data_path, load_current):
    cli("run", "--dataset", data_path, "--method", "dgs", "dgl", "lsvm", "--set", "C_grid=64,128,256")
    return sorted(load_current(), key=lambda record: (record.method, record.fold))


def test_unchanged_results_verify(cli, records):
    assert cli("verify", "--all").stdout.splitlines() == [
        "Verifying results/runs",
        "OK: 12 stored runs; recomputed 12 (dgl, dgs, lsvm), skipped 0, missing 0; problems: 0",
    ]


@pytest.mark.parametrize("options", [[], ["--all"]])
def test_a_missing_fold_is_named_and_fails(options, cli, records):
    next(store.DEFAULT_DIRECTORY.glob(f"*.{records[6].key}.json")).unlink()
    output = cli("verify", *options, code=1).stdout
    assert "fold 2: missing" in output
    assert "FAILED: 11 stored runs; recomputed 11 (dgl, dgs, lsvm), skipped 0, missing 1" in output


@pytest.mark.parametrize("key", ["kappa", "validation_kappa", "accuracy", "balanced_accuracy", "f1_macro"])
def test_an_altered_score_is_detected_without_recomputation(key, cli, records, edit_stored_record):
    edit_stored_record(records[2], t_total=1e6, **{key: 0.123})
    assert f"blobs dgl fold 2: {key} is 0.123" in cli("verify", code=1).stdout


def test_consistent_alterations_are_detected_by_recomputation(cli, records, edit_stored_record):
    confusion = [[4, 3, 3], [3, 4, 3], [3, 3, 4]]
    scores = {name: metric.function(confusion) for name, metric in METRICS.items() if not metric.needs_scores}
    edit_stored_record(records[5], confusion=confusion, **scores)
    edit_stored_record(records[0], gamma=records[0].gamma * 1.001)
    edit_stored_record(records[1], auc=records[1].metrics["auc"] - 0.002)
    edit_stored_record(records[6], C=1e-3)
    edit_stored_record(records[8], confusion=[[1], "2"])
    output = cli("verify", code=1).stdout
    assert "fold 1: kappa was 0.1 and is now" in output
    assert "blobs dgl fold 0: gamma was" in output
    assert "blobs dgl fold 1: auc was" in output
    assert "fold 2: C was 0.001" in output
    assert "blobs lsvm fold 0: kappa has no valid confusion matrix" in output
    assert "problems: 5" in output


def test_rounding_differences_and_a_near_tie_pass(cli, records, edit_stored_record):
    first = records[0]
    edit_stored_record(first, gamma=first.gamma * (1 + 1e-9), n_support=first.support_count + 1, t2=99.0)
    tied_record = next(record for record in records if record.method == "dgs" and record.C == 64)
    edit_stored_record(tied_record, C=64.5, code="other")
    for record in records[4:8]:
        edit_stored_record(record, code="other")
    assert "OK: 12 stored runs; recomputed 12" in cli("verify").stdout


def test_an_altered_kappa_map_is_detected(cli, data_path, load_current, edit_stored_record):
    cli("run", "--dataset", data_path, "--method", "gs", "--set", "C_grid=1,8", "gamma_grid=0.1,1")
    record = load_current()[0]
    edit_stored_record(record, details={**record.details, "kappa_map": [[0, 0], [0, 0]]})
    output = cli("verify", code=1).stdout
    assert "map of validation kappa differs" in output and "problems: 1" in output


def test_changed_data_and_unreadable_records_fail(cli, records, data_path):
    data_path.write_text(data_path.read_text() + "0.5,0.5,0.5,c0\n")
    (store.DEFAULT_DIRECTORY / "truncated.json").write_text("{")
    output = cli("verify", code=1).stdout
    assert "blobs.csv has changed since" in output and "truncated.json" in output
    assert "recomputed 0 (no method), skipped 12" in output


def test_the_quick_subset_covers_the_methods_within_its_budget(records):
    cheap_records = [replace(records[0], key=str(index), t_total=0.5, threads=1) for index in range(500)]
    expensive_record = replace(records[0], method="gs", t_total=10.0, threads=1)
    over_budget = replace(expensive_record, method="smo", t_total=1e4)
    subset = verify.select_quick_subset([*cheap_records, expensive_record, over_budget])
    assert {record.method for record in subset} == {"dgl", "gs"}
    assert sum(record.t_total for record in subset) <= verify.QUICK_BUDGET_SECONDS


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"method": "uninstalled"}, "uninstalled: the method is not installed"),
        ({"source": "skin"}, "the data set is not bundled"),
        ({"status": "failed"}, "dgl on blobs is stored as failed"),
    ],
)
def test_skipped_runs_are_counted(changes, reason, cli, records, edit_stored_record):
    for record in records[:4]:
        edit_stored_record(record, **changes)
    output = cli("verify").stdout
    assert f"skipped 4 runs: {reason}" in output and "recomputed 8 (dgs, lsvm), skipped 4" in output


def test_a_plug_in_is_imported_only_if_allowed_and_fails_all_otherwise(
    cli, records, write_module, edit_stored_record
):
    write_module("from dgt.learners.paper import fit_dgl")
    for record in records[:4]:
        edit_stored_record(record, method="mine:fit_dgl")
    output = cli("verify", "--all", code=1).stdout
    assert "--allow mine:fit_dgl" in output and "skipped 4" in output
    assert "mine" not in sys.modules
    assert "recomputed 12" in cli("verify", "--all", "--allow", "mine:fit_dgl").stdout


@pytest.mark.parametrize("has_absolute_paths", [False, True])
def test_a_moved_study_verifies(has_absolute_paths, cli, data_path, tmp_path):
    original_path = tmp_path / "original" / "data" / "blobs.csv"
    original_path.parent.mkdir(parents=True)
    data_path.rename(original_path)
    cli("run", "--dataset", original_path, "--method", "dgl", "--pack", "original/records")
    packed_path = Path("original/records/blobs.jsonl")
    assert str(tmp_path) not in packed_path.read_text()
    if has_absolute_paths:  # as dgt 0.1.0 wrote them
        text = packed_path.read_text().replace('"../data/blobs.csv"', json.dumps(str(original_path)))
        packed_path.write_text(text)
    shutil.move("original", "moved")
    assert "OK: 4 stored runs; recomputed 4" in cli("verify", "--all", "--results", "moved/records").stdout
