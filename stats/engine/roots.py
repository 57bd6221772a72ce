"""Where a rising function reaches a target, in as few calls as possible: each call is a fit."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..errors import StatsError

_TOLERANCE = 1e-6
_MAX_STEP = math.log(4)
_MAX_CALLS = 200


def solve_rising(
    function: Callable[[float], float], target: float, *, guess: float, ceiling: float
) -> float | None:
    """Find the x > 0 at which `function` reaches `target` > 0, or None if not by `ceiling`.

    Significances are close to power laws, so this is the secant method on logarithms, kept
    inside a bracket.
    """
    top = math.log(ceiling)
    below, above = -math.inf, math.inf
    x, slope = min(math.log(guess), top), 1.0
    previous: tuple[float, float] | None = None
    for _ in range(_MAX_CALLS):
        y = math.log(max(function(math.exp(x)) / target, 1e-12))
        if y < 0 and x >= top:
            return None
        below, above = (x, above) if y < 0 else (below, x)
        if abs(y) < _TOLERANCE or above - below < _TOLERANCE:
            return math.exp(x)
        if previous:
            slope = max((y - previous[1]) / (x - previous[0]), 1e-12)
        stalled = previous is not None and abs(y) > abs(previous[1]) / 2
        previous = x, y
        x = min(x - max(-_MAX_STEP, min(y / slope, _MAX_STEP)), top)
        if math.isfinite(above - below) and (stalled or not below < x < above):
            x = (below + above) / 2
    raise StatsError(f"the search for a crossing did not converge in {_MAX_CALLS} fits")
