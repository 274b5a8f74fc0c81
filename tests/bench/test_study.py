"""docs/study.md, executed as written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import dgt

PAGE = (Path(__file__).parents[2] / "docs" / "study.md").read_text()


def test_the_study_page_produces_its_files_and_verifies_after_a_move(cli, tmp_path, monkeypatch):
    data_script, rule_source = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    *commands, verify_command = map(shlex.split, re.findall(r"^dgt (.*)", PAGE, re.M))
    original_directory, moved_directory = tmp_path / "original", tmp_path / "elsewhere" / "moved"
    original_directory.mkdir()
    monkeypatch.chdir(original_directory)
    exec(data_script, {})
    Path("rules.py").write_text(rule_source)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(original_directory)
        outputs = [cli(*arguments).stdout for arguments in commands]
    del sys.modules["rules"]

    assert "160 runs to compute" in outputs[0]
    results = dgt.load_results("records")
    auc = results.query("dataset == 'set0' and method == 'knn'").groupby("seed").auc.mean() * 100
    assert rf"{auc.mean():.1f} $\pm$ {auc.std():.1f}" in Path("paper/compare-small.tex").read_text()
    assert Path("paper/compare-small-tests.tex").read_text().count("Quartile vs") == 3
    Path("paper/main.tex").write_text(re.search(r"```latex\n(.*?)```", PAGE, re.S)[1])
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "main.tex"]
        subprocess.run(command, cwd="paper", check=True, capture_output=True)

    moved_directory.parent.mkdir()
    original_directory.rename(moved_directory)
    monkeypatch.chdir(moved_directory)
    monkeypatch.syspath_prepend(moved_directory)
    assert "OK: 160 stored runs; recomputed 160" in cli(*verify_command).stdout
    del sys.modules["rules"]
