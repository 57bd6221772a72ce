"""Significances, chosen and fixed parameters, and fits of unusual backgrounds."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize_scalar
from scipy.special import xlogy
from scipy.stats import norm

from hh_analysis.stats.engine.ranking import best_fit, signed_profile
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.limits import upper_limit
from hh_analysis.stats.scans.plane import likelihood_plane
from hh_analysis.stats.scans.workspace import scan_workspace
from hh_analysis.stats.settings import FitOptions
from tests.stats.workspaces import counting, likelihood_and_data, modifier, workspace

XSEC = modifier("xsec", "normsys", {"hi": 1.2, "lo": 0.8})


def sample(name, events, *factors):
    modifiers = [modifier(factor, "normfactor") for factor in factors]
    return {"name": name, "data": list(events), "modifiers": modifiers}


def deviance(counts, means):
    counts, means = np.array(counts, float), np.array(means, float)
    return 2 * np.sum(means - counts + xlogy(counts, counts / means))


def interval(curve, low, high):
    """The minimum of a curve of −2 ln L, and the distances to where it has risen by 1."""
    best = minimize_scalar(curve, bounds=(low, high), options={"xatol": 1e-9})
    ends = [brentq(lambda mu: curve(mu) - best.fun - 1, best.x, end) for end in (low, high)]
    return pytest.approx([best.x, best.x - ends[0], ends[1] - best.x], rel=1e-3, abs=1e-4)


def with_errors(fitted):
    return [fitted.mu, fitted.error_down, fitted.error_up]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(1, 50), st.floats(5, 100), st.integers(3, 200))
def test_the_significance_of_one_bin_follows_its_formula(signal, background, observed):
    found = upper_limit(counting([signal], [background], [observed])).significance
    seen = math.sqrt(deviance(observed, background)) if observed > background else 0
    expected = math.sqrt(deviance(signal + background, background))
    assert [found.observed, found.expected] == pytest.approx([seen, expected], abs=1e-4)
    assert [found.p0_observed, found.p0_expected] == pytest.approx(norm.sf([seen, expected]), 1e-3)


@pytest.mark.parametrize(
    ("fix", "background"), [({"xsec": None}, 50), ({"xsec": 1}, 60), ({"x*": -1}, 40)]
)
def test_a_fixed_nuisance_gives_the_limit_of_a_known_background(fix, background):
    fixed = upper_limit(counting([9], [50], [57], XSEC), fix=fix)
    known = upper_limit(counting([9], [background], [57]))
    assert [fixed.observed, *fixed.expected] == pytest.approx([known.observed, *known.expected])


@pytest.mark.parametrize(
    ("fix", "message"),
    [
        ({"xsce": None}, "did you mean 'xsec'"),
        ({"mu": 1}, "parameter of interest"),
        ({"xsec": 6}, "only from -5 to 5"),
        ({"xsec": 1, "x*": 2}, "both 1 and 2"),
    ],
)
def test_what_cannot_be_fixed_is_named(fix, message):
    with pytest.raises(StatsError, match=message):
        upper_limit(counting([9], [50], [57], XSEC), fix=fix)


def test_contours_lie_where_the_likelihood_has_risen():
    first, second, background, observed = np.array([[30, 10], [15, 25], [50, 60], [150, 140]])
    samples = [sample(name, s.tolist(), name) for name, s in (("a", first), ("b", second))]
    samples.append(sample("rest", background.tolist()))
    spec = workspace({"sr": samples}, {"sr": observed.tolist()}, poi="a b")
    plane = likelihood_plane(spec, FitOptions(poi="a"), "b")
    exact = np.linalg.solve(np.column_stack([first, second]), observed - background)
    assert plane.best == pytest.approx(exact)
    assert plane.notes == ()
    for region, rise in zip(plane.regions, (2.296, 5.991), strict=True):
        (outline,) = region.outlines
        rises = [deviance(observed, a * first + b * second + background) for a, b in outline]
        assert rises == pytest.approx([rise] * len(rises), rel=0.02)


@pytest.mark.parametrize("on", [44, 30])
def test_a_free_background_made_of_unit_templates_leaves_room_for_a_deficit(on):
    channels = {
        "on": [sample("s", [12], "mu"), sample("b", [1], "rate")],
        "off": [sample("b", [3], "rate")],
    }
    spec = workspace(channels, {"on": [on], "off": [125]})

    def curve(mu):
        def at(rate):
            return deviance([on, 125], [12 * mu + rate, 3 * rate])

        return minimize_scalar(at, bounds=(max(-12 * mu, 0) + 1e-3, 100)).fun

    fitted = best_fit(signed_profile(*likelihood_and_data(spec)))
    assert with_errors(fitted) == interval(curve, -2.5, 3)


def test_a_signal_on_a_negative_background_is_fitted_but_has_no_limit():
    signal, background, observed = np.array([[100, 10], [30, -0.8], [140, 12]])
    spec = counting(signal.tolist(), background.tolist(), observed.tolist())
    scan = scan_workspace(spec)
    exact = interval(lambda mu: deviance(observed, mu * signal + background), 0.2, 3)
    assert with_errors(scan.diagnostics.best_fit) == exact
    assert (scan.limit, scan.diagnostics.best_fit.significance) == (None, None)
    assert "negative in bin 1 of channel 'sr'" in scan.why_no_limit
    with pytest.raises(StatsError, match="`scan` fits the signal"):
        upper_limit(spec)


def test_no_events_take_an_uncertain_signal_to_its_floor():
    spec = counting([4], [0.2], [0])
    spec["channels"][0]["samples"][0]["modifiers"].append(modifier("mc", "shapesys", [4]))
    fitted = best_fit(signed_profile(*likelihood_and_data(spec)))
    assert (fitted.mu, fitted.error_down) == (pytest.approx(-0.9 * 0.2 / 4), None)
