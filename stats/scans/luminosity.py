"""Limits and significances against luminosity, at fixed binning and relative uncertainties."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..engine.asymptotics import Cls, expected_significance
from ..engine.roots import solve_rising
from ..model.counting import counting_limit, counting_significance
from ..model.templates import Templates
from ..model.workspace import build_likelihood
from ..result import DiscoveryScan, LimitCurve, LuminosityNeeded, LuminosityScan
from ..settings import StatsSettings

#: Each gets a curve.
_BETAS = (0.0, 0.1, 0.2, 0.3)
_SIGMAS = (2.0, 3.0, 5.0)
#: What is not reached by here, at over 3,000 times the HL-LHC, is never reached.
_MAX_LUMINOSITY_FB = 1e7


def is_sparse(binned: Templates, luminosity_fb: float, settings: StatsSettings) -> bool:
    fewest = binned.total_background.xsec_fb.min() * luminosity_fb
    return bool(fewest < settings.binning.min_background_events)


def _grid(binned: Templates, settings: StatsSettings) -> tuple[tuple[float, ...], tuple[bool, ...]]:
    grid = tuple(sorted({*settings.scans.luminosity_fb, float(settings.luminosity_fb)}))
    return grid, tuple(is_sparse(binned, luminosity_fb, settings) for luminosity_fb in grid)


def luminosity_scan(
    binned: Templates, single: Templates, settings: StatsSettings
) -> LuminosityScan:
    grid, sparse = _grid(binned, settings)
    curves = []
    for beta in _BETAS:
        per_inverse_fb = build_likelihood(binned, replace(settings, beta=beta, luminosity_fb=1))
        limits = (Cls(per_inverse_fb.scaled(each)).expected_limit(settings.cl) for each in grid)
        counting = (counting_limit(*single.totals(each), beta) for each in grid)
        curves.append(LimitCurve(beta, tuple(limits), tuple(counting)))
    return LuminosityScan(grid, sparse, tuple(curves))


def discovery_scan(binned: Templates, single: Templates, settings: StatsSettings) -> DiscoveryScan:
    grid, sparse = _grid(binned, settings)
    per_inverse_fb = build_likelihood(binned, replace(settings, luminosity_fb=1))

    def stat_only(luminosity_fb: float) -> float:
        return expected_significance(per_inverse_fb.scaled(luminosity_fb).without_nuisances())

    def with_systematics(luminosity_fb: float) -> float:
        return expected_significance(per_inverse_fb.scaled(luminosity_fb))

    def counting(luminosity_fb: float) -> float:
        return counting_significance(*single.totals(luminosity_fb), settings.beta)

    def needed(significance: Callable[[float], float], sigma: float) -> float | None:
        return solve_rising(significance, sigma, guess=grid[-1], ceiling=_MAX_LUMINOSITY_FB)

    return DiscoveryScan(
        luminosity_fb=grid,
        sparse=sparse,
        stat_only=tuple(map(stat_only, grid)),
        with_systematics=tuple(map(with_systematics, grid)),
        counting=tuple(map(counting, grid)),
        needed=tuple(
            LuminosityNeeded(
                sigma,
                stat_only=needed(stat_only, sigma),
                with_systematics=needed(with_systematics, sigma),
                counting=needed(counting, sigma),
            )
            for sigma in _SIGMAS
        ),
        max_luminosity_fb=_MAX_LUMINOSITY_FB,
    )
