"""The events that score above 0.8 are fitted in the mass of their b pair, and not in the score."""

import hist

from hh_analysis import Histogram, Region

axis = hist.axis.Variable([95, 110, 120, 130, 140], label="m(bb) [GeV]")
mass = Histogram("m_bb", lambda events: events.bb.mass, axis)
scores = hist.axis.Regular(10, 0.8, 1, label="Score")

definition = [
    Region("high_score", lambda events: events.score > 0.8, fit=mass),
    Histogram("best_scores", lambda events: events.score, scores, region="high_score"),
]
