"""What the background at high scores is made of, whatever the binning rule makes of it."""

from __future__ import annotations

import numpy as np

from benchmarks.yields import Yield
from hh_analysis.models.result import Scores
from hh_analysis.stats.model.binning import cut_keeping
from hh_analysis.stats.model.samples import merge, samples_of
from hh_analysis.stats.result import Category


def background_at(signal_events: float, scores: Scores, luminosity_fb: float) -> Yield:
    """Return the simulated background events above the score that keeps this much signal."""
    cut = cut_keeping(samples_of(scores).signal.nominal, signal_events / luminosity_fb)
    backgrounds = (dataset for dataset in scores.datasets if dataset.kind == "background")
    return Yield.scored(backgrounds, cut).times(luminosity_fb)


def highest_bin(scores: Scores, category: Category) -> dict[str, np.ndarray]:
    """Return, for each background dataset, the weights of its hard events in that bin."""
    flavours = {"different_flavour": [0], "same_flavour": [1]}.get(category.name, [0, 1])
    weights = {}
    for dataset in (d for d in scores.datasets if d.kind == "background"):
        events = merge([dataset]).nominal
        inside = (events.score >= category.edges[-2]) & np.isin(events.category, flavours)
        sums = np.bincount(events.hard, events.weight * inside)
        weights[dataset.name] = sums[sums != 0]
    return weights
