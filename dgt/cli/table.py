"""`dgt table`: print tables from stored results."""

from pathlib import Path
from typing import Any

import click

from dgt.cli.output import print_diagnostic
from dgt.cli.reports import (
    ReportCommand,
    ReportOptions,
    add_report_options,
    build_reports,
    load_request,
    parse_report_names,
)
from dgt.report.formats import FORMATS
from dgt.report.tables import TABLES
from dgt.runtime.files import write_atomically


@click.command("table", cls=ReportCommand)
@click.argument("names", nargs=-1, metavar=f"[{'|'.join(TABLES)}]...")
@add_report_options
@click.option("--format", "format_name", type=click.Choice(list(FORMATS)), default="text", show_default=True)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write each table to a file in this directory.",
)
def command(names: tuple[str, ...], format_name: str, output_directory: Path | None, **values: Any) -> None:
    """Print the named tables, or all that the stored results allow.

    1 to 7 are the DGT paper's, chunking is the chapter's Table 4.1, and compare takes any methods.
    """
    options = ReportOptions(**values)
    keys = parse_report_names("table", names or ["compare"] * bool(options.methods), TABLES, options)
    output_format = FORMATS[format_name]
    for index, table in enumerate(build_reports("table", keys, TABLES, load_request(options), options)):
        text = output_format.render(table)
        if output_directory:
            output_directory.mkdir(parents=True, exist_ok=True)
            path = output_directory / f"{table.name}{output_format.suffix}"
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(click.unstyle(text), encoding="utf-8", newline="\n")
            click.echo(path)
        else:
            click.echo("\n" * bool(index) + text, nl=False)
        if format_name == "csv":  # CSV has no comment syntax
            for line in table.commands:
                print_diagnostic(f"to fill {table.name}: {line}")
