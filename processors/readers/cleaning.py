"""A lepton is also clustered into a jet, and an electron may pass for a photon."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..selecting.kernels import is_near
from .objects import Acceptance, Collection, Contents

#: The pT and |η| of the leptons that are no jets, in a list that has no leptons of its own.
_USUAL_LEPTONS = (10.0, 2.5)


def near_any(objects: Collection, others: Sequence[Collection], radius: float) -> NDArray[np.bool_]:
    near = np.zeros(len(objects["pt"]), dtype=bool)
    for each in others:
        near |= is_near(
            *(objects.offsets, objects["eta"], objects["phi"]),
            *(each.offsets, each["eta"], each["phi"]),
            radius,
        )
    return near


def accepted_leptons(objects: Contents, acceptance: Acceptance) -> list[Collection]:
    """Return the electrons and the muons within the acceptance."""
    min_pt, max_eta = acceptance.get("leptons", _USUAL_LEPTONS)
    return [
        each.where((each["pt"] > min_pt) & (np.abs(each["eta"]) < max_eta))
        for each in (objects.electrons, objects.muons)
    ]


def cleaned(objects: Contents, acceptance: Acceptance, radius: float) -> Contents:
    """Drop the jets, the photons and the taus within `radius` of an accepted lepton."""
    if not radius:
        return objects
    leptons = accepted_leptons(objects, acceptance)

    def apart(each: Collection) -> Collection:
        return each.where(~near_any(each, leptons, radius))

    others = {n: apart(each) if n == "taus" else each for n, each in objects.others.items()}
    return replace(objects, jets=apart(objects.jets), photons=apart(objects.photons), others=others)
