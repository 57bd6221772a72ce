"""A cut, a histogram and a nuisance: python analysis.py --analysis examples/boosted.py"""

import hist

from hh_analysis import Cut, Histogram, Weight


def pt_bb(events):
    return (events.b1 + events.b2).pt


up, down = (lambda e: 1 + e.b1.pt / 2000), (lambda e: 1 - e.b1.pt / 2000)

definition = [
    Cut("pt_bb", pt_bb, above=250),
    Histogram("pt_bb", pt_bb, hist.axis.Regular(30, 0, 600, label="pT(bb) [GeV]")),
    Weight("top_pt", up=up, down=down, processes=["tt"]),
]
