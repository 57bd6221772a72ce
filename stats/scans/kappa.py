"""Limits against the Higgs self-coupling κλ, and the values of it that remain allowed."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from operator import methodcaller
from typing import Any

from ..arrays import Floats
from ..engine.asymptotics import Cls, band
from ..engine.likelihood import Likelihood
from ..errors import NoLimitError
from ..model.counting import EXCLUSION_SIGMA, counting_limit, counting_significance
from ..model.morphing import KappaSignal, KappaTemplates
from ..model.templates import Templates
from ..model.workspace import likelihood_by_signal
from ..result import (
    AllowedKappa,
    Band,
    CouplingPlane,
    Estimate,
    Interval,
    KappaScan,
    LikelihoodCurves,
)
from ..settings import StatsSettings
from ..toys import MapJobs
from .couplings import Couplings
from .intervals import negative_intervals


class KappaModel:
    """At each κλ, μ = 1 is the signal predicted there, so κλ is excluded where μ = 1 is."""

    def __init__(
        self,
        signal: KappaSignal,
        binned: Templates,
        single: Templates,
        settings: StatsSettings,
        counts: Floats | None = None,
    ) -> None:
        # Without its events, which a worker does not need.
        self._signal = replace(signal, parts=())
        self._settings, self._counts = settings, counts
        self._grid, self._theory = settings.scans.kappa_lambda, self._signal.theory
        self._binned, self._templates = binned, KappaTemplates(signal, binned)
        self._single = KappaTemplates(signal, single)

    @cached_property
    def _likelihood(self) -> Callable[[float], Likelihood]:
        """It is made on first use, since it cannot travel to a worker."""
        with_signal = likelihood_by_signal(self._binned, self._settings)
        return cache(lambda kappa: with_signal(self._templates.at(kappa).signal))

    def allowed(self) -> AllowedKappa:
        cl, beta = self._settings.cl, self._settings.beta

        def not_excluded(cls_at: Callable[[float], float]) -> tuple[Interval, ...]:
            def margin(kappa: float) -> float:
                try:
                    cls = cls_at(kappa)
                except NoLimitError:
                    cls = 1.0
                # Nearly linear in the signal, so that roots take few fits.
                return math.sqrt(-math.log(min(max(cls, 1e-300), 1))) - math.sqrt(-math.log(1 - cl))

            return negative_intervals(margin, self._grid)

        def counting_margin(kappa: float) -> float:
            return counting_significance(*self._totals(kappa), beta) - EXCLUSION_SIGMA

        observed = None
        if self._counts is not None:
            observed = not_excluded(lambda k: math.exp(self._with_data(k).log_observed(1)))
        return AllowedKappa(
            stat_only=not_excluded(lambda k: self._stat_only(k).expected(1)[2]),
            with_systematics=not_excluded(lambda k: Cls(self._likelihood(k)).expected(1)[2]),
            counting=negative_intervals(counting_margin, self._grid),
            observed=observed,
        )

    def scan(self, *, sparse: bool, map_jobs: MapJobs = map) -> KappaScan:
        """Scan κλ. The limits, the likelihood and the plane with κt are a job each."""
        parts = [KappaModel._plane, KappaModel._limits, KappaModel._curves]
        plane, limits, curves = map_jobs(methodcaller("__call__", self), parts)
        return KappaScan(
            method=self._signal.method,
            kappa_lambda=self._grid,
            theory=tuple(map(self._theory, self._grid)),
            signal_events=tuple(map(self._signal_events, self._grid)),
            sparse=sparse,
            likelihood=curves,
            plane=plane,
            standard_fb=self._signal.standard_fb,
            **limits,
        )

    def _limits(self) -> dict[str, Any]:
        cl = self._settings.cl

        def curve(limit_on_mu: Callable[[float], float | None]) -> tuple[float | None, ...]:
            return tuple(self._on_cross_section(limit_on_mu, kappa) for kappa in self._grid)

        observed = None
        if self._counts is not None:
            observed = curve(lambda kappa: self._with_data(kappa).observed_limit(cl))
        return {
            "expected": tuple(map(self._band, self._grid)),
            "observed": observed,
            "stat_only": curve(lambda kappa: self._stat_only(kappa).expected_limit(cl)),
            "counting": curve(self._counting_limit),
            "allowed": self.allowed(),
        }

    def _curves(self) -> LikelihoodCurves:
        return Couplings(self._likelihood, self._counts, self._settings.scans).curves()

    def _plane(self) -> CouplingPlane:
        return Couplings(self._likelihood, self._counts, self._settings.scans).plane()

    def _stat_only(self, kappa: float) -> Cls:
        return Cls(self._likelihood(kappa).without_nuisances())

    def _with_data(self, kappa: float) -> Cls:
        likelihood = self._likelihood(kappa)
        return Cls(likelihood, None if self._counts is None else likelihood.data(self._counts))

    def _totals(self, kappa: float) -> tuple[float, float]:
        return self._single.at(kappa).totals(self._settings.luminosity_fb)

    def _counting_limit(self, kappa: float) -> float | None:
        signal, background = self._totals(kappa)
        return counting_limit(signal, background, self._settings.beta) if signal > 0 else None

    def _signal_events(self, kappa: float) -> Estimate:
        single, luminosity_fb = self._single.at(kappa), self._settings.luminosity_fb
        error = math.sqrt(single.signal.variance[single.binning.is_scored].sum())
        return Estimate(single.totals(luminosity_fb)[0], error * luminosity_fb)

    def _band(self, kappa: float) -> Band | None:
        if not self._theory(kappa):
            return None
        test, cl = Cls(self._likelihood(kappa)), self._settings.cl
        try:
            return band(lambda sigma: test.expected_limit(cl, sigma) * self._theory(kappa))
        except NoLimitError:
            return None

    def _on_cross_section(
        self, limit_on_mu: Callable[[float], float | None], kappa: float
    ) -> float | None:
        try:
            limit = limit_on_mu(kappa)
        except NoLimitError:
            return None
        return None if limit is None else limit * self._theory(kappa) or None
