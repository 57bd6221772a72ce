"""Turns selected events into graphs."""

from __future__ import annotations

from collections.abc import Sequence

import awkward as ak
import numpy as np

from ..definition.items import Feature
from ..errors import InputError
from ..result import NODE_COLUMNS, Graphs
from .evaluating import finite_values_of
from .kernels import delta_r_matrices
from .kinematics import Particles
from .scene import Scene, particles

#: A graph's memory grows with the square of its size. Real events have at most a few dozen.
MAX_NODES = 500
_GEV_PER_TEV = 1000


def _nodes(objects: Particles, **labels: np.ndarray | float) -> np.ndarray:
    momentum_squared = (objects.pt * np.cosh(objects.eta)) ** 2
    energy = np.sqrt(np.maximum(momentum_squared + objects.mass * np.abs(objects.mass), 0))
    columns = {
        "pt": objects.pt / _GEV_PER_TEV,
        "energy": energy / _GEV_PER_TEV,
        "mass": objects.mass / _GEV_PER_TEV,
        "eta": objects.eta,
        "phi": objects.phi,
        **labels,
    }
    nodes = np.zeros((len(objects.pt), len(NODE_COLUMNS)), dtype=np.float32)
    for name, column in columns.items():
        nodes[:, NODE_COLUMNS.index(name)] = column
    return nodes


def build_graphs(selected: Scene, events: ak.Array, features: Sequence[Feature]) -> Graphs:
    """Nodes are the accepted photons, leptons and jets, and MET, in falling pT."""
    photons, leptons, jets = (selected.objects[name] for name in ("photons", "leptons", "jets"))
    size = len(selected)
    sizes = 1 + photons.counts + leptons.counts + jets.counts
    if sizes.max(initial=0) > MAX_NODES:
        raise InputError(f"an event has {sizes.max()} objects, and the limit is {MAX_NODES}")

    zero, met, met_phi = np.zeros(size), selected.columns["met"], selected.columns["met_phi"]
    flavour = np.where(leptons["flavour"] == 11, 1, -1)
    nodes = np.concatenate(
        [
            _nodes(Particles(met, zero, met_phi, zero), met=1),
            _nodes(particles(photons), photon=1),
            _nodes(particles(leptons), charge=leptons["charge"], flavour=flavour),
            _nodes(particles(jets), b_tag=np.where(jets["tagged"], 1, -1)),
        ]
    )
    owner = np.concatenate([np.arange(size), photons.owner, leptons.owner, jets.owner])
    # Positive floats sort as their bit patterns do, which makes one key of event and pT.
    pt_bits = np.ascontiguousarray(nodes[:, NODE_COLUMNS.index("pt")]).view(np.int32)
    nodes = nodes.take(np.argsort((owner << 32) - pt_bits, kind="stable"), axis=0)
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    eta, phi = (nodes[:, NODE_COLUMNS.index(name)].copy() for name in ("eta", "phi"))

    values = np.empty((size, len(features)), dtype=np.float32)
    for column, feature in enumerate(features):
        values[:, column] = finite_values_of(feature, feature.variable, events)
    names = tuple(feature.name for feature in features)
    return Graphs(offsets, nodes, delta_r_matrices(offsets, eta, phi), values, names)
