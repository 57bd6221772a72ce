"""What the background at high scores is made of, whatever the binning rule makes of it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hh_analysis.models.result import ScoredEvents, Scores
from hh_analysis.stats.model.binning import cut_keeping
from hh_analysis.stats.model.samples import merge, samples_of
from hh_analysis.stats.result import Category


def background_at(
    signal_events: float, scores: Scores, luminosity_fb: float
) -> tuple[float, float]:
    """Return the background above the score that keeps this much signal, and its MC error."""
    samples = samples_of(scores)
    cut = cut_keeping(samples.signal.nominal, signal_events / luminosity_fb)
    xsec_fb, variance = np.sum([e[e.score >= cut].total() for e in samples.background_events()], 0)
    return xsec_fb * luminosity_fb, np.sqrt(variance) * luminosity_fb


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


def with_low_copies_apart(scores: Scores, cut: float) -> Scores:
    """Copies below the cut pass for another hard event, so the rule's floor leaves them out."""

    def apart(events: ScoredEvents) -> ScoredEvents:
        is_low = (events.score < cut).astype(np.uint64)
        return replace(events, identity=events.identity ^ (is_low << np.uint64(63)))

    datasets = (
        replace(d, variations={name: apart(events) for name, events in d.variations.items()})
        for d in scores.datasets
    )
    return replace(scores, datasets=tuple(datasets))
