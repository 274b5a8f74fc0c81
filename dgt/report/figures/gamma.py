"""Figures of the closed-form gamma relative to the grid search."""

from collections.abc import Iterator

import numpy as np

from dgt.report.figures.canvas import COLOURS, NamedFigure, add_legend, create_figure, get_series_style
from dgt.report.notes import format_label
from dgt.report.paper import GAMMA
from dgt.report.request import MissingResultsError, ReportRequest
from dgt.report.results import Result, align_seeds
from dgt.runtime.errors import escape_control_characters

_PAPER_DATASET = "voting"


def _select_grid_search(request: ReportRequest, *detail_names: str) -> Result:
    """Return a result of `gs` with `detail_names`: on the paper's example, or else the smallest data set.

    With `--method`, only data sets on which such a method selected a gamma are considered.
    """
    results = [
        result
        for stored_result in request.select_results("gs")
        for result in align_seeds([stored_result])
        if not result.failure
        and all(record.details.get(name) is not None for record in result.records for name in detail_names)
    ]
    if not results:
        raise MissingResultsError(f"no records of gs; run: dgt run --dataset {_PAPER_DATASET} --method gs")
    results = [result for result in results if not request.methods or _get_method_exponents(request, result)]
    if not results:
        raise MissingResultsError("no data set has both a record of gs and a gamma from --method")
    return min(results, key=lambda r: (r.variant.sort_key, r.dataset.source != _PAPER_DATASET, r.dataset))


def _get_method_exponents(request: ReportRequest, search: Result) -> dict[str, float]:
    """Return by label the mean log2 gamma of each `--method` on the data and settings of `search`."""
    exponents = {}
    for column in request.list_columns():
        for result in filter(column.matches_result, request.results):
            ignored = ("engine", "C", "C_grid", "gamma_grid", *dict(column.settings))
            is_comparable = result.variant.drop_settings(*ignored) == search.variant.drop_settings(*ignored)
            gammas = [record.gamma for record in align_seeds([result])[0].records]
            if result.dataset == search.dataset and is_comparable and all(gammas):
                exponents[f"{GAMMA} of {request.get_label(column)}"] = float(np.log2(np.array(gammas)).mean())
    return exponents


def _average_detail(result: Result, name: str) -> np.ndarray:
    return np.mean([record.details[name] for record in result.records], axis=0)


def plot_ideal_kernel_gap(request: ReportRequest) -> Iterator[NamedFigure]:
    result = _select_grid_search(
        request, "gammas", "kappa_map", "d_curve", "same_class_share", "mean_distance"
    )
    exponents, gaps = np.log2(_average_detail(result, "gammas")), _average_detail(result, "d_curve")
    fraction, distance = _average_detail(result, "same_class_share"), _average_detail(result, "mean_distance")
    fine_exponents = np.linspace(exponents[0], exponents[-1], 400)
    similarity = np.exp(-(2**fine_exponents) * distance)
    closed_form_exponent = np.log2(-np.log(fraction) / distance)
    kappas = np.mean([np.max(record.details["kappa_map"], axis=1) for record in result.records], axis=0)

    label = format_label(result.dataset.label, result.variant)
    figure = create_figure(request, f"The gap to the ideal kernel, and validation kappa: {label}", 7.5)
    axes = figure.subplots()
    axes.plot(exponents, gaps, color=COLOURS[0], gid=f"D({GAMMA})")
    approximate_gaps = similarity**2 + fraction * (1 - 2 * similarity)
    axes.plot(fine_exponents, approximate_gaps, "--", color=COLOURS[1], gid=f"D₂({GAMMA})")
    axes.plot(exponents[gaps.argmin()], gaps.min(), "s", color=COLOURS[0], ms=7, gid="Minimum of D")
    minimum_gap = fraction * (1 - fraction)
    axes.plot(closed_form_exponent, minimum_gap, "o", color=COLOURS[1], ms=7, gid=f"Closed-form {GAMMA}")
    axes.axvline(closed_form_exponent, color=COLOURS[1], linewidth=0.6, alpha=0.5)
    axes.plot(exponents, kappas, ".-", color=COLOURS[2], gid="Kappa at the best C")
    for index, (label, exponent) in enumerate(_get_method_exponents(request, result).items(), 3):
        axes.axvline(exponent, color=get_series_style(index)["color"], linestyle=":", gid=label)
    axes.set(xlabel=f"log₂ {GAMMA}", ylabel="D, D₂ and kappa")
    axes.grid(alpha=0.25)
    add_legend(figure, axes)
    yield NamedFigure("figure-1", figure)


def plot_kappa_map(request: ReportRequest) -> Iterator[NamedFigure]:
    result = _select_grid_search(request, "gammas", "Cs", "kappa_map", "closed_form_gamma")
    log_gammas, log_Cs = np.log2(_average_detail(result, "gammas")), np.log2(_average_detail(result, "Cs"))
    kappas = 100 * _average_detail(result, "kappa_map").T  # C by gamma

    title = f"Validation kappa over the grid: {format_label(result.dataset.label, result.variant)}"
    figure = create_figure(request, title, height=4.6)
    axes = figure.subplots()
    mesh = axes.pcolormesh(_compute_edges(log_gammas), _compute_edges(log_Cs), kappas, rasterized=True)
    figure.colorbar(mesh, label="Kappa (%), mean over the folds")
    closed_form_exponent = np.log2(_average_detail(result, "closed_form_gamma"))
    axes.axvline(closed_form_exponent, color=COLOURS[1], linewidth=2, label=f"Closed-form {GAMMA}")
    for index, (label, exponent) in enumerate(_get_method_exponents(request, result).items(), 3):
        colour = get_series_style(index)["color"]
        axes.axvline(
            exponent, color=colour, linewidth=2, linestyle=":", label=escape_control_characters(label)
        )
    C_index, gamma_index = np.unravel_index(kappas.argmax(), kappas.shape)
    axes.plot(
        log_gammas[gamma_index], log_Cs[C_index], "*", c="white", mec="black", ms=12, label="Best point"
    )
    axes.set(xlabel=f"log₂ {GAMMA}", ylabel="log₂ C")
    figure.legend(loc="outside lower center", ncols=2)
    yield NamedFigure("kappa-map", figure)


def _compute_edges(centres: np.ndarray) -> np.ndarray:
    """Return the edges of the mesh cells around `centres`, which can have a single element."""
    return np.concatenate([centres[:1] - 0.5, (centres[1:] + centres[:-1]) / 2, centres[-1:] + 0.5])
