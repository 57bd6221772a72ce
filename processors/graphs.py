"""Turns selected events into graphs."""

from __future__ import annotations

import numpy as np

from .cuts import Candidates, Indices, particles
from .errors import InputError
from .features.other_jets import other_jets
from .kernels import delta_r_matrices
from .kinematics import Particles, azimuth, transverse
from .readers.objects import Collection, Objects
from .result import NODE_COLUMNS, Graphs
from .settings import SelectionSettings

#: A graph's memory grows with the square of its size. Real events have at most a few dozen.
MAX_NODES = 500
_GEV_PER_TEV = 1000


def _nodes(objects: Particles, **labels: np.ndarray | float) -> np.ndarray:
    columns = {
        "pt": objects.pt / _GEV_PER_TEV,
        "energy": objects.p4[:, 3] / _GEV_PER_TEV,
        "mass": objects.mass / _GEV_PER_TEV,
        "eta": objects.eta,
        "phi": objects.phi,
        **labels,
    }
    nodes = np.zeros((len(objects.pt), len(NODE_COLUMNS)), dtype=np.float32)
    for name, column in columns.items():
        nodes[:, NODE_COLUMNS.index(name)] = column
    return nodes


def _accepted(
    collection: Collection, selected: Candidates, min_pt: float, max_eta: float, scale: float = 1.0
) -> tuple[Particles, Indices, Indices]:
    """The objects, their rows in the collection, and their places among the selected events."""
    rows, owner = collection.rows(selected.events)
    found = particles(collection, rows).scaled(scale)
    accepted = (found.pt > min_pt) & (np.abs(found.eta) < max_eta)
    return found[accepted], rows[accepted], owner[accepted]


def build_graphs(
    objects: Objects, selected: Candidates, settings: SelectionSettings, jet_scale: float
) -> Graphs:
    """Nodes are the accepted photons, leptons and jets, and MET, in falling pT."""
    cuts, size = settings.cuts, len(selected.events)
    zero = np.zeros(size)
    met = Particles(transverse(selected.met), zero, azimuth(selected.met), zero)
    blocks, owners = [_nodes(met, met=1)], [np.arange(size)]
    for collection, min_pt, max_eta, labels in (
        (objects.photons, cuts.photon_pt, cuts.photon_eta, {"photon": 1}),
        (objects.electrons, cuts.lepton_pt, cuts.lepton_eta, {"flavour": 1}),
        (objects.muons, cuts.lepton_pt, cuts.lepton_eta, {"flavour": -1}),
    ):
        found, rows, owner = _accepted(collection, selected, min_pt, max_eta)
        charge = collection["charge"][rows] if "charge" in collection.columns else 0
        blocks.append(_nodes(found, charge=charge, **labels))
        owners.append(owner)
    jets, rows, jet_owner = _accepted(objects.jets, selected, cuts.jet_pt, cuts.jet_eta, jet_scale)
    tagged = objects.jets["tagged"][rows]
    blocks.append(_nodes(jets, b_tag=np.where(tagged, 1, -1)))
    owners.append(jet_owner)

    nodes, owner = np.concatenate(blocks), np.concatenate(owners)
    # Positive floats sort as their bit patterns do, which makes one key of event and pT.
    pt_bits = np.ascontiguousarray(nodes[:, NODE_COLUMNS.index("pt")]).view(np.int32)
    nodes = nodes[np.argsort((owner << 32) - pt_bits, kind="stable")]
    sizes = np.bincount(owner, minlength=size)
    if sizes.max(initial=0) > MAX_NODES:
        raise InputError(f"an event has {sizes.max()} objects, and the limit is {MAX_NODES}")
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    eta, phi = (nodes[:, NODE_COLUMNS.index(name)].copy() for name in ("eta", "phi"))

    features = np.empty((size, 0), dtype=np.float32)
    if settings.event_features:
        from .features.variables import event_features  # compiles three minimisers

        features = event_features(selected, other_jets(jets, rows, tagged, jet_owner, selected))
    return Graphs(offsets, nodes, delta_r_matrices(offsets, eta, phi), features)
