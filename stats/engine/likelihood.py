"""A binned likelihood, with an analytic gradient and Hessian."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import NoLimitError
from ..result import Bound
from .arrow import Arrow, Jacobian
from .expectation import Expectation
from .poisson import bin_terms, clear_of_wall, plain_terms, poisson_nll
from .rates import Rates
from .workspace.cells import rates_of
from .workspace.parameters import Parameters, parameters_of
from .workspace.schema import Channels, MeasurementConfig, SampleEntry, checked, read_channels

#: A bin may expect this many events below zero without being called negative.
_NEGLIGIBLE_EVENTS = 1e-3


@dataclass(frozen=True)
class Data:
    counts: Floats
    #: One for each parameter, in its units: the value that its constraint prefers.
    auxiliary: Floats


@dataclass(frozen=True)
class Likelihood(Parameters):
    rates: Expectation
    #: Such as "bin 0 of channel 'sr'".
    bins: tuple[str, ...]
    #: The bins of each channel.
    channels: dict[str, slice]
    #: What a lopsided Gaussian adds to its precision above its mean, and takes from it below.
    skew: Floats | None = field(default=None, kw_only=True)

    def precision_at(self, offsets: Floats) -> Floats:
        """1/σ² of each Gaussian constraint, for parameters this far above their means."""
        return (
            self.precision if self.skew is None else self.precision + self.skew * np.sign(offsets)
        )

    def data(self, counts: Floats) -> Data:
        """Observed counts, with the model's own auxiliary measurements."""
        return Data(counts, self.auxiliary)

    def with_poi(self, mu: float, parameters: Floats | None = None) -> Floats:
        """Return a copy of `parameters`, by default the initial ones, with another μ."""
        changed = (self.initial if parameters is None else parameters).copy()
        changed[self.poi] = mu
        return changed

    def negative_bins(self, parameters: Floats) -> list[str]:
        return [self.bins[i] for i in np.flatnonzero(self.rates(parameters) < -_NEGLIGIBLE_EVENTS)]

    def asimov(self, parameters: Floats) -> Data:
        return Data(np.maximum(self.rates(parameters), 0), parameters)

    def sample(self, means: Data, rng: np.random.Generator) -> Data:
        """Return a pseudo-experiment, in which the auxiliary measurements fluctuate too."""
        auxiliary, gaussian = means.auxiliary.copy(), self.precision > 0
        auxiliary[gaussian] = rng.normal(auxiliary[gaussian], self.precision[gaussian] ** -0.5)
        if self.skew is not None:
            # Each side of a lopsided Gaussian holds a share in proportion to its width.
            above, below = ((self.precision + s * self.skew)[gaussian] ** -0.5 for s in (1, -1))
            width = np.where(rng.uniform(0, above + below) < above, above, -below)
            auxiliary[gaussian] = means.auxiliary[gaussian] - width * np.abs(
                rng.normal(size=len(width))
            )
        events = rng.poisson(auxiliary[self.poisson] * self.poisson_scale)
        auxiliary[self.poisson] = events / self.poisson_scale
        return Data(rng.poisson(means.counts).astype(float), auxiliary)

    def bin_terms(self, counts: Floats, means: Floats) -> tuple[bool, float, Floats, Floats]:
        """Whether the bins' −ln L is plainly Poisson here, its value, slopes and curvatures."""
        if clear_of_wall(counts, means).all():
            return True, *plain_terms(counts, means)
        return False, *bin_terms(counts, means, self.background)

    def constraint_nll(self, auxiliary: Floats, parameters: Floats) -> float:
        poisson, scale = self.poisson, self.poisson_scale
        offsets = parameters - auxiliary
        gaussian = float(self.precision_at(offsets) @ offsets**2) / 2
        if not len(poisson):
            return gaussian
        return gaussian + poisson_nll(scale * auxiliary[poisson], scale * parameters[poisson])

    def widths(self) -> Floats:
        """Return each parameter's error before the fit; 0 if it is fixed or has no constraint."""
        precision = self.precision.copy()
        precision[self.poisson] = self.poisson_scale
        constrained = (precision > 0) & ~self.fixed
        return np.divide(1, np.sqrt(precision), out=np.zeros_like(precision), where=constrained)

    def bounds_at(self, parameters: Floats) -> list[Bound]:
        """Return the bounds that nuisances lie on, except that of a factor at zero."""
        at_lower = (parameters <= self.lower) & (self.bounded_by_user | (self.lower < 0))
        reached = np.flatnonzero((at_lower | (parameters >= self.upper)) & ~self.fixed)
        return [Bound(self.names[i], float(parameters[i])) for i in reached if i != self.poi]

    @cached_property
    def background(self) -> Floats:
        return self.rates(self.with_poi(0))

    def signal_and_background(self) -> tuple[Floats, Floats]:
        return self.rates(self.with_poi(1)) - self.background, self.background

    def poi_scale(self) -> float:
        """Return the rough statistical error of μ, from which searches start."""
        signal, background = self.signal_and_background()
        if not signal.any():
            raise NoLimitError(f"{self.names[self.poi]!r} changes no bin, so it has no limit")
        return float(np.sum(signal**2 / (np.abs(background) + 1)) ** -0.5)

    def without_nuisances(self, but: Sequence[str] = ()) -> Likelihood:
        """Return it with all parameters held, apart from that of interest and those named."""
        return replace(self, fixed=~np.isin(self.names, [self.names[self.poi], *but]))

    def scaled(self, factor: float) -> Likelihood:
        """Return it at `factor` times the luminosity, with the same relative uncertainties."""
        assert isinstance(self.rates, Rates)
        return replace(self, rates=replace(self.rates, scale=self.rates.scale * factor))


@dataclass(frozen=True)
class Derivatives:
    gradient: Floats
    sparse_hessian: Arrow
    #: What the Hessian would be if the expected counts were linear in the parameters.
    sparse_information: Arrow
    #: Of the expected counts.
    sparse_jacobian: Jacobian

    @cached_property
    def hessian(self) -> Floats:
        return self.sparse_hessian.dense()

    @cached_property
    def information(self) -> Floats:
        return self.sparse_information.dense()

    @cached_property
    def jacobian(self) -> Floats:
        """(bins, parameters)."""
        return self.sparse_jacobian.dense()


class Evaluation:
    """−ln L at one point, such that a perfect fit gives 0, and its derivatives on demand."""

    def __init__(self, likelihood: Likelihood, parameters: Floats, data: Data) -> None:
        self.parameters = parameters
        self._likelihood, self._data = likelihood, data
        self.expansion = likelihood.rates.expand(parameters)
        self.counts = self.expansion.counts
        terms = likelihood.bin_terms(data.counts, self.counts)
        self.plain, in_bins, self.slopes, self.curvatures = terms
        self.nll = in_bins + likelihood.constraint_nll(data.auxiliary, parameters)

    @cached_property
    def derivatives(self) -> Derivatives:
        likelihood, data = self._likelihood, self._data
        jacobian, second_order = self.expansion.derivatives(self.slopes)
        gradient = jacobian.transposed_times(self.slopes)
        offsets = self.parameters - data.auxiliary
        curvatures = likelihood.precision_at(offsets).copy()
        gradient += curvatures * offsets
        if len(poisson := likelihood.poisson):
            preferred, scale = data.auxiliary[poisson], likelihood.poisson_scale
            gamma = np.where(preferred > 0, self.parameters[poisson], 1)
            gradient[poisson] += scale * (1 - preferred / gamma)
            curvatures[poisson] = scale * preferred / gamma**2
        information = jacobian.squared(self.curvatures).plus_diagonal(curvatures)
        return Derivatives(gradient, information + second_order, information, jacobian)


def bin_names(sizes: dict[str, int]) -> tuple[tuple[str, ...], dict[str, slice]]:
    """The names of all bins, and the bins of each channel, for channels of these sizes."""
    slices, names = {}, list[str]()
    for channel, size in sizes.items():
        slices[channel] = slice(len(names), len(names) + size)
        names += [f"bin {index} of channel {channel!r}" for index in range(size)]
    return tuple(names), slices


def likelihood_of_channels(channels: Channels, config: MeasurementConfig) -> Likelihood:
    parameters, places = parameters_of(channels, config)
    names, slices = bin_names({name: len(own[0].nominal) for name, own in channels.items()})
    rates = rates_of(channels, parameters, places)
    return Likelihood(**vars(parameters), rates=rates, bins=names, channels=slices)


def likelihood_of_spec(
    spec: dict[str, Any], poi: str, known: Mapping[int, SampleEntry] | None = None
) -> Likelihood:
    """Build the likelihood of what `pyhf.Model` takes: `channels`, and maybe `parameters`.

    `known` holds samples that were read before, by the `id` of their documents.
    """
    config = checked(MeasurementConfig, {"poi": poi, "parameters": spec.get("parameters", [])})
    return likelihood_of_channels(read_channels(spec["channels"], known or {}), config)
