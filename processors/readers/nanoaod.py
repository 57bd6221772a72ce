"""Reads CMS NanoAOD."""

from __future__ import annotations

from collections.abc import Collection as Names
from dataclasses import replace

import numpy as np

from ..cms import corrections, jet_id, type1
from ..cms.campaigns import built_in
from ..cms.objects import POINT, NanoAODObjects
from ..definition.final_state import FinalState
from ..errors import InputError
from ..settings import SelectionSettings
from .branches import Branches
from .cleaning import cleaned
from .not_numbers import with_numbers_only
from .objects import Collection, Contents, flattened
from .others import read_others
from .tracks import without_leptons

TREE = "Events"
#: Branches that no Delphes tree has.
MARKS = {"nJet", "luminosityBlock", "genWeight"}
#: Each counts the objects of another branch. An RNTuple has no need of them.
COUNTERS = {f"n{name}": f"{name}_pt" for name in ("Jet", "Electron", "Muon", "Photon")}
_NUMBERS = ("run", "luminosityBlock", "event")
_DIRECTION = ("pt", "eta", "phi")
#: Where the further collections of a list are, and what is read of them.
_OTHERS = {"taus": ["Tau"], "tracks": ["IsoTrack"]}
_OTHER_LEAVES = {leaf: [leaf] for leaf in (*_DIRECTION, "mass", "charge")}
#: Any of them tells a file from after v9, even a slimmed one.
_AFTER_V9 = (
    "Jet_btagPNetB", "Jet_btagRobustParTAK4B", "Jet_btagUParTAK4B", "PFMET_pt",
    "Rho_fixedGridRhoFastjetAll", "Electron_mvaIso", "Electron_mvaIso_WP80", "Electron_mvaIso_WP90",
)  # fmt: skip
#: Any of them, without Jet_jetId, tells v15.
_OF_V15 = ("PFMET_pt", "Jet_btagUParTAK4B", "Jet_chMultiplicity")
#: Either gives the η of an electron's cluster in the calorimeter; the first adds to its own η.
_CLUSTER = ("Electron_deltaEtaSC", "Electron_superclusterEta")


def table(settings: SelectionSettings) -> str:
    """Where a config holds this dataset's settings."""
    return f"campaigns.{settings.campaign.name}" if settings.campaign else "nanoaod"


def taggers(names: Names[str]) -> str:
    found = [name.removeprefix("Jet_") for name in names if name.startswith("Jet_btag")]
    return f"the file has {', '.join(sorted(found)) or 'no tagger'}"


def chosen(names: Names[str], settings: SelectionSettings, *, is_data: bool) -> NanoAODObjects:
    """Return the objects for a file with these branches, unless the settings do not suit it."""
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


def cluster_branch(names: Names[str]) -> str | None:
    """Return the branch that places electrons in the calorimeter, if the file has one."""
    return next((name for name in _CLUSTER if name in names), None)


def photons(names: Names[str], settings: SelectionSettings) -> str:
    """The name of their collection; empty if there is none."""
    return "Photon" if any(f"Photon_{leaf}" in names for leaf in _DIRECTION) else ""


def required(names: Names[str], settings: SelectionSettings, *, is_data: bool) -> dict[str, str]:
    """Return each branch, with what to do without it, if anything can be done."""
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
    wanted = [
        "Jet_hadronFlavour",
        *(name for row in flags for name in row),
        *(type1.BRANCHES if "genWeight" in names else ()),
        settings.campaign and cluster_branch(names),
        settings.gen_model and POINT + settings.gen_model,
    ]
    return [name for name in wanted if isinstance(name, str)]


def _collection(branches: Branches, name: str, **leaves: str) -> Collection:
    leaves = {"pt": "pt", "eta": "eta", "phi": "phi", **leaves}
    columns = {key: branches[f"{name}_{leaf}"] for key, leaf in leaves.items() if leaf}
    return Collection.of(f"{name}_", **columns)


# These cuts let NaN through, so that `with_numbers_only` can count what it then drops.
def _identified(objects: Collection, minimum: float) -> Collection:
    has_id = "id" in objects.columns
    return objects.where(
        ~(objects["id"] < minimum) if has_id else np.ones(len(objects["pt"]), bool)
    )


def _electrons(
    branches: Branches, settings: SelectionSettings, choice: NanoAODObjects
) -> Collection:
    found = _collection(branches, "Electron", id=choice.electron_id, charge="charge")
    gap = settings.campaign.rules.electron_gap if settings.campaign else ()
    if gap and (name := cluster_branch(branches.in_file)):
        eta = flattened(branches[name]).astype(np.float64) + (name == _CLUSTER[0]) * found["eta"]
        in_gap = (np.abs(eta) >= gap[0]) & (np.abs(eta) <= gap[1])
        found = found.with_columns(cluster_eta=eta).where(~in_gap)
    return _identified(found, choice.electron_id_min)


def _muons(branches: Branches, choice: NanoAODObjects) -> Collection:
    leaves = {"id": choice.muon_id, "charge": "charge", "isolation": choice.muon_isolation}
    found = _identified(_collection(branches, "Muon", **leaves), choice.muon_id_min)
    if not choice.muon_isolation:
        return found
    return found.where(~(found["isolation"] >= choice.muon_isolation_max))


def _jets(branches: Branches, settings: SelectionSettings, choice: NanoAODObjects) -> Collection:
    """Return all jets of the file, with the right ID in the column "id"."""
    basis = _id_leaves(branches.in_file, settings, choice)
    flavour = "hadronFlavour" if "Jet_hadronFlavour" in branches else ""
    leaves = {"mass": "mass", "tag": choice.b_tagger, "flavour": flavour}
    jets = _collection(branches, "Jet", id="" if basis else choice.jet_id, **leaves)
    if settings.campaign and basis:
        parts = Collection.of("Jet_", **{n: branches[f"Jet_{n}"] for n in ("eta", *basis)}).columns
        found = jet_id.jet_id(settings.campaign.rules.jet_id_rule, parts)
        is_unknown = (found < choice.jet_id_min) & np.isnan(sum(parts.values()))
        jets = jets.with_columns(id=np.where(is_unknown, np.nan, found))
    tagged = jets["tag"] > choice.b_tag_min
    return jets.with_columns(tagged=tagged, true_b=jets["flavour"] == 5 if flavour else tagged)


def _as_generated(objects: Contents, branches: Branches, settings: SelectionSettings) -> Contents:
    """Give the events their weights, and keep only those of the dataset's signal point."""
    weight = branches.per_event("genWeight").astype(np.float64)
    objects = replace(objects, weight=np.sign(weight) if settings.weight_signs else weight)
    if settings.gen_model is None:
        return objects
    flag = POINT + settings.gen_model
    is_own = branches.per_event(flag) != 0 if flag in branches else np.zeros(len(branches), bool)
    return replace(objects.only(is_own), foreign=int(np.sum(~is_own)))


def read(
    branches: Branches, settings: SelectionSettings, state: FinalState, *, is_data: bool
) -> Contents:
    choice, acceptance = chosen(branches.in_file, settings, is_data=is_data), state.acceptance
    jets = _jets(branches, settings, choice)
    if not is_data:
        jets = jets.with_columns(met_share=type1.met_shares(branches, jets))
    objects = Contents(
        _identified(jets, choice.jet_id_min),
        _electrons(branches, settings, choice),
        _muons(branches, choice),
        _identified(_collection(branches, "Photon", id=choice.photon_id), choice.photon_id_min)
        if photons(branches.in_file, settings)
        else Collection.none(len(branches)),
        branches.per_event(f"{choice.met}_pt"),
        branches.per_event(f"{choice.met}_phi"),
        np.ones(len(branches)),
        numbers=tuple(map(branches.per_event, _NUMBERS)) if is_data else None,
        others=read_others(state.others, branches, _OTHERS, _OTHER_LEAVES, "_"),
    )
    if not is_data:
        objects = _as_generated(objects, branches, settings)
    objects = with_numbers_only(objects, acceptance, branches.losses)
    objects = cleaned(without_leptons(objects, state), acceptance, choice.cleaning_dr)
    return objects if is_data else type1.with_rejected_jets(objects, jets, branches, acceptance)
