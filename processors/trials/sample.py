"""The invented events. Stored models hold their features' values on them, so they never change."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..readers.branches import FileOfEvents
from ..readers.objects import Collection
from ..selecting.hashing import hash_rows
from ..selecting.kinematics import Array
from ..selecting.scene import SOURCES, Scene, acceptance
from ..settings import Cuts

EVENTS = 2000
#: The starts of NanoAOD's branches that hold a list for each event.
_LISTS = tuple(
    f"{name}_"
    for name in (
        "Jet", "Electron", "Muon", "Photon", "Tau", "FatJet", "SubJet", "SV", "IsoTrack",
        "TrigObj", "GenPart", "GenJet", "LHEPart",
    )
)  # fmt: skip


def _uniform(name: str, numbers: NDArray[Any]) -> Array:
    """Return a number from 0 to 1 for each. numpy's own generators may change with its version."""
    bits = hash_rows(np.full(len(numbers), zlib.crc32(name.encode())), numbers)
    return ((bits >> 11) + 0.5) / 2.0**53


def _collection(name: str, counts: NDArray[Any], least_pt: float, max_eta: float) -> Collection:
    """Return objects of every size and direction. The first two are often close together."""
    offsets = np.concatenate([[0], np.cumsum(counts)])
    entry = np.repeat(np.arange(EVENTS), counts)
    index = np.arange(len(entry)) - offsets[entry]

    def drawn(what: str) -> Array:
        return _uniform(f"{name} {what}", 100 * entry + index)

    closeness = np.where(index < 2, _uniform(f"{name} closeness", entry) ** 2, 0)
    eta, phi = (
        closeness * _uniform(f"{name} {angle} of pair", entry) + (1 - closeness) * drawn(angle)
        for angle in ("eta", "phi")
    )
    # The first two are the hardest, so that they are the pair by any rule.
    hardness = drawn("pt") * (1 + 4 * _uniform(f"{name} scale", entry) ** 2)
    softer = np.minimum(*(np.append(hardness, [0, 0])[offsets[entry] + n] for n in (0, 1)))
    pt = max(least_pt, 1.0) * np.exp(np.where(index < 2, hardness, softer * drawn("pt")))
    columns = {
        "pt": pt,
        "eta": min(max_eta, 6.0) * (2 * eta - 1),
        "phi": np.pi * (2 * phi - 1),
        "mass": pt * 0.25 * drawn("mass") * (name == "jets"),
    }
    source = np.full(len(entry), SOURCES.index(name) if name in SOURCES else 1, np.int8)
    if name == "jets":
        columns |= {"tagged": (index < 2) | (drawn("tag") < 0.3), "true_b": drawn("truth") < 0.7}
    if name == "leptons":
        source += drawn("flavour") < 0.5
        columns["charge"] = np.where((_uniform("charge", entry) < 0.5) == (index == 0), 1, -1)
        columns["flavour"] = np.where(source == 1, 11, 13)
    return Collection(offsets, {**columns, "entry": entry, "index": index, "collection": source})


def invented_scene(cuts: Cuts) -> Scene:
    """Return events that are all candidates, and that spread over the whole acceptance."""
    entry = np.arange(EVENTS)
    counts = {
        "jets": 2 + (9 * _uniform("jets", entry) ** 2).astype(np.int64),
        "leptons": np.full(EVENTS, 2),
        "photons": (4 * _uniform("photons", entry) ** 3).astype(np.int64),
    }
    return Scene(
        {name: _collection(name, own, *acceptance(cuts)[name]) for name, own in counts.items()},
        {
            "entry": entry,
            "met": 2 * np.exp(3.5 * (_uniform("met", entry) + _uniform("more met", entry))),
            "met_phi": np.pi * (2 * _uniform("met phi", entry) - 1),
        },
    )


class InventedFile(FileOfEvents):
    """Answers `branch` for any name: with what the objects hold, or else with invented numbers."""

    def __init__(self, collections: Sequence[Collection], *, whole_numbers: bool = False) -> None:
        self._collections, self._whole_numbers = collections, whole_numbers
        #: Whether some answer may be unlike anything that a real file holds.
        self.has_invented = False

    def _numbers(self, name: str, keys: NDArray[Any]) -> NDArray[Any]:
        """Return a mixture of flags and counts, of shares, and of larger numbers."""
        self.has_invented = True
        kind, size = _uniform(f"kind of {name}", keys), _uniform(name, keys)
        values = np.select([kind < 0.4, kind < 0.7], [np.floor(8 * size**2), size], 1000**size)
        return values.astype(np.int64) if self._whole_numbers else values

    def has(self, name: str) -> bool:
        return True

    def excuses(self, what: str, entries: NDArray[np.int64], *, fails: str | None) -> bool:
        return False

    def branch(self, name: str) -> ak.Array:
        values = self._numbers(name, np.arange(EVENTS))
        return (
            ak.unflatten(values, 1) if "." in name or name.startswith(_LISTS) else ak.Array(values)
        )

    def of_objects(
        self, leaf: str, collection: NDArray[Any], entry: NDArray[Any], index: NDArray[Any]
    ) -> NDArray[Any]:
        for each in self._collections:
            if leaf.lower() in each.columns and np.isin(collection, each["collection"]).all():
                keys = 100 * each["entry"] + each["index"]
                order = np.argsort(keys)
                return each[leaf.lower()][order[np.searchsorted(keys[order], 100 * entry + index)]]
        return self._numbers(leaf, 1000 * entry + 10 * index + collection)
