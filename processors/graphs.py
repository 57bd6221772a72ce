"""Turns selected events into graphs."""

from __future__ import annotations

import numpy as np

from processors.cuts import Candidates, particles
from processors.errors import InputError
from processors.kernels import delta_r_matrices
from processors.kinematics import Particles, azimuth, transverse
from processors.objects import Objects
from processors.other_jets import other_jets
from processors.result import NODE_COLUMNS, Graphs
from processors.settings import SelectionSettings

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


def build_graphs(
    objects: Objects, selected: Candidates, settings: SelectionSettings, jet_scale: float
) -> Graphs:
    """Nodes are the accepted photons, leptons and jets, and MET, in falling pT."""
    cuts, size = settings.cuts, len(selected.events)
    zero = np.zeros(size)
    met = Particles(transverse(selected.met), zero, azimuth(selected.met), zero)
    blocks, owners = [_nodes(met, met=1)], [np.arange(size)]
    for collection, scale, min_pt, max_eta, labels in (
        (objects.photons, 1.0, cuts.photon_pt, cuts.photon_eta, {"photon": 1}),
        (objects.electrons, 1.0, cuts.lepton_pt, cuts.lepton_eta, {"flavour": 1}),
        (objects.muons, 1.0, cuts.lepton_pt, cuts.lepton_eta, {"flavour": -1}),
        (objects.jets, jet_scale, cuts.jet_pt, cuts.jet_eta, {}),
    ):
        rows, owner = collection.rows(selected.events)
        found = particles(collection, rows).scaled(scale)
        accepted = (found.pt > min_pt) & (np.abs(found.eta) < max_eta)
        per_object = {}
        if "charge" in collection.columns:
            per_object["charge"] = collection["charge"][rows[accepted]]
        if "tagged" in collection.columns:
            per_object["b_tag"] = np.where(collection["tagged"][rows[accepted]], 1, -1)
        blocks.append(_nodes(found[accepted], **labels, **per_object))
        owners.append(owner[accepted])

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
        from processors.features import event_features  # compiles three minimisers

        features = event_features(selected, other_jets(objects.jets, selected, cuts, jet_scale))
    return Graphs(offsets, nodes, delta_r_matrices(offsets, eta, phi), features)
