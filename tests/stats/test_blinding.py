"""No data are shown where any signal has its best events."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis.models.result import Scores
from hh_analysis.stats.model.binning import blinded_from, choose_binning
from hh_analysis.stats.model.performance import opened_edges, score_distribution, visible_data
from hh_analysis.stats.model.samples import samples_of
from hh_analysis.stats.settings import StatsSettings
from tests.stats.synthetic import dataset, events

EVEN = (np.arange(2000) + 0.5) / 2000
OTHERS = dataset("tt", events(EVEN, 1e-3)), dataset("data", events(EVEN, 1), kind="data")


def signal(name, lowest, **more):
    """Its scores are spread evenly from `lowest` to 1."""
    made = dataset(name, events(lowest + (1 - lowest) * EVEN, 1e-5), kind="signal")
    return replace(made, **more)


def shown_up_to(signals, **settings):
    """The highest score at which the fine histogram or a bin of the fit shows data."""
    samples, settings = samples_of(Scores((*signals, *OTHERS))), StatsSettings(**settings)
    binning = choose_binning(samples, settings).binning
    fine = score_distribution(samples, binning.working_point, settings)
    narrowing, _ = opened_edges(samples.signal.nominal, binning.working_point)
    opened = score_distribution(samples, binning.working_point, settings, narrowing)
    assert binning.working_point in narrowing
    assert sum(opened.signal.values) == pytest.approx(sum(fine.signal.values))
    hidden = [low for low, count in zip(narrowing, opened.data, strict=False) if count is None]
    assert min(hidden) <= blinded_from(samples, binning.working_point, settings)
    edges = [*fine.edges[1:], *(edge for channel in binning.channels for edge in channel.edges[1:])]
    counts = [*fine.data, *visible_data(samples, binning, settings)]
    return max(edge for edge, count in zip(edges, counts, strict=True) if count is not None)


@given(st.lists(st.floats(0, 0.9), min_size=1, max_size=3), st.floats(0.2, 0.9))
def test_the_best_64_percent_and_the_working_point_of_every_hypothesis_are_hidden(lowest, kept):
    signals = [signal(f"x{n}", low, hypothesis=f"x{n}") for n, low in enumerate(lowest)]
    hidden_from = 1 - max(0.64, kept) * (1 - min(lowest))
    assert hidden_from - 0.026 < shown_up_to(signals, signal_efficiency=kept) < hidden_from + 1e-3


def test_a_signal_made_at_another_coupling_is_hidden_too():
    signals = signal("hh", 0.8), signal("soft", 0, kappa_lambda=5.0)
    assert shown_up_to(signals) == pytest.approx(0.35)


def test_a_hypothesis_without_selected_events_hides_nothing_more():
    empty = replace(dataset("x", events([], 1), kind="signal"), hypothesis="x")
    assert shown_up_to([signal("hh", 0.8), empty]) == shown_up_to([signal("hh", 0.8)]) > 0.8
