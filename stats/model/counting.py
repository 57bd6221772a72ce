"""The counting formula: one bin, in the Gaussian approximation."""

import math

#: Its limits are at 2σ, whatever the confidence level.
EXCLUSION_SIGMA = 2.0


def counting_significance(signal: float, background: float, beta: float) -> float:
    """S / √(B + (βB)²), for numbers of events."""
    return signal / math.sqrt(background + (beta * background) ** 2)


def counting_limit(signal: float, background: float, beta: float) -> float:
    """Return the μ at which Eq. 11 gives 2σ."""
    return EXCLUSION_SIGMA / counting_significance(signal, background, beta)
