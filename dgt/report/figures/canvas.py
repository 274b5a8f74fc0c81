"""Shared figure code: the style, labels that are never parsed as math, and reproducible files."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from dgt.report.request import ReportRequest
from dgt.runtime.errors import escape_control_characters
from dgt.runtime.files import write_atomically

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "text.parse_math": False,  # dollar signs in names are literal
    "text.usetex": False,
    "svg.hashsalt": "dgt",
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
}
# The Okabe-Ito palette, which is distinguishable with colour-vision deficiency.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvPX*"
_METADATA_WITHOUT_DATE: dict[str, dict] = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


class NamedFigure(NamedTuple):
    name: str  # the stem of its file
    figure: Figure


def apply_style() -> AbstractContextManager[None]:
    """Return the context in which figures must be drawn and saved."""
    return matplotlib.rc_context(STYLE)


def escape_title(text: str) -> str:
    """Escape `text` for a wrapped label. Matplotlib's wrapping parses `$` even if `parse_math` is off."""
    return escape_control_characters(text).replace("$", r"\$")


def create_figure(request: ReportRequest, title: str, width: float = 7.0, height: float = 4.0) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    if request.show_titles:
        figure.suptitle(escape_title(title), fontsize=10, wrap=True, parse_math=True)
    return figure


def get_series_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def add_legend(figure: Figure, axes: Axes) -> None:
    """Add a legend of the lines whose `gid` is set. Matplotlib would hide a `label` that starts with `_`."""
    lines = [line for line in axes.lines if line.get_gid()]
    labels = [escape_control_characters(line.get_gid() or "") for line in lines]
    for line in lines:
        line.set_gid("")
    figure.legend(lines, labels, loc="outside right center")


def set_log_scale(axes: Axes, axis_name: str) -> None:
    """Make the axis "x" or "y" logarithmic with decimal tick labels. Call it after plotting the data."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis: Axis = getattr(axes, f"{axis_name}axis")
    low, high = sorted(axis.get_view_interval())
    multiples = (1,) if high > 300 * low else (1, 2, 5) if high > 6 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=tuple(multiples)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)


def save_figure(figure: Figure, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        metadata = _METADATA_WITHOUT_DATE[path.suffix]
        figure.savefig(temporary_path, format=path.suffix[1:], dpi=160, metadata=metadata)
