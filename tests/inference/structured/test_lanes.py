"""The vector arithmetic and the layout, against NumPy."""

import math

import numba
import numpy as np
import pytest

from pricezoo.inference.structured.kernels.lanes import WIDTH
from pricezoo.inference.structured.kernels.layout import deal
from pricezoo.inference.structured.kernels.racks import Rack


@numba.njit
def exp_and_log(rack):
    for row in range(rack.shape[0]):
        rack[row, 0] = math.exp(rack[row, 0])
        rack[row, 1] = math.log(rack[row, 1])


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 60), (np.float64, 300)])
def test_exp_and_log_are_accurate_to_a_few_last_places(dtype, reach):
    rack = Rack(dtype, 500, 2)
    x = np.random.default_rng(0).uniform(-reach, reach, (500, WIDTH)).astype(dtype)
    x[:100] /= reach
    rack.values[:, 0], rack.values[:, 1] = x, np.exp(x)
    expected = np.stack([np.exp(x.astype(float)), np.log(rack.values[:, 1].astype(float))], axis=1)
    rack.values[0, :, 0] = expected[0, :, 0] = np.nan
    exp_and_log(rack)
    np.testing.assert_allclose(rack.values, expected, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(5))
def test_every_row_gets_its_own_place_in_its_unit_lane(seed):
    rng = np.random.default_rng(seed)
    unit = rng.permutation(np.repeat(np.arange(40), rng.geometric(0.1, 40)))
    height = rng.integers(1, 6, len(unit))
    of_row = np.repeat(unit, height)
    layout = deal(of_row, np.arange(len(of_row)), height)
    assert len(set(zip(layout.row, layout.lane, strict=True))) == len(of_row)
    block = np.searchsorted(layout.first_row[layout.first_item], layout.row, side="right") - 1
    np.testing.assert_array_equal(block * WIDTH + layout.lane, layout.seat[of_row])
