"""The tt̄ background is measured where the b pair is too heavy for a Higgs boson."""

import hist

from hh_analysis import Histogram, Region

axis = hist.axis.Regular(15, 0, 450, label="Missing pT [GeV]")

definition = [
    Region("top", lambda events: events.bb.mass > 160, inverts=["m_bb"], normalises=["tt"]),
    Histogram("met_top", lambda events: events.met.pt, axis, region="top"),
]
