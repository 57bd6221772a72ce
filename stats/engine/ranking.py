"""The best-fit μ, the pulls of the nuisances, and their impact on μ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from ..arrays import Floats, Mask
from ..errors import StatsError
from ..result import BestFit, Nuisance
from .asymptotics import Profile
from .fit import Fit, fit
from .likelihood import Data, Evaluation, Likelihood
from .roots import solve_rising

#: A negative μ may cancel this much of a bin's background.
_MAX_DEFICIT = 0.9
#: Each nuisance takes four fits.
MAX_RANKED = 100


def signed_profile(likelihood: Likelihood, data: Data) -> Profile:
    """With μ free to be negative: a bound at 0 would bias it and hide impacts."""
    signal, background = likelihood.signal_and_background()
    # Where the signal only takes events away, a negative μ may add as many.
    fractions = np.divide(signal, background, out=np.zeros_like(signal), where=background > 0)
    lowest = -_MAX_DEFICIT / (max(fractions.max(), 0) or -fractions.min() or 1)
    return Profile(replace(likelihood, lower=likelihood.with_poi(lowest, likelihood.lower)), data)


def held(profile: Profile, which: Mask) -> Profile:
    """With these parameters fixed at their best-fit values."""
    likelihood = profile.likelihood
    initial = np.where(which, profile.best.parameters, likelihood.initial)
    likelihood = replace(likelihood, fixed=likelihood.fixed | which, initial=initial)
    return Profile(likelihood, profile.data, best=Fit(profile.best.parameters, profile.best.nll))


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
    return BestFit(mu, down, up, significance=profile.distance(0) if mu > 0 else 0.0)


@dataclass(frozen=True)
class Covariance:
    """From the Hessian at the best fit."""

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
) -> tuple[Nuisance, ...]:
    """Of more than `MAX_RANKED`, those that are most correlated with μ."""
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

    def nuisance(index: int) -> Nuisance:
        width, error = float(widths[index]), float(errors[index])
        return Nuisance(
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
