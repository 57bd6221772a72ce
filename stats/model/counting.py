"""The paper's Eq. 11: one bin, in the Gaussian approximation."""

import math

#: The paper sets its limits at 2σ.
EXCLUSION_SIGMA = 2.0


def counting_significance(signal: float, background: float, beta: float) -> float:
    """S / √(B + (βB)²), for numbers of events."""
    return signal / math.sqrt(background + (beta * background) ** 2)


def counting_limit(signal: float, background: float, beta: float) -> float:
    """The μ at which Eq. 11 gives 2σ."""
    return EXCLUSION_SIGMA / counting_significance(signal, background, beta)
