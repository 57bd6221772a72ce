"""Reads what the native program wrote."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from .constants import W_TO_LEPTON

COLLECTIONS = ("Jet", "Electron", "Muon", "Photon", "MissingET", "GenMissingET", "Neutrinos")
_INTEGERS = {"Charge": np.int8} | dict.fromkeys(
    ("Flavor", "NearestFlavor", "BTag", "NCharged"), np.uint8
)
#: No cut reads these. With three digits they take half the space.
_ROUGH = ("ChargedShare", "LeptonPT", "TruePT", "QuarkPT", "GenMissingET", "Neutrinos")


def read_detector_output(path: Path) -> tuple[ak.Array, dict[str, float]]:
    """The stored events, and the run's counters."""
    with uproot.open(path) as file:
        columns = file["Events"].arrays(how=dict)
        counters = {name: float(value[0]) for name, value in file["Run"].arrays(how=dict).items()}
    grouped: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        collection, _, leaf = name.rpartition(".")
        if leaf in _INTEGERS:
            column = ak.values_astype(column, _INTEGERS[leaf])
        elif leaf in _ROUGH or collection in _ROUGH:
            column = ak.values_astype(ak.values_astype(column, np.float16), np.float32)
        grouped.setdefault(collection, {})[leaf] = column
    event = grouped.pop("")
    # The generators give every lepton flavour the same share of W decays.
    flavour_share = np.array(W_TO_LEPTON) / np.mean(W_TO_LEPTON)
    w_decays = ak.to_numpy(event.pop("WDecays")).reshape(-1, 3)
    event["Weight"] = event["Weight"] * np.prod(flavour_share**w_decays, axis=1)
    collections = {name: ak.zip(leaves) for name, leaves in grouped.items()}
    return ak.zip({**event, **collections}, depth_limit=1), counters
