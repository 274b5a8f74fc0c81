"""`dgt export`: a model, and rows for it, in LibSVM's formats."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np

from dgt.cli.reading import add_file_options, check_output
from dgt.predictor.export import (
    assign_label_numbers,
    format_model_lines,
    format_row_lines,
    get_exportable_svm,
)
from dgt.predictor.predictor import Predictor, load_model
from dgt.readers.matching import PredictionReader
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import escape_control_characters
from dgt.runtime.files import write_atomically


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option(
    "--output",
    "-o",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIRECTORY",
    help="The output directory.",
)
@add_file_options
def command(model: Path, file: Path | None, output: Path, options: ReadOptions) -> None:
    """Write an RBF MODEL for svm-predict, with FILE's rows prepared as the model expects them."""
    predictor = load_model(model)
    svm, labels = get_exportable_svm(predictor), assign_label_numbers(predictor.classes)
    file_lines: dict[Path, Iterable[str]] = {output / "model.libsvm": format_model_lines(svm, labels)}
    rows_path = output / "rows.libsvm"
    if file:
        file_lines[rows_path] = _format_rows(
            predictor, PredictionReader.from_file(file, predictor.get_schema(), options), labels
        )
    classes_path = output / "classes.csv"
    # The rows of an earlier export have that model's scaling.
    has_stale_rows = not file and rows_path.is_file() and classes_path.is_file()
    output.mkdir(parents=True, exist_ok=True)
    for path in (*file_lines, classes_path):
        check_output(path, model, file or model)
    with ExitStack() as stack:  # no file is replaced until all are complete
        for path, lines in file_lines.items():
            with stack.enter_context(write_atomically(path)).open("w", encoding="ascii") as stream:
                stream.writelines(line + "\n" for line in lines)
        with stack.enter_context(write_atomically(classes_path)).open(
            "w", encoding="utf-8", newline=""
        ) as stream:
            csv.writer(stream, lineterminator="\n").writerows(
                [("number", "label"), *zip(labels, predictor.classes, strict=True)]
            )
        if has_stale_rows:
            rows_path.unlink()
            click.echo(
                escape_control_characters(f"removed {rows_path}, which belonged to the previous export")
            )
    for path in (*file_lines, classes_path):
        click.echo(escape_control_characters(f"wrote {path}"))


def _format_rows(predictor: Predictor, rows: PredictionReader, labels: list[int]) -> Iterator[str]:
    label_numbers = np.array([*labels, max(labels) + 1])  # the last is for a label that is absent or unknown
    svm, monitor = get_exportable_svm(predictor), predictor.make_monitor()
    for batch in rows:
        monitor.check_block(batch.table)
        y_true = label_numbers[batch.encode_labels(predictor.classes)]
        for X in predictor.encoder.transform_blocks(batch.table):
            yield from format_row_lines(svm, X, y_true[: X.shape[0]].tolist())
            y_true = y_true[X.shape[0] :]
    monitor.emit_warnings()
