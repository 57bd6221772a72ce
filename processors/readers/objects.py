"""A chunk of events in the one form that the cuts know, whatever the file's format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..result import ranges


@dataclass(frozen=True)
class Collection:
    """Objects in any order. Event e owns the rows offsets[e]:offsets[e + 1] of each column."""

    offsets: NDArray[np.int64]
    columns: Mapping[str, NDArray[Any]]

    @staticmethod
    def of(name: str, **jagged: ak.Array) -> Collection:
        """Flatten columns of one shape, and refuse values that are not numbers."""
        counts = ak.to_numpy(ak.num(next(iter(jagged.values()))))
        offsets = np.concatenate([[0], np.cumsum(counts)])
        columns = {key: ak.to_numpy(ak.flatten(column)) for key, column in jagged.items()}
        for key, column in columns.items():
            require_finite(f"{name} {key}", column)
        return Collection(offsets, columns)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    def rows(self, events: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows of these events' objects, and each row's position in `events`."""
        counts = self.offsets[events + 1] - self.offsets[events]
        return ranges(self.offsets[events], counts), np.repeat(np.arange(len(events)), counts)

    def where(self, keep: NDArray[np.bool_]) -> Collection:
        kept_before = np.concatenate([[0], np.cumsum(keep)])
        columns = {key: column[keep] for key, column in self.columns.items()}
        return Collection(kept_before[self.offsets], columns)


def require_finite(name: str, column: NDArray[Any]) -> None:
    if column.dtype.kind == "f" and not np.isfinite(column).all():
        raise InputError(f"{name} is NaN or infinite {np.sum(~np.isfinite(column))} time(s)")


@dataclass(frozen=True)
class Objects:
    #: pt, eta, phi, mass, tagged and true_b.
    jets: Collection
    #: pt, eta, phi and charge.
    electrons: Collection
    muons: Collection
    #: pt, eta and phi.
    photons: Collection
    met: NDArray[np.floating]
    met_phi: NDArray[np.floating]
    weight: NDArray[np.float64]
    #: Shared by the copies of one hard event, where the file says which those are.
    hard_id: NDArray[np.int64] | None = None
    kappa_terms: NDArray[np.float64] | None = None
    #: Whether a skimmed shard would hold the event, where the file says so.
    in_skim: NDArray[np.bool_] | bool = False
    #: Of recorded events: run, luminosity block and event number.
    numbers: tuple[NDArray[np.integer], ...] | None = None

    def __post_init__(self) -> None:
        for name in ("met", "met_phi", "weight"):
            require_finite(name, getattr(self, name))
