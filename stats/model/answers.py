"""The expected significance and limit in four ways."""

from __future__ import annotations

from ..engine.asymptotics import Cls, expected_significance
from ..result import Answers
from ..settings import StatsSettings
from .counting import counting_limit, counting_significance
from .templates import Templates
from .workspace import build_likelihood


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
