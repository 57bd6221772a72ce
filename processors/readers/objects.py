"""A chunk of events in the one form that the cuts know, whatever the file's format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..result import ranges, terms_of

MOMENTUM = ("pt", "eta", "phi", "mass")
#: These have no mass, whatever a file or a shift says.
MASSLESS = ("leptons", "photons")
#: The least pT and the largest |η|, by the name of each collection that the list has.
Acceptance = Mapping[str, tuple[float, float]]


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
        offsets = offsets_of(next(iter(jagged.values())))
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
        """Return the offsets that these events would have alone, and their objects' rows."""
        counts = self.offsets[events + 1] - self.offsets[events]
        return np.concatenate([[0], np.cumsum(counts)]), ranges(self.offsets[events], counts)

    def where(self, keep: NDArray[np.bool_]) -> Collection:
        """Its column "index" keeps each object's place among all of its event in the file."""
        rows = np.flatnonzero(keep)
        kept = self.regrouped(np.searchsorted(rows, self.offsets), rows)
        if "index" in self.columns:
            return kept
        return kept.with_columns(index=rows - self.offsets[kept.owner])


def offsets_of(lists: ak.Array) -> NDArray[np.int64]:
    """Return where each event's values begin among the `flattened` ones, and where the last end."""
    layout = lists.layout
    if isinstance(layout, ak.contents.ListOffsetArray):
        offsets = np.asarray(layout.offsets.data, np.int64)
        return np.asarray(offsets - offsets[0])
    return np.concatenate([[0], np.cumsum(ak.to_numpy(ak.num(lists)))])


def flattened(lists: ak.Array) -> NDArray[Any]:
    layout = lists.layout
    if isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_numpy:
        # Unlike ak.flatten, this copies nothing.
        offsets = np.asarray(layout.offsets.data)
        return np.asarray(layout.content.data)[offsets[0] : offsets[-1]]
    return np.asarray(ak.to_numpy(ak.flatten(lists, axis=None)))


def _gathered(whole: Collection, code: int, events: NDArray[np.int64], *labels: str) -> Collection:
    """Return these events' objects in float64, with columns that say where the file has them."""
    offsets, rows = whole.rows(events)
    entry = np.repeat(events, np.diff(offsets))
    columns = {
        n: whole[n].take(rows).astype(np.float64) if n in whole.columns else np.zeros(len(rows))
        for n in MOMENTUM
    }
    columns |= {name: whole[name].take(rows) for name in labels if name in whole.columns}
    index = whole["index"][rows] if "index" in whole.columns else rows - whole.offsets[entry]
    origin = {"entry": entry, "index": index, "collection": np.full(len(rows), code, np.int16)}
    return Collection(offsets, columns | origin)


def _merged(parts: Sequence[Collection], label: str, values: Sequence[Any]) -> Collection:
    """Join two collections event by event. The column `label` tells which one an object is from."""
    columns = {name: np.concatenate([p[name] for p in parts]) for name in parts[0].columns}
    columns[label] = np.repeat(values, [len(part["pt"]) for part in parts])
    offsets = parts[0].offsets + parts[1].offsets
    return Collection(offsets, columns).regrouped(offsets, columns["entry"].argsort(kind="stable"))


@dataclass(frozen=True)
class Contents:
    """All that is read of a chunk's events."""

    #: pt, eta, phi, mass, tagged and true_b. In simulated NanoAOD also met_share: the part of a
    #: jet's momentum that the MET follows. In a shard whose tracks are read, also has_tracks.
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
    #: How many of the events belong to other signal points. They are `excluded`.
    foreign: int = 0
    #: The further collections of the list, by name: pt, eta and phi, and maybe mass and charge.
    others: Mapping[str, Collection] = field(default_factory=dict)
    #: The events that pass no row of the cutflow.
    excluded: NDArray[np.bool_] | bool = False
    contact_terms: NDArray[np.float64] | None = None

    def only(self, keep: NDArray[np.bool_]) -> Contents:
        """Exclude the other events. They keep their places, but have no weight and no jets."""
        terms: dict[str, Any] = {
            name: np.where(keep[:, None], own, 0) for name, own in terms_of(self).items()
        }
        jets, weight = self.jets.where(keep[self.jets.owner]), np.where(keep, self.weight, 0)
        excluded = ~keep | self.excluded
        return replace(self, jets=jets, weight=weight, excluded=excluded, **terms)

    @property
    def stored(self) -> dict[int, tuple[str, Collection]]:
        """The file's collections with their names in the list, by the column "collection"."""
        leptons = ("leptons", self.electrons), ("leptons", self.muons)
        every = ("jets", self.jets), *leptons, ("photons", self.photons), *self.others.items()
        return dict(enumerate(every))

    def parts(self, name: str) -> dict[int, Collection]:
        """Return those of them that make up this collection of the list."""
        return {code: each for code, (own, each) in self.stored.items() if own == name}

    def gathered(
        self, name: str, events: NDArray[np.int64], *, with_rejected: bool = False
    ) -> Collection:
        """Return these events' objects. The jets may end with those that only the MET has."""
        if name == "jets" and with_rejected and self.rejected_jets is not None:
            labels = "tagged", "true_b", "met_share"
            both = [_gathered(each, 0, events, *labels) for each in (self.jets, self.rejected_jets)]
            jets = _merged(both, "rejected", [False, True])
            return jets.with_columns(tagged=jets["tagged"] & ~jets["rejected"])
        parts = [
            _gathered(each, code, events, "tagged", "true_b", "charge", "has_tracks")
            for code, each in self.parts(name).items()
        ]
        return _merged(parts, "flavour", [11, 13]) if name == "leptons" else parts[0]
