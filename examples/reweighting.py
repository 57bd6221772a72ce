"""Twelve signals for the price of one: Higgs pairs that get heavier from each to the next."""

from hh_analysis import Hypothesis, branch


def tilted(power):
    """Return a weight that grows with this power of the pair's true mass, and is 1 at 400 GeV."""
    return lambda events: (branch(events, "Event.MHH") / 400) ** power


definition = [
    Hypothesis(f"tilt{power:+g}", weight=tilted(power), parameters={"power": power})
    for power in (-3, -2.5, -2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2, 2.5, 3)
]
