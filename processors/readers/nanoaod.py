"""Reads CMS NanoAOD."""

from __future__ import annotations

from collections.abc import Collection as Names
from typing import Any

import awkward as ak
import numpy as np
import uproot

from ..cms import corrections, jet_id
from ..cms.campaigns import built_in
from ..errors import InputError
from ..settings import NanoAODObjects, SelectionSettings
from .branches import Branches
from .cleaning import cleaned
from .objects import Collection, Objects

TREE = "Events"
#: Branches that no Delphes tree has.
MARKS = {"nJet", "luminosityBlock", "genWeight"}
#: Each counts the objects of another branch. An RNTuple has no need of them.
COUNTERS = {f"n{name}": f"{name}_pt" for name in ("Jet", "Electron", "Muon", "Photon")}
_NUMBERS = ("run", "luminosityBlock", "event")
_DIRECTION = ("pt", "eta", "phi")
#: Any of them tells a file from after v9, even a slimmed one.
_AFTER_V9 = (
    "Jet_btagPNetB", "Jet_btagRobustParTAK4B", "Jet_btagUParTAK4B", "PFMET_pt",
    "Rho_fixedGridRhoFastjetAll", "Electron_mvaIso", "Electron_mvaIso_WP80", "Electron_mvaIso_WP90",
)  # fmt: skip
#: Any of them, without Jet_jetId, tells v15.
_OF_V15 = ("PFMET_pt", "Jet_btagUParTAK4B", "Jet_chMultiplicity")


def table(settings: SelectionSettings) -> str:
    """Where a config holds this dataset's settings."""
    return f"campaigns.{settings.campaign.name}" if settings.campaign else "nanoaod"


def taggers(names: Names[str]) -> str:
    found = [name.removeprefix("Jet_") for name in names if name.startswith("Jet_btag")]
    return f"the file has {', '.join(sorted(found)) or 'no tagger'}"


def chosen(names: Names[str], settings: SelectionSettings, *, is_data: bool) -> NanoAODObjects:
    """The objects for a file with these branches, unless the settings do not suit it."""
    if (campaign := settings.campaign) is None:
        for mark in (mark for mark in _AFTER_V9 if mark in names):
            raise InputError(
                f"it is from after NanoAODv9, since it has {mark}, and the default settings would "
                f'be wrong. Give its dataset a "campaign" in the metadata: {", ".join(built_in())}'
            )
        return settings.nanoaod
    for key, flags in (("triggers", campaign.rules.triggers), ("filters", campaign.rules.filters)):
        if is_data and flags and not any(flag in names for flag in flags):
            raise InputError(
                f"it is data, and has none of the {key} of its campaign: {', '.join(flags)}. Name "
                f"others in {table(settings)}.{key}, or none if they have been applied already"
            )
    is_v15 = "Jet_jetId" not in names and any(mark in names for mark in _OF_V15)
    if (objects := campaign.objects_v15 if is_v15 else campaign.objects) is None:
        raise InputError(
            f"no working point is known for its tagger in {'' if is_v15 else 'files before '}"
            f"NanoAODv15; set {table(settings)}.b_tag_min"
        )
    return objects


def _id_leaves(
    names: Names[str], settings: SelectionSettings, choice: NanoAODObjects
) -> tuple[str, ...]:
    if settings.campaign is None or choice.jet_id != "jetId":
        return ()
    return jet_id.leaves_for(settings.campaign.rules.jet_id_rule, names, choice.jet_id_min)


def photons(names: Names[str], settings: SelectionSettings) -> str:
    """The name of their collection; empty if there is none."""
    return "Photon" if any(f"Photon_{leaf}" in names for leaf in _DIRECTION) else ""


def required(names: Names[str], settings: SelectionSettings, *, is_data: bool) -> dict[str, str]:
    """Each branch, with what to do without it, if anything can be done."""
    choice, place = chosen(names, settings, is_data=is_data), table(settings)
    leaves = {"Jet": ["mass"], "Electron": ["charge"], "Muon": ["charge"]}
    ids = [
        *(
            ("Jet", "jet_id", leaf)
            for leaf in _id_leaves(names, settings, choice) or [choice.jet_id]
        ),
        ("Electron", "electron_id", choice.electron_id),
        ("Muon", "muon_id", choice.muon_id),
        ("Muon", "muon_isolation", choice.muon_isolation),
    ]
    if photons(names, settings):
        leaves["Photon"] = []
        ids.append(("Photon", "photon_id", choice.photon_id))
    corrected = corrections.branches_read(settings.campaign) if settings.campaign else ()
    return {
        **{branch: f"an input of {place}.corrections.{name}" for branch, name in corrected},
        **{f"n{name}": "" for name in leaves},
        **{f"{name}_{leaf}": "" for name, own in leaves.items() for leaf in (*_DIRECTION, *own)},
        **{
            f"{name}_{leaf}": f'set {place}.{key} to another, or to "" for none'
            for name, key, leaf in ids
            if leaf
        },
        f"Jet_{choice.b_tagger}": f"set {place}.b_tagger and b_tag_min; {taggers(names)}",
        **{f"{choice.met}_{leaf}": f"set {place}.met" for leaf in ("pt", "phi")},
        **(
            dict.fromkeys(_NUMBERS, "")
            if is_data
            else {"genWeight": 'for recorded data, set "data": true in the metadata'}
        ),
    }


def optional(names: Names[str], settings: SelectionSettings) -> list[str]:
    flags = settings.campaign.flags.values() if settings.campaign else ()
    return ["Jet_hadronFlavour", *(name for row in flags for name in row)]


def record(folder: uproot.ReadOnlyDirectory) -> dict[str, Any]:
    runs = folder.get("Runs", {})
    for name in ("genEventSumw", "genEventSumw_"):  # the second in NanoAODv6
        if name in runs:
            return {"sum_weights": float(ak.sum(runs[name].array()))}
    return {}


def read(branches: Branches, settings: SelectionSettings, *, is_data: bool) -> Objects:
    names = branches.in_file
    choice = chosen(names, settings, is_data=is_data)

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

    flavour = "hadronFlavour" if "Jet_hadronFlavour" in branches else ""
    leaves = {"mass": "mass", "tag": choice.b_tagger, "flavour": flavour}
    if settings.campaign and (basis := _id_leaves(names, settings, choice)):
        parts = Collection.of("Jet_", **{n: branches[f"Jet_{n}"] for n in ("eta", *basis)})
        worked_out = jet_id.jet_id(settings.campaign.rules.jet_id_rule, parts.columns)
        jets = identified("Jet", "", 0, **leaves).where(worked_out >= choice.jet_id_min)
    else:
        jets = identified("Jet", choice.jet_id, choice.jet_id_min, **leaves)
    tagged = jets["tag"] > choice.b_tag_min
    per_event = branches.per_event
    objects = Objects(
        jets.with_columns(tagged=tagged, true_b=jets["flavour"] == 5 if flavour else tagged),
        electrons,
        muons,
        identified("Photon", choice.photon_id, choice.photon_id_min)
        if photons(names, settings)
        else Collection.none(len(branches)),
        per_event(f"{choice.met}_pt"),
        per_event(f"{choice.met}_phi"),
        np.ones(len(branches)) if is_data else per_event("genWeight").astype(np.float64),
        numbers=tuple(map(per_event, _NUMBERS)) if is_data else None,
    )
    return cleaned(objects, settings.cuts, choice.cleaning_dr)
