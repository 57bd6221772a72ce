"""Knows an event again, whatever its file's name, its place there and the settings are."""

from __future__ import annotations

import re
from collections.abc import Collection as Names
from collections.abc import Iterator

import awkward as ak
import numpy as np

from ..readers import nanoaod
from ..readers.branches import Branches
from ..readers.formats import reader_for
from ..readers.objects import Collection, flattened
from ..settings import Cuts
from .hashing import Hashes, hash_rows
from .kernels import Indices, leading_two
from .kinematics import Array
from .scene import Scene, acceptance, b_pairs


def _prefixes(names: Names[str], pattern: str, *usual: str) -> list[str]:
    """Return the collections that have a branch of this pattern, with the usual ones first."""
    found = {match[1] for match in map(re.compile(pattern).fullmatch, names) if match}
    return [*(name for name in usual if name in found), *sorted(found - set(usual))]


def _mets(names: Names[str]) -> list[tuple[str, str]]:
    """Return the branches of the size and the direction of each MET in the file."""
    if reader_for(names) is nanoaod:
        found = [
            (f"{n}_pt", f"{n}_phi") for n in _prefixes(names, r"(\w*MET\w*)_pt", "MET", "PFMET")
        ]
    else:
        found = [(f"{n}.MET", f"{n}.Phi") for n in _prefixes(names, r"(\w+)\.MET", "MissingET")]
    return [(pt, phi) for pt, phi in found if phi in names]


def _delphes_jets(names: Names[str]) -> list[str]:
    found = _prefixes(names, r"(\w+)\.BTag", "Jet")
    return [name for name in found if f"{name}.PT" in names and f"{name}.Eta" in names]


def _stored(branches: Branches, names: Names[str], entries: Indices) -> Collection:
    """Return these branches of one collection for these events, as the file has them."""
    arrays = {name: branches.any(name) for name in names}
    first = next(iter(arrays.values()))
    counts = ak.to_numpy(ak.num(first)) if first.ndim > 1 else np.ones(len(first), np.int64)
    columns = {name: flattened(array) for name, array in arrays.items()}
    whole = Collection(np.concatenate([[0], np.cumsum(counts)]), columns)
    return whole.regrouped(*whole.rows(entries))


def identities(branches: Branches, entries: Indices) -> Hashes:
    """Hash the jets, the leptons and one MET as they are stored, before any choice among them.

    Event numbers would not do, since they may restart in every file. Stored models depend on this
    rule, which looks at nothing but the file.
    """
    names = branches.in_file
    if reader_for(names) is nanoaod:
        jets, leaves = ["Jet"], ("_pt", "_eta", "_phi")
    else:
        jets, leaves = _delphes_jets(names)[:1], (".PT", ".Eta", ".Phi")
    groups = [[name + leaf for leaf in leaves] for name in (*jets, "Electron", "Muon")]
    total = np.zeros(len(entries), np.uint64)
    for group in (*groups, *_mets(names)[:1]):
        if all(name in names for name in group):
            objects = _stored(branches, group, entries)
            # A copy of a file may have been written with more precision, or in another order.
            hashes = hash_rows(*(each.astype(np.float32) for each in objects.columns.values()))
            total += np.diff(np.append(np.uint64(0), np.cumsum(hashes))[objects.offsets])
    return hash_rows(total)


def _at(values: Array, rows: Indices) -> Array:
    """Row −1, of an object that is not there, gives 0."""
    return np.append(values, 0.0)[rows]


def _leading(scene: Scene, cuts: Cuts) -> tuple[Array, Array, Array]:
    """Return the leading lepton's pT and φ, and the η of the leading jet of the b pair."""
    jets, leptons = scene.objects["jets"], scene.objects["leptons"]
    every, limits = np.arange(len(scene)), acceptance(cuts)["leptons"]
    lepton = leading_two(leptons.offsets, every, leptons["pt"], leptons["eta"], *limits)[1][:, 0]
    jet = b_pairs(jets, every, 0.0, cuts)[1][:, 0]
    return _at(leptons["pt"], lepton), _at(leptons["phi"], lepton), _at(jets["eta"], jet)


def former_identities(scene: Scene, cuts: Cuts) -> Hashes:
    """Return the hashes that fix the folds in a model of format 2 or 3, from the chosen objects."""
    return hash_rows(*_leading(scene, cuts), scene.columns["met"])


def rival_identities(scene: Scene, cuts: Cuts, branches: Branches) -> Iterator[tuple[str, Hashes]]:
    """Yield the `former_identities` with each MET and each collection of jets that the file has."""
    names, entries, every = branches.in_file, scene.columns["entry"], np.arange(len(scene))
    *lepton, own_eta = _leading(scene, cuts)
    etas = {"": own_eta}
    for name in _delphes_jets(names):
        jets = _stored(branches, [f"{name}.{leaf}" for leaf in ("PT", "Eta", "BTag")], entries)
        pt, eta, bits = (column.astype(np.float64) for column in jets.columns.values())
        tagged_pt = pt * (bits.astype(np.int64) >> cuts.b_tag_bit & 1)
        rows = leading_two(jets.offsets, every, tagged_pt, eta, 0.0, cuts.jet_eta)[1][:, 0]
        etas[f"{name} and "] = _at(eta, rows)
    for branch, _ in _mets(names):
        met = _stored(branches, [branch], entries)
        if (met.counts == 1).all():
            for label, eta in etas.items():
                name = re.sub(r"(_pt|\.MET)$", "", branch)
                yield label + name, hash_rows(*lepton, eta, met[branch])
