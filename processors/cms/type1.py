"""Which jets the MET of NanoAOD follows when their energies are varied.

That MET is "Type 1": it holds the calibration of every jet above 15 GeV, whatever the jet's ID.
Muons are first taken out of each jet, and jets that are mostly electromagnetic are left out.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..readers.branches import Branches
from ..readers.cleaning import accepted_leptons, near_any
from ..readers.objects import Acceptance, Collection, Contents, flattened
from ..settings import CLEANING_DR

MIN_PT, MAX_ETA, MAX_EM_FRACTION = 15.0, 5.2, 0.9
#: A slimmed file may lack them.
BRANCHES = ("Jet_muonSubtrFactor", "Jet_chEmEF", "Jet_neEmEF")


def met_shares(branches: Branches, jets: Collection) -> NDArray[np.floating]:
    """Return the part of each jet's momentum that the MET follows, for all jets of the file."""
    muons, charged, neutral = (flattened(branches[n]) if n in branches else 0 for n in BRANCHES)
    counts = (jets["pt"] * (1 - muons) > MIN_PT) & (np.abs(jets["eta"]) < MAX_ETA)
    counts &= (charged + neutral < MAX_EM_FRACTION) & np.isfinite(jets["pt"] + jets["phi"])
    return np.where(counts, np.float32(1) - muons, np.float32(0))


def with_rejected_jets(
    objects: Contents, every: Collection, branches: Branches, acceptance: Acceptance
) -> Contents:
    """Add the jets that the MET follows although the ID or the cleaning has dropped them."""
    is_rejected = every["met_share"] > 0
    is_rejected[every.offsets[objects.jets.owner] + objects.jets["index"]] = False
    rejected = every.where(is_rejected & np.isfinite(every["mass"]))
    # Without those branches, only its place tells that a jet is no more than a lepton.
    if not all(name in branches for name in BRANCHES):
        leptons = accepted_leptons(objects, acceptance)
        rejected = rejected.where(~near_any(rejected, leptons, CLEANING_DR))
    return replace(objects, rejected_jets=rejected)
