"""The inputs of the classifier for two photons. None of them changes with the photons' mass.

A classifier that knew that mass would carve a peak into the continuum.
"""

from __future__ import annotations

import awkward as ak
import numpy as np

from ...definition.items import Variable

_HIGGS_MASS = 125.0


def _scaled_pt(photons: ak.Array, events: ak.Array) -> ak.Array:
    """Return the pT of one photon or of both, as if the pair had the Higgs boson's mass."""
    return photons.pt * (_HIGGS_MASS / events.yy.mass)


def m_hh(events: ak.Array) -> ak.Array:
    """Return the mass of all four objects, as if both pairs had the Higgs boson's mass."""
    # Every region asks for it, and scaling both four-vectors would take twice as long.
    m_yy, m_bb, m_all = events.yy.mass, events.bb.mass, (events.yy + events.bb).mass
    return _HIGGS_MASS * np.sqrt((m_all**2 - (m_yy - m_bb) ** 2) / (m_yy * m_bb))


def _min_dr_yb(events: ak.Array) -> np.ndarray:
    pairs = ((y, b) for y in (events.y1, events.y2) for b in (events.b1, events.b2))
    return np.min([y.delta_r(b) for y, b in pairs], axis=0)


VARIABLES: dict[str, Variable] = {
    "pt_y1": lambda e: _scaled_pt(e.y1, e),
    "pt_y2": lambda e: _scaled_pt(e.y2, e),
    "pt_yy": lambda e: _scaled_pt(e.yy, e),
    "dr_yy": lambda e: e.y1.delta_r(e.y2),
    "max_eta_y": lambda e: np.maximum(abs(e.y1.eta), abs(e.y2.eta)),
    "min_dr_yb": _min_dr_yb,
    "dphi_yy_bb": lambda e: abs(e.yy.delta_phi(e.bb)),
    "deta_yy_bb": lambda e: abs(e.yy.eta - e.bb.eta),
    "m_bb": lambda e: e.bb.mass,
    "pt_bb": lambda e: e.bb.pt,
    "dr_bb": lambda e: e.b1.delta_r(e.b2),
    "m_hh": m_hh,
    "n_jets": lambda e: ak.num(e.jets),
}
