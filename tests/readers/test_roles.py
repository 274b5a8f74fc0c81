"""The weight, time and group columns."""

import numpy as np
import pandas as pd
import pytest

from dgt.readers.arrays import from_arrays
from dgt.readers.identifiers import GROUP_REASON
from dgt.runtime.errors import DgtError

pytestmark = pytest.mark.filterwarnings("ignore::dgt.runtime.errors.DgtWarning")
ROWS = np.arange(120)


def make_frame(**columns):
    return pd.DataFrame({"x": np.sin(ROWS), **columns, "y": np.where(ROWS % 2, "a", "b")})


@pytest.mark.parametrize("memory", [0, 2**30])
def test_reads_weights_and_times_of_labelled_rows(read_dataset, small_blocks, memory):
    frame = make_frame(w=ROWS / 4, day=pd.to_datetime(ROWS, unit="D"))
    frame.loc[3, "y"] = frame.loc[5, "day"] = None
    dataset = read_dataset(frame, weight="w", time="day", memory=memory)
    assert dataset.weights.tolist() == np.delete(ROWS / 4, 3).tolist()
    np.testing.assert_array_equal(dataset.times, np.delete(np.where(ROWS == 5, np.nan, ROWS), 3))
    assert dataset.select_rows(ROWS[:4]).number_names == ["x"]


@pytest.mark.parametrize("value", ["-1", "", "inf", "heavy"])
def test_locates_invalid_weight(read_dataset, value):
    with pytest.raises(DgtError, match="line 9, column 'w'"):
        read_dataset(make_frame(w=np.where(ROWS == 7, value, "1")), weight="w")


@pytest.mark.parametrize("name", ["patient_id", "userID", "customer_no", "Subject", "store id"])
@pytest.mark.parametrize("values", [ROWS // 4, [f"p{row // 4}" for row in ROWS]])
def test_infers_group_from_repeated_identifier(read_dataset, small_blocks, name, values):
    frame = make_frame(**{name: values})
    for dataset in (
        read_dataset(frame, infer_group=True),
        from_arrays(frame[["x", name]], frame.y, infer_group=True),
    ):
        assert dataset.groups.tolist() == (ROWS // 4).tolist()
        assert dataset.schema.excluded_columns == {name: GROUP_REASON}
    assert (read_dataset(frame).groups, read_dataset(frame).feature_count) == (None, 2)


def test_excludes_all_repeated_identifiers_but_keeps_codes(read_dataset):
    patients = np.where(ROWS < 2, np.nan, ROWS // 8)
    frame = make_frame(visit_id=ROWS // 2, patient_id=patients, type_id=ROWS % 5, week_no=ROWS % 52)
    dataset = read_dataset(frame, infer_group=True)
    assert dataset.table.number_names == ["x", "type_id", "week_no"]
    assert dataset.groups.tolist() == [15, 16, *ROWS[2:] // 8]
