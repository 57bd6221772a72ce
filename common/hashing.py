"""64-bit hashes that know an event again, in any file and on any machine."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def _mix(bits: NDArray[Any]) -> Hashes:
    """Scramble the bits, with the finaliser of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def hash_rows(*columns: NDArray[Any]) -> Hashes:
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        wide = column.astype(np.float64 if column.dtype.kind == "f" else np.uint64)
        hashes = _mix(hashes ^ wide.view(np.uint64))
    return hashes
