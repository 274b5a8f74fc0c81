"""The charts of the model report, as SVG data URIs."""

import base64
import io
import warnings
from datetime import date, timedelta
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgt.report.figures.canvas import COLOURS, STYLE
from dgt.runtime.errors import escape_control_characters

_CURVES = {
    "roc": ("ROC", "False positive rate", "Recall"),
    "precision_recall": ("Precision and recall", "Recall", "Precision"),
    "calibration": ("Calibration", "Mean predicted probability", "Observed rate"),
}
_MAX_BARS = 15


def draw_charts(evaluation: dict[str, Any], column_kinds: dict[str, str]) -> dict[str, str]:
    """Return the `curves`, `importances` and `dependences` of `evaluation` as images."""
    # Text stays text, so that the browser's fonts show any script.
    with matplotlib.rc_context(STYLE | {"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figures = {
            "curves": _draw_curves(evaluation["curves"]),
            "importances": _draw_importances(evaluation["importances"][:_MAX_BARS]),
        }
        if evaluation["dependences"]:
            figures["dependences"] = _draw_dependences(evaluation["dependences"], column_kinds)
        return {name: _encode_figure(figure) for name, figure in figures.items()}


def _draw_curves(curves: dict[str, dict[str, list[list[float]]]]) -> Figure:
    figure = Figure(figsize=(9.6, 3.4), layout="constrained")
    for axes, (key, (title, x_label, y_label)) in zip(figure.subplots(1, 3), _CURVES.items(), strict=True):
        for colour, class_curves in zip(COLOURS, curves.values(), strict=False):
            axes.plot(*class_curves[key], color=colour, marker="o" if key == "calibration" else "")
        if key != "precision_recall":
            axes.plot([0, 1], [0, 1], ":", color="0.5", zorder=0)
        top = 1.0
        if key == "calibration":  # a rare class has only small probabilities
            top = min(1.0, 1.1 * max(max(values) for each in curves.values() for values in each[key]))
        limits = (-0.02 * top, 1.02 * top)
        axes.set(title=title, xlabel=x_label, ylabel=y_label, xlim=limits, ylim=limits)
    _add_class_legend(figure, figure.axes[0], list(curves))
    return figure


def _draw_importances(importances: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(9.6, 0.8 + 0.24 * len(importances)), layout="constrained")
    axes = figure.subplots()
    errors = [1.96 * item["standard_error"] for item in importances]
    axes.barh(
        range(len(importances)),
        [item["loss_increase"] for item in importances],
        xerr=errors,
        color=COLOURS[0],
    )
    axes.set_yticks(range(len(importances)), [_format_label(item["column"]) for item in importances])
    axes.set(xlabel="Increase in held-out log loss when the column is shuffled")
    axes.invert_yaxis()
    return figure


def _draw_dependences(dependences: list[dict[str, Any]], column_kinds: dict[str, str]) -> Figure:
    figure = Figure(figsize=(9.6, 3.2), layout="constrained")
    panels = figure.subplots(1, len(dependences), sharey=True, squeeze=False)[0]
    for axes, dependence in zip(panels, dependences, strict=True):
        values, kind = dependence["values"], column_kinds.get(dependence["column"])
        positions = range(len(values)) if kind == "category" else values
        for colour, probabilities in zip(COLOURS, dependence["probabilities"].values(), strict=False):
            axes.plot(positions, probabilities, "o" if kind == "category" else ".-", color=colour)
        if kind == "category":
            axes.set_xticks(
                positions, [_format_label(level, 16) for level in values], rotation=45, ha="right"
            )
            axes.set_xlim(-0.5, len(values) - 0.5)
        elif kind == "date" and values and values[-1] > 1:
            ticks = [values[0], values[-1]]
            axes.set_xticks(ticks, [str(date(1970, 1, 1) + timedelta(days=tick)) for tick in ticks])
        axes.set_title(_format_label(dependence["column"], 30))
    panels[0].set(ylabel="Mean predicted probability")
    _add_class_legend(figure, panels[0], list(dependences[0]["probabilities"]))
    return figure


def _add_class_legend(figure: Figure, axes: Axes, classes: list[str]) -> None:
    labels = [f"class {_format_label(name, 20)}" for name in classes]
    figure.legend(axes.lines[: len(classes)], labels, loc="outside lower center", ncols=len(classes))


def _format_label(text: str, max_length: int = 40) -> str:
    text = escape_control_characters(text)
    return text if len(text) <= max_length else text[: max_length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _encode_figure(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
