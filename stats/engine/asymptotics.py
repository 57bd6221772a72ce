"""q̃μ, CLs and significances from the asymptotic formulae (Cowan et al., arXiv:1007.1727)."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from ..arrays import Floats
from ..errors import NegativeBackgroundError, NoLimitError, StatsError
from ..result import Band, Limit, Significance
from .bends import has_corners
from .fit import Fit, fit, within_bounds
from .likelihood import Data, Likelihood
from .roots import solve_rising

#: In units of the statistical error of μ. Beyond it, a nuisance is absorbing all signal.
_SEARCH_RANGE = 1e6
#: As a fraction of the way from the best fit: two μ this close have the same low minima.
_NEAR = 0.1
#: And this close, the parabola through one fit gives −ln L to about a part in 10⁷.
_EXTRAPOLATED = 0.005
#: A smaller difference in −ln L is rounding.
_LOWER = 1e-6


def band(at_sigma: Callable[[float], float]) -> Band:
    return at_sigma(-2), at_sigma(-1), at_sigma(0), at_sigma(1), at_sigma(2)


def fit_without_signal(likelihood: Likelihood, data: Data) -> Fit | None:
    """Return the fit at μ = 0. None if a negative background leaves no such hypothesis."""
    start = likelihood.with_poi(0)
    negative = likelihood.negative_bins(start)
    try:
        null = fit(likelihood, data, [start], hold=likelihood.poi)
    except StatsError:
        if negative:
            return None
        raise
    return None if set(negative) & set(likelihood.negative_bins(null.parameters)) else null


class Profile:
    """−ln L of one data set as a function of μ. No fit is made twice."""

    def __init__(self, likelihood: Likelihood, data: Data, *, best: Fit | None = None) -> None:
        self.likelihood, self.data = likelihood, data
        if best is None:
            null = fit_without_signal(likelihood, data)
            start = likelihood.with_poi(likelihood.poi_scale(), null.parameters if null else None)
            best = fit(likelihood, data, [start])
            if null and null.nll < best.nll - _LOWER:
                best = fit(likelihood, data, [null.parameters, best.parameters])
            self._restart(best, best.rivals)
        else:
            self._restart(best, None)

    def _restart(self, best: Fit, rivals: tuple[Floats, ...] | None) -> None:
        """`rivals` are the other minima of the free fit, if they have been searched for."""
        self.best, self._rivals = best, rivals
        self._fits = {self.best_mu: best}
        #: Those that were fitted and not extrapolated, and those of them with a search.
        self._made = dict(self._fits)
        self._searched: dict[float, Fit] = {}

    @property
    def best_mu(self) -> float:
        return float(self.best.parameters[self.likelihood.poi])

    def at(self, mu: float) -> Fit:
        if mu not in self._fits:
            self._fits[mu] = self._fit(mu)
        return self._fits[mu]

    def _fit(self, mu: float) -> Fit:
        likelihood, best_mu = self.likelihood, self.best_mu
        closest = min(self._made, key=lambda known: abs(mu - known))
        found, shift = self._made[closest], mu - closest
        start = likelihood.with_poi(mu, found.parameters)
        near = [
            searched
            for known, searched in self._searched.items()
            if abs(mu - known) < _NEAR * abs(known - best_mu)
        ]
        if trend := found.trend:
            # Far beyond the known fits, a straight line would end in negative counts.
            trusted = abs(closest - best_mu)
            moved = found.parameters + min(max(shift, -trusted), trusted) * trend.drift
            target = likelihood.with_poi(mu, moved)
            start = likelihood.with_poi(mu, within_bounds(likelihood, found.parameters, target))
            close = abs(shift) < _EXTRAPOLATED * trusted
            if near and close and not found.rivals and np.array_equal(start, target):
                return Fit(start, found.nll + shift * (trend.slope + shift * trend.curvature / 2))
        if near:
            others = near[0].rivals
            if others and found is not near[0]:
                others += (near[0].parameters,)
            starts = [start, *(likelihood.with_poi(mu, other) for other in others)]
        else:
            # Two starts, where they differ, guard against local minima of any kind.
            nominal = likelihood.with_poi(mu)
            starts = [start] if np.array_equal(start, nominal) else [start, nominal]
        self._made[mu] = fit(likelihood, self.data, starts, hold=likelihood.poi, search=not near)
        if not near:
            self._searched[mu] = self._made[mu]
        return self._made[mu]

    def guess(self, distance: float) -> float | None:
        """Return the μ at this distance above the best fit, by a power law from the closest fit."""
        above = [mu for mu in self._made if mu > self.best_mu and self.distance(mu) > 0]
        if not above:
            return None
        mu = min(above, key=lambda known: abs(self.distance(known) - distance))
        reached, trend, way = self.distance(mu), self._made[mu].trend, mu - self.best_mu
        power = trend.slope * way / reached**2 if trend else 1
        return self.best_mu + way * (distance / reached) ** (1 / min(max(power, 0.5), 2))

    def distance(self, mu: float) -> float:
        """√(−2 Δln L) between μ and the best fit."""
        return math.sqrt(2 * max(self.at(mu).nll - self.best.nll, 0))

    def sqrt_q(self, mu: float) -> float:
        """√q̃μ: an excess does not count against μ."""
        return self.distance(mu) if mu > self.best_mu else 0.0

    @property
    def rival_mus(self) -> list[float]:
        """Find the μ of other low minima, rising. Such a μ may be allowed above excluded ones."""
        if self._rivals is None and not has_corners(self.likelihood):
            self._rivals = ()
        if self._rivals is None:
            self._rivals = fit(self.likelihood, self.data, [self.best.parameters]).rivals
        return sorted(float(parameters[self.likelihood.poi]) for parameters in self._rivals)

    def improve(self) -> bool:
        """Refit from any point that has turned out lower than the best fit; say if one has."""
        lowest = min(self._fits.values(), key=lambda found: found.nll)
        if lowest.nll > self.best.nll - _LOWER:
            return False
        best = fit(self.likelihood, self.data, [lowest.parameters])
        self._restart(best, best.rivals)
        return True


def asimov_profile(likelihood: Likelihood, truth: Fit | float) -> Profile:
    """Profile the Asimov data of a fit's parameters, or of a μ and nominal nuisances."""
    parameters = truth.parameters if isinstance(truth, Fit) else likelihood.with_poi(truth)
    return Profile(likelihood, likelihood.asimov(parameters), best=Fit(parameters, 0.0))


def expected_significance(likelihood: Likelihood) -> float:
    """√q₀ on the Asimov data set for μ = 1."""
    return asimov_profile(likelihood, 1).distance(0)


def significance_of(observed: float | None, expected: float) -> Significance:
    """Return these significances, in standard deviations, with their p-values."""
    p0 = None if observed is None else float(ndtr(-observed))
    return Significance(observed, expected, p0, float(ndtr(-expected)))


class Cls:
    """CLs tests of one model. Without `data`, nuisances are expected at their nominal values."""

    def __init__(self, likelihood: Likelihood, data: Data | None = None) -> None:
        negative = likelihood.negative_bins(likelihood.with_poi(0))
        if negative and not (data and fit_without_signal(likelihood, data)):
            raise NegativeBackgroundError(
                f"the background is negative in {negative[0]}, and a limit needs a hypothesis "
                "without signal"
            )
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

    def expected_limit(self, cl: float, sigma: float = 0, *, error: float | None = None) -> float:
        """Find an expected limit. A rough `error` of μ, if one is known, saves some fits."""
        # Every band is a level of the same Asimov curve.
        level = sigma - float(ndtri((1 - cl) * ndtr(sigma)))
        guess = self.asimov.guess(level) or level * (error or self._scale)
        return self._highest(self.asimov, self.asimov.sqrt_q, level, guess=guess)

    def observed_limit(self, cl: float) -> float | None:
        if self.profile is None:
            return None
        guess = self.profile.best_mu + (self.asimov.guess(2) or 2 * self._scale)

        def significance(log_cls: float) -> float:
            """Nearly proportional to μ, which is what the search assumes at first."""
            return -float(ndtri_exp(log_cls - math.log(2)))

        level = significance(math.log(1 - cl))
        return self._highest(
            self.profile, lambda mu: significance(self.log_observed(mu)), level, guess=guess
        )

    def limit(
        self, cl: float, *, observed: bool = True, after_each: Callable[[], None] = lambda: None
    ) -> Limit:
        """`after_each` is called six times, also without an observed limit."""

        found = 0.0

        def expected_limit(sigma: float) -> float:
            nonlocal found
            try:
                found = found if found == math.inf else self.expected_limit(cl, sigma)
            except NoLimitError:
                # A signal that is known badly enough escapes an experiment that fluctuates up.
                if sigma <= 0:
                    raise
                found = math.inf
            after_each()
            return found

        limit = Limit(cl, band(expected_limit), self.observed_limit(cl) if observed else None)
        after_each()
        return limit

    def significance(self, *, observed: bool = True) -> Significance:
        """√q₀ of the data, and of the Asimov data for μ = 1, with the nuisances fitted there."""
        if self.profile is None or not observed:
            truth = Fit(self.likelihood.with_poi(1, self.asimov.best.parameters), 0.0)
            return significance_of(None, asimov_profile(self.likelihood, truth).distance(0))
        expected = asimov_profile(self.likelihood, self.profile.at(1)).distance(0)
        return significance_of(self.profile.distance(0), expected)

    def deciding_fits(self, limit: Limit) -> list[Fit]:
        fits = [self.asimov.best, *map(self.asimov.at, filter(math.isfinite, limit.expected))]
        if self.profile and (mu := limit.observed) is not None:
            fits += [self.profile.best, self.profile.at(mu), self.asimov.at(mu)]
        return fits

    @cached_property
    def _scale(self) -> float:
        return self.likelihood.poi_scale()

    def _highest(
        self, profile: Profile, function: Callable[[float], float], target: float, *, guess: float
    ) -> float:
        """Return the μ from which on `function` stays above `target`."""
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
