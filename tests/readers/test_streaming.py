import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from dgt.readers.formats import input_file
from dgt.readers.opening import open_dataset
from dgt.runtime.errors import DgtError


@pytest.mark.filterwarnings("ignore::dgt.runtime.errors.DgtWarning")
@pytest.mark.parametrize("blank_lines", [False, True])
@pytest.mark.parametrize("unlabelled_rows", [[], [0, 1, 30, 59]])
def test_streams_same_rows_as_in_memory(
    read_dataset, people, list_rows, expected_rows, small_blocks, blank_lines, unlabelled_rows
):
    people.loc[unlabelled_rows, "label"] = None
    content = people.to_csv(index=False).replace("no\n", "no\n\n" if blank_lines else "no\n")
    streamed = pickle.loads(pickle.dumps(read_dataset(content, memory=0)))
    labelled = [row for i, row in enumerate(expected_rows) if i not in unlabelled_rows]
    rows = np.array([0, 1, 17, 28, 29, 55], np.int32)

    assert streamed.is_streamed
    assert streamed.unlabelled_count == len(unlabelled_rows)
    assert list_rows(streamed, rows) == [labelled[row] for row in rows]
    blocks = np.concatenate([table.numbers for table in streamed.iterate_blocks(rows)])
    assert np.array_equal(blocks, streamed.select_rows(rows).numbers, equal_nan=True)


def test_rejects_file_modified_during_streaming(read_dataset, people, tmp_path):
    dataset = read_dataset(people, memory=0)
    people[::2].to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(DgtError, match="changed while it was being read"):
        dataset.select_rows(np.arange(5))


def test_bounds_memory_when_streaming(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK_CHARACTERS", 2**17)
    block = pd.DataFrame(np.random.default_rng(0).integers(0, 999, (1000, 20))).assign(y=["a", "b"] * 500)
    (path := tmp_path / "long.csv").write_text(block.to_csv(index=False, header=False) * 50)
    open_dataset("cmc")  # so that imports are not measured
    tracemalloc.start()
    dataset = open_dataset(str(path), memory=2**20, checksum=False)
    rows = sum(map(len, dataset.iterate_blocks(np.arange(0, 50_000, 10))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 5_000
    assert peak < 50_000 * 20 * 8 / 2
