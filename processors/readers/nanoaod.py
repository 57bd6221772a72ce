"""Reads CMS NanoAOD."""

from __future__ import annotations

from typing import Any

import awkward as ak
import numpy as np
import uproot

from ..selecting.kernels import is_near
from ..settings import SelectionSettings
from .branches import Branches
from .objects import Collection, Objects

TREE = "Events"
OPTIONAL = ("Jet_hadronFlavour",)
#: Branches that no Delphes tree has.
MARKS = {"nJet", "luminosityBlock", "genWeight"}
#: Each counts the objects of another branch. An RNTuple has no need of them.
COUNTERS = {f"n{name}": f"{name}_pt" for name in ("Jet", "Electron", "Muon", "Photon")}
_NUMBERS = ("run", "luminosityBlock", "event")


def required(settings: SelectionSettings, *, is_data: bool) -> list[str]:
    choice = settings.nanoaod
    leaves = {
        "Jet": ("mass", choice.b_tagger, choice.jet_id),
        "Electron": ("mass", "charge", choice.electron_id),
        "Muon": ("mass", "charge", choice.muon_id, choice.muon_isolation),
        "Photon": (choice.photon_id,),
    }
    return [
        *COUNTERS,
        *(
            f"{n}_{leaf}"
            for n, own in leaves.items()
            for leaf in ("pt", "eta", "phi", *own)
            if leaf
        ),
        *(f"{choice.met}_{leaf}" for leaf in ("pt", "phi")),
        *(_NUMBERS if is_data else ("genWeight",)),
    ]


def record(folder: uproot.ReadOnlyDirectory) -> dict[str, Any]:
    runs = folder.get("Runs", {})
    for name in ("genEventSumw", "genEventSumw_"):  # the second in NanoAODv6
        if name in runs:
            return {"sum_weights": float(ak.sum(runs[name].array()))}
    return {}


def read(branches: Branches, settings: SelectionSettings, *, is_data: bool) -> Objects:
    choice, cuts = settings.nanoaod, settings.cuts

    def identified(name: str, id_leaf: str, minimum: float, **leaves: str) -> Collection:
        leaves = {"pt": "pt", "eta": "eta", "phi": "phi", "id": id_leaf, **leaves}
        columns = {key: branches[f"{name}_{leaf}"] for key, leaf in leaves.items() if leaf}
        found = Collection.of(f"{name}_", **columns)
        return found.where(found["id"] >= minimum) if id_leaf else found

    electrons = identified("Electron", choice.electron_id, choice.electron_id_min, charge="charge")
    isolation = choice.muon_isolation
    muons = identified(
        "Muon", choice.muon_id, choice.muon_id_min, charge="charge", isolation=isolation
    )
    if isolation:
        muons = muons.where(muons["isolation"] < choice.muon_isolation_max)

    def cleaned(objects: Collection) -> Collection:
        near = np.zeros(len(objects["pt"]), dtype=bool)
        for leptons in (electrons, muons):
            accepted = leptons.where(
                (leptons["pt"] > cuts.lepton_pt) & (np.abs(leptons["eta"]) < cuts.lepton_eta)
            )
            near |= is_near(
                *(objects.offsets, objects["eta"], objects["phi"]),
                *(accepted.offsets, accepted["eta"], accepted["phi"]),
                choice.cleaning_dr,
            )
        return objects.where(~near)

    flavour = "hadronFlavour" if "Jet_hadronFlavour" in branches else ""
    jets = identified(
        "Jet", choice.jet_id, choice.jet_id_min, mass="mass", tag=choice.b_tagger, flavour=flavour
    )
    tagged = jets["tag"] > choice.b_tag_min
    jets = jets.with_columns(tagged=tagged, true_b=jets["flavour"] == 5 if flavour else tagged)
    per_event = branches.per_event
    return Objects(
        cleaned(jets),
        electrons,
        muons,
        cleaned(identified("Photon", choice.photon_id, choice.photon_id_min)),
        per_event(f"{choice.met}_pt"),
        per_event(f"{choice.met}_phi"),
        np.ones(len(branches)) if is_data else per_event("genWeight").astype(np.float64),
        numbers=tuple(map(per_event, _NUMBERS)) if is_data else None,
    )
