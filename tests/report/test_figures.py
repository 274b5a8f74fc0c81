from dataclasses import replace

import numpy as np
import pytest

from dgt.report.figures import FIGURES
from dgt.report.figures.comparisons import find_cliques
from dgt.report.request import ReportRequest
from dgt.report.results import collect_results
from dgt.report.selectors import MethodSelector
from dgt.report.statistics import compute_mean_ranks, run_friedman_test


def test_a_call_without_arguments_draws_every_figure(run_report, full_study, tmp_path):
    result = run_report(full_study, "plot", "--out", tmp_path / "out")
    assert (result.exit_code, result.stderr) == (0, "")
    # Two figures have a small and a large version.
    assert len(list((tmp_path / "out").glob("*.png"))) == len(FIGURES) + 2


def test_figure_files_are_reproducible_and_names_are_literal(run_report, make_folds, tmp_path):
    name = r"_a $\oops$"
    records = make_folds(name, "dgl") + make_folds(name, "dgl", overrides={"U": 10})
    for directory_name in "ab":
        run_report(
            records, "plot", "3", "--format", "svg", "--format", "pdf", "--out", tmp_path / directory_name
        )
    for file_name in ("figure-3.svg", "figure-3.pdf"):
        assert (tmp_path / "a" / file_name).read_bytes() == (tmp_path / "b" / file_name).read_bytes()
    assert name in (tmp_path / "a" / "figure-3.svg").read_text()


def test_one_result_draws_the_figures_that_it_allows(run_report, make_folds, tmp_path):
    result = run_report(make_folds("mine", "dgl", seed=4), "plot", "--out", tmp_path / "out")
    assert {path.stem for path in (tmp_path / "out").iterdir()} == {"figure-4", "figure-5", "tradeoff-small"}
    assert "dgt run --config sweep-l" in result.stderr


def test_the_closed_form_is_marked_at_the_minimum_of_d2(full_study):
    (named_figure,) = FIGURES["1"].build(ReportRequest(collect_results(full_study)))
    _, curve, _, marker, *_ = named_figure.figure.axes[0].lines
    minimum_point = curve.get_xydata()[np.argmin(curve.get_ydata())]
    assert marker.get_xydata()[0] == pytest.approx(minimum_point, abs=0.03)


def test_the_sweep_over_l_is_in_order_of_l(full_study):
    (named_figure,) = FIGURES["2"].build(ReportRequest(collect_results(full_study)))
    assert list(named_figure.figure.axes[1].lines[0].get_xdata()) == [0.1, 0.2, 0.5]


def test_bars_join_only_methods_within_the_critical_difference():
    assert find_cliques([1.0, 1.5, 2.2, 2.4, 4.0], 1.0) == [(1.0, 1.5), (1.5, 2.4)]
    assert find_cliques([2.0, 2.0, 5.0], 1.0) == [(2.0, 2.0)]


def test_dollar_signs_in_a_title_are_drawn_literally(run_report, full_study, tmp_path):
    name = r"price_$5_to_$10 \$"
    records = [replace(record, dataset=name) for record in full_study if record.dataset == "small0"]
    result = run_report(records, "plot", "map", "--format", "svg", "--out", tmp_path)
    assert result.exit_code == 0
    assert "price_" in (tmp_path / "kappa-map.svg").read_text()
    run_report(records, "plot", "map", "--format", "svg", "png", "--no-title", "--out", tmp_path)
    assert "price_" not in (tmp_path / "kappa-map.svg").read_text()


def test_a_legend_lists_only_methods_that_ran_and_marks_another_machine(make_folds):
    records = make_folds("a", "dgl") + make_folds("a", "lab:rule", machine={"cpu": "other"})
    request = ReportRequest(collect_results(records), methods=[MethodSelector("lab:rule")])
    (named_figure,) = FIGURES["4"].build(request)
    labels = [text.get_text() for text in named_figure.figure.legends[0].get_texts()]
    assert labels == ["DGL", "lab:rule (other machine)"]


def test_a_methods_gamma_is_marked_in_the_grid_figures(full_study, make_folds):
    records = full_study + make_folds("small3", "lab:rule", gamma=0.25)
    request = ReportRequest(collect_results(records), methods=[MethodSelector("lab:rule")])
    (named_figure,) = FIGURES["1"].build(request)
    assert list(named_figure.figure.axes[0].lines[-1].get_xdata()) == [-2, -2]


def test_one_bar_joins_all_methods_if_friedman_finds_no_difference(make_folds):
    # The mean ranks of two methods differ by more than Nemenyi's critical difference.
    orders = [[0, 1, 3, 2, 4], [3, 0, 1, 2, 4], [3, 2, 1, 0, 4], [1, 0, 2, 3, 4], [1, 0, 4, 3, 2]]
    records = [
        record
        for index, order in enumerate(orders)
        for method, rank in enumerate(order)
        for record in make_folds(f"set{index}", f"lab:rule{method}", rank / 10)
    ]
    test = run_friedman_test(orders)
    ranks = compute_mean_ranks(orders)
    assert not test.is_significant
    assert max(ranks) - min(ranks) > test.select_post_hoc_test(has_control=False).critical_difference
    (named_figure,) = FIGURES["ranks"].build(ReportRequest(collect_results(records)))
    (bar,) = [line for line in named_figure.figure.axes[0].lines if line.get_linewidth() > 3]
    assert bar.get_xdata()[0] < min(ranks) and max(ranks) < bar.get_xdata()[1]
