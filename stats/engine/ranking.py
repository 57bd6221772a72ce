"""The best-fit μ, the pulls of the nuisances, and their impact on μ."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from ..arrays import Floats, Mask
from ..errors import StatsError
from ..result import BestFit, RankedNuisance
from .asymptotics import Profile, fit_without_signal
from .fit import Fit, fit, within_bounds
from .likelihood import Data, Evaluation, Likelihood
from .poisson import clear_of_wall
from .roots import solve_rising

#: A negative μ may cancel this much of a bin's background.
_MAX_DEFICIT = 0.9
#: A background that grows as μ falls makes more room, which is followed in up to so many steps,
_FLOOR_STEPS = 30
#: or until −ln L has risen by this much: 5σ.
_FAR = 12.5
#: Each nuisance takes four fits.
MAX_RANKED = 100
#: With fewer bins × parameters, the ranking ends before a worker has started.
_WORTH_WORKERS = 5000


def _lowest_mu(likelihood: Likelihood, parameters: Floats) -> float:
    """Find the μ at which the signal cancels most of a bin's background, for these nuisances."""
    background = likelihood.rates(likelihood.with_poi(0, parameters))
    signal = likelihood.rates(likelihood.with_poi(1, parameters)) - background
    # The signal must more than make up for a negative background.
    room = background - (1 - _MAX_DEFICIT) * np.abs(background)
    if (adds := signal > 0).any():
        return float(np.max(-room[adds] / signal[adds]))
    # Where the signal only takes events away, a negative μ may add as many.
    takes = (signal < 0) & (room > 0)
    return float(np.max(room[takes] / signal[takes])) if takes.any() else -_MAX_DEFICIT


def _with_floor(likelihood: Likelihood, data: Data, start: Fit) -> Likelihood:
    """Give μ the lowest bound that the fitted background allows, as that follows μ downwards."""
    poi, found = likelihood.poi, start
    floor, least = min(_lowest_mu(likelihood, start.parameters), start.parameters[poi]), start.nll
    for _ in range(_FLOOR_STEPS):
        moved = likelihood.with_poi(floor, found.parameters)
        # An earlier floor may lie above this one, and would pull the held μ back up.
        lowered = replace(likelihood, lower=np.minimum(likelihood.lower, moved))
        found = fit(lowered, data, [moved], hold=poi, search=False)
        lower, least = _lowest_mu(likelihood, found.parameters), min(least, found.nll)
        if found.nll - least > _FAR or floor - lower <= 0.01 * abs(floor):
            break
        floor = lower
    return replace(likelihood, lower=likelihood.with_poi(floor, likelihood.lower))


def signed_profile(likelihood: Likelihood, data: Data) -> Profile:
    """Profile with μ free to be negative: a bound at 0 would bias it and hide impacts."""
    start = fit_without_signal(likelihood, data) or Profile(likelihood, data).best
    return Profile(_with_floor(likelihood, data, start), data)


def held(profile: Profile, which: Mask) -> Profile:
    """Fix these parameters at their best-fit values."""
    likelihood, best = profile.likelihood, Fit(profile.best.parameters, profile.best.nll)
    initial = np.where(which, best.parameters, likelihood.initial)
    likelihood = replace(likelihood, fixed=likelihood.fixed | which, initial=initial)
    # What is held can no longer make room for a negative signal.
    floors = likelihood.lower, _with_floor(likelihood, profile.data, best).lower
    return Profile(replace(likelihood, lower=np.maximum(*floors)), profile.data, best=best)


def best_fit(profile: Profile) -> BestFit:
    likelihood, mu = profile.likelihood, profile.best_mu
    scale = likelihood.poi_scale()
    up = solve_rising(lambda d: profile.distance(mu + d), 1, guess=scale, ceiling=1e6 * scale)
    if up is None:
        raise StatsError("the data do not bound the signal strength from above")
    room = mu - likelihood.lower[likelihood.poi]
    down = None
    if room > 0:
        down = solve_rising(lambda d: profile.distance(mu - d), 1, guess=up / 2, ceiling=room)
    if likelihood.lower[likelihood.poi] > 0:
        return BestFit(mu, down, up, significance=None)
    return BestFit(mu, down, up, significance=profile.distance(0) if mu > 0 else 0.0)


@dataclass(frozen=True)
class Covariance:
    """The parameters' covariance, from the Hessian at the best fit."""

    #: Those that are not fixed, not at a bound, and change the likelihood.
    free: Mask
    #: With rows of zeros for the others.
    matrix: Floats
    #: A parameter that is not free keeps its error of before the fit.
    errors: Floats


def covariance_of(profile: Profile) -> Covariance:
    likelihood, best = profile.likelihood, profile.best.parameters
    derivatives = Evaluation(likelihood, best, profile.data).derivatives
    hessian = derivatives.hessian
    inside = (best > likelihood.lower) & (best < likelihood.upper)
    free = ~likelihood.fixed & inside & (hessian.diagonal() != 0)
    # What is left of the gradient can make the Hessian positive in a flat direction.
    slopes = derivatives.jacobian[:, free & (likelihood.widths() == 0)]
    slopes = slopes / np.maximum(np.abs(slopes).max(axis=0), 1e-300)
    if slopes.size and np.linalg.matrix_rank(slopes, rtol=1e-10) < slopes.shape[1]:
        raise StatsError("the fit has no covariance matrix: no bin tells its free factors apart")
    block, matrix = np.ix_(free, free), np.zeros_like(hessian)
    try:
        matrix[block] = cho_solve(cho_factor(hessian[block]), np.eye(free.sum()))
    except LinAlgError as error:
        raise StatsError("the fit has no covariance matrix: its minimum is flat") from error
    return Covariance(free, matrix, np.where(free, np.sqrt(matrix.diagonal()), likelihood.widths()))


def _moved_fit(
    likelihood: Likelihood, data: Data, best: Floats, index: int, trend: Floats, step: float
) -> Fit:
    """Refit with one parameter moved by a step. `trend` is how all of them follow it at first."""
    moved = best.copy()
    moved[index] = np.clip(best[index] + step, likelihood.lower[index], likelihood.upper[index])
    guess = within_bounds(likelihood, best, best + (moved[index] - best[index]) * trend)
    guess[index] = moved[index]
    if clear_of_wall(data.counts, likelihood.rates(guess)).all():
        return fit(likelihood, data, [guess], hold=index)
    # With μ̂ below 0, a moved nuisance can empty a bin; from μ = 0 the fit can always start.
    mu = float(best[likelihood.poi])
    return fit(
        likelihood, data, [likelihood.with_poi(m, moved) for m in {mu, max(mu, 0)}], hold=index
    )


def _ranked(
    likelihood: Likelihood, data: Data, best: Floats, job: tuple[int, str, float, Floats]
) -> RankedNuisance:
    """Measure one nuisance, given its number, label, error and row of the covariance."""
    index, label, error, covariance = job
    width = float(likelihood.widths()[index])

    def impact(step: float) -> float:
        refit = _moved_fit(likelihood, data, best, index, covariance / error**2, step)
        return float(refit.parameters[likelihood.poi] - best[likelihood.poi])

    return RankedNuisance(
        name=likelihood.names[index],
        pull=float(best[index] - data.auxiliary[index]) / width if width else None,
        constraint=error / width if width else None,
        impact_up=impact(error),
        impact_down=impact(-error),
        prefit_impact_up=impact(width) if width else None,
        prefit_impact_down=impact(-width) if width else None,
        label=label,
    )


def rank_nuisances(
    profile: Profile,
    labels: Sequence[str],
    progress: Callable[[int, int], None] = lambda done, total: None,
    map_jobs: Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]] = map,
) -> tuple[RankedNuisance, ...]:
    """Rank the nuisances: at most `MAX_RANKED`, which are those most correlated with μ."""
    likelihood, covariance = profile.likelihood, covariance_of(profile)
    errors, matrix = covariance.errors, covariance.matrix
    indices = [index for index in np.flatnonzero(errors).tolist() if index != likelihood.poi]
    indices.sort(key=lambda index: -abs(matrix[likelihood.poi, index]) / errors[index])
    jobs = [(i, labels[i], float(errors[i]), matrix[i]) for i in sorted(indices[:MAX_RANKED])]
    is_small = len(likelihood.bins) * len(likelihood.names) < _WORTH_WORKERS
    measure, nuisances = partial(_ranked, likelihood, profile.data, profile.best.parameters), []
    for nuisance in (map if is_small else map_jobs)(measure, jobs):
        nuisances.append(nuisance)
        progress(len(nuisances), len(jobs))
    return tuple(sorted(nuisances, key=lambda n: -max(abs(n.impact_up), abs(n.impact_down))))
