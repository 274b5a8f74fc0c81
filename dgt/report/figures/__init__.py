"""The registry of figures, by the names that `dgt plot` accepts."""

from functools import partial

from dgt.report.figures import comparisons, gamma, sweeps, times
from dgt.report.figures.canvas import NamedFigure
from dgt.report.request import Report

_METHOD_OPTIONS = ("--method", "--name")
_SCORE_OPTIONS = (*_METHOD_OPTIONS, "--metric")

FIGURES: dict[str, Report[NamedFigure]] = {
    "1": Report(gamma.plot_ideal_kernel_gap, _METHOD_OPTIONS),
    "2": Report(sweeps.plot_training_size_sweep, _SCORE_OPTIONS),
    "3": Report(sweeps.plot_gamma_sample_sweep, _SCORE_OPTIONS),
    "4": Report(times.plot_gamma_times, (*_METHOD_OPTIONS, "--all")),
    "5": Report(times.plot_stage_times, (*_METHOD_OPTIONS, "--all")),
    "map": Report(gamma.plot_kappa_map, _METHOD_OPTIONS),
    "tradeoff": Report(comparisons.plot_tradeoff, _SCORE_OPTIONS),
    "ranks": Report(comparisons.plot_critical_difference, (*_SCORE_OPTIONS, "--control")),
    "4.1": Report(
        partial(sweeps.plot_chunking_sweep, "chunk-seq", "4.1", "Sequential chunking"), ["--metric"]
    ),
    "4.2": Report(partial(sweeps.plot_chunking_sweep, "chunk-tree", "4.2", "Tree chunking"), ["--metric"]),
}
