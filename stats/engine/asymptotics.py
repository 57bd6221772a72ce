"""q̃μ, CLs and significances from the asymptotic formulae (Cowan et al., arXiv:1007.1727)."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from ..errors import NoLimitError, StatsError
from ..result import Band, Limit
from .fit import Fit, fit
from .likelihood import Data, Likelihood
from .roots import solve_rising

#: In units of the statistical error of μ. Beyond it, a nuisance is absorbing all signal.
_SEARCH_RANGE = 1e6
#: As a fraction of the way from the best fit: two μ this close have the same low minima.
_NEAR = 0.1


def band(at_sigma: Callable[[float], float]) -> Band:
    return at_sigma(-2), at_sigma(-1), at_sigma(0), at_sigma(1), at_sigma(2)


class Profile:
    """−ln L of one data set as a function of μ. No fit is made twice."""

    def __init__(self, likelihood: Likelihood, data: Data, *, best: Fit | None = None) -> None:
        self.likelihood, self.data = likelihood, data
        if best is None:
            null = fit(likelihood, data, [likelihood.with_poi(0)], hold=likelihood.poi)
            start = likelihood.with_poi(likelihood.poi_scale(), null.parameters)
            best = min(null, fit(likelihood, data, [start]), key=lambda found: found.nll)
        self.best = best
        self._fits = {self.best_mu: best}
        self._searched: dict[float, Fit] = {}

    @property
    def best_mu(self) -> float:
        return float(self.best.parameters[self.likelihood.poi])

    def at(self, mu: float) -> Fit:
        if mu not in self._fits:
            self._fits[mu] = self._fit(mu)
        return self._fits[mu]

    def _fit(self, mu: float) -> Fit:
        likelihood = self.likelihood
        for known, found in self._searched.items():
            if abs(mu - known) < _NEAR * abs(known - self.best_mu):
                starts = [likelihood.with_poi(mu, at) for at in (found.parameters, *found.rivals)]
                return fit(likelihood, self.data, starts, hold=likelihood.poi, search=False)
        # Two starts, where they differ, guard against local minima of any kind.
        nominal, fitted = likelihood.with_poi(mu), likelihood.with_poi(mu, self.best.parameters)
        starts = [nominal] if np.array_equal(nominal, fitted) else [nominal, fitted]
        self._searched[mu] = fit(likelihood, self.data, starts, hold=likelihood.poi)
        return self._searched[mu]

    def distance(self, mu: float) -> float:
        """√(−2 Δln L) between μ and the best fit."""
        return math.sqrt(2 * max(self.at(mu).nll - self.best.nll, 0))

    def sqrt_q(self, mu: float) -> float:
        """√q̃μ: an excess does not count against μ."""
        return self.distance(mu) if mu > self.best_mu else 0.0

    @cached_property
    def rival_mus(self) -> list[float]:
        """Where −ln L has other low minima, rising. Such a μ may be allowed above excluded ones."""
        rivals = fit(self.likelihood, self.data, [self.best.parameters]).rivals
        return sorted(float(parameters[self.likelihood.poi]) for parameters in rivals)

    def improve(self) -> bool:
        """Refit from any point that has turned out lower than the best fit; say if one has."""
        lowest = min(self._fits.values(), key=lambda found: found.nll)
        if lowest.nll > self.best.nll - 1e-6:
            return False
        self.best = fit(self.likelihood, self.data, [lowest.parameters])
        self._fits, self._searched = {self.best_mu: self.best}, {}
        vars(self).pop("rival_mus", None)
        return True


def asimov_profile(likelihood: Likelihood, truth: Fit | float) -> Profile:
    """Of the Asimov data for a fit's parameters, or for a μ and nominal nuisances."""
    parameters = truth.parameters if isinstance(truth, Fit) else likelihood.with_poi(truth)
    return Profile(likelihood, likelihood.asimov(parameters), best=Fit(parameters, 0.0))


def expected_significance(likelihood: Likelihood) -> float:
    """√q₀ on the Asimov data set for μ = 1."""
    return asimov_profile(likelihood, 1).distance(0)


class Cls:
    """CLs tests of one model. Without `data`, nuisances are expected at their nominal values."""

    def __init__(self, likelihood: Likelihood, data: Data | None = None) -> None:
        for where in likelihood.negative_bins(likelihood.with_poi(0)):
            raise StatsError(f"the background is negative in {where}")
        self.likelihood = likelihood
        self.profile = None if data is None else Profile(likelihood, data)
        self.asimov = asimov_profile(likelihood, self.profile.at(0) if self.profile else 0)

    def expected(self, mu: float) -> Band:
        distance = self.asimov.sqrt_q(mu)
        return band(lambda sigma: float(ndtr(sigma - distance) / ndtr(sigma)))

    def log_observed(self, mu: float) -> float:
        """ln CLs of the data."""
        if self.profile is None:
            raise StatsError("there is no observed CLs without data")
        seen, expected = self.profile.sqrt_q(mu), self.asimov.sqrt_q(mu)
        if self.profile.improve():
            return self.log_observed(mu)
        if expected == 0:
            return 0.0
        shift = seen - expected if seen <= expected else (seen**2 - expected**2) / (2 * expected)
        return float(log_ndtr(-shift - expected) - log_ndtr(-shift))

    def expected_limit(self, cl: float, sigma: float = 0) -> float:
        # Every band is a level of the same Asimov curve.
        level = sigma - float(ndtri((1 - cl) * ndtr(sigma)))
        return self._highest(self.asimov, self.asimov.sqrt_q, level, guess=level * self._scale)

    def observed_limit(self, cl: float) -> float | None:
        if self.profile is None:
            return None
        guess = self.profile.best_mu + 2 * self._scale
        return self._highest(
            self.profile, lambda mu: -self.log_observed(mu), -math.log(1 - cl), guess=guess
        )

    def limit(self, cl: float, *, observed: bool = True) -> Limit:
        expected = band(lambda sigma: self.expected_limit(cl, sigma))
        return Limit(cl, expected, self.observed_limit(cl) if observed else None)

    def deciding_fits(self, limit: Limit) -> list[Fit]:
        fits = [self.asimov.best, *map(self.asimov.at, limit.expected)]
        if self.profile and (mu := limit.observed) is not None:
            fits += [self.profile.best, self.profile.at(mu), self.asimov.at(mu)]
        return fits

    @cached_property
    def _scale(self) -> float:
        return self.likelihood.poi_scale()

    def _highest(
        self, profile: Profile, function: Callable[[float], float], target: float, *, guess: float
    ) -> float:
        """The μ from which on `function` stays above `target`."""
        limit = self._solve(function, target, guess=guess)
        for mu in profile.rival_mus:
            if mu > limit and function(mu) < target:
                limit = self._solve(function, target, guess=mu)
        return limit

    def _solve(self, function: Callable[[float], float], target: float, *, guess: float) -> float:
        ceiling = _SEARCH_RANGE * max(self._scale, guess)
        limit = solve_rising(function, target, guess=guess, ceiling=ceiling)
        if limit is None:
            poi = self.likelihood.names[self.likelihood.poi]
            raise NoLimitError(
                f"no value of {poi!r} up to {ceiling:.3g} is excluded: "
                "the nuisance parameters can absorb any signal"
            )
        return limit
