"""The expected significance and limit in four ways, and their MC errors."""

from __future__ import annotations

from dataclasses import astuple

import numpy as np

from stats.asymptotics import Cls, expected_significance
from stats.counting import counting_limit, counting_significance
from stats.errors import NoLimitError
from stats.result import Answers
from stats.settings import StatsSettings
from stats.templates import BinnedSamples, Templates
from stats.workspace import build_likelihood

#: Gives the errors to about a tenth of themselves.
_REPLICAS = 50
#: With more replicas than this that have no answer, the spread of the rest is too small.
_MAX_UNUSABLE = 2


def answers(
    binned: Templates, single: Templates, settings: StatsSettings
) -> tuple[Answers, Answers]:
    """The significance and the median limit. `single` has one bin, above the working point."""
    full = build_likelihood(binned, settings)
    models = full.without_nuisances(), full, build_likelihood(single, settings)
    significances = [expected_significance(model) for model in models]
    limits = [Cls(model).expected_limit(settings.cl) for model in models]
    signal, background = single.totals(settings.luminosity_fb)
    significances.append(counting_significance(signal, background, settings.beta))
    limits.append(counting_limit(signal, background, settings.beta))
    return Answers(*significances), Answers(*limits)


def mc_errors(
    binned: BinnedSamples, single: BinnedSamples, settings: StatsSettings
) -> tuple[Answers, Answers] | tuple[None, None]:
    """The spread of `answers` in a Poisson bootstrap of the hard events, at fixed binning."""
    rng = np.random.default_rng(settings.seed)
    replicas = []
    for _ in range(_REPLICAS):
        multiplicities = [rng.poisson(1, size).astype(float) for size in binned.hard_events]
        templates = binned.templates(multiplicities), single.templates(multiplicities)
        if any((each.total_background.xsec_fb <= 0).any() for each in templates):
            continue
        try:
            replicas.append([astuple(each) for each in answers(*templates, settings)])
        except NoLimitError:
            continue
    if len(replicas) < _REPLICAS - _MAX_UNUSABLE:
        return None, None
    significance, limit = np.std(replicas, axis=0, ddof=1).tolist()
    return Answers(*significance), Answers(*limit)
