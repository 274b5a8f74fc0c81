import subprocess
import sys
from dataclasses import replace

import pytest


def test_a_call_without_arguments_prints_every_table_with_both_tests(run_report, full_study):
    result = run_report(full_study, "table")
    assert result.exit_code == 0
    for title in ["I", "II", "III", "IV", "V", "VI", "VII", "4.1"]:
        assert f"Table {title}. " in result.stdout
    assert result.stdout.count("Rank-sum p") == result.stdout.count("Signed-rank p") == 4
    assert "nan" not in result.stdout.lower().split()


@pytest.mark.parametrize("format_name", ["text", "markdown", "latex", "csv"])
def test_output_is_independent_of_record_order(run_report, full_study, format_name):
    assert (
        run_report(full_study, "table", "--format", format_name).stdout
        == run_report(full_study[::-1], "table", "--format", format_name).stdout
    )


def test_the_footer_holds_averages_and_the_mean_ratio(read_table, make_folds):
    records = make_folds("a", "dgl", 0.8, t2=1.0) + make_folds("a", "lsvm", 0.4, t2=10.0)
    records += make_folds("b", "dgl", 0.6, t2=4.0) + make_folds("b", "lsvm", 0.2, t2=8.0)
    rows = read_table(records, "6")
    assert (rows["Average of 2"]["kappa DGL"], rows["Average of 2"]["kappa LSVM"]) == ("70", "30")
    assert rows["Mean ratio"]["T2 LSVM"] == "6"


def test_the_best_kappa_is_bold(run_report, make_folds):
    records = make_folds("a", "dgl", 0.8) + make_folds("a", "lsvm", 0.4) + make_folds("a", "dml", 0.80001)
    text = run_report(records, "table", "6", "--format", "markdown").stdout
    assert text.count("**80.0**") == 2 and "**40.0**" not in text


def test_unfinished_cells_are_marked_and_excluded_from_averages(run_report, read_table, make_folds):
    records = [record for name in "abcd" for record in make_folds(name, "dgl", 0.9 if name == "a" else 0.1)]
    records += make_folds("a", "lsvm", converged=False) + make_folds("b", "lsvm")[:2]
    records += make_folds("c", "lsvm", status="out-of-memory", error="needs 9 GB")
    rows = read_table(records, "6")
    for name, remark in zip("abcd", ["unconverged", "2 of 4 folds", "out of memory", "missing"], strict=True):
        assert f"kappa LSVM: {remark}" in rows[name]["Remarks"]
    assert rows["Average of 1"]["kappa DGL"] == "90"
    text = run_report(records, "table", "6").stdout
    assert "50.0*" in text and "needs 9 GB" in text
    assert "dgt run --dataset b c d --method lsvm dml\n" in text


@pytest.mark.parametrize(
    ("change", "mark", "option"),
    [
        ({"engine": "native"}, "native", "--engine native"),
        ({"kernel": "laplacian"}, "laplacian", "--kernel laplacian"),
        ({"overrides": {"L": 500}}, "L=500", "--set L=500"),
    ],
)
def test_other_variants_are_marked_and_averaged_separately(
    run_report, read_table, make_folds, change, mark, option
):
    records = make_folds("a", "dgl", 0.2) + make_folds("b", "dgl", 0.4)
    records += make_folds("c", "dgl", 0.7, **change) + make_folds("d", "dgl", 0.9, **change)
    rows = read_table(records, "6")
    assert rows["Average of 2"]["kappa DGL"] == "30"
    assert rows[f"Average of 2 [{mark}]"]["kappa DGL"] == "80"
    assert f"--dataset c d --method lsvm dml {option}\n" in run_report(records, "table", "6").stdout


def test_a_method_joins_a_row_whose_setting_cannot_change_it(read_table, make_folds):
    records = make_folds("a", "dgl", 0.7, engine="native", kernel="laplacian", overrides={"L": 500})
    rows = read_table(records + make_folds("a", "lsvm", 0.3), "6")
    assert rows["a [L=500, native, laplacian]"]["kappa LSVM"] == "30"
    assert "a" not in rows


def test_a_method_is_excluded_from_a_row_whose_setting_would_change_it(read_table, make_folds):
    rows = read_table(make_folds("a", "dgl", overrides={"C": 1.0}) + make_folds("a", "lsvm"), "6")
    assert rows["a [C=1]"]["kappa LSVM"] == rows["a"]["kappa DGL"] == ""


def test_table_6_shows_sweeps_and_extra_seeds_only_with_all(read_table, full_study):
    assert [name for name in read_table(full_study, "6") if "adult" in name] == ["adult"]
    assert {"adult [L=2000]", "adult [U=4000]", "adult [seed=2]"} < set(read_table(full_study, "6", "--all"))


def test_a_single_run_with_another_setting_is_not_a_sweep(read_table, make_folds):
    records = make_folds("a", "dgl") + make_folds("a", "dgl", overrides={"L": 50})
    assert {"a", "a [L=50]"} <= set(read_table(records, "6"))


def test_the_scheduler_distinguishes_only_chunk_tree_results(read_table, make_folds):
    records = make_folds("a", "smo", 0.4) + make_folds("a", "chunk-tree", details={"executor": "dask"})
    assert read_table(records, "compare")["a [scheduler=local]"]["smo"] == "40"


def test_table_5_gives_the_mean_and_deviation_over_seeds(read_table, make_folds):
    records = [record for seed in range(3) for record in make_folds("a", "dgl", 0.5 + seed / 10, seed=seed)]
    row = read_table(records + make_folds("a", "dgl", 0.0, seed=5, engine="native"), "5")["a"]
    assert (row["Seeds"], row["Mean"], row["Deviation"]) == ("3", "60", "10")


def test_two_files_with_one_name_are_different_data(read_table, make_folds):
    records = make_folds("x", "dgs", 0.2, checksum="aaaaaaaa", source="/a/x.csv")
    records += make_folds("x", "dgs", 0.8, checksum="bbbbbbbb", source="/b/x.csv")
    rows = read_table(records, "3")
    assert (rows["x (aaaaaa)"]["kappa DGS"], rows["x (bbbbbb)"]["kappa DGS"]) == ("20", "80")


def test_a_users_file_is_not_compared_with_published_figures(run_report, make_folds):
    assert "20.44" in run_report(make_folds("adult", "dgl"), "table", "7").stdout
    assert run_report(make_folds("adult", "dgl", source="data/adult.csv"), "table", "7").exit_code == 1


def test_compare_shows_kernels_and_a_plug_in_as_columns(run_report, read_table, make_folds):
    records = []
    for name in "abc":
        records += make_folds(name, "dgs", 0.5) + make_folds(name, "dgs", 0.6, kernel="laplacian")
        records += make_folds(name, "lab:ours", 0.5) + make_folds(
            name, "auto", 0.7, engine="native", kernel="auto"
        )
    methods = ["dgs@kernel=laplacian", "dgs@kernel=rbf", "lab:ours", "auto"]
    arguments = ["compare", *(token for method in methods for token in ("--method", method))]
    assert list(read_table(records, *arguments)["Mean rank"].values())[1:5] == ["2", "3.5", "3.5", "1"]
    text = run_report(records, "table", *arguments, "--format", "csv").stdout
    assert "DGS (laplacian) vs lab:ours,3,3,0,0,0.1,0.5,0.25,1," in text
    assert "all tied" in text


def test_chunking_has_the_chapters_seven_rows(run_report, read_table, make_folds):
    records = make_folds("a", "smo") + make_folds("a", "chunk-tree", overrides={"chunk_size": 400})
    reduced = {"chunk_size": 400, "alpha_cutoff": 0.2}
    records += make_folds("a", "chunk-tree", overrides=reduced, details={"executor": "dask"})
    rows = read_table(records, "chunking")
    assert len(rows) == 7
    for name in ("Tree", "Tree, distributed, SV reduction"):
        assert [rows[name][rate] for rate in ("SN", "SP", "(SN + SP) / 2")] == ["0.7", "0.9", "0.8"]
    assert "--method chunk-seq --set chunk_size=400\n" in run_report(records, "table", "chunking").stdout


def test_rates_of_several_classes_are_means_of_one_vs_rest_rates(read_table, make_folds):
    records = make_folds("a", "chunk-seq", classes=list("xyz"), confusion=[[8, 2, 0], [0, 10, 0], [5, 0, 5]])
    row = read_table(records, "chunking")["Sequential"]
    assert float(row["SN"]) == pytest.approx((0.8 + 1 + 0.5) / 3)
    assert float(row["SP"]) == pytest.approx((0.75 + 0.9 + 1) / 3)


@pytest.mark.parametrize("method", ["dgs", "gs", "dml", "lsvm", "smo", "chunk-seq", "auto", "lab:ours"])
@pytest.mark.parametrize("status", ["ok", "failed"])
def test_a_single_result_produces_a_table(run_report, make_folds, method, status):
    records = [replace(record, status=status) for record in make_folds("mine", method, 0.123, seed=7)]
    result = run_report(records, "table")
    assert result.exit_code == 0
    assert ("12.3" if status == "ok" else "failed") in result.stdout


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["2"], 1, "dgt run --config small"),
        (["chunks"], 2, "did you mean 'chunking'"),
        (["--dataset", "adlt"], 2, "did you mean 'adult'"),
        (["compare", "--method", "dgll"], 2, "did you mean 'dgl'"),
        (["compare", "--method", "dgl@L"], 2, "expected METHOD@KEY=VALUE"),
        (["4", "--method", "dgl"], 2, "table 4 does not support --method"),
        (["7", "--metric", "auc"], 2, "table 7 does not support --metric"),
        (["2", "--control", "dgs"], 2, "table 2 does not support --control"),
        (["2", "--metric", "auc"], 2, "no AUC of the validation fold"),
        (["5", "--seed", "0"], 2, "--seed must give at least two"),
        (["6", "--control", "scale"], 2, "--control scale is not among its methods"),
        (["6", "--metric", "acuracy"], 2, "did you mean 'accuracy'"),
        (["6", "--seed", "9"], 2, "no records have seed 9"),
        (["6", "--name", "dgl"], 2, "METHOD=TEXT"),
    ],
)
def test_an_unavailable_table_prints_one_error(run_report, make_folds, arguments, code, message):
    result = run_report(make_folds("adult", "dgl"), "table", *arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (code, 1)
    assert message in result.stderr


def test_tables_import_no_numerical_library():
    code = "import sys, dgt.cli.table; print({'numpy', 'scipy', 'pandas', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_small_dataset_with_only_dgl_is_omitted_from_table_6(run_report, full_study, make_folds):
    records = full_study + make_folds("nursery", "dgl", 0.998)
    text = run_report(records, "table", 6).stdout
    assert "missing" not in text and "only DGL ran on: nursery" in text
    assert "99.8" in run_report(records, "table", 6, "--dataset", "nursery").stdout
    assert "99.8" in run_report(records, "table", 7).stdout


def test_several_seeds_give_their_mean_and_deviation_and_seed_selects_one(read_table, make_folds):
    records = [
        record
        for seed, kappa in enumerate([0.5, 0.6, 0.7])
        for name, offset in (("a", 0), ("b", 0.2))
        for record in make_folds(name, "dgs", kappa + offset, seed=seed)
        + make_folds(name, "scale", 0.55 + offset, seed=seed)
    ]
    rows = read_table(records, "compare")
    assert (rows["a"]["DGS"], rows["a"]["DGS SD"]) == ("60", "10")
    assert (rows["Average of 2"]["DGS"], rows["Average of 2"]["DGS SD"]) == ("70", "10")
    assert read_table(records, "compare", index=1)["DGS vs scale"]["Wins"] == "2"
    assert read_table(records, "compare", "--seed", 0, index=1)["DGS vs scale"]["Losses"] == "2"
    assert read_table(records, "compare", "--seed", 1, 2)["a"]["DGS"] == "65"


def test_a_row_uses_only_the_seeds_that_all_methods_finished(run_report, read_table, make_folds):
    records = make_folds("a", "dgl", 0.5) + make_folds("a", "lsvm") + make_folds("a", "dgl", 0.9, seed=1)
    records += make_folds("a", "lsvm", seed=1, status="failed", error="no memory")
    assert read_table(records, "6")["a"]["kappa DGL"] == "50"
    text = run_report(records, "table", "6").stdout
    assert "lsvm on a with seed 1: no memory" in text and "--method lsvm --seed 1" in text


def test_seeds_of_different_code_versions_are_not_averaged(read_table, make_folds):
    records = make_folds("a", "dgs", 0.1, seed=0, code_version="old")
    for seed in (1, 2):
        records += make_folds("a", "dgs", 0.6, seed=seed, code_version="new", created_at="2027")
    assert read_table(records, "compare")["a"]["DGS"] == "60"


def test_methods_and_datasets_of_different_code_versions_are_averaged_and_named(
    run_report, read_table, make_folds
):
    records = make_folds("a", "dgs", 0.2, code_version="first") + make_folds(
        "b", "dgs", 0.4, code_version="second"
    )
    assert read_table(records, "compare")["Average of 2"]["DGS"] == "30"
    assert (
        "first (DGS on a), second (DGS on b)"
        in run_report(records, "table", "compare", "--format", "markdown").stdout
    )


def test_auto_with_a_fixed_kernel_is_its_own_column(read_table, make_folds):
    records = (
        make_folds("a", "lsvm", 0.1)
        + make_folds("a", "auto", 0.7)
        + make_folds("a", "auto", 0.6, kernel="rbf")
    )
    rows = read_table(records, "compare")
    assert rows == {"a": {"Data set": "a", "LSVM": "10", "auto": "70", "auto (rbf)": "60", "Remarks": ""}}


def test_a_method_without_the_rows_label_column_is_excluded_from_that_row(read_table, make_folds):
    rows = read_table(make_folds("a", "dgl", overrides={"label": "x"}) + make_folds("a", "lsvm"), "6")
    assert rows["a [label=x]"]["kappa LSVM"] == rows["a"]["kappa DGL"] == ""


def test_several_results_directories_are_merged(read_table, make_folds, write_records):
    other_directory = write_records(make_folds("a", "scale", 0.3), "other")
    row = read_table(make_folds("a", "dgs", 0.4), "compare", "--results", other_directory)["a"]
    assert (row["DGS"], row["scale"]) == ("40", "30")


@pytest.mark.parametrize(("number", "method"), [("3", "dgs"), ("6", "dgl")])
def test_method_adds_columns_to_the_papers_tables(number, method, read_table, make_folds):
    records = make_folds("a", method, t1=0.5) + make_folds("a", "lab:rule", 0.9, t1=2.0)
    rows = read_table(records, "--method", "lab:rule", number, "--name", "lab:rule=Ours")
    assert (rows["a"]["kappa Ours"], rows["a"]["T1 Ours"], rows["Mean ratio"]["T1 Ours"]) == ("90", "2", "4")


def test_name_relabels_one_value_of_params(read_table, make_folds):
    records = [each for k in (1, 2) for each in make_folds("a", "lab:rule", overrides={"params": {"k": k}})]
    row = read_table(records, "compare", "--name", "lab:rule@params.k=2=k = 2", "lab:rule=Ours")["a"]
    assert list(row)[1:3] == ["Ours (params.k=1)", "k = 2"]


def test_times_of_another_machine_are_marked_and_have_no_ratio(read_table, make_folds):
    records = make_folds("a", "dgl") + make_folds("a", "lsvm", t2=3.0)
    records += make_folds("b", "dgl") + make_folds("b", "lsvm", t2=50.0, machine={"cpu": "other"})
    rows = read_table(records, "6")
    assert "T2 LSVM: other machine" in rows["b"]["Remarks"]
    assert "T2 LSVM: other machine" in rows["Average of 2"]["Remarks"]
    assert "other machine" not in rows["a"]["Remarks"]
    assert rows["Mean ratio"]["T2 LSVM"] == "3"


def test_the_median_ratio_and_the_win_count_are_robust_to_an_outlier(read_table, make_folds):
    records = []
    for name, seconds in zip("abc", (0.25, 0.5, 89.25), strict=True):
        records += make_folds(name, "dgl") + make_folds(name, "lsvm", t2=seconds)
    rows = read_table(records, "6")
    labels = ("Mean ratio", "Median ratio", "DGL faster on")
    assert [rows[label]["T2 LSVM"] for label in labels] == ["30", "0.5", "1 of 3"]
    assert rows["Published average of 20"]["kappa DGL"] == "62.6"


def test_the_average_over_engines_counts_each_dataset_once_and_has_no_times(read_table, make_folds):
    records = make_folds("a", "dgl", 0.2) + make_folds("a", "dgl", 0.9, engine="native")
    row = read_table(records + make_folds("b", "dgl", 0.4, engine="native"), "6")["Average of 2, all engines"]
    assert (row["kappa DGL"], row["T2 DGL"]) == ("30", "")


def test_lower_log_loss_is_bold_ranks_first_and_wins(run_report, read_table, make_folds):
    records = []
    for name in "ab":
        records += make_folds(name, "dgs", 0.9, scores={"log_loss": 0.7})
        records += make_folds(name, "scale", 0.1, scores={"log_loss": 0.2})
    arguments = ["compare", "--metric", "log_loss"]
    assert read_table(records, *arguments)["Mean rank"]["scale"] == "1"
    assert read_table(records, *arguments, index=1)["DGS vs scale"]["Losses"] == "2"
    assert run_report(records, "table", *arguments, "--format", "markdown").stdout.count("**0.200**") == 3


def test_a_metric_that_a_record_predates_is_derived_or_missing(run_report, read_table, make_folds):
    records = make_folds("a", "dgs") + make_folds("a", "scale", scores={"auc": None})
    assert read_table(records, "compare", "--metric", "balanced_accuracy")["a"]["DGS"] == "80"
    assert read_table(records, "compare", "--metric", "auc")["a"]["Remarks"] == "DGS: missing; scale: n/a"
    assert (
        "dgt run --dataset a --method dgs\n"
        in run_report(records, "table", "compare", "--metric", "auc").stdout
    )


def test_control_restricts_the_tests_to_its_pairs(read_table, full_study):
    rows = read_table(full_study, "compare", "--method", "dgs", "dms", "--control", "gs", index=1)
    assert list(rows) == ["GS vs DGS", "GS vs DMS"]
