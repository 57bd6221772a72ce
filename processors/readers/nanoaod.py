"""Reads CMS NanoAOD."""

from __future__ import annotations

from typing import Any, ClassVar

import awkward as ak
import numpy as np
import uproot
from coffea.nanoevents import NanoAODSchema

from ..kernels import is_near
from ..settings import SelectionSettings
from .objects import Collection, Objects

TREE = "Events"
OPTIONAL = ("Jet_hadronFlavour",)
#: Branches that no Delphes tree has.
MARKS = {"nJet", "luminosityBlock", "genWeight"}
#: Each counts the objects of another branch. An RNTuple has no need of them.
COUNTERS = {f"n{name}": f"{name}_pt" for name in ("Jet", "Electron", "Muon", "Photon")}
_NUMBERS = ("run", "luminosityBlock", "event")


class _Schema(NanoAODSchema):
    # Only the branches that the analysis needs are loaded, and none of them is an index.
    all_cross_references: ClassVar[dict[str, str]] = {}
    event_ids: ClassVar[list[str]] = []


SCHEMA = _Schema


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


def read(events: ak.Array, settings: SelectionSettings, *, is_data: bool) -> Objects:
    choice, cuts = settings.nanoaod, settings.cuts

    def identified(name: str, id_leaf: str, minimum: float, **extra: ak.Array) -> Collection:
        objects = events[name]
        columns = {leaf: objects[leaf] for leaf in ("pt", "eta", "phi")} | extra
        if not id_leaf:
            return Collection.of(name, **columns)
        found = Collection.of(name, **columns, id=objects[id_leaf])
        return found.where(found["id"] >= minimum)

    electrons = identified(
        "Electron", choice.electron_id, choice.electron_id_min, charge=events.Electron.charge
    )
    isolation = {"isolation": events.Muon[choice.muon_isolation]} if choice.muon_isolation else {}
    muons = identified(
        "Muon", choice.muon_id, choice.muon_id_min, charge=events.Muon.charge, **isolation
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

    tagged = events.Jet[choice.b_tagger] > choice.b_tag_min
    true_b = events.Jet.hadronFlavour == 5 if "hadronFlavour" in events.Jet.fields else tagged
    jets = identified(
        "Jet", choice.jet_id, choice.jet_id_min, mass=events.Jet.mass, tagged=tagged, true_b=true_b
    )
    return Objects(
        cleaned(jets),
        electrons,
        muons,
        cleaned(identified("Photon", choice.photon_id, choice.photon_id_min)),
        ak.to_numpy(events[choice.met].pt),
        ak.to_numpy(events[choice.met].phi),
        np.ones(len(events)) if is_data else ak.to_numpy(events.genWeight).astype(np.float64),
        numbers=tuple(ak.to_numpy(events[name]) for name in _NUMBERS) if is_data else None,
    )
