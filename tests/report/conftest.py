import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from dgt.bench.record import MethodTraits, Record, serialize_record
from dgt.cli import main

SETTINGS = {"dgl": {"C": 100.0, "L": None, "U": 1000}, "lsvm": {"C": 100.0}}
SETTINGS["dml"] = SETTINGS["dgl"]
TRAITS = {
    "lsvm": MethodTraits(default_engine=None, default_kernel="linear"),
    "auto": MethodTraits(default_engine="native", default_kernel="auto"),
    "chunk-tree": MethodTraits(uses_scheduler=True),
}


def make_folds(dataset, method, kappa=0.5, *, rows=1000, overrides=None, scores=None, **fields):
    """Return the four synthetic records of one result. `scores` are its metrics other than kappa."""
    overrides = overrides or {}
    traits = TRAITS.get(method, MethodTraits(is_built_in=":" not in method))
    record = Record(
        key="",
        created_at="2026-01-01T00:00:00",
        dataset=dataset,
        source=dataset,
        checksum=f"sum-{dataset}",
        row_count=rows,
        available_train_count=rows // 2,
        feature_count=10,
        classes=["no", "yes"],
        method=method,
        traits=traits,
        engine=traits.default_engine or "libsvm",
        kernel=traits.default_kernel,
        settings={"engine": "libsvm", "kernel": "rbf"} | SETTINGS.get(method, {"C": "grid"}) | overrides,
        overrides=overrides,
        seed=0,
        fold=0,
        fold_count=4,
        status="ok",
        gamma=0.125,
        d_gamma=0.2,
        validation_kappa=kappa,
        metrics={"kappa": kappa, "accuracy": 0.8, **(scores or {})},
        confusion=[[45, 5], [15, 35]],
        train_count=overrides.get("L", rows // 4),
        support_count=50,
        converged=True,
        t1=0.001,
        t2=1.0,
        t3=0.01,
        t_total=2.0,
        stages={"sample": 0.01, "gamma": 0.001, "train": 0.7, "test": 0.2},
    )
    key = repr((dataset, method, overrides, fields))
    return [replace(record, key=f"{key}{fold}", fold=fold, **fields) for fold in range(4)]


@pytest.fixture(name="make_folds")
def make_folds_fixture():
    return make_folds


@pytest.fixture
def full_study():
    """Synthetic records that are sufficient for every table and figure."""
    generator = np.random.default_rng(0)
    gammas, Cs = 2.0 ** np.arange(-8, 4), 2.0 ** np.arange(-2, 5)
    search_details = {
        "gammas": gammas.tolist(),
        "Cs": Cs.tolist(),
        "kappa_map": np.outer(np.exp(-((np.log2(gammas) + 3) ** 2) / 9), Cs / (1 + Cs)).tolist(),
        "d_curve": (0.5 - 0.3 * np.exp(-((np.log2(gammas) + 3) ** 2) / 9)).tolist(),
        "closed_form_gamma": 0.1,
        "same_class_share": 0.5,
        "mean_distance": 6.9,
    }
    records = []
    for index, large_name in enumerate(["adult", *"bcdef"]):
        for method in ("dgs", "gs", "dms"):
            details = search_details if method == "gs" else {}
            records += make_folds(f"small{index}", method, generator.uniform(0.7, 0.9), details=details)
        for method, kappa in (("dgl", 0.7), ("dml", 0.7), ("lsvm", 0.4)):
            records += make_folds(large_name, method, kappa + generator.uniform(0, 0.1), rows=20_000)
    for step in (1, 2):
        records += make_folds("adult", "dgl", 0.6, rows=20_000, seed=step)
        records += make_folds("adult", "dgl", 0.6, rows=20_000, overrides={"L": 1000 * step}, t2=step / 4)
        records += make_folds("adult", "dgl", 0.6, rows=20_000, overrides={"U": 2000 * step})
    for method in ("chunk-seq", "chunk-tree"):
        records += make_folds("small0", method)
        for support in (30.0, 90.0):
            for polarization in (0.0, 50.0):
                percentages = {"pass_support": support, "pass_polarization": polarization}
                records += make_folds("small0", method, overrides=percentages | {"chunk_size": 100})
    return records


@pytest.fixture
def write_records(tmp_path):
    """A function that stores records in a directory of `tmp_path`, and returns the directory."""

    def write_directory(records, name="runs"):
        directory = tmp_path / name
        directory.mkdir(exist_ok=True)
        lines = (json.dumps(serialize_record(record, directory)) + "\n" for record in records)
        (directory / "all.jsonl").write_text("".join(lines))
        return directory

    return write_directory


@pytest.fixture
def run_report(write_records):
    """A function that runs `dgt table` or `dgt plot` on records."""

    def invoke_command(records, *arguments):
        arguments = [*arguments, "--results", write_records(records)]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return invoke_command


@pytest.fixture
def read_table(run_report):
    """A function that returns the rows of a command's first table, or of table `index`, by their label."""

    def read_rows(records, *arguments, index=0):
        text = run_report(records, "table", *arguments, "--format", "csv").stdout.split("\n\n")[index]
        rows = [row for row in csv.DictReader(io.StringIO(text)) if row.get("Data set") != "Published"]
        return {row["Method"] if "SN" in row else next(iter(row.values())): row for row in rows}

    return read_rows
