"""Reads Delphes 3 files, and the slimmed ones that `simulate` writes."""

from __future__ import annotations

from collections.abc import Collection as Names
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents import BaseSchema
from numpy.typing import NDArray

from ..errors import InputError
from ..settings import SelectionSettings
from .objects import Collection, Objects

TREE = "Delphes"
#: DelphesSchema cannot read a slimmed tree, and no cut needs its behaviours.
SCHEMA = BaseSchema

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


def _names(events: ak.Array) -> Names[str]:
    if "Jet.PT" in events.fields:
        return events.fields
    return {f"{name}.{leaf}" for name in events.fields for leaf in events[name].fields}


def read(events: ak.Array, settings: SelectionSettings, *, is_data: bool) -> Objects:
    """Takes events of coffea's BaseSchema, with short branch names, or of its DelphesSchema."""
    present = _names(events)

    def branch(name: str) -> ak.Array:
        return events[name if name in events.fields else tuple(name.split("."))]

    def collection(name: str) -> Collection:
        leaves = [leaf for leaf in (*_LEAVES[name], "Flavor") if f"{name}.{leaf}" in present]
        return Collection.of(name, **{leaf.lower(): branch(f"{name}.{leaf}") for leaf in leaves})

    def per_event(name: str) -> NDArray[Any]:
        values = ak.to_numpy(ak.ravel(branch(name)))
        if len(values) != len(events):
            raise InputError(f"{name} does not hold one value for each event")
        return values

    jets = collection("Jet")
    tagged = (jets["btag"].astype(np.uint32) & np.uint32(1 << settings.cuts.b_tag_bit)) != 0
    # Early Delphes 3 stored no flavour; its tags are then the best guess.
    true_b = jets["flavor"] == 5 if "flavor" in jets.columns else tagged
    weighted = "Event.Weight" in present and not is_data
    return Objects(
        Collection(jets.offsets, {**jets.columns, "tagged": tagged, "true_b": true_b}),
        collection("Electron"),
        collection("Muon"),
        collection("Photon"),
        per_event("MissingET.MET"),
        per_event("MissingET.Phi"),
        per_event("Event.Weight").astype(np.float64) if weighted else np.ones(len(events)),
        per_event(HARD_ID) if HARD_ID in present else None,
        np.column_stack([per_event(name) for name in _KAPPA]) if _KAPPA[0] in present else None,
        IN_SKIM in present and per_event(IN_SKIM) != 0,
    )
