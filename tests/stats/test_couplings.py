"""The scans of κλ, κt and c₂, for a signal that is built from its amplitude."""

from dataclasses import replace

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hh_analysis.stats.couplings import BinnedTerms, Couplings, SignalTerms, coefficients
from hh_analysis.stats.scans.coupling_fits import CouplingFits
from hh_analysis.stats.scans.coupling_model import CouplingModel, Search
from hh_analysis.stats.scans.couplings import CouplingScans
from hh_analysis.stats.settings import ScanGrids
from tests.stats.workspaces import counting, modifier, stock_model

BACKGROUND = np.array([100.0, 20.0])
GRIDS = ScanGrids(kappa_lambda=tuple(range(-6, 13)), kappa_t=(0.5, 1.0, 1.5), c2=(-1, 0, 0.5, 2))
KAPPAS = "kappa_lambda", "kappa_t"
#: Relative, at any couplings.
MC_ERROR = 0.2


def signal(kappa_lambda=1, kappa_t=1, c2=0, bins=2):
    triangle, box = np.array([2, 1 + 0.3j]), np.array([-4 + 1j, -4])
    amplitude = (kappa_t * kappa_lambda + c2 * np.array([3, 9])) * triangle + kappa_t**2 * box
    return np.abs(amplitude)[:bins] ** 2


def terms(bins=2, scale=1):
    points = [Couplings(*each) for each in np.random.default_rng(1).normal(size=(6, 3))]
    sums = scale * np.linalg.solve(coefficients(points), [signal(*p, bins) for p in points])
    binned = BinnedTerms(sums.tolist(), (MC_ERROR**2 * sums * sums[:, None]).tolist())
    above = BinnedTerms(sums[:, -1:].tolist(), np.zeros((6, 6, 1)).tolist())
    ratio = sums.sum(axis=1) / sums[:3].sum()
    name = counting([1], [1], [1])["channels"][0]["name"]
    return SignalTerms("event_weights", {name: binned}, above, ratio.tolist(), False, None, None)


def couplings(counts=None, *modifiers, bins=2, scale=1):
    workspace = counting(signal(bins=bins), BACKGROUND[:bins], [1] * bins, *modifiers)
    model = CouplingModel(workspace, [Search(terms(bins, scale), 20, 0.1)])
    return CouplingFits(model, counts, GRIDS)


def deviance(counts, means):
    return 2 * np.sum(means - counts + counts * np.log(counts / means))


@pytest.mark.parametrize("axes", [KAPPAS, ("kappa_lambda", "c2"), ("kappa_t", "c2")])
def test_the_plane_follows_the_amplitude(axes):
    plane, asimov = couplings().plane(axes), BACKGROUND + signal()
    columns, rows = (getattr(plane, name) for name in axes)
    for y, row in zip(rows, plane.rise, strict=True):
        means = [BACKGROUND + signal(**{axes[0]: x, axes[1]: y}) for x in columns]
        assert row == pytest.approx([deviance(asimov, each) for each in means], abs=1e-6)
    assert signal(**dict(zip(axes, plane.best, strict=True))) == pytest.approx(signal())


def test_mc_errors_and_shapes_follow_the_signal_as_in_stock_pyhf():
    def workspace(events):
        spec = counting(events, BACKGROUND, BACKGROUND + signal())
        sides = {"hi_data": list(events * [1.2, 0.9]), "lo_data": list(events * [0.9, 1.05])}
        spec["channels"][0]["samples"][0]["modifiers"] += [
            modifier("mc", "shapesys", list(MC_ERROR * events)),
            modifier("jes", "histosys", sides),
        ]
        return spec

    def rise(**point):
        model, data = stock_model(workspace(signal(**point)))
        fitted = pyhf.infer.mle.fixed_poi_fit(1, data, model, return_fitted_val=True)[1]
        model, data = stock_model(workspace(signal()))
        return fitted - pyhf.infer.mle.twice_nll(model.config.suggested_init(), data, model)[0]

    model = CouplingModel(workspace(signal()), [Search(terms(), 20, 0.1)])
    plane = CouplingFits(model, None, GRIDS).plane(("kappa_t", "c2"))
    assert plane.rise[2][2] == pytest.approx(rise(kappa_t=1.5, c2=0.5), abs=2e-3)
    assert plane.rise[0][0] == pytest.approx(rise(kappa_t=0.5, c2=-1), abs=2e-3)

    _, scan = CouplingScans(model, GRIDS, 0.95).all()
    assert scan.theory == pytest.approx([signal(c2=c2).sum() / signal().sum() for c2 in scan.c2])
    stock, _ = stock_model(workspace(signal(c2=2)))
    mu, data = scan.expected[-1][2] / scan.theory[-1], [*BACKGROUND, *stock.config.auxdata]
    assert pyhf.infer.hypotest(mu, data, stock) == pytest.approx(0.05, rel=0.01)


LEADING_ORDER = [2.110, -1.403, 0.293, -8.588, 2.882, 10.223]
HIGHER_ORDER = replace(terms(), ratio=LEADING_ORDER, is_higher_order=True)


def test_the_higher_order_cross_section_normalises_the_signal():
    assert HIGHER_ORDER.theory(Couplings(5)) == pytest.approx(2.92, abs=0.005)
    assert HIGHER_ORDER.factors([Couplings()]) == pytest.approx(coefficients([Couplings()]))
    assert HIGHER_ORDER.theory(Couplings(0, 0, 2)) == pytest.approx(4 * LEADING_ORDER[-1])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(-20, 20), st.floats(0.1, 3), st.floats(-3, 3))
def test_the_higher_order_correction_is_bounded_and_scales_as_the_amplitude(kappa, top, c2):
    point = Couplings(kappa, top, c2)
    correction = HIGHER_ORDER.theory(point) / (coefficients([point])[0] @ LEADING_ORDER)
    assert 0.9 < correction < 1.35
    at_one = HIGHER_ORDER.theory(Couplings(kappa / top, 1, c2 / top**2))
    assert HIGHER_ORDER.theory(point) == pytest.approx(top**4 * at_one)


def test_data_between_the_grids_points_are_found():
    counts = BACKGROUND + signal(-1.4)
    curves = couplings(counts).curves("kappa_lambda")
    assert curves.fitted.best == pytest.approx(-1.4, abs=0.01)
    assert curves.expected.best == pytest.approx(1, abs=0.01)
    for level, pieces in (1, curves.fitted.interval_68), (3.8415, curves.fitted.interval_95):
        ends = [end for piece in pieces for end in (piece.low, piece.high)]
        rises = [deviance(counts, BACKGROUND + signal(end)) for end in ends]
        assert rises == pytest.approx([level] * len(ends), abs=0.01)
    plane = couplings(counts).plane(KAPPAS)
    assert deviance(counts, BACKGROUND + signal(*plane.best)) < 1e-3


def test_one_bin_allows_two_values_that_give_the_same_count():
    first, second = couplings(bins=1, scale=10).curves("kappa_lambda").fitted.interval_68
    assert first.low < 1 < first.high < second.low < 3 < second.high


def test_nuisances_are_profiled_as_in_stock_pyhf_and_held_for_statistics_only():
    beta = modifier("beta", "normsys", {"hi": 1.1, "lo": 0.9})
    curves, asimov = couplings(None, beta).curves("kappa_lambda"), BACKGROUND + signal(1)
    end = curves.fitted.interval_95[-1].high

    def twice_nll(kappa):
        model, data = stock_model(counting(signal(kappa), BACKGROUND, asimov, beta))
        return pyhf.infer.mle.fixed_poi_fit(1, data, model, return_fitted_val=True)[1]

    assert twice_nll(end) - twice_nll(1) == pytest.approx(3.8415, abs=0.01)
    end = curves.stat_only.interval_95[-1].high
    assert deviance(asimov, BACKGROUND + signal(end)) == pytest.approx(3.8415, abs=0.01)


def test_statistics_only_still_fits_the_slope_of_a_continuum():
    sides = {"hi_data": list(BACKGROUND * [1.5, 0.5]), "lo_data": list(BACKGROUND * [0.5, 1.5])}
    curves = couplings(None, modifier("continuum_slope_sr", "histosys", sides)).curves(
        "kappa_lambda"
    )
    end = curves.stat_only.interval_95[-1].high
    assert end == pytest.approx(curves.fitted.interval_95[-1].high, abs=0.01)
    assert deviance(BACKGROUND + signal(1), BACKGROUND + signal(end)) > 4


@pytest.mark.parametrize(
    "grid",
    [{"kappa_t": (0.0, 1.0)}, {"kappa_lambda": (1.0,)}, {"luminosity_fb": (300.0, 200.0)}],
)
def test_a_bad_grid_is_refused(grid):
    with pytest.raises(ValueError, match=next(iter(grid))):
        ScanGrids(**grid)
