"""Reads Delphes 3 files, and the slimmed ones that `simulate` writes."""

from __future__ import annotations

from collections.abc import Collection as Names
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..definition.final_state import FinalState
from ..errors import InputError
from ..settings import DelphesObjects, SelectionSettings
from .branches import Branches
from .cleaning import cleaned
from .not_numbers import with_numbers_only
from .objects import Collection, Contents, flattened
from .others import read_others
from .shards import TRACK_COLLECTIONS
from .tracks import has_stored_tracks, without_leptons, without_pile_up

TREE = "Delphes"

_LEAVES = {
    "jets": ("PT", "Eta", "Phi", "Mass", "BTag"),
    "electrons": ("PT", "Eta", "Phi", "Charge"),
    "muons": ("PT", "Eta", "Phi", "Charge"),
    "photons": ("PT", "Eta", "Phi"),
    "met": ("MET", "Phi"),
}
#: The collections of each preset, in that order. The photons are the first that the file has.
_PRESETS = {
    "standard": ("Jet", "Electron", "Muon", "Photon", "MissingET"),
    "cms-phase2": ("JetPUPPI", "Electron", "MuonTight", "PhotonTight Photon", "PuppiMissingET"),
}
#: Of any other collection. Calorimeter towers and neutral particles have ET.
_OTHER_LEAVES = {
    "pt": ["PT", "ET"], "eta": ["Eta"], "phi": ["Phi"], "mass": ["Mass"], "charge": ["Charge"],
}  # fmt: skip
_KAPPA = ("Event.Kappa0", "Event.Kappa1", "Event.Kappa2")
_M_HH, _HIGGS_MASS = "Event.MHH", 125.0
HARD_ID = "Event.HardId"
IN_SKIM = "Event.InSkim"


def _chosen(names: Names[str], settings: SelectionSettings) -> DelphesObjects:
    """Our own shards need no settings, so that they can stand beside any other files."""
    return DelphesObjects() if HARD_ID in names else settings.delphes


def collections(names: Names[str], settings: SelectionSettings) -> dict[str, str]:
    """Their names in the file, by the name of their setting. Photons may be absent."""
    choice = _chosen(names, settings)
    usual = dict(zip(_LEAVES, _PRESETS[choice.preset], strict=True))
    usual["photons"] = next((n for n in usual["photons"].split() if f"{n}.PT" in names), "")
    given = {key: name for key in _LEAVES if (name := getattr(choice, key)) is not None}
    return {key: name for key, name in (usual | given).items() if name}


def photons(names: Names[str], settings: SelectionSettings) -> str:
    return collections(names, settings).get("photons", "")


def required(names: Names[str], settings: SelectionSettings, *, is_data: bool) -> dict[str, str]:
    """Return each branch, with what to do without it."""
    if settings.campaign:
        raise InputError('it is not NanoAOD, so its dataset cannot have a "campaign"')
    is_phase2 = "MuonTight.PT" in names and settings.delphes.preset == "standard"
    preset = ', or delphes.preset = "cms-phase2"' if is_phase2 else ""
    return {
        f"{name}.{leaf}": f"set delphes.{key} to another collection{preset}"
        for key, name in collections(names, settings).items()
        for leaf in _LEAVES[key]
    }


def optional(names: Names[str], settings: SelectionSettings) -> list[str]:
    flavour = f"{collections(names, settings)['jets']}.Flavor"
    return [flavour, "Event.Weight", HARD_ID, IN_SKIM, *_KAPPA, _M_HH]


def _others(branches: Branches, state: FinalState, jets: str) -> dict[str, Collection]:
    """Delphes has no collection of taus: they are the jets with a tau tag."""
    usual: dict[str, Sequence[str]] = {"taus": [jets], "tracks": TRACK_COLLECTIONS}
    found = read_others(state.others, branches, usual, _OTHER_LEAVES, ".")
    for item in (each for each in state.others if each.name == "taus" and not each.source):
        if f"{jets}.TauTag" not in branches.in_file:
            raise item.fault(f"the file lacks the branch {jets}.TauTag")
        bits = flattened(branches.any(f"{jets}.TauTag")).astype(np.uint32)
        found["taus"] = found["taus"].where(bits & 1 == 1)
    return found | {each.name: without_pile_up(found[each.name], branches) for each in state.near}


def _contact_terms(branches: Branches) -> NDArray[np.float64] | None:
    """Return what κt² c₂, κt κλ c₂ and c₂² multiply in the weight of each Higgs pair.

    The tt̄hh contact coupling c₂ meets the same top loop as κλ, but no Higgs propagator.
    """
    if not (_KAPPA[0] in branches and _M_HH in branches):
        return None
    linear, square, m_hh = (branches.per_event(n).astype(float) for n in (*_KAPPA[1:], _M_HH))
    # A unit of c₂ does what so much of κλ would.
    worth = 2 * (m_hh**2 - _HIGGS_MASS**2) / (3 * _HIGGS_MASS**2)
    return np.column_stack([linear * worth, 2 * square * worth, square * worth**2])


def read(
    branches: Branches, settings: SelectionSettings, state: FinalState, *, is_data: bool
) -> Contents:
    per_event, named = branches.per_event, collections(branches.in_file, settings)

    def collection(key: str) -> Collection:
        name = named[key]
        leaves = [*_LEAVES[key], *["Flavor"] * (f"{name}.Flavor" in branches)]
        return Collection.of(f"{name}.", **{n.lower(): branches[f"{name}.{n}"] for n in leaves})

    jets = collection("jets")
    tagged = (jets["btag"].astype(np.uint32) & np.uint32(1 << settings.cuts.b_tag_bit)) != 0
    # Early Delphes 3 stored no flavour; its tags are then the best guess.
    true_b = jets["flavor"] == 5 if "flavor" in jets.columns else tagged
    if state.near and HARD_ID in branches:
        jets = jets.with_columns(has_tracks=has_stored_tracks(jets))
    weighted = "Event.Weight" in branches and not is_data
    objects = Contents(
        jets.with_columns(tagged=tagged, true_b=true_b),
        collection("electrons"),
        collection("muons"),
        collection("photons") if "photons" in named else Collection.none(len(branches)),
        per_event(f"{named['met']}.MET"),
        per_event(f"{named['met']}.Phi"),
        per_event("Event.Weight").astype(np.float64) if weighted else np.ones(len(branches)),
        per_event(HARD_ID) if HARD_ID in branches else None,
        np.column_stack([per_event(name) for name in _KAPPA]) if _KAPPA[0] in branches else None,
        IN_SKIM in branches and per_event(IN_SKIM) != 0,
        others=_others(branches, state, named["jets"]),
        contact_terms=_contact_terms(branches),
    )
    objects = with_numbers_only(objects, state.acceptance, branches.losses)
    objects = without_leptons(objects, state)
    return cleaned(objects, state.acceptance, _chosen(branches.in_file, settings).radius or 0)
