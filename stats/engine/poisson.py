"""The Poisson −ln L of bins, continuous in their yields all the way down to empty ones.

The logarithm is a wall at an expected count of zero. Taken literally, a bin with 1e-6 events would
hold a nuisance back as hard as any other, and an empty one would reward a negative count. So the
wall softens with the bin's events, until a negative count simply acts as zero. Whole numbers of
events keep their wall.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import xlogy

from ..arrays import Floats, Mask

#: A bin with fewer events is empty.
_NO_EVENTS = 1e-5
#: Below this fraction of a bin's events, its −ln L goes on as a straight line.
_KNEE = 0.1
#: With fewer events than about this, that line flattens.
_FLATTENING = 1e-3
#: An empty bin's corner at zero is rounded off over this many negative events.
_CORNER = 1e-4


def poisson_nll(counts: Floats, means: Floats) -> float:
    """−ln L, less its value at means = counts, which keeps large counts precise."""
    seen = counts > 0
    if np.count_nonzero(seen) < len(seen):
        return poisson_nll(counts[seen], means[seen]) + float(means[~seen].sum())
    ratio = means / counts
    if np.count_nonzero(ratio <= 0):
        return math.inf
    return float(counts @ (ratio - 1 - np.log(ratio)))


def clear_of_wall(counts: Floats, means: Floats) -> Mask:
    """Whether each bin is clear of the softened wall, so that its −ln L is the usual one."""
    return means > np.where(counts < 1, counts + _CORNER, 0)


def plain_terms(counts: Floats, means: Floats) -> tuple[float, Floats, Floats]:
    """`bin_terms` where all are `clear_of_wall`, in a third of the time."""
    counts = counts * (counts >= _NO_EVENTS)
    ratio = counts / means
    slopes = 1 - ratio
    return float(means @ slopes + xlogy(counts, ratio).sum()), slopes, ratio / means


def bin_terms(counts: Floats, means: Floats, background: Floats) -> tuple[float, Floats, Floats]:
    """−ln L, and each bin's slope and curvature in its mean. `background` is the nominal one."""
    empty = counts < _NO_EVENTS
    counts = np.where(empty, 0, counts)
    knee = np.minimum(counts, background) * np.maximum(_KNEE, 1 / (1 + counts / _FLATTENING))
    touching = np.where((counts < 1) & (knee > 0), np.maximum(means, knee), means)
    divisor = np.where(~empty & (touching > 0), touching, 1)
    slopes = 1 - counts / divisor
    curvatures = np.where(means < divisor, 0, counts / divisor / divisor)
    nll = poisson_nll(counts, touching) + float(slopes @ (means - touching))
    if (negative := empty & (means < 0)).any():
        rounded = np.maximum(means[negative], -_CORNER)
        nll += float(np.sum(rounded + rounded**2 / (2 * _CORNER) - means[negative]))
        slopes[negative] += rounded / _CORNER
        curvatures[negative] = (rounded > -_CORNER) / _CORNER
    return nll, slopes, curvatures
