"""A check on the asymptotic limit, from pseudo-experiments."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import loky
import numpy as np
from scipy.special import ndtri

from stats.arrays import Floats
from stats.asymptotics import Cls, Profile
from stats.errors import StatsError
from stats.fit import fit
from stats.likelihood import Likelihood
from stats.loading import load
from stats.result import ToyLimit
from stats.settings import require_confidence_level

#: The values of μ that are tested, relative to an asymptotic limit.
_GRID = np.array([0.3, 0.7, 1.0, 1.3, 1.7, 2.5])
_MIN_TOYS_IN_TAIL = 5
_RESAMPLINGS = 200
#: Without nuisances q̃μ is discrete, and a tie must not depend on a fit's last digits.
_TIE = 1e-4


def _one_toy(likelihood: Likelihood, truths: Floats, seed: int, toy: int) -> Floats:
    """√q̃μ at each tested μ, in toys with that signal (row 0) and without signal (row 1).

    `truths` holds the parameters for μ = 0, and then for each tested μ.
    """
    rng = np.random.default_rng([seed, toy])
    scale = likelihood.poi_scale()
    profiles = []
    for truth in truths:
        data = likelihood.sample(truth, rng)
        start = likelihood.with_poi(max(truth[likelihood.poi], scale), truth)
        profiles.append(Profile(likelihood, data, best=fit(likelihood, data, [start])))
    background, *signals = profiles
    tested = zip(signals, truths[1:, likelihood.poi], strict=True)
    return np.array([(signal.sqrt_q(mu), background.sqrt_q(mu)) for signal, mu in tested]).T


def _crossing(grid: Floats, toys: Floats, observed: Floats | None, cl: float) -> float:
    """Where CLs last falls below 1 − CL: −inf or inf if that is outside the grid."""
    reference = np.median(toys[:, 1], axis=0) if observed is None else observed
    with_signal, without_signal = (toys >= reference - _TIE).sum(axis=0)
    cls = np.maximum(with_signal, 0.5) / np.maximum(without_signal, 0.5)
    # Asymptotically, this is linear in μ.
    excess = ndtri((1 - cl) / 2) - ndtri(np.minimum(cls, 1) / 2)
    allowed = np.flatnonzero(excess < 0)
    if len(allowed) == 0:
        return -math.inf
    last = allowed[-1]
    if last == len(grid) - 1:
        return math.inf
    return float(np.interp(0, excess[last : last + 2], grid[last : last + 2]))


def _limit_and_error(
    grid: Floats, toys: Floats, observed: Floats | None, cl: float, seed: int
) -> tuple[float, float]:
    rng = np.random.default_rng(seed)
    limit = _crossing(grid, toys, observed, cl)
    resampled = [
        _crossing(grid, rng.choice(toys, len(toys)), observed, cl) for _ in range(_RESAMPLINGS)
    ]
    low, high = np.quantile(resampled, [0.16, 0.84], method="nearest")
    if not np.isfinite([limit, low, high]).all():
        raise StatsError(
            f"{len(toys)} toys do not place the {'expected' if observed is None else 'observed'} "
            f"limit between {grid[0]:.3g} and {grid[-1]:.3g}: they are too few, "
            "or the asymptotic limit is far off"
        )
    return limit, float(high - low) / 2


def toy_limit(
    workspace: dict[str, Any], *, toys: int, seed: int, workers: int, cl: float
) -> ToyLimit:
    """The median expected and the observed limit, from `toys` toys per hypothesis and tested μ.

    Each toy has its own random stream, so the result does not depend on `workers`.
    """
    require_confidence_level(cl)
    needed = round(_MIN_TOYS_IN_TAIL / (1 - cl))
    if toys < needed:
        raise StatsError(f"a limit at CL {cl:g} needs at least {needed} toys, not {toys}")
    likelihood, data = load(workspace)
    test = Cls(likelihood, data)
    asymptotic = test.limit(cl)
    grid = _GRID * asymptotic.expected[2]
    if asymptotic.observed is not None:
        around = _GRID * asymptotic.observed
        grid = np.union1d(grid, around[(around < 0.95 * grid[0]) | (around > 1.05 * grid[-1])])

    # As at the LHC, toys are drawn with the nuisances that fit the data best at each μ.
    profile = test.profile or test.asimov
    truths = np.array([profile.at(mu).parameters for mu in (0, *grid)])
    one_toy = partial(_one_toy, likelihood, truths, seed)
    if workers == 1:
        results = np.array([one_toy(toy) for toy in range(toys)])
    else:
        # A fork is unsafe beside threads, and Python's own spawning would rerun the user's script.
        with loky.ProcessPoolExecutor(workers, timeout=60) as pool:
            results = np.array(list(pool.map(one_toy, range(toys), chunksize=25)))

    expected, expected_error = _limit_and_error(grid, results, None, cl, seed)
    observed = observed_error = None
    if data is not None:
        seen = np.array([profile.sqrt_q(mu) for mu in grid])
        observed, observed_error = _limit_and_error(grid, results, seen, cl, seed)
    return ToyLimit(cl, toys, seed, expected, expected_error, observed, observed_error, asymptotic)
