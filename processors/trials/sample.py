"""The invented events. Stored models hold their features' values on them, so they never change."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ...common.hashing import hash_rows
from ..definition.final_state import FinalState
from ..readers.branches import FileOfEvents
from ..readers.objects import Collection
from ..selecting.kinematics import Array
from ..selecting.scene import Scene

EVENTS = 2000
#: The column "collection", as `Contents.stored` numbers it. Muons have the number after electrons.
_CODES = {"jets": 0, "leptons": 1, "photons": 3}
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


def _collection(
    name: str, code: int, counts: NDArray[Any], least_pt: float, max_eta: float
) -> Collection:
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
    source = np.full(len(entry), code, np.int16)
    if name == "jets":
        columns |= {"tagged": (index < 2) | (drawn("tag") < 0.3), "true_b": drawn("truth") < 0.7}
    if name == "leptons":
        source += drawn("flavour") < 0.5
        columns["flavour"] = np.where(source == 1, 11, 13)
    if name not in ("jets", "photons"):
        columns["charge"] = np.where((_uniform("charge", entry) < 0.5) == (index == 0), 1, -1)
    return Collection(offsets, {**columns, "entry": entry, "index": index, "collection": source})


def _counts(name: str, state: FinalState) -> NDArray[np.int64]:
    """Return how many of these objects each event has: enough for every pick."""
    picks, drawn = (
        [pick for pick in state.picks if pick.of == name],
        _uniform(name, np.arange(EVENTS)),
    )
    for pick in picks:
        if pick.exactly and pick.where is None:
            return np.full(EVENTS, len(pick.names))
    least = max((len(pick.names) for pick in picks), default=0)
    if name == "jets":
        return max(least, 2) + (9 * drawn**2).astype(np.int64)
    return least + (4 * drawn**3).astype(np.int64)


def invented_scene(state: FinalState) -> Scene:
    """Return events that have the objects for the picks, spread over the whole acceptance."""
    entry = np.arange(EVENTS)
    codes = _CODES | {each.name: code for code, each in enumerate(state.others, start=4)}
    return Scene(
        {
            name: _collection(name, codes[name], _counts(name, state), *limits)
            for name, limits in state.acceptance.items()
        },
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
