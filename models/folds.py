"""Which events a fit may see."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..common.hashing import hash_rows
from ..processors.result import Graphs
from .settings import NetworkSettings

Indices = NDArray[np.int64]
#: Each holds a hash of the directions of two objects, and a fold as its remainder. They rise.
Marks = NDArray[np.uint32]

#: An event's two hardest objects are sought among so many, since corrections change the order.
_CANDIDATES = 5


def fold_of(identity: NDArray[np.uint64], settings: NetworkSettings) -> Indices:
    """Return the fold whose networks score each event, and never see it in training."""
    return (identity % np.uint64(settings.folds)).astype(np.int64)


def _pairs(graphs: Graphs, objects: int, folds: int) -> Marks:
    """Return, for each event, the marks in fold 0 of all pairs among its hardest objects."""
    eta, phi, met = (graphs.nodes[:, graphs.node_columns.index(n)] for n in ("eta", "phi", "met"))
    steady = np.flatnonzero(met == 0)  # corrections turn the MET
    directions = np.append(hash_rows(eta[steady], phi[steady]), np.uint64(0))
    starts = np.searchsorted(steady, graphs.offsets)[:, None]
    rows = starts[:-1] + np.arange(objects)
    hardest = directions[np.where(rows < starts[1:], rows, -1)]
    first, second = np.triu_indices(objects, 1)
    return ((hardest[:, first] + hardest[:, second]) % (2**32 // folds) * folds).astype(np.uint32)


def marks_of(graphs: Graphs, identity: NDArray[np.uint64], settings: NetworkSettings) -> Marks:
    """Return what a model remembers of its training events, to find their folds again."""
    pairs = _pairs(graphs, 2, settings.folds)[:, 0]
    # An event without objects has the mark 0, as the padding of any other has.
    return np.unique((pairs + fold_of(identity, settings))[pairs > 0]).astype(np.uint32)


def recognised_folds(
    graphs: Graphs, identity: NDArray[np.uint64], marks: Marks, settings: NetworkSettings
) -> Indices:
    """Return `fold_of`, but a training event's own fold where its identity has since changed.

    Correcting or dropping objects changes an identity, and leaves the other objects' directions.
    An event that matches by chance is no training event, so any fold is fair to it.
    """
    folds = fold_of(identity, settings)
    if not len(marks):
        return folds

    def next_mark(sought: Marks) -> Marks:
        return marks.take(np.searchsorted(marks, sought), mode="clip")

    pairs = _pairs(graphs, _CANDIDATES, settings.folds)
    own = pairs + folds[:, None].astype(np.uint32)
    rest = np.flatnonzero(next_mark(own[:, 0]) != own[:, 0])
    remembered = next_mark(pairs[rest]).astype(np.int64) - pairs[rest]
    known = (remembered >= 0) & (remembered < settings.folds)
    moved = np.flatnonzero(known.any(axis=1))
    moved = moved[(next_mark(own[rest[moved]]) != own[rest[moved]]).all(axis=1)]
    folds[rest[moved]] = remembered[moved, known[moved].argmax(axis=1)]
    return folds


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
