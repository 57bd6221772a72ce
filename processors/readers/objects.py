"""A chunk of events in the one form that the cuts know, whatever the file's format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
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
    #: What its branches' names start with, such as "Jet.".
    prefix: str = ""

    @staticmethod
    def of(prefix: str, **jagged: ak.Array) -> Collection:
        """Flatten columns of one shape."""
        counts = ak.to_numpy(ak.num(next(iter(jagged.values()))))
        offsets = np.concatenate([[0], np.cumsum(counts)])
        columns = {key: flattened(column) for key, column in jagged.items()}
        for key, column in columns.items():
            if len(column) != offsets[-1]:
                raise InputError(f"{prefix[:-1]} {key} does not hold one value for each object")
        return Collection(offsets, columns, prefix)

    @staticmethod
    def none(events: int) -> Collection:
        columns = {name: np.empty(0, np.float32) for name in ("pt", "eta", "phi")}
        return Collection(np.zeros(events + 1, np.int64), columns)

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @property
    def owner(self) -> NDArray[np.int64]:
        """Each object's event."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.counts)

    def with_columns(self, **columns: NDArray[Any]) -> Collection:
        return replace(self, columns={**self.columns, **columns})

    def regrouped(self, offsets: NDArray[np.int64], rows: NDArray[np.int64]) -> Collection:
        return Collection(offsets, {k: c.take(rows) for k, c in self.columns.items()}, self.prefix)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    def rows(self, events: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The offsets that these events would have alone, and their objects' rows."""
        counts = self.offsets[events + 1] - self.offsets[events]
        return np.concatenate([[0], np.cumsum(counts)]), ranges(self.offsets[events], counts)

    def where(self, keep: NDArray[np.bool_]) -> Collection:
        """Its column "index" keeps each object's place among all of its event in the file."""
        rows = np.flatnonzero(keep)
        kept = self.regrouped(np.searchsorted(rows, self.offsets), rows)
        if "index" in self.columns:
            return kept
        return kept.with_columns(index=rows - self.offsets[kept.owner])


def flattened(lists: ak.Array) -> NDArray[Any]:
    layout = lists.layout
    if isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_numpy:
        # Unlike ak.flatten, this copies nothing.
        return np.asarray(layout.content.data)[layout.offsets[0] : layout.offsets[-1]]
    return np.asarray(ak.to_numpy(ak.flatten(lists, axis=None)))


@dataclass(frozen=True)
class Objects:
    #: pt, eta, phi, mass, tagged and true_b. In simulated NanoAOD also met_share: the part of a
    #: jet's momentum that the MET follows.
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
    #: Those that fail the ID or the cleaning, and that the MET follows all the same.
    rejected_jets: Collection | None = None
    #: How many of the events belong to other signal points. They have no jets and no weight.
    foreign: int = 0

    def only(self, keep: NDArray[np.bool_]) -> Objects:
        """Leave the other events in their places, but without a weight and without jets."""
        terms = None if self.kappa_terms is None else np.where(keep[:, None], self.kappa_terms, 0)
        jets, weight = self.jets.where(keep[self.jets.owner]), np.where(keep, self.weight, 0)
        return replace(self, jets=jets, weight=weight, kappa_terms=terms)
