"""64-bit hashes that know an event again, in any file and on any machine."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cuts import Candidates
from .readers.objects import Objects

Hashes = NDArray[np.uint64]


def _mix(bits: NDArray[Any]) -> Hashes:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def hash_rows(*columns: NDArray[Any]) -> Hashes:
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        wide = column.astype(np.float64 if column.dtype.kind == "f" else np.uint64)
        hashes = _mix(hashes ^ wide.view(np.uint64))
    return hashes


def identity(objects: Objects, candidates: Candidates) -> Hashes:
    """Shared by the copies and the variations of one hard event."""
    events = candidates.events
    if objects.hard_id is not None:
        return hash_rows(objects.hard_id[events])
    # Event numbers restart in every file, so an event is known by what no variation changes.
    met = objects.met[events].astype(np.float64)
    return hash_rows(candidates.l1.pt, candidates.l1.phi, candidates.b1.eta, met)


def fingerprint(objects: Objects, candidates: Candidates) -> Hashes:
    """Unlike the identity, it differs between a hard event's passes through the detector."""
    pair, events = (candidates.b1, candidates.b2, candidates.l1, candidates.l2), candidates.events
    columns: list[NDArray[Any]] = [c for each in pair for c in (each.pt, each.eta, each.phi)]
    columns += [objects.met[events], objects.met_phi[events]]
    # A copy of a file may have been written with more precision, or with less.
    return hash_rows(*(column.astype(np.float32) for column in columns))
