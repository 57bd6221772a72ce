"""−2 Δln L in κλ and κt, for a signal that is built from a triangle and a box."""

import numpy as np
import pyhf
import pytest

from hh_analysis.stats.scans.couplings import Couplings
from hh_analysis.stats.settings import ScanGrids
from tests.stats.workspaces import counting, likelihood_and_data, modifier, stock_model

BACKGROUND = np.array([100.0, 20.0])
GRIDS = ScanGrids(kappa_lambda=tuple(range(-6, 13)), kappa_t=(0.5, 1.0, 1.5))


def signal(kappa_lambda, kappa_t=1, bins=2):
    triangle, box = np.array([2, 1 + 0.3j]), np.array([-4 + 1j, -4])
    return np.abs(kappa_t * kappa_lambda * triangle + kappa_t**2 * box)[:bins] ** 2


def couplings(counts=None, *modifiers, bins=2, scale=1):
    def likelihood_at(kappa):
        events = scale * signal(kappa, bins=bins)
        return likelihood_and_data(counting(events, BACKGROUND[:bins], [1] * bins, *modifiers))[0]

    return Couplings(likelihood_at, counts, GRIDS)


def deviance(counts, means):
    return 2 * np.sum(means - counts + counts * np.log(counts / means))


def test_the_plane_follows_the_amplitude():
    plane, asimov = couplings().plane(), BACKGROUND + signal(1)
    for kappa_t, row in zip(plane.kappa_t, plane.rise, strict=True):
        means = [BACKGROUND + signal(kappa, kappa_t) for kappa in plane.kappa_lambda]
        assert row == pytest.approx([deviance(asimov, each) for each in means], abs=1e-6)
    assert plane.best == pytest.approx((1, 1))


def test_data_between_the_grids_points_are_found():
    counts = BACKGROUND + signal(-1.4)
    curves = couplings(counts).curves()
    assert curves.fitted.best == pytest.approx(-1.4, abs=0.01)
    assert curves.expected.best == pytest.approx(1, abs=0.01)
    for level, pieces in (1, curves.fitted.interval_68), (3.8415, curves.fitted.interval_95):
        ends = [end for piece in pieces for end in (piece.low, piece.high)]
        rises = [deviance(counts, BACKGROUND + signal(end)) for end in ends]
        assert rises == pytest.approx([level] * len(ends), abs=0.01)
    plane = couplings(counts).plane()
    assert deviance(counts, BACKGROUND + signal(*plane.best)) < 1e-3


def test_one_bin_allows_two_values_that_give_the_same_count():
    first, second = couplings(bins=1, scale=10).curves().fitted.interval_68
    assert first.low < 1 < first.high < second.low < 3 < second.high


def test_nuisances_are_profiled_as_in_stock_pyhf_and_held_for_statistics_only():
    beta = modifier("beta", "normsys", {"hi": 1.1, "lo": 0.9})
    curves, asimov = couplings(None, beta).curves(), BACKGROUND + signal(1)
    end = curves.fitted.interval_95[-1].high

    def twice_nll(kappa):
        model, data = stock_model(counting(signal(kappa), BACKGROUND, asimov, beta))
        return pyhf.infer.mle.fixed_poi_fit(1, data, model, return_fitted_val=True)[1]

    assert twice_nll(end) - twice_nll(1) == pytest.approx(3.8415, abs=0.01)
    end = curves.stat_only.interval_95[-1].high
    assert deviance(asimov, BACKGROUND + signal(end)) == pytest.approx(3.8415, abs=0.01)


@pytest.mark.parametrize(
    "grid",
    [{"kappa_t": (0.0, 1.0)}, {"kappa_lambda": (1.0,)}, {"luminosity_fb": (300.0, 200.0)}],
)
def test_a_bad_grid_is_refused(grid):
    with pytest.raises(ValueError, match=next(iter(grid))):
        ScanGrids(**grid)
