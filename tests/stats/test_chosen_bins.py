"""Bins that the user gives: edges of the score, and regions that are fitted in another variable."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis import AnalysisError, load_config
from hh_analysis.models.result import FitRegion, Scores
from hh_analysis.stats.inference import infer
from hh_analysis.stats.model.binning import choose_binning
from hh_analysis.stats.model.channels import binning_of
from hh_analysis.stats.model.performance import score_distribution, visible_data
from hh_analysis.stats.model.samples import samples_of
from hh_analysis.stats.model.sides import sides_to_drop
from hh_analysis.stats.settings import BinningRule, StatsSettings
from tests.stats.synthetic import dataset, events, paper_like
from tests.stats.test_regions import few_replicas, yields_at  # noqa: F401

HH, TT = (each.variations["nominal"] for each in paper_like(3000, varied=False).datasets[:2])
EDGES = tuple(np.linspace(100, 160, 7))
MASS = FitRegion("mass", False, (), variable="m", edges=EDGES, reads_score=True)
FLAT = np.random.default_rng(1).uniform(95, 165, 3000)
PEAK = np.random.default_rng(2).normal(125, 2, 3000)


def by_hand(*edges, **more):
    return StatsSettings(binning=BinningRule(edges=edges), **more)


def with_mass(low, high=2.0, data=False):
    """The region takes this range of the score."""

    def placed(own, mass):
        inside = (own.score > low) & (own.score < high)
        return replace(
            own, region=inside.astype(np.int16), fit_value=np.where(inside, mass, np.nan)
        )

    made = [dataset("hh", placed(HH, PEAK), kind="signal"), dataset("tt", placed(TT, FLAT))]
    recorded = dataset("run", placed(events(TT.score, 1), FLAT), kind="data")
    return Scores((*made, *[recorded] * data), (MASS,))


PLAIN = Scores((dataset("hh", HH, kind="signal"), dataset("tt", TT)))


@pytest.mark.parametrize(
    ("edges", "working_point"),
    [((0, 0.3, 0.7, 0.8, 1), 0.7), ((0.6, 0.8, 1), 0.6), ((0, 0.9, 1), 0.9), ((0, 1), 0)],
)
def test_edges_by_hand_are_the_bins(edges, working_point):
    inference = infer(PLAIN, by_hand(*edges))
    assert inference.categories[0].edges == edges
    assert inference.working_point.score == working_point
    expected, _ = np.histogram(TT.score, edges, weights=3000 * TT.weight)
    assert yields_at(inference, "tt").tolist() == pytest.approx(expected)
    assert (
        binning_of(inference, PLAIN) == choose_binning(samples_of(PLAIN), by_hand(*edges)).binning
    )


def test_an_empty_bin_is_refused_and_a_weak_one_named():
    with pytest.raises(AnalysisError, match=r"0\.999 to 1 of the score in 'all' has no simulated"):
        infer(PLAIN, by_hand(0, 0.7, 0.999, 1))
    with pytest.raises(AnalysisError, match=r"no simulated (signal|background) above 0\.999"):
        infer(PLAIN, by_hand(0, 0.999, 1))
    assert "20%: 0.88 to 1." in " ".join(infer(PLAIN, by_hand(0, 0.7, 0.88, 1)).notes)


@pytest.mark.parametrize("edges", [[0, 0.5], [0, 0.6, 0.5, 1], [1], [-1, 1], [0, float("nan"), 1]])
def test_faulty_edges_are_refused(edges):
    with pytest.raises(AnalysisError, match="edges"):
        load_config(binning={"edges": edges})


def test_beta_acts_on_the_part_of_each_bin_above_the_working_point():
    inference = infer(with_mass(-1), StatsSettings(beta=0.25))
    is_above, mass = TT.score >= inference.working_point.score, FLAT.clip(101, 159)
    for sign in (1, -1):
        weights = 3000 * TT.weight * (1 + sign * 0.25 * is_above)
        expected, _ = np.histogram(mass, EDGES, weights=weights)
        assert yields_at(inference, "tt", beta_extrapolation=sign) == pytest.approx(expected)


@given(st.floats(0, 0.6), st.floats(0.2, 1), st.sampled_from([None, (0, 0.65, 1)]))
def test_no_event_is_fitted_twice_and_the_peak_shows_nowhere(low, width, edges):
    samples = samples_of(with_mass(low, low + width, data=True))
    settings = StatsSettings(binning=BinningRule(edges=edges))
    try:
        binning = choose_binning(samples, settings).binning
    except AnalysisError:
        assert edges
        return
    inside = (TT.score > low) & (TT.score < low + width)
    index, names = binning.index(samples.data), {c.name: b for c, b in binning.slices()}
    bins = range(binning.size)[names["mass_signal"]]
    assert np.array_equal(np.isin(index, bins), inside)

    # Without the events under the peak, at scores that the signal reaches, nothing shown changes.
    lowest = HH.score[HH.score > low].min()
    fewer = replace(
        samples, data=samples.data[~(inside & (abs(FLAT - 125) < 5) & (TT.score > lowest))]
    )
    shown = [
        (visible_data(own, binning, settings), score_distribution(own, 0.7, settings).data)
        for own in (samples, fewer)
    ]
    assert shown[0] == shown[1]
    assert shown[0][0][bins[-1]] == np.sum(inside & (FLAT >= 150))


def test_a_shift_that_widens_a_peak_on_both_sides_does_not_cancel():
    def widened(factor):
        return replace(HH, fit_value=125 + factor * (PEAK - 125))

    assert sides_to_drop([[(widened(1), widened(1.5), widened(1.4))]]) == ["down"]
    assert sides_to_drop([[(widened(1), widened(1.1), widened(0.9))]]) == [None]
