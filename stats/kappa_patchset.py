"""Our model as pyhf publishes a search: a workspace without signal, and a patch for each κλ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..models.result import Scores
from .engine.documents import Spec
from .engine.loading import Background
from .errors import NoLimitError
from .limits import exclusion_of
from .model.channels import binning_of
from .model.morphing import KappaTemplates, kappa_signal
from .model.samples import samples_of
from .model.templates import binned_and_single
from .model.workspace import POI, build_workspace
from .result import Inference
from .settings import StatsSettings

#: pyhf's schema demands a HEPData record, which nobody has before submitting.
_NO_RECORD = "ins0000000"
#: pyhf's default bound.
_LEAST_MAX_MU = 10.0


@dataclass(frozen=True)
class KappaPatchset:
    background: Spec
    patchset: Spec
    #: A sentence, if the only patch is that of κλ = 1.
    why_no_kappa: str | None


def _without_signal(workspace: Spec) -> Spec:
    """The signal is the first sample of each channel."""
    (measurement,) = workspace["measurements"]
    others = [each for each in measurement["config"]["parameters"] if each["name"] != POI]
    return workspace | {
        "channels": [each | {"samples": each["samples"][1:]} for each in workspace["channels"]],
        "measurements": [measurement | {"config": {"poi": POI, "parameters": others}}],
    }


def _patch(kappa_lambda: float, workspace: Spec, background: Background, cl: float) -> Spec:
    operations = [
        {"op": "add", "path": f"/channels/{number}/samples/0", "value": channel["samples"][0]}
        for number, channel in enumerate(workspace["channels"])
    ]
    # Stock pyhf tests no μ beyond its bound.
    try:
        limit = exclusion_of(background.patched(operations), cl=cl).limit
        max_mu = max(_LEAST_MAX_MU, 2 * limit.highest)
    except NoLimitError:
        max_mu = _LEAST_MAX_MU
    poi = {"name": POI, "bounds": [[0.0, max_mu]], "inits": [1.0]}
    operations.append({"op": "add", "path": "/measurements/0/config/parameters/-", "value": poi})
    digits = np.format_float_positional(kappa_lambda, trim="-")
    name = f"kappa_lambda_{digits.replace('-', 'm').replace('.', 'p')}"
    return {"metadata": {"name": name, "values": [kappa_lambda]}, "patch": operations}


def kappa_patchset(scores: Scores, inference: Inference, settings: StatsSettings) -> KappaPatchset:
    """`inference` is that of the same scores and settings; it fixes the binning and the data."""
    from pyhf.utils import digest

    signal, workspaces = kappa_signal(scores), {1.0: inference.workspace}
    if not isinstance(signal, str):
        standard, _ = binned_and_single(samples_of(scores), binning_of(inference, scores.regions))
        templates, counts = KappaTemplates(signal, standard), np.zeros(standard.binning.size)
        workspaces = {
            kappa: build_workspace(templates.at(kappa), settings, counts, name="", max_mu=1)
            for kappa in settings.scans.kappa_lambda
        }
    background = Background(_without_signal(inference.workspace))
    metadata = {
        "description": f"The signal {inference.signal_process} at each value of the Higgs "
        "self-coupling. mu = 1 is the cross section that is predicted there.",
        "labels": ["kappa_lambda"],
        "digests": {"sha256": digest(background.spec, "sha256")},
        "references": {"hepdata": _NO_RECORD},
    }
    patches = [_patch(kappa, each, background, settings.cl) for kappa, each in workspaces.items()]
    patchset = {"metadata": metadata, "patches": patches, "version": "1.0.0"}
    return KappaPatchset(background.spec, patchset, signal if isinstance(signal, str) else None)
