"""Keeps the MC noise of varied events from posing as a shape that the fit could constrain."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..arrays import Floats, Indices

#: Migration anticorrelates neighbours, which can make this as little as 3/√2 true σ.
_SIGNIFICANT = 3.0
#: Keeps a varied yield positive when a handful of events decide the shift.
_MAX_SHIFT = 0.9


def smooth_shift(nominal: Floats, shift: Floats, variance: Floats) -> Floats:
    """Return each bin's relative shift, shared among neighbours that agree within MC errors."""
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


def without_noise(value: float, variance: float) -> float:
    """Shrink a measured change, whose square is on average too large by its variance."""
    return float(np.sign(value) * np.sqrt(max(value**2 - variance, 0)))


def smooth_weights(
    nominal: Floats, mean: float, rest: Floats, variance: Floats, groups: Iterable[Indices]
) -> Floats:
    """Return the relative change of each bin under noisy weights.

    The weights change all bins by the share `mean`, and each by a further `rest` of this
    `variance`. Each group of bins keeps its own level, less the noise in it.
    """
    relative = np.full_like(nominal, without_noise(mean, variance.sum() / nominal.sum() ** 2))
    for bins in (each[nominal[each] > 0] for each in groups):
        if total := nominal[bins].sum():
            level = rest[bins].sum() / total
            relative[bins] += without_noise(level, variance[bins].sum() / total**2)
            steps = rest[bins] - level * nominal[bins]
            relative[bins] += smooth_shift(nominal[bins], steps, variance[bins])
    return np.clip(relative, -_MAX_SHIFT, _MAX_SHIFT)
