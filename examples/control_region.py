"""The tt̄ background is measured where the b jets are too far apart for a Higgs boson."""

import hist

from hh_analysis import Histogram, Region

axis = hist.axis.Regular(15, 0, 450, label="Missing pT [GeV]")

definition = [
    Region("top", lambda e: e.bb.mass > 160, inverts=["dr_bb", "m_bb"], normalises=["tt"]),
    Histogram("met_top", lambda events: events.met.pt, axis, region="top"),
]
