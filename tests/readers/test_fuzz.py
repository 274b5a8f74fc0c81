"""A corrupted file is either read or rejected with a DgtError."""

import random

import numpy as np
import pytest

from dgt.data.encoder import Encoder
from dgt.runtime.errors import DgtError

ROWS = [(i * 7 % 11, i / 4, "uvw"[i % 3], 1 + i % 27, "ab"[i % 2]) for i in range(24)]
VALID_FILES = {
    "csv": "n,x,c,d,y\n" + "".join(f'{n},{x},"{c}",{d}/02/2020,{y}\n' for n, x, c, d, y in ROWS),
    "semicolons": "".join(f"{n};{x};{c};{y}\n".replace(".", ",") for n, x, c, _, y in ROWS),
    "spaces": "Title\nn x c y\n" + "".join(f"{n:3} {x:6} {c} {y}\n" for n, x, c, _, y in ROWS),
    "libsvm": "".join(f"{n % 2} qid:1 1:{x} {d + 1}:{n}\n" for n, x, _, d, _ in ROWS),
    "json lines": "".join(
        f'{{"n": {n}, "v": [{x}, {d}], "c": "{c}", "y": "{y}"}}\n' for n, x, c, d, y in ROWS
    ),
    "times": "".join(f"0{n};{d}:30;{n + 1}/{d}/52;2015-0{n % 9 + 1};{y}\n" for n, _, _, d, y in ROWS),
    "arff": "@relation r\n@attribute x real\n@attribute c {u,v,w}\n@attribute y {a,b}\n@data\n"
    + "".join(f"{x},'{c}',{y}\n{{0 {n}}}\n" for n, x, c, _, y in ROWS[:12]),
}
FRAGMENTS = [
    *",;\t\"' \n\r:{}%#?-.\\|@()\0\x0c\x1c\x85\ufeff²٣",
    *("\n\n", '""', "NA", "inf", "1e999", "9" * 30, "true", "0000-00-00", "12:61", "1,5", "@data"),
]


def corrupt_text(text, rng):
    for _ in range(rng.choice([1, 1, 2, 4, 20])):
        start = rng.randint(0, rng.choice([30, len(text)]))
        deleted_count = rng.choice([0, 0, 0, 1, 1, 5, 40, 10**4 * (rng.random() < 0.2)])
        text = text[:start] + rng.choice(FRAGMENTS) + text[start + deleted_count :]
    return text


@pytest.mark.filterwarnings("error", "ignore::dgt.runtime.errors.DgtWarning")
@pytest.mark.parametrize("variant", VALID_FILES)
def test_raises_only_dgt_errors(read_dataset, small_blocks, variant):
    rng, readable_count = random.Random(variant), 0
    for _ in range(60):
        try:
            dataset = read_dataset(corrupt_text(VALID_FILES[variant], rng), memory=rng.choice([0, 2**30]))
        except DgtError:
            continue
        table = dataset.select_rows(np.arange(dataset.row_count))
        X = Encoder.fit(table).transform(table)
        assert len(X) == dataset.row_count
        assert np.isfinite(X).all()
        readable_count += 1
    assert 0 < readable_count < 60
