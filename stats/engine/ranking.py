"""The best-fit μ, the pulls of the nuisances, and their impact on μ."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..errors import StatsError
from ..result import BestFit, Nuisance
from .asymptotics import Profile
from .fit import fit
from .likelihood import Data, Evaluation, Likelihood
from .roots import solve_rising

#: A negative μ may cancel this much of a bin's background.
_MAX_DEFICIT = 0.9


def signed_profile(likelihood: Likelihood, data: Data) -> Profile:
    """With μ free to be negative: a bound at 0 would bias it and hide impacts."""
    signal, background = likelihood.signal_and_background()
    lowest = -_MAX_DEFICIT / np.max(signal / background)
    return Profile(replace(likelihood, lower=likelihood.with_poi(lowest, likelihood.lower)), data)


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


def _errors(profile: Profile) -> Floats:
    """From the Hessian. A parameter at a bound is held there, and keeps its error of before."""
    likelihood, best = profile.likelihood, profile.best.parameters
    free = ~likelihood.fixed & (best > likelihood.lower) & (best < likelihood.upper)
    hessian = Evaluation(likelihood, best, profile.data).derivatives.hessian
    variances = np.linalg.inv(hessian[free][:, free]).diagonal()
    if not (variances > 0).all():
        raise StatsError("the fit has no covariance matrix, so nuisances cannot be ranked")
    errors = likelihood.widths()
    errors[free] = np.sqrt(variances)
    return errors


def rank_nuisances(profile: Profile) -> tuple[Nuisance, ...]:
    likelihood, best = profile.likelihood, profile.best.parameters
    widths, errors = likelihood.widths(), _errors(profile)
    # With μ̂ below 0, a moved nuisance can empty a bin; from μ = 0 the fit can always start.
    signal_strengths = {profile.best_mu, max(profile.best_mu, 0)}

    def impact(index: int, step: float) -> float:
        moved = best.copy()
        moved[index] = np.clip(best[index] + step, likelihood.lower[index], likelihood.upper[index])
        starts = [likelihood.with_poi(mu, moved) for mu in signal_strengths]
        refit = fit(likelihood, profile.data, starts, hold=index)
        return float(refit.parameters[likelihood.poi]) - profile.best_mu

    nuisances = [
        Nuisance(
            name=likelihood.names[index],
            pull=float((best[index] - likelihood.initial[index]) / widths[index]),
            constraint=float(errors[index] / widths[index]),
            impact_up=impact(index, errors[index]),
            impact_down=impact(index, -errors[index]),
            prefit_impact_up=impact(index, widths[index]),
            prefit_impact_down=impact(index, -widths[index]),
        )
        for index in np.flatnonzero(widths).tolist()
    ]
    return tuple(sorted(nuisances, key=lambda n: -max(abs(n.impact_up), abs(n.impact_down))))
