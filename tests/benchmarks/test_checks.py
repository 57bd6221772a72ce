"""The tools with which the comparison page checks its result."""

import awkward as ak
import numpy as np
import pytest

from benchmarks.degraded import more_pile_up
from benchmarks.halves import chosen_and_other
from hh_analysis.stats.sensitivity import sensitivity
from hh_analysis.stats.settings import StatsSettings
from tests.stats.synthetic import paper_like


def test_more_pile_up_takes_a_spread_of_27_gev_to_35():
    rng = np.random.default_rng(0)
    x, y = rng.normal([[100], [0]], 27, (2, 5000))
    before = ak.zip({"MET": np.hypot(x, y), "Phi": np.arctan2(y, x)})[:, None]
    met = ak.flatten(more_pile_up({"MissingET": before}, rng)["MissingET"])
    x, y = met.MET * np.cos(met.Phi), met.MET * np.sin(met.Phi)
    assert (np.mean(x), np.std(x), np.std(y)) == pytest.approx((100, 35, 35), rel=0.03)


def test_each_half_of_many_events_stands_for_the_whole():
    scores, settings = paper_like(3000, varied=False), StatsSettings(signal_events=20)
    whole = sensitivity(scores, settings, kappa=False).significance
    for half in chosen_and_other(scores, settings, splits=2):
        assert half.counting == pytest.approx(whole.counting, rel=0.05)
