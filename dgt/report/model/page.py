"""Rendering of the model report's template."""

from typing import Any

import jinja2

from dgt import __version__
from dgt.report.model.charts import draw_charts
from dgt.runtime.errors import escape_control_characters


def render_model_report(
    file_name: str,
    data: dict[str, Any],
    about: dict[str, Any],
    warnings: list[str],
    evaluation: dict[str, Any] | None,
) -> str:
    """Return the HTML page. `data` describes the file, `about` the model, `evaluation` its scores."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dgt.report.model", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: escape_control_characters(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda value: "-" if value is None else f"{100 * value:z.1f}%"
    environment.filters["count"] = "{:,}".format
    return environment.get_template("template.html").render(
        file_name=file_name,
        data=data,
        about=about,
        warnings=warnings,
        evaluation=evaluation,
        charts=evaluation and draw_charts(evaluation, data["columns"]),
        version=__version__,
    )
