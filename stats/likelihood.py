"""A pyhf model's likelihood, with an analytic gradient and Hessian."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from stats.arrays import Floats, Indices, Mask
from stats.errors import NoLimitError, StatsError
from stats.rates import Rates, rates_of

if TYPE_CHECKING:
    import pyhf


@dataclass(frozen=True)
class Data:
    counts: Floats
    #: One for each parameter, in its units: the value that its constraint prefers.
    auxiliary: Floats


def _poisson_nll(counts: Floats, means: Floats) -> float:
    """−ln L, less its value at means = counts, which keeps large counts precise."""
    seen = counts > 0
    ratio = means[seen] / counts[seen]
    if (ratio <= 0).any():
        return math.inf
    return float(counts[seen] @ (ratio - 1 - np.log(ratio)) + means[~seen].sum())


@dataclass(frozen=True)
class Likelihood:
    rates: Rates
    names: tuple[str, ...]
    poi: int
    initial: Floats
    lower: Floats
    upper: Floats
    fixed: Mask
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

    def asimov(self, parameters: Floats) -> Data:
        counts = self.rates(parameters)
        if (counts < 0).any():
            raise StatsError("the model expects a negative number of events in a bin")
        return Data(counts, parameters)

    def sample(self, parameters: Floats, rng: np.random.Generator) -> Data:
        """A pseudo-experiment, in which the auxiliary measurements fluctuate too."""
        auxiliary = parameters.copy()
        gaussian = self.precision > 0
        auxiliary[gaussian] = rng.normal(parameters[gaussian], self.precision[gaussian] ** -0.5)
        means = parameters[self.poisson] * self.poisson_scale
        auxiliary[self.poisson] = rng.poisson(means) / self.poisson_scale
        return Data(rng.poisson(self.asimov(parameters).counts).astype(float), auxiliary)

    def widths(self) -> Floats:
        """Each parameter's error before the fit; 0 if it is fixed or has no constraint."""
        precision = self.precision.copy()
        precision[self.poisson] = self.poisson_scale
        constrained = (precision > 0) & ~self.fixed
        return np.divide(1, np.sqrt(precision), out=np.zeros_like(precision), where=constrained)

    def signal_and_background(self) -> tuple[Floats, Floats]:
        background = self.rates(self.with_poi(0))
        return self.rates(self.with_poi(1)) - background, background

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


class Evaluation:
    """−ln L at one point, such that a perfect fit gives 0, and its derivatives on demand."""

    def __init__(self, likelihood: Likelihood, parameters: Floats, data: Data) -> None:
        self.parameters = parameters
        self._likelihood, self._data = likelihood, data
        self._expansion = likelihood.rates.expand(parameters)
        poisson, scale = likelihood.poisson, likelihood.poisson_scale
        self.nll = (
            _poisson_nll(data.counts, self._expansion.counts)
            + _poisson_nll(scale * data.auxiliary[poisson], scale * parameters[poisson])
            + float(likelihood.precision @ (parameters - data.auxiliary) ** 2) / 2
        )

    def derivatives(self) -> tuple[Floats, Floats]:
        """The gradient and the Hessian."""
        likelihood, data = self._likelihood, self._data
        means = np.where(data.counts > 0, self._expansion.counts, 1)
        ratio = data.counts / means
        jacobian, hessian = self._expansion.derivatives(1 - ratio)
        gradient = (1 - ratio) @ jacobian
        hessian += (jacobian.T * (ratio / means)) @ jacobian

        gradient += likelihood.precision * (self.parameters - data.auxiliary)
        hessian[np.diag_indices_from(hessian)] += likelihood.precision
        poisson, scale = likelihood.poisson, likelihood.poisson_scale
        preferred = data.auxiliary[poisson]
        gamma = np.where(preferred > 0, self.parameters[poisson], 1)
        gradient[poisson] += scale * (1 - preferred / gamma)
        hessian[poisson, poisson] += scale * preferred / gamma**2
        return gradient, hessian


def likelihood_of(model: pyhf.Model) -> Likelihood:
    """Read a model with pyhf's default interpolation codes.

    The POI ranges over [0, ∞) whatever its bounds: q̃μ is defined so, and a limit may lie
    beyond the upper bound.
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
    initial[poi], lower[poi], upper[poi], fixed[poi] = 1, 0, math.inf, False
    names = tuple(config.par_names)
    for index in np.flatnonzero((initial < lower) | (initial > upper)):
        raise StatsError(f"the initial value of {names[index]!r} is outside its bounds")
    return Likelihood(
        rates=rates_of(model),
        names=names,
        poi=poi,
        initial=initial,
        lower=lower,
        upper=upper,
        fixed=fixed,
        precision=precision,
        poisson=np.flatnonzero(scale),
        poisson_scale=scale[scale > 0],
        auxiliary=auxiliary,
    )
