"""Finds the events with a b pair and two opposite leptons, and shows them as an awkward array."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents.methods import vector
from numpy.typing import NDArray

from ..definition.tools import FILE
from ..readers.branches import FileOfEvents
from ..settings import Cuts
from .hashing import Hashes, hash_rows
from .kernels import Indices, accepted_rows, leading_two
from .kinematics import from_cartesian
from .scene import MOMENTUM, Scene, acceptance, b_pairs, particles


def candidates(scene: Scene, cuts: Cuts) -> Scene:
    """With their accepted objects only, in falling pT. The column "in_pair" marks the pair."""
    jets, leptons, limits = scene.objects["jets"], scene.objects["leptons"], acceptance(cuts)
    every = np.arange(len(scene))
    found, jet_rows = b_pairs(jets, every, cuts.jet_pt, cuts)
    counts, rows = leading_two(
        leptons.offsets, every, leptons["pt"], leptons["eta"], *limits["leptons"]
    )
    events = np.flatnonzero(found & (counts == 2))
    events = events[leptons["charge"][rows[events]].prod(axis=1) < 0]

    in_pair = np.zeros(len(jets["pt"]), bool)
    in_pair[jet_rows[events]] = True
    whole = {**scene.objects, "jets": jets.with_columns(in_pair=in_pair)}
    objects = {
        name: each.regrouped(
            *accepted_rows(each.offsets, events, each["pt"], each["eta"], *limits[name])
        )
        for name, each in whole.items()
    }
    columns = {name: column[events] for name, column in scene.columns.items()}
    for pair, collection, own in (("bb", jets, jet_rows[events]), ("ll", leptons, rows[events])):
        total = from_cartesian(
            particles(collection, own[:, 0]).p4 + particles(collection, own[:, 1]).p4
        )
        columns |= {f"{pair}_{name}": getattr(total, name) for name in MOMENTUM}
    return Scene(objects, columns)


def _pairs(found: Scene) -> dict[str, tuple[str, Indices]]:
    """The collection and the rows of each of the four objects."""
    jets, leptons = np.flatnonzero(found.objects["jets"]["in_pair"]), 2 * np.arange(len(found))
    return {
        "b1": ("jets", jets[0::2]),
        "b2": ("jets", jets[1::2]),
        "l1": ("leptons", leptons),
        "l2": ("leptons", leptons + 1),
    }


def fingerprints(found: Scene) -> Hashes:
    """Unlike the identity, they differ between a hard event's passes through the detector."""
    four = [particles(found.objects[name], rows) for name, rows in _pairs(found).values()]
    columns = [column for each in four for column in (each.pt, each.eta, each.phi)]
    columns += [found.columns["met"], found.columns["met_phi"]]
    # A copy of a file may have been written with more precision, or with less.
    return hash_rows(*(column.astype(np.float32) for column in columns))


def _vectors(columns: Mapping[str, NDArray[Any]]) -> ak.contents.Content:
    contents = [ak.contents.NumpyArray(column) for column in columns.values()]
    named = {"__record__": "PtEtaPhiMLorentzVector"}
    return ak.contents.RecordArray(contents, list(columns), parameters=named)


def _as_array(scene: Scene, file: FileOfEvents, **more: ak.contents.Content) -> ak.Array:
    pt, phi = scene.columns["met"], scene.columns["met_phi"]
    fields = {
        **more,
        "met": _vectors({"pt": pt, "eta": 0 * pt, "phi": phi, "mass": 0 * pt}),
        **{
            name: ak.contents.ListOffsetArray(
                ak.index.Index64(each.offsets), _vectors(each.columns)
            )
            for name, each in scene.objects.items()
        },
        "entry": ak.contents.NumpyArray(scene.columns["entry"]),
    }
    layout = ak.contents.RecordArray(list(fields.values()), list(fields))
    return ak.Array(layout, behavior=vector.behavior, attrs={FILE: file})


def as_objects(scene: Scene, file: FileOfEvents) -> ak.Array:
    """What a `Shift` gets."""
    return _as_array(scene, file)


def as_events(found: Scene, file: FileOfEvents) -> ak.Array:
    """What the other items get, for the scene of `candidates`."""
    fields = {}
    for name, (collection, rows) in _pairs(found).items():
        columns = found.objects[collection].columns
        fields[name] = _vectors({key: column[rows] for key, column in columns.items()})
    for pair in ("bb", "ll"):
        fields[pair] = _vectors({name: found.columns[f"{pair}_{name}"] for name in MOMENTUM})
    return _as_array(found, file, **fields)
