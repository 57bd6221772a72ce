"""The expected significance and limit in four ways."""

from __future__ import annotations

from ..engine.asymptotics import Cls, expected_significance
from ..result import Answers
from ..settings import StatsSettings
from .continuum import statistics_only
from .counting import counting_limit, counting_significance
from .templates import Templates
from .workspace import build_likelihood

#: A smaller significance may be rounding.
_SEEN = 1e-3


def answers(
    binned: Templates, single: Templates, settings: StatsSettings
) -> tuple[Answers, Answers]:
    """Return the significance and the median limit. `single` has one bin, that of the count."""
    full = build_likelihood(binned, settings)
    models = statistics_only(full), full, build_likelihood(single, settings)
    significances = [expected_significance(model) for model in models]
    limits = [
        # A signal of μ = 1 stands out by about one over the error of μ.
        Cls(model).expected_limit(settings.cl, error=1 / sigmas if sigmas > _SEEN else None)
        for model, sigmas in zip(models, significances, strict=True)
    ]
    signal, background = single.totals(settings.luminosity_fb)
    significances.append(counting_significance(signal, background, settings.beta))
    limits.append(counting_limit(signal, background, settings.beta))
    return Answers(*significances), Answers(*limits)
