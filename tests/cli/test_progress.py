import re

from dgt.cli import progress

MESSAGES = ["search", "1,000 rows, gap 0.5", "search", "2,000 rows, gap 1e-05", "scoring"]


def test_long_job_logs_one_line_for_each_stage(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LOG_DELAY_SECONDS", 0.01)
    with progress.Progress() as display:
        display.show_message(MESSAGES[0])
        display._stage_log._timer.join()
        for message in MESSAGES[1:]:
            display.show_message(message)
    assert re.findall(r"\[[\d.]+ s\] (.*)", capsys.readouterr().err) == [*MESSAGES[:2], "scoring"]


def test_short_job_logs_nothing(capsys):
    with progress.Progress() as display:
        display.show_message("search")
    assert capsys.readouterr().err == ""


def test_fit_logs_its_stages_to_redirected_stderr(cli, monkeypatch):
    monkeypatch.setattr(progress, "LOG_DELAY_SECONDS", 0)
    assert "s] search\n" in cli("fit", "cmc", "-o", "model.dgt", "--json").stderr
