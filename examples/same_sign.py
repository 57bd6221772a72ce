"""A control region of two leptons of the same sign. It needs samples of yours that have some."""

import hist

from hh_analysis import Histogram, Pick, Region

same_sign = Pick("two_leptons", ["l1", "l2"], of="leptons", exactly=True, charge=2)
axis = hist.axis.Regular(10, 0, 200, label="Second lepton pT [GeV]")

definition = [
    Region("same_sign", replaces=[same_sign]),
    Histogram("pt_l2_same_sign", lambda events: events.l2.pt, axis, region="same_sign"),
]
