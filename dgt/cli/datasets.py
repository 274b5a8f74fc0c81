"""`dgt datasets`: list, describe, fetch and register data sets."""

import warnings
from pathlib import Path

import click

from dgt.cli.output import print_diagnostic
from dgt.cli.reading import add_file_options, categorical_option, drop_option, group_option, label_option
from dgt.readers import catalogue
from dgt.readers.cache import get_cache_path
from dgt.readers.catalogue import CatalogueEntry
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import DgtError, DgtWarning, escape_control_characters


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List, describe, fetch and register data sets."""
    if context.invoked_subcommand is None:
        context.invoke(list_datasets)


@command.command("list")
def list_datasets() -> None:
    """List every data set with its shape and status."""
    entries = [catalogue.get_entry(name) for name in sorted(catalogue.list_datasets())]
    width = max(len(entry.name) for entry in entries)
    click.echo(f"{'name':{width}}  {'rows':>10}  features  classes  {'status':11}  description")
    for entry in entries:
        shape = f"{entry.row_count:10,}  {entry.feature_count:8}  {entry.class_count:7}"
        line = f"{entry.name:{width}}  {shape}  {_get_status(entry):11}  {entry.title}"
        click.echo(escape_control_characters(line))


@command.command("info")
@click.argument("name")
def describe_dataset(name: str) -> None:
    """Print a data set's origin, credit, licence and files."""
    entry = catalogue.get_entry(name)
    lines = [
        (entry.name, entry.title),
        ("shape", _format_shape(entry)),
        ("status", _get_status(entry)),
        ("note", entry.note),
        ("origin", entry.origin),
        ("creators", entry.creators),
        ("licence", entry.licence or ("" if entry.local_paths else "see the publisher's page")),
        *(("file", path) for path in entry.local_paths),
        *(
            ("file", "  ".join([file.name, f"sha256 {file.sha256}", *file.urls[:1]]))
            for file in entry.remote_files
        ),
    ]
    for key, value in lines:
        if value:
            click.echo(escape_control_characters(f"{key + ':':10} {value}"))


@command.command("fetch")
@click.argument("names", nargs=-1)
@click.option("--all", "fetch_all", is_flag=True, help="Fetch every data set in the catalogue.")
def fetch_datasets(names: tuple[str, ...], fetch_all: bool) -> None:
    """Download data sets, and print the paths of their files."""
    if bool(names) == fetch_all:
        raise click.UsageError("specify either the names of the data sets to fetch, or --all")
    entries = [catalogue.get_entry(name) for name in names or catalogue.list_datasets()]
    has_failed = False
    for entry in entries:
        try:
            for path in entry.fetch_paths():
                click.echo(escape_control_characters(f"{entry.name}  {path}"))
        except DgtError as error:
            print_diagnostic(f"error: {error}")
            has_failed = True
    if has_failed:
        raise SystemExit(1)


@command.command("register")
@click.argument("name")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--test",
    "test_files",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A file of the test split, for `dgt run --split official`. Repeatable.",
)
@label_option
@drop_option
@group_option
@categorical_option
@add_file_options
def register_dataset(
    name: str,
    files: tuple[Path, ...],
    test_files: tuple[Path, ...],
    label: str | None,
    drop: tuple[str, ...],
    group: str | None,
    options: ReadOptions,
) -> None:
    """Register your own copy of a data set as NAME. Several FILES are concatenated."""
    from dgt.readers.formats import FileReader
    from dgt.readers.roles import ColumnRoles
    from dgt.readers.scan import scan_dataset

    catalogue.check_new_name(name)
    if any(path.resolve() == other.resolve() for path in test_files for other in files):
        raise click.UsageError("a --test file must not also be one of the training FILES")
    roles = ColumnRoles(label, drop, group, options.categorical)
    dataset = training_split = scan_dataset(FileReader(files + test_files, options), roles, capacity=0)
    if test_files:
        with warnings.catch_warnings(action="ignore", category=DgtWarning):
            training_split = scan_dataset(FileReader(files, options), roles, capacity=0)
    entry = CatalogueEntry(
        name=name,
        title=f"Your copy, from {files[0].name}",
        row_count=dataset.row_count,
        feature_count=dataset.feature_count,
        class_count=len(dataset.classes),
        test_row_count=dataset.row_count - training_split.row_count,
        local_paths=tuple(str(path.resolve()) for path in files + test_files),
        header=None,
        read_options=options.get_overrides(),
        label=label,
        drop=drop,
        group=group,
    )
    catalogue.register_entry(entry)
    click.echo(f"{name}: {_format_shape(entry)}")


def _format_shape(entry: CatalogueEntry) -> str:
    split = f"; the last {entry.test_row_count:,} rows are the test split" if entry.test_row_count else ""
    return f"{entry.row_count:,} rows, {entry.feature_count:,} features, {entry.class_count} classes{split}"


def _get_status(entry: CatalogueEntry) -> str:
    if entry.is_bundled or entry.local_paths:
        return "bundled" if entry.is_bundled else "registered"
    if all(get_cache_path(entry.name, file).exists() for file in entry.remote_files):
        return "downloaded"
    return "on demand" if entry.is_downloadable else "mirror only"
