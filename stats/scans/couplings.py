"""−2 Δln L against κλ, and against κλ and the top Yukawa coupling κt.

The amplitude is κt κλ × triangle + κt² × box. So the signal at (κλ, κt) is κt⁴ times that at
(κλ/κt, 1), and needs nothing beyond the terms in κλ.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from ..arrays import Floats
from ..engine.fit import Fit, fit
from ..engine.likelihood import Likelihood
from ..result import CouplingPlane, LikelihoodCurve, LikelihoodCurves
from ..settings import ScanGrids
from .curves import POINTS, REACH, likelihood_curve


def _lowest(nll: Callable[[float], float], grid: Sequence[float]) -> float:
    """Each dip is refined, since two values of κλ give the same number of events."""
    candidates = list(grid)
    for index, middle in enumerate(grid):
        left, right = grid[max(index - 1, 0)], grid[min(index + 1, len(grid) - 1)]
        if nll(middle) <= min(nll(left), nll(right)):
            candidates.append(
                float(minimize_scalar(nll, bounds=(left, right), options={"xatol": 1e-3}).x)
            )
    return min(candidates, key=nll)


def _curve(nll: Callable[[float], float], grid: Sequence[float]) -> LikelihoodCurve:
    """Scan the likelihood, with finer steps where it is low."""
    nll = cache(nll)
    best = _lowest(nll, grid)
    low = [best, *(value for value in grid if 2 * (nll(value) - nll(best)) < REACH**2)]
    start = max((value for value in grid if value < min(low)), default=grid[0])
    stop = min((value for value in grid if value > max(low)), default=grid[-1])
    outside = [value for value in grid if not start <= value <= stop]
    finer = sorted([*outside, *np.linspace(start, stop, POINTS).tolist()])
    best = min(best, _lowest(nll, finer), key=nll)
    return likelihood_curve(lambda k: max(2 * (nll(k) - nll(best)), 0), finer, best)


class Couplings:
    """Fits to `counts`, or else to the Asimov data of the Standard Model."""

    def __init__(
        self, likelihood_at: Callable[[float], Likelihood], counts: Floats | None, grids: ScanGrids
    ) -> None:
        self._likelihood_at, self._grids, self._is_asimov = likelihood_at, grids, counts is None
        standard = likelihood_at(1.0)
        self._asimov = standard.asimov(standard.with_poi(1)).counts
        self._counts = self._asimov if counts is None else counts

    def _fit(self, counts: Floats, kappa_lambda: float, kappa_t: float = 1) -> Fit:
        likelihood = self._likelihood_at(kappa_lambda / kappa_t)
        start = likelihood.with_poi(kappa_t**4)
        return fit(likelihood, likelihood.data(counts), [start], hold=likelihood.poi)

    def _stat_only(self, best: float) -> Callable[[float], float]:
        # By name: where the signal vanishes in a bin, its MC error has no parameter.
        fitted = self._fit(self._counts, best).parameters
        values = dict(zip(self._likelihood_at(best).names, fitted, strict=True))

        def nll(kappa_lambda: float) -> float:
            free = self._likelihood_at(kappa_lambda)
            start = np.array(list(map(values.get, free.names, free.initial)))
            likelihood = replace(free, fixed=free.fixed | (free.widths() > 0))
            data = free.data(self._counts)
            found = fit(likelihood, data, [start], hold=free.poi)
            # A constraint's width can depend on κλ, but here it is no part of the likelihood.
            return found.nll - free.constraint_nll(data.auxiliary, found.parameters)

        return nll

    def curves(self) -> LikelihoodCurves:
        grid = self._grids.kappa_lambda
        fitted = _curve(lambda kappa: self._fit(self._counts, kappa).nll, grid)
        expected = None
        if not self._is_asimov:
            expected = _curve(lambda kappa: self._fit(self._asimov, kappa).nll, grid)
        return LikelihoodCurves(fitted, _curve(self._stat_only(fitted.best), grid), expected)

    def plane(self) -> CouplingPlane:
        columns, rows = self._grids.kappa_lambda, self._grids.kappa_t
        nll = np.array([[self._fit(self._counts, x, y).nll for x in columns] for y in rows])
        row, column = np.unravel_index(nll.argmin(), nll.shape)
        lowest = minimize(
            lambda at: self._fit(self._counts, *at).nll,
            (columns[column], rows[row]),
            method="Nelder-Mead",
            bounds=[(columns[0], columns[-1]), (rows[0], rows[-1])],
            options={"xatol": 0.01, "fatol": 1e-4},
        )
        rise = 2 * (nll - lowest.fun)
        return CouplingPlane(
            columns, rows, tuple(map(tuple, rise.tolist())), tuple(lowest.x.tolist())
        )
