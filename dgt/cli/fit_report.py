"""`dgt fit --report`: the HTML page, and the warnings that it lists."""

import warnings
from pathlib import Path
from typing import Any

from dgt.predictor.training import TrainingJob, TrainingResult
from dgt.runtime.files import write_atomically


def record_warnings() -> list[str]:
    """Return a list that gains each distinct warning from now until the command restores the handler."""
    messages: list[str] = []
    print_warning = warnings.showwarning

    def record_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        if str(message) not in messages:
            messages.append(str(message))
        print_warning(message, *args, **kwargs)

    warnings.showwarning = record_warning
    return messages


def write_report(
    path: Path, file: str, data: dict[str, Any], job: TrainingJob, result: TrainingResult, messages: list[str]
) -> list[dict[str, Any]]:
    """Write the report on `result` to `path`, and return its column importances."""
    from dgt.predictor.report_data import build_evaluation_data  # both are slow to import
    from dgt.report.model.page import render_model_report

    evaluation = result.evaluation and build_evaluation_data(job, result.evaluation)
    name = Path(file).name  # the page is for sharing, so it names no directory
    messages = [message.replace(file, name) for message in messages]
    page = render_model_report(name, data, result.predictor.about, messages, evaluation)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    return evaluation["importances"] if evaluation else []
