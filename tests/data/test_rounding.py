"""A column that varies only by rounding error is constant; a column of small real variation is not."""

import numpy as np
import pytest

from dgt.data.encoder import Encoder
from dgt.data.table import Table

PARTS = np.random.default_rng(0).dirichlet(np.ones(4), 200)


def encode_column(values):
    table = Table.from_numbers(np.asarray(values, np.float64)[:, None], ["x"])
    return Encoder.fit(table).transform(table)


@pytest.mark.parametrize("values", [PARTS.sum(axis=1), PARTS.sum(axis=1) - 1, np.float32(PARTS).sum(axis=1)])
def test_rounding_error_is_encoded_as_zero(values):
    assert values.std() > 0
    assert not encode_column(values).any()


@pytest.mark.parametrize("values", [1e-30 * PARTS[:, 0], 1e9 + PARTS[:, 0], 1e7 + np.arange(200) % 2])
def test_small_variation_is_scaled_to_unit_variance(values):
    assert encode_column(values).std() == pytest.approx(1)
