"""Which events a fit may see."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .settings import NetworkSettings

Indices = NDArray[np.int64]


def fold_of(identity: NDArray[np.uint64], settings: NetworkSettings) -> Indices:
    """Return the fold whose networks score each event, and never see it in training."""
    return (identity % np.uint64(settings.folds)).astype(np.int64)


def split(
    identity: NDArray[np.uint64],
    is_signal: NDArray[np.bool_],
    fold: int,
    member: int,
    settings: NetworkSettings,
) -> tuple[Indices, Indices]:
    """Return the events that one network fits, and those on which it stops early.

    Hard events are dealt out in turn within each class, so that copies stay together and even
    a small class reaches both sides. The members of an ensemble stop on different parts.
    """
    visible = fold_of(identity, settings) != fold
    validates = np.zeros(len(identity), bool)
    for in_class in (visible & is_signal, visible & ~is_signal):
        _, rank = np.unique(identity[in_class], return_inverse=True)
        validates[in_class] = (rank - member) % settings.validation_parts == 0
    return np.flatnonzero(visible & ~validates), np.flatnonzero(validates)
