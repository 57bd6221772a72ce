"""Jet veto maps, which reject events with a jet in a faulty region of the detector."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..definition.tools import FILE, branch
from ..readers.cleaning import near_any
from ..readers.objects import Collection
from . import jet_id
from .campaigns import Campaign
from .corrections import Applied
from .type1 import MAX_EM_FRACTION, MIN_PT

_FRACTIONS = ("chEmEF", "neEmEF")
_MUON_DR = 0.2
#: Softer jets of Run 2 must pass the loose ID against pile-up.
_PILE_UP_ID_PT = 50.0


def _id_leaves(rule: str, names: Container[str]) -> tuple[str, ...]:
    """Return what the best ID that the file allows is made from: with the lepton veto in Run 3."""
    for minimum in (jet_id.LEPTON_VETO, jet_id.TIGHT)[rule != "run3" :]:
        leaves = jet_id.leaves_for(rule, names, minimum) or ("jetId",)
        if all(f"Jet_{leaf}" in names for leaf in leaves):
            return leaves
    return ()


def lacking(campaign: Campaign, names: Container[str]) -> list[str]:
    """Return the branches that the choice of jets goes without, so that more jets can veto."""
    wanted = [f"Jet_{leaf}" for leaf in _FRACTIONS]
    if not _id_leaves(campaign.rules.jet_id_rule, names):
        return [name for name in wanted if name not in names] + ["the jet ID"]
    return [name for name in wanted if name not in names]


def _collection(events: ak.Array, prefix: str, *leaves: str) -> Collection:
    names = events.attrs[FILE]
    wanted = [leaf for leaf in ("pt", "eta", "phi", *leaves) if prefix + leaf in names]
    return Collection.of(prefix, **{n: ak.to_packed(branch(events, prefix + n)) for n in wanted})


def _vetoing_jets(events: ak.Array, rule: str) -> Collection:
    """Return the jets that CMS holds against its maps, of all in the file and at any η."""
    leaves = _id_leaves(rule, events.attrs[FILE])
    jets = _collection(events, "Jet_", *leaves, *_FRACTIONS, "puId")
    counts: NDArray[Any] = (jets["pt"] > MIN_PT) & np.isfinite(jets["eta"] + jets["phi"])
    counts &= sum(jets.columns.get(leaf, 0) for leaf in _FRACTIONS) < MAX_EM_FRACTION
    if leaves == ("jetId",):
        counts &= jets["jetId"] >= jet_id.TIGHT
    elif leaves:
        found = jet_id.jet_id(rule, {leaf: jets[leaf] for leaf in ("eta", *leaves)})
        counts &= found >= (jet_id.LEPTON_VETO if "muEF" in leaves else jet_id.TIGHT)
    if "muEF" not in leaves:
        muons = _collection(events, "Muon_", "isPFcand")
        muons = muons.where(muons["isPFcand"] != 0) if "isPFcand" in muons.columns else muons
        counts &= ~near_any(jets, [muons], _MUON_DR)
    if rule != "run3" and "puId" in jets.columns:
        counts &= (jets["pt"] >= _PILE_UP_ID_PT) | (jets["puId"] > 0)
    return jets.where(counts)


def passes(campaign: Campaign, events: ak.Array) -> NDArray[np.bool_]:
    """Return whether each event is free of jets in the regions of all the campaign's maps."""
    jets = _vetoing_jets(events, campaign.rules.jet_id_rule)
    entry = ak.to_numpy(events.entry)[jets.owner]
    # As the events' own jets are, so that a map can take any leaf. They are the first collection.
    origin = {"entry": entry, "index": jets["index"], "collection": np.zeros(len(entry), np.int8)}
    flat = ak.Array({n: jets[n] for n in ("pt", "eta", "phi")} | origin, attrs=events.attrs)
    is_clean = np.ones(len(events), bool)
    for correction in campaign.vetoes.values():
        is_clean[jets.owner[Applied(correction, campaign.payloads).vetoed(flat)]] = False
    return is_clean
