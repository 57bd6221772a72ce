"""Whole-event variables, for the extended network and the boosted-tree baseline."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..cuts import Candidates
from ..kinematics import Array, azimuth, delta_phi, mass, rapidity, ratio, transverse
from ..result import FEATURE_COLUMNS
from .minimisers import HIGGS, W_BOSON, higgsness, mt2, topness
from .other_jets import OtherJets

#: Added before the logarithm: a χ² is zero when all its constraints can be met.
_CHI2_FLOOR = 0.01


def event_features(events: Candidates, others: OtherJets) -> NDArray[np.float32]:
    columns = {
        **_usual_variables(events),
        **_pair_shapes(events),
        **_against_leptons(events, others.clean_met()),
        **others.features(),
    }
    return np.column_stack([columns[name] for name in FEATURE_COLUMNS]).astype(np.float32)


def _transverse_mass(ll: Array, met: Array) -> Array:
    energy = np.hypot(mass(ll), transverse(ll)) + transverse(met)
    return np.sqrt(np.maximum(energy**2 - transverse(ll[:, :2] + met) ** 2, 0))


def _usual_variables(events: Candidates) -> dict[str, Any]:
    b1, b2, l1, l2, met = events.b1.p4, events.b2.p4, events.l1.p4, events.l2.p4, events.met
    bb, ll = b1 + b2, l1 + l2
    pairings = ((b1 + l1, b2 + l2), (b1 + l2, b2 + l1))
    ll_met = ll[:, :2] + met
    return {
        "m_bb": mass(bb),
        "dr_bb": events.b1.delta_r(events.b2),
        "pt_bb": transverse(bb),
        "m_ll": mass(ll),
        "dr_ll": events.l1.delta_r(events.l2),
        "pt_ll": transverse(ll),
        "met": transverse(met),
        "dphi_ll_met": delta_phi(azimuth(ll), azimuth(met)),
        "dphi_bb_llmet": delta_phi(azimuth(bb), azimuth(ll_met)),
        "mt_ll_met": _transverse_mass(ll, met),
        "m_bbll": mass(bb + ll),
        # Unlike MET, these two do not suffer from pile-up jets.
        "pt_bbll": transverse(bb + ll),
        "dphi_bb_ll": delta_phi(azimuth(bb), azimuth(ll)),
        "min_dr_bl": np.min(
            [
                b.delta_r(lepton)
                for b in (events.b1, events.b2)
                for lepton in (events.l1, events.l2)
            ],
            axis=0,
        ),
        "min_m_bl": np.min([mass(pair) for pairing in pairings for pair in pairing], axis=0),
        "minimax_m_bl": np.minimum(*(np.maximum(mass(a), mass(b)) for a, b in pairings)),
        "pt_b2": events.b2.pt,
        "pt_l2": events.l2.pt,
        "same_flavour": events.same_flavour,
        "mt2_bl": np.minimum(*(mt2(a, b, met, 0.0) for a, b in pairings)),
        # The W bosons play the invisible particles here.
        "mt2_b": mt2(b1, b2, ll_met, W_BOSON[0]),
        "mt2_l": mt2(l1, l2, met, 0.0),
        "log_higgsness": np.log(higgsness(l1, l2, met) + _CHI2_FLOOR),
        "log_topness": np.log(topness(b1, b2, l1, l2, met) + _CHI2_FLOOR),
    }


def _pair_shapes(events: Candidates) -> dict[str, Array]:
    b1, b2, l1, l2 = events.b1, events.b2, events.l1, events.l2
    bb, ll = b1.p4 + b2.p4, l1.p4 + l2.p4
    return {
        # A jet's mass tells how much of its momentum is pile-up or radiation.
        "b1_mass_share": b1.mass / b1.pt,
        "b2_mass_share": b2.mass / b2.pt,
        "m_bb_massless": mass(np.add(*(replace(b, mass=0 * b.mass).p4 for b in (b1, b2)))),
        "z_bb": b2.pt / (b1.pt + b2.pt),
        "z_ll": l2.pt / (l1.pt + l2.pt),
        "dphi_bb": delta_phi(b1.phi, b2.phi),
        "dphi_ll": delta_phi(l1.phi, l2.phi),
        "max_eta_b": np.maximum(np.abs(b1.eta), np.abs(b2.eta)),
        "dy_bb_ll": np.abs(rapidity(bb) - rapidity(ll)),
        "y_bbll": np.abs(rapidity(bb + ll)),
        "pt_ll_over_bb": ratio(transverse(ll), transverse(bb)),
        # Unlike its logarithm, this keeps the spread of the higher masses.
        "m_ll_share": mass(ll) / HIGGS[0],
    }


def _against_leptons(events: Candidates, met: Array) -> dict[str, Array]:
    """In the signal, the neutrinos follow the leptons."""
    ll = events.l1.p4 + events.l2.p4
    angle, share = azimuth(met) - azimuth(ll), ratio(transverse(met), transverse(ll))
    along = share * np.cos(angle)
    return {
        "clean_met_along": along,
        "clean_met_across": share * np.abs(np.sin(angle)),
        "clean_mt_ll_met": _transverse_mass(ll, met),
        # Near m_Z for Z → ττ.
        "m_ll_collinear": mass(ll) * (1 + np.maximum(along, 0)),
    }
