"""Bins with no background, or almost none."""

import numpy as np
import pyhf
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.limits import upper_limit
from tests.stats.workspaces import asymptotic_limit, counting, modifier, stock_cls, workspace

NORM = modifier("norm", "normsys", {"hi": 1.1, "lo": 0.9})


def limits(spec):
    limit = asymptotic_limit(spec)
    return [limit.observed, *limit.expected]


def with_small_bin(events, kind, signal, observed):
    background = np.array([12, events])
    data = {
        "normsys": {"hi": 1.2, "lo": 0.7},
        "histosys": {"hi_data": [13, events], "lo_data": [11.5, events]},
        "staterror": [1, events],
        "shapesys": [1, events],
    }
    extra = modifier("extra", kind, data[kind])
    spec = counting([3, signal], background.tolist(), [11, observed], NORM, extra)
    spec["channels"][0]["samples"][0]["modifiers"].append(
        modifier("theory", "normsys", {"hi": 1.3, "lo": 0.7})
    )
    return spec


@pytest.mark.parametrize("kind", ["normsys", "histosys", "staterror", "shapesys"])
@pytest.mark.parametrize(("signal", "observed"), [(1.5, 3), (1.5, 0), (0, 0)])
def test_limits_are_continuous_down_to_no_background(kind, signal, observed):
    none, *few = (limits(with_small_bin(b, kind, signal, observed)) for b in (0, 1e-12, 1e-6))
    for each in few:
        assert each == pytest.approx(none, rel=1e-3)


def test_data_in_a_bin_without_background_agree_with_stock_pyhf_on_a_small_one():
    observed, *expected = limits(with_small_bin(0, "normsys", 1.5, 3))
    small = with_small_bin(1e-6, "normsys", 1.5, 3)
    assert stock_cls(small, observed)[0] == pytest.approx(0.05, rel=0.005)
    assert stock_cls(small, expected[2])[1][2] == pytest.approx(0.05, rel=0.005)


@settings(max_examples=6, phases=[Phase.generate])
@given(st.floats(-10, -5), st.floats(-30, 30), st.booleans())
def test_a_tiny_bin_does_not_hold_a_nuisance_back(log_events, shift, asimov):
    """Its variation is so large that it turns negative long before the other bins are fitted."""
    tiny = 10**log_events

    def spec(bins):
        shape = {"hi_data": [110, 45, tiny * (1 + shift)], "lo_data": [90, 35, tiny * (1 - shift)]}
        shape = {side: values[:bins] for side, values in shape.items()}
        columns = [4, 9, tiny], [100, 40, tiny], [88, 36, tiny * asimov]
        return counting(*(each[:bins] for each in columns), modifier("shape", "histosys", shape))

    assert limits(spec(3)) == pytest.approx(limits(spec(2)), rel=1e-3)


def with_varied_empty_bin(events, down, observed):
    """Only the up variation has a simulated event in the last bin; the data prefer down."""
    shape = {"hi_data": [55, 21, events + 0.3], "lo_data": [45, 19, events + down]}
    columns = [3, 6, 0], [50, 20, events], [44, 17, observed]
    return counting(*columns, modifier("shape", "histosys", shape))


@pytest.mark.parametrize("down", [0, -0.3])
def test_a_large_variation_of_an_empty_bin_is_continuous_too(down):
    none = limits(with_varied_empty_bin(0, down, 0))
    for events, observed in (1e-6, 0), (1e-6, 1e-6), (2e-5, 2e-5):
        assert limits(with_varied_empty_bin(events, down, observed)) == pytest.approx(none, 2e-3)


def test_a_negative_count_in_an_empty_bin_acts_as_zero_and_is_named():
    spec = with_varied_empty_bin(0, -0.3, 0)
    limit = upper_limit(spec, cl=0.95)
    clipped = pyhf.Model({"channels": spec["channels"]}, poi_name="mu", clip_bin_data=0)
    cls = pyhf.infer.hypotest(limit.observed, [44, 17, 0, 0], clipped)
    assert cls == pytest.approx(0.05, rel=0.005)
    assert "below zero in bin 2 of channel 'sr'" in limit.notes[0]


def test_a_negative_background_is_named():
    with pytest.raises(StatsError, match="background is negative in bin 1 of channel 'sr'"):
        limits(counting([5, 1], [50, -0.2], [50, 0]))


def test_a_channel_without_any_background_sample_is_like_one_with_an_empty_sample():
    spec = counting([3], [12], [11], NORM)
    signal, background = spec["channels"][0]["samples"]
    channels = {"sr": [signal, background], "clean": [signal]}
    observations = {"sr": [11], "clean": [2]}
    with_sample = channels | {"clean": [signal, {"name": "b", "data": [1e-7], "modifiers": []}]}
    assert limits(workspace(channels, observations)) == pytest.approx(
        limits(workspace(with_sample, observations)), rel=1e-4
    )


def test_data_that_only_a_sample_fixed_at_zero_could_explain_are_named():
    off = [{"name": "off", "fixed": True, "inits": [0]}]
    spec = counting([5, 0], [50, 3], [50, 4], modifier("off", "normfactor"), parameters=off)
    with pytest.raises(StatsError, match="bin 1 of channel 'sr' has observed events"):
        limits(spec)


def test_a_failed_fit_names_the_bin_that_it_explains_worst(monkeypatch):
    monkeypatch.setattr("hh_analysis.stats.engine.fit.MAX_ITERATIONS", 1)
    with pytest.raises(StatsError, match=r"not converge.*bin 1 of channel 'sr'.* has 9$"):
        limits(counting([5, 1, 2], [50, 0.01, 8], [50, 9, 7], NORM))
