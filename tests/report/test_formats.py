import csv
import io
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

NAMES = [
    "a_b & 5%",
    "[red]x",
    "=1+1",
    "*s* | `t` <b>",
    r"\input{x} $#^~",
    "Coruña 数据",
    "-2+x",
    "@x",
    "a\nb\x1b[2J",
]


@pytest.fixture
def special_records(make_folds):
    methods = ("dgs", "gs", "dgl", "lsvm", "my_lab:fit_model", "chunk-seq")
    records = [record for name in NAMES for method in methods for record in make_folds(name, method, -0.1)]
    records += make_folds(NAMES[1], "dms", converged=False, machine={"cpu": "other"})
    return records + make_folds(NAMES[0], "dml", status="failed", error="100% of x_1 & {y}")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(run_report, special_records, full_study, tmp_path):
    run_report(special_records + full_study, "table", "--format", "latex", "--out", tmp_path)
    input_commands = [rf"\input{{{path.name}}}\clearpage" for path in sorted(tmp_path.glob("*.tex"))]
    assert len(input_commands) == 14
    assert "longtable" in (tmp_path / "chunking.tex").read_text()
    document = [
        r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}",
        *input_commands,
        r"\end{document}",
    ]
    (tmp_path / "main.tex").write_text("\n".join(document))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "main.tex"]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert compiled.returncode == 0, compiled.stdout[-2000:]


def test_latex_escapes_special_characters(run_report, special_records):
    text = run_report(special_records, "table", "3", "--format", "latex").stdout
    assert "\na\\_b \\& 5\\% & " in text and "\n{[}red{]}x & " in text


def test_csv_keeps_formulas_as_text_and_negative_numbers_as_numbers(run_report, special_records):
    rows = {
        row[0]: row[1]
        for row in csv.reader(
            io.StringIO(run_report(special_records, "table", "2", "--format", "csv").stdout)
        )
    }
    assert {"'=1+1", "'-2+x", "'@x", "a_b & 5%"} < set(rows)
    assert ",-10," in run_report(special_records, "table", "3", "--format", "csv").stdout


def test_markdown_renders_names_literally(run_report, special_records):
    tokens = (
        MarkdownIt()
        .enable("table")
        .parse(run_report(special_records, "table", "1", "--format", "markdown").stdout)
    )
    cells = {"".join(child.content for child in token.children) for token in tokens if token.children}
    assert set(NAMES[:-1]) < cells


def test_text_output_escapes_markup_and_control_characters(run_report, special_records):
    text = run_report(special_records, "table").stdout
    assert "[red]x" in text and r"a\nb\x1b[2J" in text
