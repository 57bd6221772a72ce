"""The best-fit μ, the pulls of the nuisances, and their impact on μ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from ..arrays import Floats, Mask
from ..errors import StatsError
from ..result import BestFit, RankedNuisance
from .asymptotics import Profile, fit_without_signal
from .fit import Fit, fit
from .likelihood import Data, Evaluation, Likelihood
from .roots import solve_rising

#: A negative μ may cancel this much of a bin's background.
_MAX_DEFICIT = 0.9
#: A background that grows as μ falls makes more room, which is followed in up to so many steps,
_FLOOR_STEPS = 30
#: or until −ln L has risen by this much: 5σ.
_FAR = 12.5
#: Each nuisance takes four fits.
MAX_RANKED = 100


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


def rank_nuisances(
    profile: Profile,
    labels: Sequence[str],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[RankedNuisance, ...]:
    """Rank the nuisances: at most `MAX_RANKED`, which are those most correlated with μ."""
    likelihood, best = profile.likelihood, profile.best.parameters
    widths, covariance = likelihood.widths(), covariance_of(profile)
    errors = covariance.errors
    # With μ̂ below 0, a moved nuisance can empty a bin; from μ = 0 the fit can always start.
    signal_strengths = {profile.best_mu, max(profile.best_mu, 0)}

    def impact(index: int, step: float) -> float:
        moved = best.copy()
        moved[index] = np.clip(best[index] + step, likelihood.lower[index], likelihood.upper[index])
        starts = [likelihood.with_poi(mu, moved) for mu in signal_strengths]
        refit = fit(likelihood, profile.data, starts, hold=index)
        return float(refit.parameters[likelihood.poi]) - profile.best_mu

    def nuisance(index: int) -> RankedNuisance:
        width, error = float(widths[index]), float(errors[index])
        return RankedNuisance(
            name=likelihood.names[index],
            pull=float(best[index] - profile.data.auxiliary[index]) / width if width else None,
            constraint=error / width if width else None,
            impact_up=impact(index, error),
            impact_down=impact(index, -error),
            prefit_impact_up=impact(index, width) if width else None,
            prefit_impact_down=impact(index, -width) if width else None,
            label=labels[index],
        )

    indices = [index for index in np.flatnonzero(errors).tolist() if index != likelihood.poi]
    indices.sort(key=lambda index: -abs(covariance.matrix[likelihood.poi, index]) / errors[index])
    chosen, nuisances = sorted(indices[:MAX_RANKED]), []
    for index in chosen:
        nuisances.append(nuisance(index))
        progress(len(nuisances), len(chosen))
    return tuple(sorted(nuisances, key=lambda n: -max(abs(n.impact_up), abs(n.impact_down))))
