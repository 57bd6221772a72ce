"""−2 Δln L against one coupling, and in the plane of two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from ..arrays import Floats
from ..couplings import STANDARD, Coupling, Couplings
from ..engine.fit import Fit, fit
from ..model.continuum import systematic
from ..result import CouplingPlane, LikelihoodCurve, LikelihoodCurves
from ..settings import ScanGrids
from .coupling_model import CouplingModel
from .curves import POINTS, REACH, likelihood_curve


def _lowest(nll: Callable[[float], float], grid: Sequence[float]) -> float:
    """Each dip is refined, since two values of a coupling give the same number of events."""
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


@dataclass(frozen=True)
class CouplingFits:
    """Fits to `counts`, or else to the Asimov data of the Standard Model."""

    model: CouplingModel
    counts: Floats | None
    grids: ScanGrids

    @property
    def _fitted_to(self) -> Floats:
        return self.model.standard_counts if self.counts is None else self.counts

    def _fit(self, counts: Floats, point: Couplings) -> Fit:
        likelihood = self.model.likelihood(point)
        return fit(likelihood, likelihood.data(counts), [likelihood.initial], hold=likelihood.poi)

    def _profiled(self, name: Coupling, counts: Floats) -> LikelihoodCurve:
        grid = getattr(self.grids, name)
        return _curve(lambda value: self._fit(counts, STANDARD.with_value(name, value)).nll, grid)

    def curve(self, name: Coupling) -> LikelihoodCurve:
        """Scan one coupling, with the others as in the Standard Model."""
        return self._profiled(name, self._fitted_to)

    def _stat_only(self, name: Coupling, best: float) -> LikelihoodCurve:
        counts = self._fitted_to
        fitted = self._fit(counts, STANDARD.with_value(name, best)).parameters

        def nll(value: float) -> float:
            free = self.model.likelihood(STANDARD.with_value(name, value))
            start, data = np.where(free.fixed, free.initial, fitted), free.data(counts)
            likelihood = replace(free, fixed=free.fixed | systematic(free))
            found = fit(likelihood, data, [start], hold=free.poi)
            # The width of a held nuisance's constraint depends on the point, so it must not count.
            return found.nll - free.constraint_nll(data.auxiliary, start)

        return _curve(nll, getattr(self.grids, name))

    def curves(self, name: Coupling) -> LikelihoodCurves:
        """Return `curve`, the same with statistics only, and beside data the expected one."""
        fitted, standard = self.curve(name), self.model.standard_counts
        expected = None if self.counts is None else self._profiled(name, standard)
        return LikelihoodCurves(fitted, self._stat_only(name, fitted.best), expected)

    def plane(self, axes: tuple[Coupling, Coupling]) -> CouplingPlane:
        """Scan two couplings, with the third as in the Standard Model."""
        counts, (columns, rows) = self._fitted_to, (getattr(self.grids, name) for name in axes)

        def point(x: float, y: float) -> Couplings:
            return STANDARD.with_value(axes[0], x).with_value(axes[1], y)

        nll = self.model.profiled(counts, [point(x, y) for y in rows for x in columns])
        bounds = [(columns[0], columns[-1]), (rows[0], rows[-1])]
        best = [getattr(STANDARD, name) for name in axes]
        holds_standard = all(a <= value <= b for value, (a, b) in zip(best, bounds, strict=True))
        if not (self.counts is None and holds_standard):
            row, column = divmod(int(nll.argmin()), len(columns))
            # The search starts with steps of the grid. SciPy's own are tiny at a value of 0.
            x, y = columns[column], rows[row]
            simplex = [(x, y), (columns[abs(column - 1)], y), (x, rows[abs(row - 1)])]
            best = minimize(
                lambda at: self._fit(counts, point(*at)).nll,
                (x, y),
                method="Nelder-Mead",
                bounds=bounds,
                options={"xatol": 0.01, "fatol": 1e-4, "initial_simplex": simplex},
            ).x.tolist()
        rise = 2 * (nll - self._fit(counts, point(*best)).nll).reshape(len(rows), len(columns))
        grids = {name: (value,) for name, value in STANDARD._asdict().items()}
        grids |= {axes[0]: columns, axes[1]: rows}
        return CouplingPlane(
            **grids, rise=tuple(map(tuple, rise.tolist())), best=(best[0], best[1]), axes=axes
        )
