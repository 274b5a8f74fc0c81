"""`dgt predict`: label a file's rows, a block at a time."""

from pathlib import Path

import click
import numpy as np

from dgt.cli.options import jobs_option
from dgt.cli.output import print_diagnostic
from dgt.cli.prediction_output import PredictionWriter, check_csv_output, open_csv_output
from dgt.cli.reading import add_file_options, is_standard_output
from dgt.cli.scores import format_score_lines
from dgt.data.metrics import compute_confusion_matrix
from dgt.predictor.predictor import Predictor, load_model
from dgt.readers.matching import UNLABELLED, PredictionReader
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import DgtError, escape_control_characters
from dgt.runtime.resources import Resources


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The CSV to write.  [default: stdout]",
)
@click.option(
    "--keep", "--id", multiple=True, metavar="COLUMN", help="Copy a column to the output. Repeatable."
)
@click.option("--probabilities", is_flag=True, help="Add each class's probability.")
@click.option(
    "--threshold",
    type=float,
    metavar="P",
    help="Predict the second of two classes from this probability.  [default: the model's]",
)
@click.option(
    "--verbatim", is_flag=True, help="Do not escape text that a spreadsheet would run as a formula."
)
@jobs_option
@add_file_options
def command(
    model: Path,
    file: Path,
    output: Path | None,
    keep: tuple[str, ...],
    probabilities: bool,
    threshold: float | None,
    verbatim: bool,
    jobs: int,
    options: ReadOptions,
) -> None:
    """Write MODEL's prediction for each row of FILE, in order, and score it if FILE has the labels."""
    output = output or Path("-")
    check_csv_output(output, model, file)
    predictor = load_model(model)
    if threshold is not None:
        predictor = predictor.with_threshold(threshold)
    if probabilities and not predictor.model.is_calibrated:
        raise DgtError(f"{model} has no probabilities; fit it with probability=True")
    reader = PredictionReader.from_file(file, predictor.get_schema(), options, keep)
    with open_csv_output(output) as stream:
        writer = PredictionWriter(stream, predictor.classes, reader.kept_names, probabilities, verbatim)
        confusion = _write_predictions(predictor, reader, writer, probabilities, Resources(jobs))
    if confusion.any():
        size = len(confusion) if confusion[-1].any() else -1
        classes = [*predictor.classes, "(other labels)"][:size]
        for line in format_score_lines(str(file), confusion[:size, :size], classes):
            print_diagnostic(line) if is_standard_output(output) else click.echo(
                escape_control_characters(line)
            )


def _write_predictions(
    predictor: Predictor,
    reader: PredictionReader,
    writer: PredictionWriter,
    with_probabilities: bool,
    resources: Resources,
) -> np.ndarray:
    """Write all rows and return the confusion matrix, whose last class counts labels unknown to the model."""
    size = len(predictor.classes) + 1
    confusion = np.zeros((size, size), np.int64)
    monitor = predictor.make_monitor()
    for batch in reader:
        monitor.check_block(batch.table)
        monitor.match_training_rows(batch.table)
        if with_probabilities:
            codes, probabilities = predictor.predict_with_probabilities(batch.table, resources)
        else:
            codes, probabilities = predictor.predict_codes(batch.table, resources), None
        writer.write_rows(batch.kept_fields, codes, probabilities)
        y_true = batch.encode_labels(predictor.classes)
        is_labelled = y_true != UNLABELLED
        confusion += compute_confusion_matrix(y_true[is_labelled], codes[is_labelled], size)
    monitor.emit_warnings()
    return confusion
