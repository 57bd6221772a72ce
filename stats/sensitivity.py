"""The expected headline figures alone, for studies that compare many sets of scores."""

from __future__ import annotations

from ..models.result import Scores
from .model.answers import answers
from .model.binning import choose_binning
from .model.morphing import kappa_signal
from .model.performance import roc, working_point
from .model.samples import samples_for
from .model.templates import binned_and_single
from .result import Sensitivity
from .scans.kappa import KappaModel
from .settings import StatsSettings


def sensitivity(scores: Scores, settings: StatsSettings, *, kappa: bool = True) -> Sensitivity:
    """The numbers that `infer` and `scan` would give. The κλ interval takes most of the time."""
    samples = samples_for(scores, settings)
    choice = choose_binning(samples, settings)
    binned, single = binned_and_single(samples, choice.binning)
    significance, expected_limit = answers(binned, single, settings)
    allowed = None
    if kappa and not isinstance(signal := kappa_signal(scores), str):
        allowed = KappaModel(signal, binned, single, settings).allowed()
    return Sensitivity(
        significance=significance,
        expected_limit=expected_limit,
        allowed_kappa=allowed,
        working_point=working_point(samples, choice, settings.luminosity_fb),
        roc=roc(samples, settings),
        notes=choice.notes,
    )
