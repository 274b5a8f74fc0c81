"""Options of the commands that read a data file, and validation of their output paths."""

import errno
import functools
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from dgt.runtime.errors import UsageError
from dgt.runtime.files import find_descriptor

_DATA_SUFFIXES = (".csv", ".tsv", ".arff", ".jsonl", ".parquet", ".xlsx", ".xls", ".ods")

label_option = click.option(
    "--label", metavar="COLUMN", help="Name, or position from 1.  [default: the last]"
)
drop_option = click.option("--drop", multiple=True, metavar="COLUMN", help="Exclude a column. Repeatable.")
group_option = click.option(
    "--group", metavar="COLUMN", help="Rows that share its value are held out together."
)
categorical_option = click.option(
    "--categorical", multiple=True, metavar="COLUMN", help="Treat a column as categories. Repeatable."
)
scale_option = click.option(
    "--scale",
    type=click.Choice(["standard", "none"]),
    default="standard",
    show_default=True,
    help="Whether columns are z-scored.",
)
_FILE_OPTIONS = (
    click.option(
        "--header/--no-header", default=None, help="Whether columns have names.  [default: inferred]"
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [default: inferred]"),
    click.option("--encoding", metavar="NAME", help="Such as cp1252 or utf-16.  [default: UTF-8]"),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
)


def add_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the file format options to `command`, which receives them as the `ReadOptions` `options`."""

    @functools.wraps(command)
    def call_with_options(**values: Any) -> None:
        from dgt.readers.options import ReadOptions

        arguments = {
            name: values.pop(name, None) for name in ("header", "decimal", "encoding", "sheet", "categorical")
        }
        command(
            options=ReadOptions(**{name: value for name, value in arguments.items() if value is not None}),
            **values,
        )

    decorated: Callable[..., None] = call_with_options
    for option in reversed(_FILE_OPTIONS):
        decorated = option(decorated)
    return decorated


def check_output(output: Path, *inputs: Path) -> None:
    """Raise an error if `output` is not writable, or would replace one of `inputs` or a model."""
    _check_writable(output, inputs)
    if _is_model_file(output):
        raise UsageError(f"{output} is a dgt model; choose another name for the output, or delete it first")


def check_model_output(output: Path, *inputs: Path) -> None:
    """Raise an error if `output` is not writable, or names a file that is not a model."""
    _check_writable(output, inputs)
    if output.suffix.lower() == ".dgt" or find_descriptor(output) is not None or _is_model_file(output):
        return
    if output.suffix.lower() in _DATA_SUFFIXES:
        raise UsageError(f"{output} has a data file's extension; name the model {output.with_suffix('.dgt')}")
    if output.is_file() and output.stat().st_size:
        raise UsageError(f"{output} exists and is not a dgt model; choose another name, or delete it first")


def is_standard_output(output: Path) -> bool:
    """Return True if `output` is `-`, `/dev/stdout` or another name of descriptor 1."""
    return output == Path("-") or find_descriptor(output) == 1


def _check_writable(output: Path, inputs: tuple[Path, ...]) -> None:
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise UsageError(f"{output} is also an input; choose another name for the output")
    target = output if output.exists() else output.resolve().parent
    if output.is_dir():
        error_number = errno.EISDIR
    elif not output.exists() and not target.is_dir():
        error_number = errno.ENOENT
    elif not os.access(target, os.W_OK):
        error_number = errno.EACCES
    else:
        return
    raise OSError(error_number, os.strerror(error_number), str(output))


def _is_model_file(path: Path) -> bool:
    if not path.is_file():  # reading would consume a pipe's data
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False
