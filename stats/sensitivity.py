"""The expected headline figures alone, for studies that compare many sets of scores."""

from __future__ import annotations

from ..models.result import Scores
from .model.answers import answers
from .model.binning import choose_binning
from .model.morphing import signal_terms
from .model.performance import roc, working_point
from .model.samples import samples_for
from .model.templates import binned_and_single
from .model.workspace import build_workspace
from .result import Sensitivity
from .scans.coupling_fits import CouplingFits
from .scans.coupling_model import CouplingModel, Search
from .scans.couplings import CouplingScans
from .settings import StatsSettings


def sensitivity(scores: Scores, settings: StatsSettings, *, kappa: bool = True) -> Sensitivity:
    """Return the numbers of `infer` and `scan`. The κλ intervals take most of the time."""
    samples = samples_for(scores, settings)
    choice = choose_binning(samples, settings)
    binned, single = binned_and_single(samples, choice.binning)
    significance, expected_limit = answers(binned, single, settings)
    allowed = curve = None
    luminosity_fb = settings.luminosity_fb
    if kappa and not isinstance(terms := signal_terms(scores, choice.binning, luminosity_fb), str):
        workspace = build_workspace(binned, settings, binned.signal.xsec_fb, name="", max_mu=1)
        search = Search(terms, single.totals(luminosity_fb)[1], settings.beta)
        model = CouplingModel(workspace, [search])
        allowed = CouplingScans(model, settings.scans, settings.cl).allowed("kappa_lambda")
        curve = CouplingFits(model, None, settings.scans).curve("kappa_lambda")
    return Sensitivity(
        significance=significance,
        expected_limit=expected_limit,
        allowed_kappa=allowed,
        working_point=working_point(samples, choice, settings.luminosity_fb),
        roc=roc(samples, settings),
        notes=choice.notes,
        kappa_likelihood=curve,
    )
