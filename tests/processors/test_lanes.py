import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hh_analysis.common.lanes import WIDTH, filled, if_less, load, sqrt, store


@numba.njit
def every_operation(block):
    a, b, out = load(block, 0), load(block, 1), np.empty((9, WIDTH))
    results = a + b, a - b, a * b, a / b, 2.0 - a, a / 3.0, sqrt(a), if_less(a, b, a, 7), filled(4)
    for row, value in enumerate(results):
        store(out, row, value)
    return out


@given(arrays(np.float64, (2, WIDTH), elements=st.floats()))
def test_each_lane_computes_as_numpy_does(block):
    a, b = block
    with np.errstate(all="ignore"):
        expected = [a + b, a - b, a * b, a / b, 2 - a, a / 3, np.sqrt(a), np.where(a < b, a, 7)]
    np.testing.assert_array_equal(every_operation(block), [*expected, np.full(WIDTH, 4)])
