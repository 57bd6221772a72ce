"""The checks of one fit: pulls, correlations, error by group, yields and goodness of fit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from ..arrays import Floats, Mask
from ..engine.asymptotics import fit_without_signal
from ..engine.documents import Spec
from ..engine.likelihood import Evaluation
from ..engine.loading import Measurement
from ..engine.ranking import (
    MAX_RANKED,
    Covariance,
    best_fit,
    covariance_of,
    held,
    rank_nuisances,
    signed_profile,
)
from ..limits import Progress
from ..model.continuum import systematic
from ..result import BestFit, Ranking
from ..toys import MapJobs
from .curves import mu_curves
from .labels import meanings_of, samples_in
from .result import ChannelYields, Correlations, Diagnostics, GoodnessOfFit, GroupError, Parameter

_MAX_CORRELATED = 200
#: With fewer expected events in a bin, the statistic does not follow a χ² distribution.
_CHI_SQUARED_EVENTS = 5


def _floats(values: Floats) -> tuple[float, ...]:
    return tuple(values.tolist())


def _in_quadrature(total: float | None, rest: float | None) -> float | None:
    return None if total is None or rest is None else math.sqrt(max(total**2 - rest**2, 0))


class FitChecks:
    """`measurement` is that of `spec`. Without data, the fit is to Asimov data with μ = 1."""

    def __init__(self, spec: Spec, measurement: Measurement, *, injected: bool = False) -> None:
        likelihood = measurement.likelihood
        data = None if measurement.asimov_channels else measurement.data
        self._fitted_to: Literal["asimov", "injected", "data"] = (
            "asimov" if data is None else "injected" if injected else "data"
        )
        # Where only some channels hold data, the Asimov data take their nuisances from those.
        partly = None if data else measurement.data
        null = fit_without_signal(likelihood, partly) if partly else None
        truth = likelihood.with_poi(1, null.parameters if null else None)
        self._profile = signed_profile(likelihood, data or likelihood.asimov(truth))
        self._likelihood, self._spec = self._profile.likelihood, spec
        self._named_groups = measurement.groups
        self._poi = likelihood.names[likelihood.poi]
        self._meanings = meanings_of(spec, likelihood.names, self._poi)

    @cached_property
    def _best_fit(self) -> BestFit:
        return best_fit(self._profile)

    def ranking(
        self, progress: Progress = lambda done, total: None, map_jobs: MapJobs = map
    ) -> Ranking:
        labels = [meaning.label for meaning in self._meanings]
        best = self._best_fit
        nuisances = rank_nuisances(self._profile, labels, progress, map_jobs)
        return Ranking(self._fitted_to, best, nuisances)

    def diagnostics(self) -> Diagnostics:
        # First, since the curve may find a lower minimum.
        curves = mu_curves(self._profile, is_asimov=self._fitted_to == "asimov")
        vars(self).pop("_best_fit", None)
        covariance = covariance_of(self._profile)
        constrained = systematic(self._likelihood)
        left = best_fit(held(self._profile, constrained))
        goodness = self._goodness_of_fit(covariance)
        return Diagnostics(
            fitted_to=self._fitted_to,
            best_fit=self._best_fit,
            curves=curves,
            parameters=self._parameters(covariance),
            correlations=self._correlations(covariance),
            groups=self._groups(),
            systematic=self._group_error("All constrained nuisances", constrained),
            statistical=GroupError(
                "Statistics, with free factors", 0, left.error_down, left.error_up
            ),
            channels=tuple(self._channels(covariance)),
            goodness_of_fit=goodness,
            notes=tuple(self._notes(covariance, goodness)),
        )

    @cached_property
    def _nuisances(self) -> Sequence[int]:
        return [
            i for i in np.flatnonzero(~self._likelihood.fixed).tolist() if i != self._likelihood.poi
        ]

    def _parameters(self, covariance: Covariance) -> tuple[Parameter, ...]:
        best, widths = self._profile.best.parameters, self._likelihood.widths()

        def parameter(index: int) -> Parameter:
            meaning, width = self._meanings[index], float(widths[index])
            error = float(covariance.errors[index]) if covariance.free[index] else None
            shift = float(best[index] - self._profile.data.auxiliary[index])
            return Parameter(
                self._likelihood.names[index],
                meaning.label,
                meaning.group,
                float(best[index]),
                error,
                pull=shift / width if width else None,
                constraint=error / width if width and error else None,
            )

        return tuple(map(parameter, [self._likelihood.poi, *self._nuisances]))

    def _correlations(self, covariance: Covariance) -> Correlations:
        free = np.flatnonzero(covariance.free)
        errors = covariance.errors[free]
        matrix = covariance.matrix[np.ix_(free, free)] / errors / errors[:, None]
        strongest = np.abs(matrix - np.eye(len(free))).max(axis=1, initial=0)
        strongest[free == self._likelihood.poi] = math.inf
        kept = np.argsort(-strongest.round(9), kind="stable")[:_MAX_CORRELATED]
        names = tuple(self._likelihood.names[index] for index in free[kept])
        return Correlations(names, tuple(map(_floats, matrix[np.ix_(kept, kept)])))

    def _group_error(self, name: str, members: Mask) -> GroupError:
        total, rest = self._best_fit, best_fit(held(self._profile, members))
        down = _in_quadrature(total.error_down, rest.error_down)
        up = _in_quadrature(total.error_up, rest.error_up)
        return GroupError(name, int(members.sum()), down, up or 0.0)

    def _groups(self) -> tuple[GroupError, ...]:
        members: dict[str, Mask] = {}
        for index in self._nuisances:
            group = self._meanings[index].group
            members.setdefault(group, np.zeros_like(self._likelihood.fixed))[index] = True
        # A datacard's groups may overlap, and each counts all of its members.
        for group in self._named_groups:
            members[group] = np.isin(self._likelihood.names, self._named_groups[group])
            members[group][self._likelihood.poi] = False
        errors = (self._group_error(name, own) for name, own in members.items())
        return tuple(sorted(errors, key=lambda error: -error.up))

    def _channels(self, covariance: Covariance) -> Iterator[ChannelYields]:
        likelihood, best = self._likelihood, self._profile.best.parameters
        point = Evaluation(likelihood, best, self._profile.data)
        jacobian = point.derivatives.jacobian
        errors = np.sqrt(np.maximum(((jacobian @ covariance.matrix) * jacobian).sum(axis=1), 0))
        by_sample = likelihood.rates.by_sample(best)
        signal, background = likelihood.signal_and_background()
        for name, samples in samples_in(self._spec, self._poi).items():
            bins = likelihood.channels[name]
            yields: dict[bool, dict[str, tuple[float, ...]]] = {True: {}, False: {}}
            for sample, is_signal in samples.items():
                yields[is_signal][sample] = _floats(by_sample[name, sample])
            yield ChannelYields(
                name,
                backgrounds=yields[False],
                signals=yields[True],
                total=_floats(point.counts[bins]),
                total_error=_floats(errors[bins]),
                prefit_background=_floats(background[bins]),
                prefit_signal=_floats(signal[bins]),
                data=None
                if self._fitted_to == "asimov"
                else _floats(self._profile.data.counts[bins]),
            )

    def _goodness_of_fit(self, covariance: Covariance) -> GoodnessOfFit | None:
        likelihood, profile = self._likelihood, self._profile
        best, auxiliary = profile.best.parameters, profile.data.auxiliary
        acts = covariance.free | (best <= likelihood.lower) | (best >= likelihood.upper)
        factors = acts & ~likelihood.fixed & (likelihood.widths() == 0)
        degrees = len(likelihood.bins) - int(factors.sum())
        if self._fitted_to != "data" or degrees < 1:
            return None
        # A nuisance that is fixed away from its constraint costs the perfect model as much.
        saturated = likelihood.constraint_nll(
            auxiliary, np.where(likelihood.fixed, best, auxiliary)
        )
        statistic = max(2 * (profile.best.nll - saturated), 0)
        return GoodnessOfFit(statistic, degrees, float(chdtrc(degrees, statistic)))

    def _notes(self, covariance: Covariance, goodness: GoodnessOfFit | None) -> Iterator[str]:
        likelihood, best = self._likelihood, self._profile.best.parameters
        if not covariance.free[likelihood.poi]:
            yield (
                "The fitted μ is at its lowest value, where the signal cancels 90% of a bin's "
                "background. Errors, correlations and impacts are not reliable there."
            )
        elif self._best_fit.error_down is None:
            yield (
                f"μ cannot go below {likelihood.lower[likelihood.poi]:.3g}, where the signal "
                "cancels 90% of a bin's background. So it has no lower error, and impacts may be "
                "cut off."
            )
        if bounds := likelihood.bounds_at(best):
            listing = ", ".join(f"{bound.parameter!r} at {bound.value:g}" for bound in bounds)
            yield f"The best fit stopped at a bound, and is held there for its errors: {listing}."
        if len(self._nuisances) > MAX_RANKED:
            yield f"The ranking holds the {MAX_RANKED} nuisances that are most correlated with μ."
        if goodness and (few := int((likelihood.rates(best) < _CHI_SQUARED_EVENTS).sum())):
            yield (
                f"The goodness of fit is rough: {few} of {len(likelihood.bins)} bins expect fewer "
                f"than {_CHI_SQUARED_EVENTS} events."
            )
