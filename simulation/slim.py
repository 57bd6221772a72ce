"""From the detector's output to the events that are stored: forced b-tags, skim and weights."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot
import vector

from simulation.constants import COVERAGE, TAG_RATE, W_TO_LEPTON

COLLECTIONS = ("Jet", "Electron", "Muon", "Photon", "MissingET")
_INTEGERS = {"Charge": np.int8, "Flavor": np.uint8, "BTag": np.uint8}
#: Keeps events on a cut's edge, which rounding to float32 could move across it.
_ROUNDING = 1e-4


def read_detector_output(path: Path) -> tuple[ak.Array, dict[str, float]]:
    with uproot.open(path) as file:
        columns = file["Events"].arrays(how=dict)
        counters = {name: float(value[0]) for name, value in file["Run"].arrays(how=dict).items()}
    grouped: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        collection, _, leaf = name.rpartition(".")
        column = ak.values_astype(column, _INTEGERS[leaf]) if leaf in _INTEGERS else column
        grouped.setdefault(collection, {})[leaf] = column
    event = grouped.pop("")
    # The generators give every lepton flavour the same share of W decays.
    flavour_share = np.array(W_TO_LEPTON) / np.mean(W_TO_LEPTON)
    w_decays = ak.to_numpy(event.pop("WDecays")).reshape(-1, 3)
    event["Weight"] = event["Weight"] * np.prod(flavour_share**w_decays, axis=1)
    collections = {name: ak.zip(leaves) for name, leaves in grouped.items()}
    return ak.zip({**event, **collections}, depth_limit=1), counters


def tag_rate(flavour: ak.Array) -> ak.Array:
    return ak.where(flavour == 5, TAG_RATE[5], ak.where(flavour == 4, TAG_RATE[4], TAG_RATE[0]))


def force_tags(events: ak.Array) -> ak.Array:
    """Tag the two leading central jets, and weight the event by the chance of that."""
    jets = events.Jet[abs(events.Jet.Eta) < COVERAGE["jet_eta"]]
    jets = jets[ak.argsort(jets.PT, ascending=False)]
    chance = ak.prod(tag_rate(jets.Flavor[:, :2]), axis=1)
    tags = ak.values_astype(jets.BTag | (ak.local_index(jets) < 2), np.uint8)
    events = ak.with_field(events, ak.with_field(jets, tags, "BTag"), "Jet")
    return ak.with_field(events, events.Weight * chance, "Weight")


def _momenta(objects: ak.Array, mass: ak.Array) -> ak.Array:
    columns = {"pt": objects.PT, "eta": objects.Eta, "phi": objects.Phi, "mass": mass}
    return vector.zip({name: ak.values_astype(c, np.float64) for name, c in columns.items()})


def skim(events: ak.Array, coverage: Mapping[str, Any] = COVERAGE) -> ak.Array:
    """Keep what the coverage promises, from events whose tags have been forced."""
    leptons = ak.concatenate([events.Electron, events.Muon], axis=1)
    leptons = leptons[
        (coverage["lepton_pt"] < leptons.PT) & (abs(leptons.Eta) < coverage["lepton_eta"])
    ]
    enough = (ak.num(leptons) == 2) & (ak.sum(leptons.Charge, axis=1) == 0)
    enough = enough & (ak.num(events.Jet) >= 2)
    events, leptons = events[enough], leptons[enough]
    b, lep = _momenta(events.Jet, events.Jet.Mass), _momenta(leptons, 0 * leptons.PT)
    m_bb = (b[:, 0] + b[:, 1]).mass
    return events[
        (b[:, 1].pt > coverage["b_jet_pt"])
        & (ak.max(lep.pt, axis=1, mask_identity=False) > coverage["leading_lepton_pt"])
        & (ak.min(lep.pt, axis=1, mask_identity=False) > coverage["second_lepton_pt"])
        & (lep[:, 0].deltaR(lep[:, 1]) < coverage["dr_ll"] + _ROUNDING)
        & (b[:, 0].deltaR(b[:, 1]) < coverage["dr_bb"] + _ROUNDING)
        & ((lep[:, 0] + lep[:, 1]).mass < coverage["m_ll"] + _ROUNDING)
        & (m_bb > coverage["m_bb"][0] - _ROUNDING)
        & (m_bb < coverage["m_bb"][1] + _ROUNDING)
    ]
