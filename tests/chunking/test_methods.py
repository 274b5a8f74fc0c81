import pytest

from dgt.bench import config


@pytest.fixture
def run_method(cli, write_csv_file, make_blobs):
    X, y = make_blobs(800, 3)
    path = write_csv_file(X, y // 2)  # unbalanced, so that a tiny C predicts one class

    def run_command(method, *settings, options=(), code=0):
        assignments = [argument for setting in settings for argument in ("--set", setting)]
        return cli("run", "--dataset", path, "--method", method, "-j", 1, *assignments, *options, code=code)

    return run_command


@pytest.mark.parametrize("method", ["chunk-seq", "chunk-tree"])
def test_default_percentages_preserve_kappa_and_others_disable_feedback(run_method, method):
    unchunked, chunked, subsampled = (
        run_method(*arguments, options=["--json"]).records
        for arguments in (["smo"], [method, "chunk_size=50"], [method, "chunk_size=50", "pass_support=30"])
    )
    assert sorted(r["kappa"] for r in chunked) == pytest.approx(
        sorted(r["kappa"] for r in unchunked), abs=0.01
    )
    assert sum(r["n_support"] for r in subsampled) < 0.9 * sum(r["n_support"] for r in chunked)


def test_reduction_works_without_chunks(run_method):
    unreduced, reduced = (
        run_method("smo", f"alpha_cutoff={cutoff}", options=["--json"]).records for cutoff in (0, 5)
    )
    assert sum(r["n_support"] for r in reduced) < sum(r["n_support"] for r in unreduced)


def test_c_can_be_searched_and_the_trace_shown(run_method):
    result = run_method(
        "chunk-tree", "chunk_size=100", "C_grid=[1e-6, 1]", options=["--C", "grid", "--trace"]
    )
    assert "[100] [100] [100] [100]" in result.output
    json_result = run_method(
        "chunk-tree", "chunk_size=100", "C_grid=[1e-6, 1]", options=["--C", "grid", "--json"]
    )
    assert {record["C"] for record in json_result.records} == {1}


@pytest.mark.parametrize(
    "setting", ["pass_support=101", "pass_penalty=-1", "pass_violators=nan", "chunk_size=1"]
)
def test_out_of_range_setting_is_named_in_the_error(run_method, setting):
    assert setting.partition("=")[0] in run_method("chunk-tree", setting, code=2).stderr


@pytest.mark.parametrize("name", ["chunking", "chunking-sweep"])
def test_configs_match_the_published_settings(name):
    for suite in config.load_config(name).suites:
        assert (suite.values["kernel"], suite.values["gamma"], suite.values["C"]) == (
            "absdiff",
            1 / (2 * 0.5**2),
            10,
        )
