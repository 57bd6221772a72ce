"""The few events that could become candidates, with their objects as flat columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..readers.objects import Collection, Objects
from ..settings import Cuts
from .kernels import Indices, count_flags, leading_two
from .kinematics import Particles

MOMENTUM = ("pt", "eta", "phi", "mass")
#: An object's column "collection" is its place here.
SOURCES = ("jets", "electrons", "muons", "photons")


@dataclass(frozen=True)
class Scene:
    #: "jets", "leptons" and "photons", in float64.
    objects: Mapping[str, Collection]
    #: One value for each event: its "entry" in the chunk, "met" and "met_phi".
    #: Candidates also have the components of their pairs, such as "bb_mass".
    columns: Mapping[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.columns["entry"])

    def with_columns(self, **columns: NDArray[Any]) -> Scene:
        return Scene(self.objects, {**self.columns, **columns})

    def take(self, events: Indices) -> Scene:
        return Scene(
            {name: each.regrouped(*each.rows(events)) for name, each in self.objects.items()},
            {name: column[events] for name, column in self.columns.items()},
        )

    @staticmethod
    def concatenate(parts: Sequence[Scene]) -> Scene:
        def joined(columns: Sequence[Mapping[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
            return {name: np.concatenate([each[name] for each in columns]) for name in columns[0]}

        def collection(own: Sequence[Collection]) -> Collection:
            offsets = np.concatenate([[0], *(each.counts for each in own)]).cumsum()
            return Collection(offsets, joined([each.columns for each in own]))

        objects = {n: collection([part.objects[n] for part in parts]) for n in parts[0].objects}
        return Scene(objects, joined([part.columns for part in parts]))


def acceptance(cuts: Cuts) -> dict[str, tuple[float, float]]:
    """The least pT and the largest |η| of each collection."""
    return {
        "jets": (cuts.jet_pt, cuts.jet_eta),
        "leptons": (cuts.lepton_pt, cuts.lepton_eta),
        "photons": (cuts.photon_pt, cuts.photon_eta),
    }


def particles(collection: Collection, rows: Indices | slice = slice(None)) -> Particles:
    return Particles(*(collection[name][rows] for name in MOMENTUM))


def b_pairs(
    jets: Collection, events: Indices, min_pt: float, cuts: Cuts
) -> tuple[NDArray[np.bool_], Indices]:
    """Whether these events have a b pair above this pT, and the rows of their two jets."""
    pt = jets["pt"] * jets["tagged"] if cuts.b_jets == "tagged" else jets["pt"]
    counts, rows = leading_two(jets.offsets, events, pt, jets["eta"], min_pt, cuts.jet_eta)
    return (counts >= 2) & jets["tagged"][rows[:, 0]] & jets["tagged"][rows[:, 1]], rows


def with_two_tags(objects: Objects) -> Indices:
    return np.flatnonzero(count_flags(objects.jets.offsets, objects.jets["tagged"]) >= 2)


def _gathered(objects: Objects, source: str, events: Indices, *labels: str) -> Collection:
    whole: Collection = getattr(objects, source)
    offsets, rows = whole.rows(events)
    entry = np.repeat(events, np.diff(offsets))
    columns = {
        name: whole[name][rows].astype(np.float64) if name in whole.columns else np.zeros(len(rows))
        for name in MOMENTUM
    }
    columns |= {name: whole[name][rows] for name in labels}
    index = whole["index"][rows] if "index" in whole.columns else rows - whole.offsets[entry]
    code = np.full(len(rows), SOURCES.index(source), np.int8)
    return Collection(offsets, {**columns, "entry": entry, "index": index, "collection": code})


def _merged(parts: Sequence[Collection], label: str, values: Sequence[Any]) -> Collection:
    """Join collections event by event. The column `label` tells which one an object is from."""
    columns = {name: np.concatenate([p[name] for p in parts]) for name in parts[0].columns}
    columns[label] = np.repeat(values, [len(part["pt"]) for part in parts])
    offsets = parts[0].offsets + parts[1].offsets
    return Collection(offsets, columns).regrouped(offsets, columns["entry"].argsort(kind="stable"))


def _leptons(objects: Objects, events: Indices) -> Collection:
    parts = [_gathered(objects, source, events, "charge") for source in ("electrons", "muons")]
    return _merged(parts, "flavour", [11, 13])


def preselected(objects: Objects, among: Indices) -> Scene:
    """Return those of these events that have two leptons, however soft: a shift may move them."""
    events = among[(objects.electrons.counts + objects.muons.counts)[among] >= 2]
    return Scene(
        {
            "jets": _gathered(objects, "jets", events, "tagged", "true_b"),
            "leptons": _leptons(objects, events),
            "photons": _gathered(objects, "photons", events),
        },
        {
            "entry": events,
            "met": objects.met[events].astype(np.float64),
            "met_phi": objects.met_phi[events].astype(np.float64),
        },
    )


def to_shift(objects: Objects, among: Indices) -> Scene:
    """Return `preselected`. In NanoAOD, each event's jets end with those that only its MET has."""
    scene = preselected(objects, among)
    if objects.rejected_jets is None:
        return scene
    parts = [
        _gathered(each, "jets", scene.columns["entry"], "tagged", "true_b", "met_share")
        for each in (objects, replace(objects, jets=objects.rejected_jets))
    ]
    jets = _merged(parts, "rejected", [False, True])
    jets = jets.with_columns(tagged=jets["tagged"] & ~jets["rejected"])
    return Scene({**scene.objects, "jets": jets}, scene.columns)
