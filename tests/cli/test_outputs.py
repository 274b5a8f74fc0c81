import subprocess
import sys
from pathlib import Path

import pytest

FIT = ("fit", "cmc", "--method", "dgs", "--C", "1", "-o")


@pytest.fixture
def rows_path(cli):
    Path("rows.csv").write_text("a,y\n" + "".join(f"{i * 37 % 50},{i * 37 % 50 > 24}\n" for i in range(60)))
    cli("fit", "rows.csv", "--method", "dgs", "--C", "1", "-o", "model.bin")
    return Path("rows.csv")


@pytest.mark.parametrize("name", ["test.csv", "notes", "data.csv.gz"])
def test_fit_does_not_replace_a_file_that_is_not_a_model(cli, name):
    Path(name).write_text("a,y\n")
    assert name in cli(*FIT, name, code=2).stderr
    assert Path(name).read_text() == "a,y\n"


def test_fit_replaces_a_model_an_empty_file_or_a_damaged_model(cli, rows_path):
    Path("empty").touch()
    Path("damaged.dgt").write_text("truncated")
    for name in ("model.bin", "empty", "damaged.dgt"):
        cli(*FIT, name)
        assert Path(name).read_bytes().startswith(b"PK")


def test_predict_does_not_replace_another_model(cli, rows_path):
    content = Path("model.bin").read_bytes()
    Path("other.bin").write_bytes(content)
    assert "is a dgt model" in cli("predict", "model.bin", rows_path, "-o", "other.bin", code=2).stderr
    assert Path("other.bin").read_bytes() == content


@pytest.mark.skipif(sys.platform == "win32", reason="has no /dev/stdout")
def test_predict_appends_to_redirected_stdout(cli, rows_path):
    expected = "earlier line\n" + cli("predict", "model.bin", rows_path).stdout
    Path("all.csv").write_text("earlier line\n")
    with Path("all.csv").open("a") as stdout:
        command = [sys.executable, "-m", "dgt", "predict", "model.bin", rows_path, "-o", "/dev/stdout"]
        subprocess.run(command, stdout=stdout, check=True)
    assert Path("all.csv").read_text() == expected


def test_export_without_rows_removes_those_of_the_previous_export(cli, rows_path):
    cli("export", "model.bin", rows_path, "-o", "exported")
    assert "removed" in cli("export", "model.bin", "-o", "exported").stdout
    assert sorted(path.name for path in Path("exported").iterdir()) == ["classes.csv", "model.libsvm"]
