"""CLs limits from pseudo-experiments ("toys").

Half of the toys have no signal, and the rest are spread over the tested μ. Each then counts for
every μ, weighted by its likelihood there. The tail that sets a limit holds few toys with that
signal but half of those without, so this is far more precise than separate sets of toys.

Where all measurements are counts, many toys are alike. Each outcome is then fitted once, and
weighs its probability over its chance of being drawn at all, which makes the sums nearly exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp, ndtr, ndtri, xlogy

from .arrays import Floats, Indices
from .engine.asymptotics import Cls, band
from .engine.documents import Spec
from .engine.likelihood import Data, Likelihood
from .engine.loading import load
from .engine.many_fits import fit_many
from .engine.poisson import poisson_nll
from .errors import StatsError
from .result import Limit, ToyLimit
from .settings import require_confidence_level, require_enough_toys

#: Works like the built-in `map`, maybe in other processes.
MapJobs = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

#: The ratio of neighbouring tested μ.
_STEP = 1.5
#: With few outcomes CLs moves in jumps, but fits are few too. So the toys are drawn again,
#: with steps this many times finer, and as many times more often.
_FINER = 6
#: The outcomes are few if they are at most this many, and less than half of the toys.
_FEW_OUTCOMES = 150
#: How far beyond the asymptotic limits μ is tested: at first, and if a limit lies outside.
_REACHES = (1.3, 6.0)
_TOYS_PER_JOB = 50
_RESAMPLINGS = 200
#: Relative, from interpolating between the tested μ. Without background it is the only error.
_INTERPOLATION_ERROR = 0.005
#: Without nuisances q̃μ is discrete, and a tie must not depend on a fit's last digits.
_TIE = 1e-4
#: A √q̃μ that grows by less than this in ln μ has stopped, and excludes no more.
_STOPPED = 0.01
#: Where an asymptotic band is infinite, μ is tested up to this many times the median.
_OPEN_REACH = 30


def deciding_background(test: Cls, limit: Limit) -> float:
    """Return the background in the purest bins that give over half the sensitivity at the limit."""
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
        """Give each (number, source) its √q̃μ at the tested μ, and then ln L under each source."""
        likelihood, poi, tested = self.likelihood, self.likelihood.poi, len(self.truths)
        drawn = [self._data(number, source) for number, source in toys]
        data = Data(np.array([d.counts for d in drawn]), np.array([d.auxiliary for d in drawn]))
        at_each = Data(data.counts.repeat(tested, axis=0), data.auxiliary.repeat(tested, axis=0))
        fitted, nll = fit_many(likelihood, at_each, np.tile(self.truths, (len(toys), 1)), hold=poi)
        nll = nll.reshape(len(toys), tested)
        lowest = fitted[tested * np.arange(len(toys)) + nll.argmin(axis=1)]
        best, best_nll = fit_many(likelihood, data, lowest)
        q = 2 * np.maximum(nll - best_nll[:, None], 0) * (self.truths[:, poi] > best[:, [poi]])
        return np.hstack([np.sqrt(q[:, 1:]), [self._log_likelihoods(each) for each in drawn]])

    def _data(self, number: int, source: int) -> Data:
        rng = np.random.default_rng([self.seed, number])
        return self.likelihood.sample(self.sources[source], rng)

    def counts(self, number: int, source: int) -> Floats:
        """Return the events of one toy: in its bins, and in its auxiliary Poisson measurements."""
        data, likelihood = self._data(number, source), self.likelihood
        auxiliary = data.auxiliary[likelihood.poisson] * likelihood.poisson_scale
        return np.append(data.counts, auxiliary.round())

    def _log_likelihoods(self, data: Data) -> list[float]:
        return [
            -poisson_nll(data.counts, means.counts)
            - self.likelihood.constraint_nll(data.auxiliary, means.auxiliary)
            for means in self.sources
        ]


def _draw(
    test: Cls, asymptotic: Limit, grid: Floats, toys: int, seed: int, map_jobs: MapJobs
) -> Floats:
    """(toy, 4, μ): √q̃μ, the weights without and with that signal, and their relative error."""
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
    drawn = np.bincount(chosen, minlength=len(sources))
    # The constraint of a fixed nuisance cancels in q̃μ, so it need not fluctuate.
    precision = test.likelihood.precision * ~test.likelihood.fixed
    experiments = _Experiments(replace(test.likelihood, precision=precision), truths, sources, seed)
    if is_discrete := not precision.any():
        outcomes = [experiments.counts(*toy) for toy in numbered]
        counts, first = np.unique(outcomes, axis=0, return_index=True)
        numbered = numbered[first]
    jobs = np.array_split(numbered, math.ceil(len(numbered) / _TOYS_PER_JOB))
    results = np.concatenate(list(map_jobs(experiments, jobs)))
    statistic, log_likelihood = np.hsplit(results, [len(grid)])
    log_draws = logsumexp(log_likelihood, axis=1, b=drawn, keepdims=True)
    weight, spread = np.exp(log_likelihood - log_draws), np.ones_like(log_draws)
    if is_discrete:
        # The likelihoods are relative to that of a perfect fit.
        perfect = (xlogy(counts, counts) - counts - gammaln(counts + 1)).sum(axis=1, keepdims=True)
        draws = np.maximum(np.exp(log_draws + perfect), 1e-300)
        weight, spread = weight * draws / -np.expm1(-draws), np.exp(-draws / 2)
    parts = statistic, weight[:, :1], weight[:, 1 : len(truths)], spread
    return np.stack(np.broadcast_arrays(*parts), axis=1)


def _resampled(toys: Floats, rng: np.random.Generator) -> Floats:
    """Return the toys with the weights that another set might have had."""
    changed = toys.copy()
    changed[:, 1:3] *= 1 + toys[:, 3:] * (rng.poisson(1, (len(toys), 1, 1)) - 1)
    return changed


def _expected_statistic(toys: Floats, sigma: float) -> Floats:
    """Return √q̃μ at each μ for an experiment without signal that fluctuates up by `sigma`."""
    quantile = ndtr(-sigma)
    return np.quantile(toys[:, 0], quantile, axis=0, weights=toys[:, 1], method="inverted_cdf")


def _significances(toys: Floats, statistic: Floats) -> Floats:
    """Turn this statistic's CLs at each μ into two-sided σ, or NaN if no toy reaches it.

    Asymptotically it is linear in μ, and with few events nearly a power of it.
    """
    in_tail = toys[:, 0] >= statistic - _TIE
    without_signal, with_signal = (toys[:, 1:3] * in_tail[:, None]).sum(axis=0)
    cls = with_signal / np.where(without_signal > 0, without_signal, math.nan)
    return -ndtri(np.clip(cls, 1e-300, 0.999) / 2)


def _crossing(grid: Floats, toys: Floats, statistic: Floats, cl: float) -> float:
    """Find where CLs last falls below 1 − CL: ∞ above the grid, and NaN below or without toys."""
    excess = np.log(_significances(toys, statistic) / -ndtri((1 - cl) / 2))
    if np.isnan(excess).any():
        return math.nan
    allowed = np.flatnonzero(excess < 0)
    if len(allowed) == 0:
        return math.nan
    if allowed[-1] == len(grid) - 1:
        return math.inf
    around = slice(allowed[-1], allowed[-1] + 2)
    return math.exp(np.interp(0, excess[around], np.log(grid[around])))


def _grid(asymptotic: Limit, reach: float, step: float) -> Floats:
    lowest, _, median, _, highest = asymptotic.expected
    spans = [(lowest, highest if highest < math.inf else _OPEN_REACH * median)]
    if asymptotic.observed is not None:
        spans.append((asymptotic.observed, _STEP * asymptotic.observed))
    steps = set[int]()
    for low, high in spans:
        first, last = (math.log(mu / median, step) for mu in (low / reach, high * reach))
        steps.update(range(round(first), round(last) + 1))
    return median * step ** np.array(sorted(steps))


def _summarise(
    test: Cls, asymptotic: Limit, grid: Floats, toys: Floats, asked: int, seed: int
) -> ToyLimit | None:
    """Sum the toys up, or return None if they or the grid do not reach one of the limits."""
    cl, seen = asymptotic.cl, None
    if test.profile and asymptotic.observed is not None:
        seen = np.array([test.profile.sqrt_q(mu) for mu in grid])

    def expected(sample: Floats, sigma: float = 0) -> float:
        statistic = _expected_statistic(sample, sigma)
        limit = _crossing(grid, sample, statistic, cl)
        # As when an auxiliary measurement of the signal finds no event at all.
        stopped = statistic[-1] - statistic[-2] < _STOPPED * math.log(grid[-1] / grid[-2])
        is_open = stopped or asymptotic.expected[int(sigma) + 2] == math.inf
        return math.nan if limit == math.inf and not is_open else limit

    def error(limit_from: Callable[[Floats], float]) -> float:
        rng, limit = np.random.default_rng(seed), limit_from(toys)
        resampled = np.sort([limit_from(_resampled(toys, rng)) for _ in range(_RESAMPLINGS)])
        # What the grid does not reach is sorted last, and matters only if it is frequent.
        low, high = resampled[[round(share * _RESAMPLINGS) for share in (0.16, 0.84)]].tolist()
        if math.inf in (limit, high):
            return math.inf
        return math.hypot((high - low) / 2, _INTERPOLATION_ERROR * limit)

    def cls_at_one(statistic: Floats) -> float:
        curve = np.log(_significances(toys, statistic))
        return float(2 * ndtr(-np.exp(np.interp(0, np.log(grid), curve))))

    limits, expected_error = band(partial(expected, toys)), error(expected)
    observed = observed_error = None
    if seen is not None:
        from_data = partial(_crossing, grid, statistic=seen, cl=cl)
        observed, observed_error = from_data(toys), error(from_data)
    found = math.isfinite((observed or 0) + (observed_error or 0))
    if not found or np.isnan([*limits, expected_error]).any():
        return None
    # With few events several edges coincide, and noise must not swap them.
    lowest, low, median, high, highest = limits
    low, high = min(low, median), max(high, median)
    edges = min(lowest, low), low, median, high, max(highest, high)
    limit = ToyLimit(
        cl, asked, seed, median, expected_error, observed, observed_error, asymptotic, edges
    )
    if not grid[0] <= 1 <= grid[-1]:
        return limit
    return replace(
        limit,
        cls_observed=None if seen is None else cls_at_one(seen),
        cls_expected=band(lambda sigma: cls_at_one(_expected_statistic(toys, sigma))),
    )


def run_toys(test: Cls, asymptotic: Limit, *, toys: int, seed: int, map_jobs: MapJobs) -> ToyLimit:
    """Each toy has its own random stream, so the result does not depend on `map_jobs`."""
    for reach in _REACHES:
        grid = _grid(asymptotic, reach, _STEP)
        drawn = _draw(test, asymptotic, grid, toys, seed, map_jobs)
        if len(drawn) <= min(_FEW_OUTCOMES, toys):
            grid = _grid(asymptotic, reach, _STEP ** (1 / _FINER))
            drawn = _draw(test, asymptotic, grid, _FINER * toys, seed, map_jobs)
        if limit := _summarise(test, asymptotic, grid, drawn, toys, seed):
            return limit
    raise StatsError(
        f"{toys} toys do not place every limit between {grid[0]:.3g} and {grid[-1]:.3g}: "
        "ask for more, and check that the data do not lie far below the background"
    )


def toy_limit(
    workspace: Spec, *, toys: int, seed: int, cl: float, map_jobs: MapJobs = map
) -> ToyLimit:
    """Return the limits of the first measurement, from `toys` toys with and without signal."""
    require_confidence_level(cl)
    require_enough_toys(toys, cl)
    measurement = load(workspace)
    test = Cls(measurement.likelihood, measurement.data)
    asymptotic = test.limit(cl, observed=not measurement.asimov_channels)
    return run_toys(test, asymptotic, toys=toys, seed=seed, map_jobs=map_jobs)
