"""The docs' links and the reference tables."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "results" / "reference"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_every_link_target_exists(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_committed_tables_match_the_records(cli, tmp_path):
    cli("table", "--results", REFERENCE, "--format", "markdown", "--out", tmp_path / "tables")
    generated, committed = (
        {path.name: path.read_text() for path in (directory / "tables").iterdir()}
        for directory in (tmp_path, REFERENCE)
    )
    assert len(generated) >= 8 and generated == committed, "run `make tables`"


def test_the_reference_tables_are_complete(cli):
    result = cli("table")
    assert not re.search(r"missing|failed|of \d folds|out of memory|skipped", result.output)
    assert all(f"Table {number}." in result.stdout for number in ["I", "II", "III", "IV", "V", "VI", "VII"])
