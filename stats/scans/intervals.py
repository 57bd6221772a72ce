"""The ranges in which a smooth function is negative."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

from scipy.optimize import brentq, minimize_scalar

from ..result import Interval

#: It shrinks with the grid, where no step of that is as wide as 1.
_TOLERANCE = 1e-3


def negative_intervals(
    function: Callable[[float], float], grid: Sequence[float]
) -> tuple[Interval, ...]:
    function = cache(function)
    points = list(grid)
    tolerance = _TOLERANCE * min(max(right - left for left, right in pairwise(grid)), 1)
    # A piece or a gap narrower than the grid shows only as a turn towards zero.
    for left, middle, right in zip(grid, grid[1:], grid[2:], strict=False):
        sign = 1 if function(middle) >= 0 else -1
        if sign * function(left) > sign * function(middle) <= sign * function(right):
            turn = minimize_scalar(
                lambda x, sign=sign: sign * function(x),
                bounds=(left, right),
                options={"xatol": 10 * tolerance},
            )
            points.append(float(turn.x))

    ends = [
        float(brentq(function, left, right, xtol=tolerance))
        for left, right in pairwise(sorted(points))
        if (function(left) < 0) != (function(right) < 0)
    ]
    first, last = grid[0], grid[-1]
    ends = [first] * (function(first) < 0) + ends + [last] * (function(last) < 0)
    return tuple(
        Interval(low, high, open_low=low == first, open_high=high == last)
        for low, high in zip(ends[::2], ends[1::2], strict=True)
    )
