"""`dgt plot`: draw figures from stored results."""

from pathlib import Path
from typing import Any

import click

from dgt.cli.reports import (
    ReportCommand,
    ReportOptions,
    add_report_options,
    build_reports,
    load_request,
    parse_report_names,
)


@click.command("plot", cls=ReportCommand)
@click.argument("names", nargs=-1, metavar="[FIGURE]...")
@add_report_options
@click.option(
    "--format",
    "suffixes",
    type=click.Choice(["png", "svg", "pdf"]),
    multiple=True,
    default=["png"],
    show_default=True,
    help="One or more file formats.",
)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="results/figures",
    show_default=True,
    metavar="DIR",
)
@click.option("--no-title", is_flag=True, help="Omit titles, for figures that get a caption.")
def command(
    names: tuple[str, ...], suffixes: tuple[str, ...], output_directory: Path, no_title: bool, **values: Any
) -> None:
    """Draw the named figures, or all that the stored results allow.

    \b
    1 to 5    the DGT paper's figures
    map       validation kappa by gamma and C, with the closed-form gamma marked
    tradeoff  score against time for all methods
    ranks     the critical-difference diagram
    4.1, 4.2  the chapter's figures: sequential and tree chunking
    """
    from dgt.report.figures import FIGURES, canvas  # Matplotlib is too slow to import for --help

    options = ReportOptions(**values)
    keys = parse_report_names("figure", names, FIGURES, options)
    request = load_request(options, show_titles=not no_title)
    with canvas.apply_style():
        for name, figure in build_reports("figure", keys, FIGURES, request, options):
            output_directory.mkdir(parents=True, exist_ok=True)
            for suffix in suffixes:
                path = output_directory / f"{name}.{suffix}"
                canvas.save_figure(figure, path)
                click.echo(path)
