"""CLs limits from pseudo-experiments ("toys").

Half of the toys have no signal, and the rest are spread over the tested μ. Each then counts for
every μ, weighted by its likelihood there. The tail that sets a limit holds few toys with that
signal but half of those without, so this is far more precise than separate sets of toys.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from .arrays import Floats, Indices
from .engine.asymptotics import Cls, band
from .engine.documents import Spec
from .engine.fit import fit
from .engine.likelihood import Data, Likelihood
from .engine.loading import load
from .engine.poisson import poisson_nll
from .errors import StatsError
from .result import Limit, ToyLimit
from .settings import require_confidence_level

#: Works like the built-in `map`, maybe in other processes.
MapJobs = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

#: The ratio of neighbouring tested μ.
_STEP = 1.5
#: How far beyond the asymptotic limits μ is tested: at first, and if a limit lies outside.
_REACHES = (1.3, 6.0)
_TOYS_PER_JOB = 50
_MIN_TOYS_IN_TAIL = 5
_RESAMPLINGS = 200
#: Relative, from interpolating between the tested μ. Without background it is the only error.
_INTERPOLATION_ERROR = 0.005
#: Without nuisances q̃μ is discrete, and a tie must not depend on a fit's last digits.
_TIE = 1e-4


def deciding_background(test: Cls, limit: Limit) -> float:
    """The background in the purest bins that give over half of the sensitivity at the limit."""
    likelihood, mu = test.likelihood, limit.expected[2]
    background, fitted = test.asimov.data.counts, test.asimov.at(mu).parameters
    counts = likelihood.rates(fitted)
    signal = counts - likelihood.rates(likelihood.with_poi(0, fitted))
    purity = np.divide(signal, counts, out=np.zeros_like(counts), where=counts > 0)
    purest = np.argsort(-purity, kind="stable")
    # Each bin's part of the slope of −ln L in ln μ, which allows for the nuisances.
    sensitivity = np.cumsum(np.maximum(purity * (counts - background), 0)[purest])
    last = np.argmax(sensitivity > sensitivity[-1] / 2)
    # Bins of one purity act as one bin.
    return float(background[purity >= purity[purest[last]] - 1e-9].sum())


@dataclass(frozen=True)
class _Experiments:
    likelihood: Likelihood
    #: The parameters without signal, and at each tested μ.
    truths: Floats
    #: What toys scatter around: the Asimov data of each truth, and maybe the data themselves.
    sources: list[Data]
    seed: int

    def __call__(self, toys: Indices) -> Floats:
        """For each (number, source): √q̃μ at the tested μ, and then ln L under each source."""
        return np.array([self._toy(number, source) for number, source in toys])

    def _toy(self, number: int, source: int) -> list[float]:
        likelihood, poi = self.likelihood, self.likelihood.poi
        data = likelihood.sample(self.sources[source], np.random.default_rng([self.seed, number]))
        fits = [fit(likelihood, data, [truth], hold=poi) for truth in self.truths]
        best = fit(likelihood, data, [min(fits, key=lambda found: found.nll).parameters])
        q = 2 * np.maximum([found.nll - best.nll for found in fits], 0)
        q[self.truths[:, poi] <= best.parameters[poi]] = 0
        return np.sqrt(q[1:]).tolist() + [
            -poisson_nll(data.counts, means.counts)
            - likelihood.constraint_nll(data.auxiliary, means.auxiliary)
            for means in self.sources
        ]


def _draw(
    test: Cls, asymptotic: Limit, grid: Floats, toys: int, seed: int, map_jobs: MapJobs
) -> Floats:
    """(toy, 3, μ): √q̃μ, the weight without signal, and the weight with that signal."""
    # As at the LHC, toys are drawn with the nuisances that fit the data best at each μ.
    profile = test.profile or test.asimov
    truths = np.array([profile.at(mu).parameters for mu in (0, *grid)])
    sources = [test.likelihood.asimov(truth) for truth in truths]
    chosen = np.append(np.zeros(toys, int), 1 + np.arange(toys) % len(grid))
    # Few other toys would reach down to a deficit.
    if (asymptotic.observed or math.inf) < asymptotic.expected[1]:
        chosen = np.append(chosen, np.full(toys // 2, len(sources)))
        sources.append(profile.data)
    numbered = np.column_stack([np.arange(len(chosen)), chosen])
    jobs = np.array_split(numbered, math.ceil(len(chosen) / _TOYS_PER_JOB))
    results = map_jobs(_Experiments(test.likelihood, truths, sources, seed), jobs)
    statistic, log_likelihood = np.hsplit(np.concatenate(list(results)), [len(grid)])
    drawn = np.bincount(chosen, minlength=len(sources))
    weight = np.exp(log_likelihood - logsumexp(log_likelihood, axis=1, b=drawn, keepdims=True))
    parts = statistic, weight[:, :1], weight[:, 1 : len(truths)]
    return np.stack(np.broadcast_arrays(*parts), axis=1)


def _expected_statistic(toys: Floats, sigma: float) -> Floats:
    """At each μ, the √q̃μ of an experiment without signal that fluctuates up by `sigma`."""
    quantile = ndtr(-sigma)
    return np.quantile(toys[:, 0], quantile, axis=0, weights=toys[:, 1], method="inverted_cdf")


def _crossing(grid: Floats, toys: Floats, statistic: Floats, cl: float) -> float:
    """Where CLs last falls below 1 − CL. Not finite if the grid or the toys do not reach there."""
    in_tail = toys[:, 0] >= statistic - _TIE
    without_signal, with_signal = (toys[:, 1:] * in_tail[:, None]).sum(axis=0)
    if not without_signal.all():
        return math.nan
    # Asymptotically this significance is linear in μ, and with few events nearly a power of it.
    significance = -ndtri(np.clip(with_signal / without_signal, 1e-300, 0.999) / 2)
    excess = np.log(significance / -ndtri((1 - cl) / 2))
    allowed = np.flatnonzero(excess < 0)
    if len(allowed) == 0 or allowed[-1] == len(grid) - 1:
        return math.inf
    around = slice(allowed[-1], allowed[-1] + 2)
    return math.exp(np.interp(0, excess[around], np.log(grid[around])))


def _grid(asymptotic: Limit, reach: float) -> Floats:
    spans = [(asymptotic.expected[0], asymptotic.expected[-1])]
    if asymptotic.observed is not None:
        spans.append((asymptotic.observed, _STEP * asymptotic.observed))
    median, steps = asymptotic.expected[2], set[int]()
    for low, high in spans:
        first, last = (math.log(mu / median, _STEP) for mu in (low / reach, high * reach))
        steps.update(range(round(first), round(last) + 1))
    return median * _STEP ** np.array(sorted(steps))


def _summarise(
    test: Cls, asymptotic: Limit, grid: Floats, toys: Floats, asked: int, seed: int
) -> ToyLimit | None:
    """None if the grid or the toys do not reach one of the limits."""
    cl, seen = asymptotic.cl, None
    if test.profile and asymptotic.observed is not None:
        seen = np.array([test.profile.sqrt_q(mu) for mu in grid])

    def expected(sample: Floats, sigma: float = 0) -> float:
        return _crossing(grid, sample, _expected_statistic(sample, sigma), cl)

    def error(limit_from: Callable[[Floats], float]) -> float:
        rng = np.random.default_rng(seed)
        resampled = [limit_from(rng.choice(toys, len(toys))) for _ in range(_RESAMPLINGS)]
        low, high = np.quantile(resampled, [0.16, 0.84], method="nearest").tolist()
        return math.hypot((high - low) / 2, _INTERPOLATION_ERROR * limit_from(toys))

    limits, expected_error = band(partial(expected, toys)), error(expected)
    observed = observed_error = None
    if seen is not None:
        from_data = partial(_crossing, grid, statistic=seen, cl=cl)
        observed, observed_error = from_data(toys), error(from_data)
    if not np.isfinite([*limits, expected_error, observed or 0, observed_error or 0]).all():
        return None
    # With few events several edges coincide, and noise must not swap them.
    lowest, low, median, high, highest = limits
    low, high = min(low, median), max(high, median)
    edges = min(lowest, low), low, median, high, max(highest, high)
    return ToyLimit(
        cl, asked, seed, median, expected_error, observed, observed_error, asymptotic, edges
    )


def run_toys(test: Cls, asymptotic: Limit, *, toys: int, seed: int, map_jobs: MapJobs) -> ToyLimit:
    """Each toy has its own random stream, so the result does not depend on `map_jobs`."""
    for reach in _REACHES:
        grid = _grid(asymptotic, reach)
        drawn = _draw(test, asymptotic, grid, toys, seed, map_jobs)
        if limit := _summarise(test, asymptotic, grid, drawn, toys, seed):
            return limit
    raise StatsError(
        f"{toys} toys do not place every limit between {grid[0]:.3g} and {grid[-1]:.3g}: "
        "ask for more, and check that the data do not lie far below the background"
    )


def require_enough_toys(toys: int, cl: float) -> None:
    needed = round(_MIN_TOYS_IN_TAIL / (1 - cl))
    if toys < needed:
        raise StatsError(f"a limit at CL {cl:g} needs at least {needed} toys, not {toys}")


def toy_limit(
    workspace: Spec, *, toys: int, seed: int, cl: float, map_jobs: MapJobs = map
) -> ToyLimit:
    """The limits of a workspace's first measurement, from `toys` toys with and without signal."""
    require_confidence_level(cl)
    require_enough_toys(toys, cl)
    measurement = load(workspace)
    test = Cls(measurement.likelihood, measurement.data)
    asymptotic = test.limit(cl, observed=not measurement.asimov_channels)
    return run_toys(test, asymptotic, toys=toys, seed=seed, map_jobs=map_jobs)
