"""Copies of a bundle as another detector would have given it."""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from hh_analysis.simulation.shards import records_in, write_shard
from hh_analysis.workflow.inputs.fileset import bundle

Columns = dict[str, ak.Array]
Change = Callable[[Columns, np.random.Generator], Columns]

#: On each axis of the MET, in GeV: in the bundle, and in the check.
_PILE_UP, _MORE_PILE_UP = 27.0, 35.0
#: Few pile-up jets are harder than this, in GeV.
_SAFE_JET_PT = 30.0
_TYPICAL_MASS_SHARE = 0.13
#: The jets above this pT in GeV enter the MET of the `paper` detector.
_IN_PAPER_MET = 20.0


def more_pile_up(columns: Columns, random: np.random.Generator) -> Columns:
    """Add Gaussian noise, which takes the RMS of the bundle's from 27 GeV to 35."""
    met = columns["MissingET"]
    x, y = random.normal(0, math.sqrt(_MORE_PILE_UP**2 - _PILE_UP**2), (2, len(met)))
    x, y = x + met.MET * np.cos(met.Phi), y + met.MET * np.sin(met.Phi)
    return columns | {"MissingET": _met(x, y)}


def without_soft_jets_and_masses(columns: Columns, _: np.random.Generator) -> Columns:
    jets = columns["Jet"]
    jets = jets[(jets.BTag > 0) | (jets.PT > _SAFE_JET_PT)]
    return columns | {"Jet": ak.with_field(jets, _TYPICAL_MASS_SHARE * jets.PT, "Mass")}


def corrected_jets(columns: Columns, _: np.random.Generator) -> Columns:
    """Apply the jet energy correction of Delphes' plain ATLAS card, and let the MET follow."""
    jets, met = columns["Jet"], columns["MissingET"]
    scale = np.sqrt((3 - 0.2 * abs(jets.Eta)) ** 2 / jets.PT + 1)
    gain = jets.PT * (scale - 1) * (jets.PT > _IN_PAPER_MET)
    x, y = (met.MET * f(met.Phi) - ak.sum(gain * f(jets.Phi), axis=1) for f in (np.cos, np.sin))
    for leaf in ("PT", "Mass"):
        jets = ak.with_field(jets, jets[leaf] * scale, leaf)
    return columns | {"Jet": jets, "MissingET": _met(x, y)}


def _met(x: ak.Array, y: ak.Array) -> ak.Array:
    return ak.zip({"MET": np.hypot(x, y), "Phi": np.arctan2(y, x)})


def degraded(change: Change, folder: Path, preset: str = "hl-lhc") -> Path:
    """Return the fileset of the copy, whose early rows lack the events with under two leptons."""
    source, folder = bundle(preset), folder / change.__name__
    for path, record in records_in(source.parent).items():
        if (target := folder / path.relative_to(source.parent)).exists():
            continue
        with uproot.open(path) as file:
            events = file["Delphes"].arrays(filter_name="*.*")
        events = events[ak.num(events["Electron.PT"]) + ak.num(events["Muon.PT"]) >= 2]
        columns = {
            name: ak.zip(
                {f.split(".")[1]: events[f] for f in events.fields if f.startswith(f"{name}.")}
            )
            for name in ("Jet", "Electron", "Muon", "Photon", "EFlowTrack", "MissingET", "Event")
        }
        target.parent.mkdir(parents=True, exist_ok=True)
        write_shard(target, change(columns, np.random.default_rng(record["seed"])), record)
    return Path(shutil.copy(source, folder))
