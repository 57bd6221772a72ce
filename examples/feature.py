"""One more input for the classifier: the sum of the pT of everything in the event."""

import awkward as ak

from hh_analysis import Feature


def total_pt(events):
    return ak.sum(events.jets.pt, axis=1) + events.l1.pt + events.l2.pt + events.met.pt


definition = [Feature("total_pt", total_pt)]
