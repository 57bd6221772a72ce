"""A lepton is also clustered into a jet, and an electron may pass for a photon."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..selecting.kernels import is_near
from ..settings import Cuts
from .objects import Collection, Objects


def near_any(objects: Collection, others: Sequence[Collection], radius: float) -> NDArray[np.bool_]:
    near = np.zeros(len(objects["pt"]), dtype=bool)
    for each in others:
        near |= is_near(
            *(objects.offsets, objects["eta"], objects["phi"]),
            *(each.offsets, each["eta"], each["phi"]),
            radius,
        )
    return near


def accepted_leptons(objects: Objects, cuts: Cuts) -> list[Collection]:
    """Return the electrons and the muons within the acceptance."""
    return [
        each.where((each["pt"] > cuts.lepton_pt) & (np.abs(each["eta"]) < cuts.lepton_eta))
        for each in (objects.electrons, objects.muons)
    ]


def cleaned(objects: Objects, cuts: Cuts, radius: float) -> Objects:
    """Without the jets and photons within `radius` of an accepted lepton."""
    if not radius:
        return objects
    leptons = accepted_leptons(objects, cuts)
    jets, photons = (
        each.where(~near_any(each, leptons, radius)) for each in (objects.jets, objects.photons)
    )
    return replace(objects, jets=jets, photons=photons)
