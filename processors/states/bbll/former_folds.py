"""The hashes that fixed an event's fold in models of format 2 or 3, which all were of bb̄ℓℓ."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from ....common.hashing import Hashes, hash_rows
from ...readers.branches import Branches
from ...readers.objects import Collection, Contents
from ...selecting.identity import delphes_jets, mets, stored
from ...selecting.kernels import Indices, accepted_rows
from ...selecting.kinematics import Array
from .defaults import Cuts


def _of_hardest(each: Collection, column: str, min_pt: float, max_eta: float) -> Array:
    """Return this column of each event's hardest accepted object, and 0 where there is none."""
    every = np.arange(len(each.offsets) - 1)
    offsets, rows = accepted_rows(each.offsets, every, each["pt"], each["eta"], min_pt, max_eta)
    return np.where(np.diff(offsets), np.append(each[column][rows], 0.0)[offsets[:-1]], 0.0)


def _leading(contents: Contents, cuts: Cuts, entries: Indices) -> tuple[Array, Array, Array]:
    """Return the leading lepton's pT and φ, and the η of the leading jet of the b pair."""
    jets, leptons = (contents.gathered(name, entries) for name in ("jets", "leptons"))
    if cuts.b_jets == "tagged":
        jets = jets.with_columns(pt=jets["pt"] * jets["tagged"])
    pt, phi = (_of_hardest(leptons, n, cuts.lepton_pt, cuts.lepton_eta) for n in ("pt", "phi"))
    return pt, phi, _of_hardest(jets, "eta", 0.0, cuts.jet_eta)


def former_identities(contents: Contents, cuts: Cuts, entries: Indices) -> Hashes:
    """Return those hashes for these events, from the jets and the MET that the config chooses."""
    return hash_rows(*_leading(contents, cuts, entries), contents.met[entries].astype(np.float64))


def rival_identities(
    contents: Contents, cuts: Cuts, entries: Indices, branches: Branches
) -> Iterator[tuple[str, Hashes]]:
    """Yield the `former_identities` with each MET and each collection of jets that the file has."""
    names = branches.in_file
    *lepton, own_eta = _leading(contents, cuts, entries)
    etas = {"": own_eta}
    for name in delphes_jets(names):
        jets = stored(branches, [f"{name}.{leaf}" for leaf in ("PT", "Eta", "BTag")], entries)
        pt, eta, bits = (column.astype(np.float64) for column in jets.columns.values())
        jets = jets.with_columns(pt=pt * (bits.astype(np.int64) >> cuts.b_tag_bit & 1), eta=eta)
        etas[f"{name} and "] = _of_hardest(jets, "eta", 0.0, cuts.jet_eta)
    for branch, _ in mets(names):
        met = stored(branches, [branch], entries)
        if (met.counts == 1).all():
            for label, eta in etas.items():
                name = re.sub(r"(_pt|\.MET)$", "", branch)
                yield label + name, hash_rows(*lepton, eta, met[branch])
