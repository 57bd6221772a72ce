"""A pyhf model's likelihood, with an analytic gradient and Hessian."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..errors import NoLimitError, StatsError
from ..result import Bound
from .poisson import bin_terms, poisson_nll
from .rates import Rates, rates_of

if TYPE_CHECKING:
    import pyhf

#: A bin may expect this many events below zero without being called negative.
_NEGLIGIBLE_EVENTS = 1e-3


@dataclass(frozen=True)
class Data:
    counts: Floats
    #: One for each parameter, in its units: the value that its constraint prefers.
    auxiliary: Floats


@dataclass(frozen=True)
class Likelihood:
    rates: Rates
    names: tuple[str, ...]
    #: Such as "bin 0 of channel 'sr'".
    bins: tuple[str, ...]
    #: The bins of each channel.
    channels: dict[str, slice]
    poi: int
    initial: Floats
    lower: Floats
    upper: Floats
    fixed: Mask
    #: The parameters whose bounds the measurement sets.
    bounded_by_user: Mask
    #: 1/σ² of each Gaussian constraint, and 0 for the other parameters.
    precision: Floats
    #: The parameters with Poisson constraints, whose means are parameter × `poisson_scale`.
    poisson: Indices
    poisson_scale: Floats
    auxiliary: Floats

    def data(self, counts: Floats) -> Data:
        """Observed counts, with the model's own auxiliary measurements."""
        return Data(counts, self.auxiliary)

    def with_poi(self, mu: float, parameters: Floats | None = None) -> Floats:
        """A copy of `parameters`, by default the initial ones, with another μ."""
        changed = (self.initial if parameters is None else parameters).copy()
        changed[self.poi] = mu
        return changed

    def negative_bins(self, parameters: Floats) -> list[str]:
        return [self.bins[i] for i in np.flatnonzero(self.rates(parameters) < -_NEGLIGIBLE_EVENTS)]

    def asimov(self, parameters: Floats) -> Data:
        return Data(np.maximum(self.rates(parameters), 0), parameters)

    def sample(self, means: Data, rng: np.random.Generator) -> Data:
        """A pseudo-experiment, in which the auxiliary measurements fluctuate too."""
        auxiliary, gaussian = means.auxiliary.copy(), self.precision > 0
        auxiliary[gaussian] = rng.normal(auxiliary[gaussian], self.precision[gaussian] ** -0.5)
        events = rng.poisson(auxiliary[self.poisson] * self.poisson_scale)
        auxiliary[self.poisson] = events / self.poisson_scale
        return Data(rng.poisson(means.counts).astype(float), auxiliary)

    def constraint_nll(self, auxiliary: Floats, parameters: Floats) -> float:
        poisson, scale = self.poisson, self.poisson_scale
        gaussian = float(self.precision @ (parameters - auxiliary) ** 2) / 2
        return gaussian + poisson_nll(scale * auxiliary[poisson], scale * parameters[poisson])

    def widths(self) -> Floats:
        """Each parameter's error before the fit; 0 if it is fixed or has no constraint."""
        precision = self.precision.copy()
        precision[self.poisson] = self.poisson_scale
        constrained = (precision > 0) & ~self.fixed
        return np.divide(1, np.sqrt(precision), out=np.zeros_like(precision), where=constrained)

    def bounds_at(self, parameters: Floats) -> list[Bound]:
        """The bounds that nuisances lie on, except where a factor merely cannot be negative."""
        at_lower = (parameters <= self.lower) & (self.bounded_by_user | (self.lower < 0))
        reached = np.flatnonzero((at_lower | (parameters >= self.upper)) & ~self.fixed)
        return [Bound(self.names[i], float(parameters[i])) for i in reached if i != self.poi]

    @cached_property
    def background(self) -> Floats:
        return self.rates(self.with_poi(0))

    def signal_and_background(self) -> tuple[Floats, Floats]:
        return self.rates(self.with_poi(1)) - self.background, self.background

    def poi_scale(self) -> float:
        """The rough statistical error of μ, from which searches start."""
        signal, background = self.signal_and_background()
        if not signal.any():
            raise NoLimitError(f"{self.names[self.poi]!r} changes no bin, so it has no limit")
        return float(np.sum(signal**2 / (np.abs(background) + 1)) ** -0.5)

    def without_nuisances(self) -> Likelihood:
        return replace(self, fixed=np.arange(len(self.names)) != self.poi)

    def scaled(self, factor: float) -> Likelihood:
        """At `factor` times the luminosity, with the same relative uncertainties."""
        return replace(self, rates=replace(self.rates, to_bins=self.rates.to_bins * factor))


@dataclass(frozen=True)
class Derivatives:
    gradient: Floats
    hessian: Floats
    #: What the Hessian would be if the expected counts were linear in the parameters.
    information: Floats
    #: Of the expected counts: (bins, parameters).
    jacobian: Floats


class Evaluation:
    """−ln L at one point, such that a perfect fit gives 0, and its derivatives on demand."""

    def __init__(self, likelihood: Likelihood, parameters: Floats, data: Data) -> None:
        self.parameters = parameters
        self._likelihood, self._data = likelihood, data
        self.expansion = likelihood.rates.expand(parameters)
        self.counts = self.expansion.counts
        in_bins, self.slopes, self.curvatures = bin_terms(
            data.counts, self.counts, likelihood.background
        )
        self.nll = in_bins + likelihood.constraint_nll(data.auxiliary, parameters)

    @cached_property
    def derivatives(self) -> Derivatives:
        likelihood, data = self._likelihood, self._data
        jacobian, second_order = self.expansion.derivatives(self.slopes)
        gradient = self.slopes @ jacobian
        hessian = (jacobian.T * self.curvatures) @ jacobian

        gradient += likelihood.precision * (self.parameters - data.auxiliary)
        hessian[np.diag_indices_from(hessian)] += likelihood.precision
        poisson, scale = likelihood.poisson, likelihood.poisson_scale
        preferred = data.auxiliary[poisson]
        gamma = np.where(preferred > 0, self.parameters[poisson], 1)
        gradient[poisson] += scale * (1 - preferred / gamma)
        hessian[poisson, poisson] += scale * preferred / gamma**2
        return Derivatives(gradient, hessian + second_order, hessian, jacobian)


def likelihood_of(model: pyhf.Model) -> Likelihood:
    """Read a model with pyhf's default interpolation codes.

    The POI ranges over [0, ∞) whatever its bounds: q̃μ is defined so, and a limit may lie
    beyond the upper bound. Other free factors have an upper bound only if the user sets one.
    """
    config = model.config
    codes = {kind: settings["interpcode"] for kind, settings in config.modifier_settings.items()}
    if codes != {"normsys": "code4", "histosys": "code4p"}:
        raise StatsError(f"only pyhf's default interpolation codes are supported, not {codes}")
    if config.poi_index is None:
        raise StatsError("the measurement names no parameter of interest")

    precision, scale, auxiliary = np.zeros((3, config.npars))
    for name in config.auxdata_order:
        own, constraint = config.par_slice(name), config.param_set(name)
        gaussian = constraint.pdf_type == "normal"
        sizes = np.array(constraint.width() if gaussian else constraint.factors, dtype=float)
        if not (sizes > 0).all():
            raise StatsError(f"the constraint of {name!r} must have a positive width")
        if gaussian:
            precision[own], auxiliary[own] = sizes**-2, constraint.auxdata
        else:
            scale[own], auxiliary[own] = sizes, constraint.auxdata / sizes

    poi = config.poi_index
    initial = np.array(config.suggested_init(), dtype=float)
    lower, upper = np.array(config.suggested_bounds(), dtype=float).T
    fixed = np.array(config.suggested_fixed(), dtype=bool)
    bounded = {entry["name"] for entry in model.spec.get("parameters", ()) if "bounds" in entry}
    bounded_by_user = np.zeros_like(fixed)
    for name in bounded.intersection(config.parameters):
        bounded_by_user[config.par_slice(name)] = True
    upper[(precision == 0) & (scale == 0) & ~bounded_by_user] = math.inf
    initial[poi], lower[poi], upper[poi], fixed[poi] = 1, 0, math.inf, False
    names = tuple(config.par_names)
    for index in np.flatnonzero((initial < lower) | (initial > upper)):
        raise StatsError(f"the initial value of {names[index]!r} is outside its bounds")
    return Likelihood(
        rates=rates_of(model),
        names=names,
        bins=tuple(
            f"bin {index} of channel {channel!r}"
            for channel in config.channels
            for index in range(config.channel_nbins[channel])
        ),
        channels=dict(config.channel_slices),
        poi=poi,
        initial=initial,
        lower=lower,
        upper=upper,
        fixed=fixed,
        bounded_by_user=bounded_by_user,
        precision=precision,
        poisson=np.flatnonzero(scale),
        poisson_scale=scale[scale > 0],
        auxiliary=auxiliary,
    )
