"""The 68% and 95% regions of two parameters of interest, with all others fitted at each point.

The plane is cut into rows of the second parameter. Each row follows the first around its own best
value, so the points fill a region evenly, however narrow, tilted or bent it is.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from contourpy import contour_generator
from scipy.special import chdtri, erfc

from ..arrays import Floats
from ..engine.asymptotics import Profile
from ..engine.documents import Spec
from ..engine.fit import Fit, fit
from ..engine.likelihood import Data, Likelihood
from ..engine.loading import load
from ..engine.roots import solve_rising
from ..errors import StatsError
from ..limits import measurement_of
from ..settings import FitOptions
from ..toys import MapJobs
from .result import ConfidenceRegion, LikelihoodPlane, Line

_ROWS, _COLUMNS = 41, 21
#: The probability outside each region.
_OUTSIDE = (erfc(0.5**0.5), 0.05)
#: In standard deviations: a little beyond the 95% region, at 2.45.
_REACH = 2.6
#: Stands for the distance of a point at which a bin with events expects none.
_IMPOSSIBLE = 100.0


def _distance(profile: Profile, value: float) -> float:
    likelihood = profile.likelihood
    try:
        return profile.distance(value)
    except StatsError:
        if likelihood.negative_bins(likelihood.with_poi(value, profile.best.parameters)):
            return _IMPOSSIBLE
        raise


def _grid(profile: Profile, size: int) -> Floats:
    """Values of the profile's parameter, as far as `_REACH` or its bounds."""
    likelihood, best, index = profile.likelihood, profile.best_mu, profile.likelihood.poi
    scale, ends = likelihood.poi_scale(), []
    for sign, bound in (-1, likelihood.lower[index]), (1, likelihood.upper[index]):
        room = min(abs(bound - best), 1e6 * max(scale, abs(best)))

        def sigmas(step: float, sign: int = sign) -> float:
            return _distance(profile, best + sign * step)

        step = room and solve_rising(sigmas, _REACH, guess=_REACH * scale, ceiling=room)
        if step is None and math.isinf(bound):
            raise StatsError(
                f"the data do not bound {likelihood.names[index]!r}, so its region has no end; "
                "give it bounds in the measurement"
            )
        ends.append(best + sign * step if step else bound)
    # Closer together at the ends, where an outline turns.
    return ends[0] + (ends[1] - ends[0]) * (1 - np.cos(np.linspace(0, math.pi, size))) / 2


def _row(likelihood: Likelihood, data: Data, second: int, best: Fit) -> Floats:
    """(3, columns): both parameters and −ln L, with the second held where `best` has it."""
    fixed, initial = likelihood.fixed.copy(), likelihood.initial.copy()
    fixed[second], initial[second] = True, best.parameters[second]
    held = replace(likelihood, fixed=fixed, initial=initial)
    profile = Profile(held, data, best=Fit(best.parameters, best.nll))
    values = _grid(profile, _COLUMNS)
    nll = [best.nll + _distance(profile, value) ** 2 / 2 for value in values]
    return np.array([values, np.full(_COLUMNS, initial[second]), nll])


def _both_free(spec: Spec, options: FitOptions, second: str) -> tuple[Likelihood, Data | None, int]:
    """Each has the bounds that it has as an ordinary parameter, while the other is of interest."""
    loaded = measurement_of(spec, options)
    likelihood, other = loaded.likelihood, load(spec, options.measurement, second).likelihood
    first, index = likelihood.poi, likelihood.names.index(other.names[other.poi])
    own = other.names.index(likelihood.names[first])
    if index == first:
        raise StatsError(f"the two parameters of interest are both {second!r}")
    if second in options.fix:
        raise StatsError(f"{second!r} is a parameter of interest, so it cannot be fixed")
    likelihood = replace(
        likelihood,
        fixed=likelihood.fixed & (np.arange(len(likelihood.names)) != index),
        initial=likelihood.with_poi(other.initial[own]),
        lower=likelihood.with_poi(other.lower[own], likelihood.lower),
        upper=likelihood.with_poi(other.upper[own], likelihood.upper),
    )
    return likelihood, None if loaded.asimov_channels else loaded.data, index


def likelihood_plane(
    spec: Spec, options: FitOptions, second: str, *, map_jobs: MapJobs = map
) -> LikelihoodPlane:
    """Scan `options.poi` and `second`. Without data, fit Asimov data at their initial values."""
    likelihood, observed, index = _both_free(spec, options, second)
    data, pair = observed or likelihood.asimov(likelihood.initial), [likelihood.poi, index]
    best = fit(likelihood, data, [likelihood.initial])
    across = Profile(replace(likelihood, poi=index), data, best=best)
    values = _grid(across, _ROWS)
    while across.improve():
        values = _grid(across, _ROWS)
    fits = [across.at(value) for value in values if _distance(across, value) < _IMPOSSIBLE]
    x, y, nll = np.swapaxes(list(map_jobs(partial(_row, likelihood, data, index), fits)), 0, 1)
    # Away from the minimum, the root of the rise is nearly linear.
    contours = contour_generator(x, y, np.sqrt(2 * np.maximum(nll - across.best.nll, 0)))

    def region(outside: float) -> ConfidenceRegion:
        rise = float(chdtri(2, outside))
        pieces: Any = contours.filled(-1, math.sqrt(rise))
        rings = [ring for own, at in zip(*pieces, strict=True) for ring in np.split(own, at[1:-1])]
        outlines: list[Line] = [tuple(map(tuple, ring.tolist())) for ring in rings]
        return ConfidenceRegion(round(1 - outside, 4), rise, tuple(outlines))

    regions = tuple(map(region, _OUTSIDE))
    vertices = np.concatenate(regions[-1].outlines).T
    notes = [
        f"The 95% region is cut off where {likelihood.names[own]!r} has its bound of {bound:g}."
        for own, column in zip(pair, vertices, strict=True)
        for bound in (likelihood.lower[own], likelihood.upper[own])
        if np.abs(column - bound).min() <= 1e-9 * np.ptp(column)
    ]
    return LikelihoodPlane(
        parameters=(likelihood.names[pair[0]], likelihood.names[index]),
        fitted_to="data" if observed else "asimov",
        best=tuple(across.best.parameters[pair].tolist()),
        regions=regions,
        notes=tuple(notes),
    )
