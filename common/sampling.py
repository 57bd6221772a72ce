"""Keeping a fixed number of weighted items, at the least variance."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


def least_weight(weights: NDArray[np.float64], most: int) -> float:
    """Return the τ at which `most` events are kept, if each has the chance min(1, |w| / τ)."""
    rising = np.sort(np.abs(weights[weights != 0]))
    if len(rising) <= most:
        return 0.0
    # Of the `most` heaviest, some are sure to be kept. The others share the remaining places.
    lighter = rising[:-most].sum() + np.cumsum(rising[-most:])
    candidates = lighter / np.arange(1, most + 1)
    return float(candidates[np.flatnonzero(rising[-most:] <= candidates)[-1]])
