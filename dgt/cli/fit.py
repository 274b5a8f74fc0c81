"""`dgt fit`: train a model on a file."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import click

from dgt.cli.fit_out_of_fold import write_out_of_fold
from dgt.cli.fit_report import record_warnings, write_report
from dgt.cli.fit_summary import describe_data, format_data_lines, format_model_lines
from dgt.cli.options import jobs_option, memory_option, run_interruptibly, seed_type
from dgt.cli.prediction_output import check_csv_output
from dgt.cli.progress import Progress
from dgt.cli.reading import (
    add_file_options,
    categorical_option,
    check_model_output,
    check_output,
    drop_option,
    group_option,
    label_option,
    scale_option,
)
from dgt.data.metrics import METRICS
from dgt.learners.registry import get_learner
from dgt.learners.settings import Settings
from dgt.predictor.explanation import Importance, estimate_importances
from dgt.predictor.leakage import find_determining_columns
from dgt.predictor.preparation import prepare_dataset
from dgt.predictor.training import DEFAULT_METHOD, TrainingJob
from dgt.readers.opening import open_dataset, resolve_source
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import UsageError, escape_control_characters, warn
from dgt.runtime.executors import open_executor
from dgt.runtime.memory import MemoryBudget
from dgt.runtime.resources import Resources

_MAX_LEAK_WARNINGS = 5
_SCORE_KEYS = ("kappa", "kappa_interval", "accuracy", "auc")
_IMPORTANCE_TIME_FRACTION = 0.2  # of the fit's time


@click.command()
@click.argument("file")
@click.option(
    "--output", "-o", required=True, type=click.Path(path_type=Path), metavar="MODEL", help="The model file."
)
@label_option
@drop_option
@categorical_option
@group_option
@click.option("--weight", metavar="COLUMN", help="The sample weight of each row.")
@click.option(
    "--time", metavar="COLUMN", help="Orders the rows; the latest are held out.  [default: inferred]"
)
@click.option(
    "--split",
    type=click.Choice(["auto", "random"]),
    default="auto",
    help="random keeps dates as features and holds out random rows.",
)
@click.option(
    "--threshold",
    type=float,
    metavar="P",
    help="Predict the second of two classes from this probability.  [default: the method's]",
)
@click.option(
    "--method", default=DEFAULT_METHOD, show_default=True, metavar="NAME", help="Any method of `dgt run`."
)
@click.option(
    "--kernel", metavar="NAME", help="rbf, laplacian, absdiff or sentropic.  [default: the method's]"
)
@click.option("--gamma", type=float, help="Fix gamma.")
@click.option("--C", "C", metavar="NUMBER|grid", help="Fix C, or search the grid.  [default: the method's]")
@scale_option
@click.option(
    "--class-weight", multiple=True, metavar="balanced|CLASS=WEIGHT", help="Factors on C. Repeatable."
)
@click.option(
    "--metric",
    default="kappa",
    show_default=True,
    metavar="NAME",
    help=f"What auto's threshold and selection optimise: {', '.join(METRICS)}.",
)
@click.option("--time-budget", type=float, metavar="SECONDS", help="The training time that auto plans for.")
@click.option("--engine", default="native", show_default=True, metavar="native|libsvm")
@click.option("--seed", type=seed_type, default=0, metavar="N")
@click.option("--report", type=click.Path(path_type=Path), metavar="FILE.html", help="Write a model report.")
@click.option(
    "--out-of-fold",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write each training row's prediction from a model that did not see it.",
)
@click.option(
    "--scheduler", metavar="ADDRESS", help="Train chunk-tree's chunks on Dask: local, or tcp://HOST:PORT."
)
@jobs_option
@memory_option
@add_file_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(
    file: str,
    output: Path,
    label: str | None,
    drop: tuple[str, ...],
    group: str | None,
    weight: str | None,
    time: str | None,
    split: str,
    threshold: float | None,
    method: str,
    C: str | None,
    class_weight: tuple[str, ...],
    seed: int,
    scheduler: str | None,
    jobs: int,
    memory: int,
    options: ReadOptions,
    as_json: bool,
    report: Path | None,
    out_of_fold: Path | None,
    **values: Any,
) -> None:
    """Train a model on FILE, and score it on rows that influenced no choice."""
    learner = get_learner(method)
    if scheduler and not learner.traits.distributes_chunks:
        raise UsageError(f"--scheduler requires --method chunk-tree; got --method {method}")
    settings = Settings(C=C and _parse_number(C), class_weight=_parse_class_weights(class_weight), **values)
    _check_outputs(resolve_source(file, options).paths, output, report, out_of_fold)
    messages = record_warnings()
    dataset = open_dataset(
        file,
        label=label,
        drop=drop,
        group=group,
        weight=weight,
        time=time,
        infer_group=True,
        memory=memory,
        options=options,
        threads=jobs,
        checksum=False,
    )
    prepared = prepare_dataset(dataset, split_by_time=split != "random")
    data = describe_data(prepared)
    if not as_json:
        _print_lines(format_data_lines(file, data))
    for name in find_determining_columns(prepared.dataset)[:_MAX_LEAK_WARNINGS]:
        warn(
            f"column {name!r} alone determines the label; if it is not known before the label is, "
            "the score is too high: exclude it with --drop"
        )

    with open_executor(scheduler, jobs) as executor, Progress() as progress:
        resources = Resources(jobs, MemoryBudget(memory), progress.show_message)
        job = TrainingJob(
            prepared.dataset, prepared.profile, method, settings, seed, resources, threshold, executor
        )
        run_interruptibly(job.check_serializable)
        start_time = perf_counter()
        result = run_interruptibly(job.fit_and_score)
        budget = _IMPORTANCE_TIME_FRACTION * (perf_counter() - start_time)
        predictor, about = result.predictor, result.predictor.about
        predictor.save(output)
        if not about["converged"]:
            warn("the solver stopped at its iteration limit; try a smaller --C")
        if out_of_fold:
            run_interruptibly(lambda: write_out_of_fold(out_of_fold, file, options, dataset, job, predictor))
        importances = []
        if report:
            reported = run_interruptibly(lambda: write_report(report, file, data, job, result, messages))
            importances = [Importance(**item) for item in reported]
        elif result.evaluation and not as_json:
            importances = estimate_importances(job.dataset, result.evaluation, budget, resources)
    if as_json:
        score = {key: about["held_out"] and about["held_out"][key] for key in _SCORE_KEYS}
        click.echo(json.dumps({"model": str(output), **data, **about, **score}))
    else:
        _print_lines(format_model_lines(predictor, importances, data["rows"], output))


def _check_outputs(
    input_paths: list[Path], model: Path, report: Path | None, out_of_fold: Path | None
) -> None:
    check_model_output(model, *input_paths)
    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"--report writes HTML, so its file name must end in .html; got {report}")
        check_output(report, *input_paths)
    if out_of_fold:
        check_csv_output(out_of_fold, *input_paths)
    paths = [path.resolve() for path in (model, report, out_of_fold) if path]
    if len(set(paths)) < len(paths):
        raise UsageError("--output, --report and --out-of-fold must name different files")


def _parse_number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text  # Settings validates it


def _parse_class_weights(arguments: tuple[str, ...]) -> Any:
    if arguments in ((), ("balanced",)):
        return "balanced" if arguments else None
    pairs = [text.rpartition("=") for text in arguments]
    if not all(name for name, _, _ in pairs):
        raise UsageError("--class-weight takes 'balanced', or CLASS=WEIGHT for each class to change")
    return {name: _parse_number(weight) for name, _, weight in pairs}


def _print_lines(lines: Iterator[str]) -> None:
    with suppress(BrokenPipeError):  # a closed pipe must not prevent saving the model
        click.echo("\n".join(map(escape_control_characters, lines)))
