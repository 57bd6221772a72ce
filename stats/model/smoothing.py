"""Keeps the MC noise of varied events from posing as a shape that the fit could constrain."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats

#: Migration anticorrelates neighbours, which can make this as little as 3/√2 true σ.
_SIGNIFICANT = 3.0
#: Keeps a varied yield positive when a handful of events decide the shift.
_MAX_SHIFT = 0.9


def smooth_shift(nominal: Floats, shift: Floats, variance: Floats) -> Floats:
    """The relative shift of each bin, shared among neighbours that agree within MC errors."""
    filled = np.flatnonzero(nominal > 0)
    columns = np.array([nominal, shift, variance])[:, filled]
    relative = np.zeros_like(nominal)
    starts = np.arange(len(filled))
    while len(starts):
        sums, shifts, variances = np.add.reduceat(columns, starts, axis=1)
        ratios, noise = shifts / sums, variances / sums**2
        errors = np.sqrt(noise[1:] + noise[:-1])
        steps = np.abs(np.diff(ratios)) / np.maximum(errors, 1e-12)
        if (steps > _SIGNIFICANT).all():
            relative[filled] = np.repeat(ratios, np.diff(starts, append=len(filled)))
            break
        starts = np.delete(starts, steps.argmin() + 1)
    return np.clip(relative, -_MAX_SHIFT, _MAX_SHIFT)
