"""The likelihood of one or more analyses at any couplings, where μ = 1 is the predicted signal.

It is built once. The signal has one event in each bin, times a fixed factor that each point sets.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Indices
from ..couplings import STANDARD, Couplings, SignalTerms, with_yields
from ..engine.documents import Spec
from ..engine.likelihood import Data, Likelihood, likelihood_of_spec
from ..engine.many_fits import fit_many
from ..model.counting import counting_significance
from ..model.workspace import POI
from ..result import Estimate

#: A bin whose signal has no MC error counts as so many simulated events.
_EXACT = 1e8


@dataclass(frozen=True)
class Search:
    """The signal of one analysis, and what its counting formula takes."""

    signal: SignalTerms
    #: The events above the working point.
    background: float
    beta: float


@dataclass(frozen=True)
class _Template:
    likelihood: Likelihood
    #: The parameter that holds the signal of each bin.
    signals: Indices
    #: The bins whose signal has an MC error, and the places of those among `poisson_scale`.
    uncertain: Indices
    scales: Indices


def _factor(channel: str) -> str:
    return f"signal in {channel}"


def _with_unit_signal(channel: Spec) -> Spec:
    signal, *backgrounds = channel["samples"]
    ones = np.ones(len(signal["data"]))
    signal = with_yields(signal, ones, ones)
    factor = {"name": _factor(channel["name"]), "type": "shapefactor", "data": None}
    signal["modifiers"].append(factor)
    return channel | {"samples": [signal, *backgrounds]}


@dataclass(frozen=True)
class CouplingModel:
    """The `searches` share out the channels of `workspace`, whose first samples are the signal."""

    workspace: Spec
    searches: Sequence[Search]

    def __getstate__(self) -> dict[str, object]:
        """Leave out the likelihood, which cannot travel to a worker."""
        return {"workspace": self.workspace, "searches": self.searches}

    @cached_property
    def _template(self) -> _Template:
        channels = {each["name"]: _with_unit_signal(each) for each in self.workspace["channels"]}
        settings = self.workspace["measurements"][0]["config"]["parameters"]
        held = [{"name": _factor(name), "fixed": True} for name in channels]
        spec = {"channels": list(channels.values()), "parameters": [*settings, *held]}
        likelihood = likelihood_of_spec(spec, POI)
        place = {name: index for index, name in enumerate(likelihood.names)}
        signals, errors = [], {}
        for name, bins in likelihood.channels.items():
            modifiers = channels[name]["samples"][0]["modifiers"]
            for index in range(bins.stop - bins.start):
                signals.append(place[f"{_factor(name)}[{index}]"])
                for error in (each for each in modifiers if each["type"] == "shapesys"):
                    errors[bins.start + index] = place[f"{error['name']}[{index}]"]
        scales = np.searchsorted(likelihood.poisson, list(errors.values()))
        return _Template(likelihood, np.array(signals), np.array(list(errors), np.intp), scales)

    def _rows(self, points: Sequence[Couplings]) -> tuple[Floats, Floats]:
        """Return the initial parameters and the `poisson_scale` of each point."""
        template, found = self._template, dict[str, Floats]()
        for signal in (search.signal for search in self.searches):
            factors = signal.factors(points)
            found |= {name: terms.at(factors) for name, terms in signal.channels.items()}
        likelihood = template.likelihood
        events, variances = np.concatenate([found[name] for name in likelihood.channels], axis=2)
        starts = np.tile(likelihood.initial, (len(points), 1))
        starts[:, template.signals] = events
        effective = np.full_like(events, _EXACT)
        np.divide(events**2, variances, out=effective, where=events * variances > 0)
        scales = np.tile(likelihood.poisson_scale, (len(points), 1))
        scales[:, template.scales] = effective[:, template.uncertain]
        return starts, scales

    def likelihood(self, point: Couplings) -> Likelihood:
        """Return the likelihood at one point. All points have the same parameters."""
        (initial,), (scale,) = self._rows([point])
        return replace(self._template.likelihood, initial=initial, poisson_scale=scale)

    def has_signal(self, likelihood: Likelihood) -> bool:
        """Tell whether the likelihood of some point expects any signal at all."""
        return bool(likelihood.initial[self._template.signals].any())

    @cached_property
    def standard_counts(self) -> Floats:
        """The Asimov data of the Standard Model."""
        standard = self.likelihood(STANDARD)
        return standard.asimov(standard.initial).counts

    def profiled(self, counts: Floats, points: Sequence[Couplings]) -> Floats:
        """Return −ln L at each of many points, with the nuisances fitted."""
        likelihood, copies = self.likelihood(STANDARD), (len(points), 1)
        starts, scales = self._rows(points)
        data = Data(np.tile(counts, copies), np.tile(likelihood.auxiliary, copies))
        return fit_many(likelihood, data, starts, hold=likelihood.poi, poisson_scales=scales)[1]

    def _above(self, point: Couplings) -> Floats:
        """Return (searches, 2): the signal above each working point, and its variance."""
        signals = (search.signal for search in self.searches)
        return np.array([each.above.at(each.factors([point])).ravel() for each in signals])

    def signal_events(self, point: Couplings) -> Estimate:
        """Return the signal above all working points."""
        events, variance = self._above(point).sum(axis=0).tolist()
        return Estimate(events, math.sqrt(variance))

    def counting_significance(self, point: Couplings) -> float:
        """Return that of the counting formula. Those of several analyses add in quadrature."""
        pairs = zip(self._above(point)[:, 0].tolist(), self.searches, strict=True)
        return math.hypot(*(counting_significance(s, own.background, own.beta) for s, own in pairs))
