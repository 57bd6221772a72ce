"""The event selection."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from coffea.analysis_tools import PackedSelection
from numpy.typing import NDArray

from .kernels import leading_two
from .kinematics import Array, Particles, mass, transverse
from .readers.objects import Collection, Objects
from .settings import Cuts

Indices = NDArray[np.int64]


def particles(collection: Collection, rows: Indices) -> Particles:
    pt, eta, phi = (collection[name][rows].astype(np.float64) for name in ("pt", "eta", "phi"))
    massive = "mass" in collection.columns
    return Particles(pt, eta, phi, collection["mass"][rows].astype(float) if massive else 0 * pt)


@dataclass(frozen=True)
class Candidates:
    """Events that have a b pair and two opposite leptons."""

    events: Indices
    #: (N, 2): the rows of the b pair among all jets.
    jet_rows: Indices
    b1: Particles
    b2: Particles
    l1: Particles
    l2: Particles
    same_flavour: NDArray[np.bool_]
    #: (N, 2): x and y.
    met: Array

    def __getitem__(self, keep: NDArray[np.bool_]) -> Candidates:
        return Candidates(*(column[keep] for column in vars(self).values()))


def tagged_pairs(jets: Collection, cuts: Cuts) -> tuple[Indices, Indices]:
    """The events that have a b pair, however soft, and that pair's rows."""
    pt = jets["pt"] * jets["tagged"] if cuts.b_jets == "tagged" else jets["pt"]
    counts, rows = leading_two(jets.offsets, pt, jets["eta"], 0.0, cuts.jet_eta)
    events = np.flatnonzero(counts >= 2)
    events = events[jets["tagged"][rows[events, 0]] & jets["tagged"][rows[events, 1]]]
    return events, rows[events]


def hard_enough(second_jet_pt: Array, cuts: Cuts) -> NDArray[np.bool_]:
    return second_jet_pt > max(cuts.b_jet_pt, cuts.jet_pt)


def find_candidates(objects: Objects, events: Indices, jet_rows: Indices, cuts: Cuts) -> Candidates:
    """Of the events from `tagged_pairs`, those that also have two opposite leptons."""
    parts = []
    for flavour, leptons in enumerate((objects.electrons, objects.muons)):
        rows, owner = leptons.rows(events)
        found = particles(leptons, rows)
        columns = [found.pt, found.eta, found.phi, leptons["charge"][rows], 0 * owner + flavour]
        accepted = (found.pt > cuts.lepton_pt) & (np.abs(found.eta) < cuts.lepton_eta)
        parts.append([column[accepted] for column in (owner, *columns)])
    owner, pt, eta, phi, charge, flavours = map(np.concatenate, zip(*parts, strict=True))

    in_pair = np.flatnonzero(np.bincount(owner, minlength=len(events))[owner] == 2)
    pairs = in_pair[np.argsort(owner[in_pair], kind="stable")].reshape(-1, 2)
    pairs = pairs[charge[pairs[:, 0]] * charge[pairs[:, 1]] < 0]
    first, second = np.where(pt[pairs[:, :1]] >= pt[pairs[:, 1:]], pairs, pairs[:, ::-1]).T
    kept, both_flavours = owner[first], Particles(pt, eta, phi, 0 * pt)
    met = objects.met[events[kept]].astype(np.float64)
    met_phi = objects.met_phi[events[kept]].astype(np.float64)
    return Candidates(
        events[kept],
        jet_rows[kept],
        particles(objects.jets, jet_rows[kept, 0]),
        particles(objects.jets, jet_rows[kept, 1]),
        both_flavours[first],
        both_flavours[second],
        flavours[first] == flavours[second],
        np.column_stack([met * np.cos(met_phi), met * np.sin(met_phi)]),
    )


def with_jet_scale(
    candidates: Candidates, jets: Collection, cuts: Cuts, factors: list[float]
) -> list[Candidates]:
    """For each factor: the jets' momenta scaled by it, and MET making up for the accepted ones."""
    rows, owner = jets.rows(candidates.events)
    pt, phi = (jets[name][rows].astype(np.float64) for name in ("pt", "phi"))
    pt = pt * ((pt > cuts.jet_pt) & (np.abs(jets["eta"][rows].astype(np.float64)) < cuts.jet_eta))
    size = len(candidates.events)
    total = np.column_stack([np.bincount(owner, pt * f(phi), size) for f in (np.cos, np.sin)])
    return [
        replace(
            candidates,
            b1=candidates.b1.scaled(factor),
            b2=candidates.b2.scaled(factor),
            met=candidates.met - (factor - 1) * total,
        )
        for factor in factors
    ]


def apply_cuts(candidates: Candidates, cuts: Cuts) -> tuple[PackedSelection, dict[str, Array]]:
    """Every cut's decision, and the variable that it cuts on, both by the cut's name."""
    b1, b2, l1, l2 = candidates.b1, candidates.b2, candidates.l1, candidates.l2
    value = {
        "two_b_jets": b2.pt,
        "two_leptons": l2.pt,
        # Rounding to the file's precision undoes the detour through x and y, for strict cuts.
        "met": transverse(candidates.met).astype(np.float32).astype(np.float64),
        "dr_ll": l1.delta_r(l2),
        "dr_bb": b1.delta_r(b2),
        "m_ll": mass(l1.p4 + l2.p4),
        "m_bb": mass(b1.p4 + b2.p4),
    }
    selection = PackedSelection()
    selection.add_multiple(
        {
            "two_b_jets": hard_enough(b2.pt, cuts),
            "two_leptons": (l1.pt > cuts.leading_lepton_pt) & (l2.pt > cuts.second_lepton_pt),
            "met": (value["met"] > cuts.met) | (cuts.met == 0),
            "dr_ll": value["dr_ll"] < cuts.dr_ll,
            "dr_bb": value["dr_bb"] < cuts.dr_bb,
            "m_ll": value["m_ll"] < cuts.m_ll,
            "m_bb": (value["m_bb"] > cuts.m_bb[0]) & (value["m_bb"] < cuts.m_bb[1]),
        }
    )
    return selection, value
