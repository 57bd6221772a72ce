import numpy as np

from hh_analysis.stats.model.samples import FitEvents
from hh_analysis.workflow.production.worth import rivals_by_cuts


def test_an_event_competes_in_its_last_row_or_in_its_own_n_minus_one_plot():
    in_row = np.array([1e6, 1e5, 1e3, 100.0])
    # By event: all cuts pass; only the first fails; only the last; the first two; the last two.
    passed = np.array([[1, 1, 1], [0, 1, 1], [1, 1, 0], [0, 0, 1], [1, 0, 0]], dtype=bool).T
    # Without the first cut, ten times the final 100 would be left, and tails count twice.
    assert rivals_by_cuts(passed, in_row).tolist() == [100, 2000, 1e3, 1e6, 1e5]


def test_a_pilot_slice_may_have_no_selected_event():
    events = FitEvents(np.array([0.9]), np.array([2.0]), np.array([0]), np.array([0]))
    assert [part.tolist() for part in events.above(np.array([]))] == [[], []]
