"""−2 Δln L and CLs as curves, and the intervals that they give."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtri

from ..engine.asymptotics import Cls, Profile, asimov_profile
from ..engine.ranking import held
from ..engine.roots import solve_rising
from ..model.continuum import systematic
from ..result import ClsScan, LikelihoodCurve, LikelihoodCurves, Limit
from .intervals import negative_intervals

POINTS = 41
#: A curve is followed up to this many standard deviations.
REACH = 3.0
_RISE_95 = float(chdtri(1, 0.05))


def cls_curve(test: Cls, limit: Limit) -> ClsScan:
    highest = 1.2 * limit.highest
    grid = tuple(np.linspace(0, highest, POINTS).tolist())
    observed = None
    if limit.observed is not None:
        observed = tuple(math.exp(test.log_observed(mu)) for mu in grid)
    return ClsScan(grid, tuple(map(test.expected, grid)), observed)


def likelihood_curve(
    rise: Callable[[float], float], grid: Sequence[float], best: float
) -> LikelihoodCurve:
    """`rise` is −2 Δln L, which is 0 at `best`. Cache it, if it is slow."""
    # A value that all but repeats the best one would hide from the search which way it turns.
    values = sorted({*(each for each in grid if abs(each - best) > 1e-6 * np.ptp(grid)), best})
    return LikelihoodCurve(
        tuple(values),
        tuple(map(rise, values)),
        best,
        negative_intervals(lambda value: rise(value) - 1, values),
        negative_intervals(lambda value: rise(value) - _RISE_95, values),
    )


def _mu_curve(profile: Profile) -> LikelihoodCurve:
    likelihood, best = profile.likelihood, profile.best_mu
    scale = likelihood.poi_scale()

    def distance(direction: int, room: float) -> float:
        def sigmas(step: float) -> float:
            return profile.distance(best + direction * step)

        return room and (solve_rising(sigmas, REACH, guess=REACH * scale, ceiling=room) or room)

    lowest = float(likelihood.lower[likelihood.poi])
    low = max(best - distance(-1, best - lowest), lowest)
    high = best + distance(1, 1000 * max(scale, best))
    # Another minimum may lie beyond a barrier.
    others = [mu for mu in profile.rival_mus if profile.distance(mu) < REACH]
    if others:
        margin = (high - low) / 2
        low, high = max(min(low, others[0] - margin), lowest), max(high, others[-1] + margin)
    grid = [*np.linspace(low, high, POINTS).tolist(), *others]
    curve = likelihood_curve(lambda mu: profile.distance(mu) ** 2, grid, best)
    return _mu_curve(profile) if profile.improve() else curve


def mu_curves(profile: Profile, *, is_asimov: bool) -> LikelihoodCurves:
    """It moves the profile's best fit, should the curve find a lower one."""
    likelihood, fitted = profile.likelihood, _mu_curve(profile)
    expected = None
    if not is_asimov and likelihood.lower[likelihood.poi] < 1:
        expected = _mu_curve(asimov_profile(likelihood, profile.at(1)))
    return LikelihoodCurves(fitted, _mu_curve(held(profile, systematic(likelihood))), expected)
