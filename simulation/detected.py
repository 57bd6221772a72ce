"""Reads what the native program wrote."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from .constants import W_TO_LEPTON

_INTEGERS = {"Charge": np.int8, "Flavor": np.uint8, "BTag": np.uint8}


def read_detector_output(path: Path) -> tuple[ak.Array, dict[str, float]]:
    """Return the events that the sampler kept, at full precision, and the run's counters."""
    with uproot.open(path) as file:
        columns = file["Events"].arrays(how=dict)
        counters = {name: float(value[0]) for name, value in file["Run"].arrays(how=dict).items()}
    grouped: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        collection, _, leaf = name.rpartition(".")
        if leaf in _INTEGERS:
            column = ak.values_astype(column, _INTEGERS[leaf])
        grouped.setdefault(collection, {})[leaf] = column
    event = grouped.pop("")
    # The generators give every lepton flavour the same share of W decays.
    flavour_share = np.array(W_TO_LEPTON) / np.mean(W_TO_LEPTON)
    w_decays = ak.to_numpy(event.pop("WDecays")).reshape(-1, 3)
    event["Weight"] = event["Weight"] * np.prod(flavour_share**w_decays, axis=1)
    collections = {name: ak.zip(leaves) for name, leaves in grouped.items()}
    return ak.zip({**event, **collections}, depth_limit=1), counters
