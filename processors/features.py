"""Whole-event variables, for the extended network and the boosted-tree baseline."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from processors.cuts import Candidates
from processors.kinematics import azimuth, delta_phi, mass, transverse
from processors.minimisers import W_BOSON, higgsness, mt2, topness
from processors.result import FEATURE_COLUMNS

#: Added before the logarithm: a χ² is zero when all its constraints can be met.
_CHI2_FLOOR = 0.01


def event_features(events: Candidates, n_jets: NDArray[np.int64]) -> NDArray[np.float32]:
    b1, b2, l1, l2, met = events.b1.p4, events.b2.p4, events.l1.p4, events.l2.p4, events.met
    bb, ll = b1 + b2, l1 + l2
    pairings = ((b1 + l1, b2 + l2), (b1 + l2, b2 + l1))
    ll_met = ll[:, :2] + met
    transverse_energy = np.hypot(mass(ll), transverse(ll)) + transverse(met)
    columns = {
        "m_bb": mass(bb),
        "dr_bb": events.b1.delta_r(events.b2),
        "pt_bb": transverse(bb),
        "m_ll": mass(ll),
        "dr_ll": events.l1.delta_r(events.l2),
        "pt_ll": transverse(ll),
        "met": transverse(met),
        "dphi_ll_met": delta_phi(azimuth(ll), azimuth(met)),
        "dphi_bb_llmet": delta_phi(azimuth(bb), azimuth(ll_met)),
        "mt_ll_met": np.sqrt(np.maximum(transverse_energy**2 - transverse(ll_met) ** 2, 0)),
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
        "n_jets": n_jets,
        "same_flavour": events.same_flavour,
        "mt2_bl": np.minimum(*(mt2(a, b, met, 0.0) for a, b in pairings)),
        # The W bosons play the invisible particles here.
        "mt2_b": mt2(b1, b2, ll_met, W_BOSON[0]),
        "mt2_l": mt2(l1, l2, met, 0.0),
        "log_higgsness": np.log(higgsness(l1, l2, met) + _CHI2_FLOOR),
        "log_topness": np.log(topness(b1, b2, l1, l2, met) + _CHI2_FLOOR),
    }
    return np.column_stack([columns[name] for name in FEATURE_COLUMNS]).astype(np.float32)
