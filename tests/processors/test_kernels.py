import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis.processors.selecting.histograms import summed
from hh_analysis.processors.selecting.kernels import delta_r_matrices
from tests import event_loop

directions = st.fixed_dictionaries({"Eta": st.floats(-5, 5), "Phi": st.floats(-math.pi, math.pi)})


def test_delta_r_wraps_across_pi():
    matrix = delta_r_matrices(
        np.array([0, 2]), np.array([0.0, 0.3]), np.array([0.2 - np.pi, np.pi - 0.2])
    )
    assert matrix == pytest.approx([0, 0.5, 0.5, 0])


@given(st.lists(st.lists(directions, max_size=12), max_size=5))
def test_matrices_equal_the_formula_for_graphs_of_any_size(events):
    offsets = np.cumsum([0, *map(len, events)])
    eta, phi = (np.array([x[key] for e in events for x in e], float) for key in ("Eta", "Phi"))
    expected = [event_loop.delta_r(a, b) for event in events for a in event for b in event]
    assert delta_r_matrices(offsets, eta, phi) == pytest.approx(expected, abs=1e-5)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3), st.integers(-9, 9))))
def test_copies_of_a_hard_event_are_summed_before_they_are_squared(entries):
    cells, expected = Counter(), np.zeros((2, 4))
    for hard_event, own_bin, weight in entries:
        cells[hard_event, own_bin] += weight
    for (_, own_bin), weight in cells.items():
        expected[:, own_bin] += weight, weight**2
    hard_events, bins, weights = np.array(entries, np.int64).reshape(-1, 3).T
    found = summed((np.arange(len(entries)), bins), 4, weights, hard_events << 60)
    np.testing.assert_array_equal(found, expected)
