import json
from pathlib import Path

import pytest


def test_gamma_ignores_a_column_that_varies_only_by_rounding(cli):
    rows = [f"{index * 37 % 50},{0.1 + 0.2 if index % 3 else 0.3!r},{index % 2}\n" for index in range(60)]
    Path("rows.csv").write_text("a,total,y\n" + "".join(rows))
    gamma, expected = (
        json.loads(cli("gamma", "rows.csv", "--json", *options).stdout)["gamma"]
        for options in ([], ["--drop", "total"])
    )
    assert gamma == pytest.approx(expected)
