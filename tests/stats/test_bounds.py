"""Bounds that pyhf adds to free factors, and bounds that the user sets."""

import pytest

from hh_analysis.stats.limits import upper_limit
from hh_analysis.stats.result import Bound
from tests.stats.workspaces import counting, modifier, stock_cls, workspace


def with_control_region(kind, needed, bounds=None):
    """The data need the free factor to be `needed`."""
    free = [modifier("free", kind)]
    signal = {"name": "s", "data": [12], "modifiers": [modifier("mu", "normfactor")]}
    channels = {
        "sr": [signal, {"name": "b", "data": [50 / needed], "modifiers": free}],
        "cr": [{"name": "b", "data": [500 / needed], "modifiers": free}],
    }
    parameters = [{"name": "free", "bounds": [bounds]}] if bounds else []
    return workspace(channels, {"sr": [52], "cr": [500]}, parameters=parameters)


@pytest.mark.parametrize("kind", ["normfactor", "shapefactor"])
@pytest.mark.parametrize("needed", [1e-4, 50, 1e6])
def test_the_scale_of_a_freely_normalised_sample_does_not_matter(kind, needed):
    limit = upper_limit(with_control_region(kind, needed), cl=0.95)
    assert stock_cls(with_control_region(kind, 1), limit.observed)[0] == pytest.approx(0.05, 0.005)
    assert limit.bounds_reached == limit.notes == ()


@pytest.mark.parametrize(("needed", "bounds", "at"), [(11, [0, 10], 10), (0.4, [0.5, 2], 0.5)])
def test_a_users_bound_holds_and_is_named(needed, bounds, at):
    spec = with_control_region("normfactor", needed, bounds)
    limit = upper_limit(spec, cl=0.95)
    assert stock_cls(spec, limit.observed)[0] == pytest.approx(0.05, rel=0.005)
    assert limit.bounds_reached == (Bound("free", at),)
    assert f"'free' at {at}" in limit.notes[0]


def test_a_bound_that_no_fit_reaches_is_not_named():
    assert upper_limit(with_control_region("normfactor", 50, [0, 99]), cl=0.95).notes == ()


def test_a_nuisance_pulled_to_five_sigma_is_named():
    norm = modifier("norm", "normsys", {"hi": 1.02, "lo": 0.98})
    limit = upper_limit(counting([50, 0], [1e4, 1e4], [1.2e4, 1.2e4], norm), cl=0.95)
    assert limit.bounds_reached == (Bound("norm", 5),)
