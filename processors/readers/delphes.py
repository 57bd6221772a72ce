"""Reads Delphes 3 files, and the slimmed ones that `simulate` writes."""

from __future__ import annotations

import numpy as np

from ..settings import SelectionSettings
from .branches import Branches
from .objects import Collection, Objects

TREE = "Delphes"

_LEAVES = {
    "Jet": ("PT", "Eta", "Phi", "Mass", "BTag"),
    "Electron": ("PT", "Eta", "Phi", "Charge"),
    "Muon": ("PT", "Eta", "Phi", "Charge"),
    "Photon": ("PT", "Eta", "Phi"),
    "MissingET": ("MET", "Phi"),
}
_KAPPA = ("Event.Kappa0", "Event.Kappa1", "Event.Kappa2")
HARD_ID = "Event.HardId"
IN_SKIM = "Event.InSkim"
OPTIONAL = ("Jet.Flavor", "Event.Weight", HARD_ID, IN_SKIM, *_KAPPA)


def required(settings: SelectionSettings, *, is_data: bool) -> list[str]:
    return [f"{name}.{leaf}" for name, leaves in _LEAVES.items() for leaf in leaves]


def read(branches: Branches, settings: SelectionSettings, *, is_data: bool) -> Objects:
    per_event = branches.per_event

    def collection(name: str) -> Collection:
        leaves = [*_LEAVES[name], *["Flavor"] * (f"{name}.Flavor" in branches)]
        return Collection.of(f"{name}.", **{n.lower(): branches[f"{name}.{n}"] for n in leaves})

    jets = collection("Jet")
    tagged = (jets["btag"].astype(np.uint32) & np.uint32(1 << settings.cuts.b_tag_bit)) != 0
    # Early Delphes 3 stored no flavour; its tags are then the best guess.
    true_b = jets["flavor"] == 5 if "flavor" in jets.columns else tagged
    weighted = "Event.Weight" in branches and not is_data
    return Objects(
        jets.with_columns(tagged=tagged, true_b=true_b),
        collection("Electron"),
        collection("Muon"),
        collection("Photon"),
        per_event("MissingET.MET"),
        per_event("MissingET.Phi"),
        per_event("Event.Weight").astype(np.float64) if weighted else np.ones(len(branches)),
        per_event(HARD_ID) if HARD_ID in branches else None,
        np.column_stack([per_event(name) for name in _KAPPA]) if _KAPPA[0] in branches else None,
        IN_SKIM in branches and per_event(IN_SKIM) != 0,
    )
