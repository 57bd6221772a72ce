import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hh_analysis.common.lanes import WIDTH, filled, if_less, load, sqrt, store, total


@numba.njit
def every_operation(block):
    a, b, out = load(block, 0), load(block, 1), np.empty((9, WIDTH), block.dtype)
    results = a + b, a - b, a * b, a / b, 2.0 - a, a / 3.0, sqrt(a), if_less(a, b, a, 7)
    for row, value in enumerate((*results, filled(block[1, 0]))):
        store(out, row, value)
    return out


@pytest.mark.parametrize("bits", [32, 64])
@given(data=st.data())
def test_each_lane_computes_as_numpy_does(bits, data):
    a, b = block = data.draw(arrays(f"float{bits}", (2, WIDTH), elements=st.floats(width=bits)))
    with np.errstate(all="ignore"):
        expected = [a + b, a - b, a * b, a / b, 2 - a, a / 3, np.sqrt(a), np.where(a < b, a, 7)]
    np.testing.assert_array_equal(every_operation(block), [*expected, np.full(WIDTH, b[0])])


def test_the_total_has_every_lane_once():
    powers = 2 ** np.arange(WIDTH, dtype=np.float32)[None]
    assert numba.njit(lambda block: total(load(block, 0)))(powers) == 2**WIDTH - 1
