from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis.models.result import Scores
from hh_analysis.stats.model.binning import choose_binning, meets_rule
from hh_analysis.stats.model.samples import merge, samples_of
from hh_analysis.stats.model.smoothing import smooth_shift
from hh_analysis.stats.settings import BinningRule, StatsSettings
from tests.stats.synthetic import dataset, events

SIGNAL = dataset("hh", events(np.linspace(0.005, 0.995, 100) ** 0.5, 1e-4), kind="signal")


def choose(*backgrounds, **settings):
    return choose_binning(samples_of(Scores((SIGNAL, *backgrounds))), StatsSettings(**settings))


@given(st.integers(0, 10_000), st.integers(150, 3000), st.floats(-3, 0), st.booleans())
def test_every_bin_meets_the_rule_in_a_plain_loop(seed, size, log_xsec, categories):
    rng = np.random.default_rng(seed)
    background = events(
        rng.beta(1, 2, size).round(2),
        rng.lognormal(0, 0.6, size) * rng.choice([1, -1], size, p=[0.95, 0.05]) * 10**log_xsec / 20,
        identity=rng.integers(0, size, size),
    )
    choice = choose(dataset("tt", background), categories=categories)
    assert choice.rule_met
    regions = choice.binning.channels
    columns = background.score, background.weight, background.identity, background.split
    assert [r.name for r in regions] == sorted(r.name for r in regions)
    index = choice.binning.index(merge([dataset("tt", background)]).nominal)
    by_index = iter(np.bincount(index + 1, background.weight)[1:])
    for region in regions:
        assert region.edges[0 if region.above else -1] == choice.binning.working_point
        assert 2 <= len(region.edges) <= 4
        flavours = {"all": (0, 1), "different_flavour": (0,), "same_flavour": (1,)}[region.category]
        for low, high in pairwise(region.edges):
            hard = defaultdict(float)
            for score, weight, identity, same in zip(*columns, strict=True):
                if low <= score < high and same in flavours:
                    hard[identity] += weight
            total = sum(hard.values())
            assert total == pytest.approx(next(by_index))
            assert 3000 * total >= 3
            assert sum(w**2 for w in hard.values()) ** 0.5 <= 0.2 * total * (1 + 1e-9)


def test_ample_background_gives_three_bins_of_equal_signal():
    choice = choose(dataset("tt", events(np.linspace(0, 1, 5000), 1e-4)))
    index = choice.binning.index(merge([SIGNAL]).nominal)
    assert np.bincount(index).tolist() == [12, 12, 12, 21, 21, 22]
    assert not choice.notes


def test_the_working_point_is_lowered_until_the_background_is_known():
    scores = np.linspace(0.01, 0.7, 70)
    choice = choose(dataset("tt", events(scores, 2**-7)))
    assert choice.lowered
    assert choice.binning.working_point == scores[-25]
    assert "lowered" in choice.notes[0]


@pytest.mark.parametrize("light", [990, 1010, 12_000])
def test_the_working_point_is_lowered_past_any_number_of_events(light):
    """Three events are reached only with the last of them."""
    scores = np.linspace(0.5, 0.1, light + 50)
    choice = choose(dataset("tt", events(scores, 3 / 3000 / (light - 0.5))))
    assert choice.binning.working_point == scores[light - 1]


def test_a_coarse_background_that_misses_the_top_by_luck_does_not_pass_for_zero():
    fine = dataset("tth", events(np.linspace(0, 1, 2000), 1e-5))
    coarse = dataset("tt", events(np.linspace(0.1, 0.5, 9), 0.05))
    assert choose(fine).rule_met
    choice = choose(fine, coarse)
    assert not choice.rule_met
    assert (choice.binning.working_point, choice.binning.size) == (0, 1)


def test_a_heavy_copy_counts_against_a_bin_only_if_it_could_enter():
    score, weight = np.append(np.linspace(0.9, 0.8, 100), 0.1), np.append(np.ones(100), 500)
    top = merge([dataset("tt", events(score, weight, identity=np.append(np.arange(100), 0)))])
    valid = meets_rule([top.nominal], np.array([0.5, 0.05]), StatsSettings())
    assert valid.tolist() == [True, False]


@given(st.integers(0, 10_000), st.integers(0, 40), st.sampled_from([0, 0.3, 1]))
def test_the_floor_is_that_of_a_plain_loop(seed, size, negative):
    rng = np.random.default_rng(seed)
    weight = rng.lognormal(0, 1, size) * np.where(rng.random(size) < negative, -1, 1)
    own = events(rng.random(size), weight, identity=rng.integers(0, 8, size))
    rows = sorted(zip(own.score, own.weight, own.identity, strict=True), reverse=True)
    rows = [row for row in rows if row[1] > 0] or rows
    typical, cuts = {identity for *_, identity in rows[:5]}, np.linspace(0, 1, 9)
    expected = [
        sum(abs(w) for n, (s, w, i) in enumerate(rows) if i in typical and (n < 5 or s >= cut))
        for cut in cuts
    ]
    found = merge([dataset("tt", own)]).nominal.next_event_weight(cuts)
    assert found * len(typical) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("heavy_at", "factor", "kept", "bins"),
    [(0.79, 1, 0.2, 3), (0.79, 2, 0.2, 3), (0.801, 1, 0.2, 1), (0.801, 2, 0.3, 3)],
)
def test_one_heavy_event_at_the_working_point_need_not_merge_all_bins(heavy_at, factor, kept, bins):
    score = np.linspace(0, 1, 10_001)[1:]
    signal = dataset("hh", events(score, 1e-4), kind="signal")
    # To be under 20% of a bin it needs 0.184 beside it, which is two thirds of 0.276.
    background = events(np.append(score, heavy_at), np.append(np.full(len(score), 1e-4), 0.046))
    rule = BinningRule(max_signal_factor=factor)
    settings = StatsSettings(signal_efficiency=0.2, binning=rule)
    choice = choose_binning(samples_of(Scores((signal, dataset("tt", background)))), settings)
    (above,) = (channel for channel in choice.binning.channels if channel.above)
    assert 1 - choice.binning.working_point == pytest.approx(kept, abs=1e-3)
    assert (len(above.edges) - 1, choice.lowered) == (bins, kept > 0.2)
    assert any("several bins" in note for note in choice.notes) == (kept > 0.2 and bins > 1)


def test_the_wish_for_several_bins_never_takes_in_all_the_signal():
    signal = dataset("hh", events(np.linspace(0.01, 1, 100), 0.01), kind="signal")
    # Only the lowest scores could fill a second bin.
    score = np.append(np.linspace(0.5, 1, 30), np.full(1000, 0.015))
    samples = samples_of(Scores((signal, dataset("tt", events(score, 0.01)))))
    choice = choose_binning(samples, StatsSettings(binning=BinningRule(max_signal_factor=2)))
    assert not choice.lowered


def test_a_thin_category_is_merged():
    flavour = np.arange(2000) % 200 == 0
    background = events(np.linspace(0, 1, 2000), 1e-4, split=flavour)
    choice = choose(dataset("tt", background), categories=True)
    assert {region.category for region in choice.binning.channels} == {"all"}
    assert "merged" in choice.notes[0]


def test_smoothing_flattens_noise_and_keeps_a_real_shape():
    nominal, shift = np.array([100.0, 50, 10]), np.array([2.0, 0, 2])
    assert smooth_shift(nominal, shift, np.full(3, 4.0)) == pytest.approx([4 / 160] * 3)
    assert smooth_shift(nominal, shift, np.array([1, 1, 0.01])) == pytest.approx(
        [2 / 150, 2 / 150, 0.2]
    )
