"""Several likelihoods as one, whatever they were read from. Parameters of one name are shared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats, Indices
from ..errors import StatsError
from .arrow import Arrow, Jacobian, Layout
from .expectation import Bent, Expectation
from .likelihood import Likelihood, bin_names
from .workspace.cells import require_tractable


@dataclass(frozen=True)
class _Part:
    rates: Expectation
    bins: slice
    #: Where its parameters are among all, and its shared ones among all that are shared.
    parameters: Indices
    columns: Indices


@dataclass(frozen=True)
class JoinedRates:
    layout: Layout
    parts: tuple[_Part, ...]

    def __call__(self, parameters: Floats) -> Floats:
        return self.expand(parameters).counts

    def expand(self, parameters: Floats) -> JoinedExpansion:
        return JoinedExpansion(self, parameters)

    def by_sample(self, parameters: Floats) -> dict[tuple[str, str], Floats]:
        tables = (part.rates.by_sample(parameters[part.parameters]) for part in self.parts)
        return {name: counts for table in tables for name, counts in table.items()}

    @cached_property
    def bent(self) -> Bent:
        own = [part.parameters[part.rates.bent.parameters] for part in self.parts]
        return Bent(np.unique(np.hstack(own)))


class JoinedExpansion:
    """The counts of all parts at one point."""

    def __init__(self, rates: JoinedRates, parameters: Floats) -> None:
        self._rates = rates
        self._parts = [(p, p.rates.expand(parameters[p.parameters])) for p in rates.parts]
        self.counts: Floats = np.concatenate([own.counts for _, own in self._parts])

    def bends(self) -> Floats:
        bent = self._rates.bent.parameters
        bends = np.zeros((len(self.counts), len(bent)))
        for part, own in self._parts:
            if len(its := part.parameters[part.rates.bent.parameters]):
                bends[part.bins, np.searchsorted(bent, its)] = own.bends()
        return bends

    def derivatives(self, weights: Floats) -> tuple[Jacobian, Arrow]:
        layout = self._rates.layout
        (slots, bins), size = layout.local.shape, len(layout.shared)
        slopes = Jacobian(layout, np.zeros((bins, size)), np.zeros((slots, bins)))
        shapes = (size, size), (slots, bins, size), (slots, slots, bins)
        hessian = Arrow(layout, *map(np.zeros, shapes))
        for part, own in self._parts:
            first, second = own.derivatives(weights[part.bins])
            used = len(first.local)
            slopes.shared[part.bins, part.columns] = first.shared
            slopes.local[:used, part.bins] = first.local
            hessian.shared[part.columns[:, None], part.columns] += second.shared
            hessian.cross[:used, part.bins, part.columns] = second.cross
            hessian.local[:used, :used, part.bins] = second.local
        return slopes, hessian


def _joined_rates(likelihoods: Sequence[Likelihood], places: Sequence[Indices]) -> JoinedRates:
    layouts = [each.rates.layout for each in likelihoods]
    own_shared = [own[layout.shared] for own, layout in zip(places, layouts, strict=True)]
    shared, size = np.unique(np.hstack(own_shared)), int(np.hstack(places).max()) + 1
    slots, bins = max(len(each.local) for each in layouts), sum(len(x.bins) for x in likelihoods)
    require_tractable(bins * (1 + slots), len(shared) + slots, bins, size)
    local, parts, span = np.full((slots, bins), -1), [], slice(0, 0)
    for each, layout, own in zip(likelihoods, layouts, places, strict=True):
        span = slice(span.stop, span.stop + len(each.bins))
        local[: len(layout.local), span] = np.append(own, -1)[layout.local]
        parts.append(_Part(each.rates, span, own, np.searchsorted(shared, own[layout.shared])))
    return JoinedRates(Layout(size, shared, local), tuple(parts))


def _constraints(likelihood: Likelihood) -> Floats:
    """(4, parameters): the auxiliary value, the precision, its skew, and the Poisson scale."""
    scale = np.zeros(len(likelihood.names))
    scale[likelihood.poisson] = likelihood.poisson_scale
    skew = np.zeros_like(scale) if likelihood.skew is None else likelihood.skew
    return np.array([likelihood.auxiliary, likelihood.precision, skew, scale])


def _in_words(auxiliary: float, precision: float, skew: float, scale: float) -> str:
    if precision:
        return f"{auxiliary:g} ± {(precision + skew) ** -0.5:g}"
    return f"Poisson with {auxiliary * scale:g} events" if scale else "free"


def _conflicts(likelihoods: Sequence[Likelihood]) -> Iterator[str]:
    seen: dict[str, tuple[Floats, bool]] = {}
    for each in likelihoods:
        shared = set(each.rates.layout.shared.tolist())
        for index, (name, own) in enumerate(zip(each.names, _constraints(each).T, strict=True)):
            if name not in seen:
                seen[name] = own, index in shared
            elif not (seen[name][1] and index in shared):
                yield f"they share the parameter {name!r}, which belongs to a single bin"
            elif not np.allclose(own, seen[name][0]):
                kinds = f"{_in_words(*seen[name][0])} in one and {_in_words(*own)} in another"
                yield f"they share the parameter {name!r}, but it is {kinds}"


def join(likelihoods: Sequence[Likelihood]) -> Likelihood:
    """Return the likelihood of all their channels, which must differ, with the first one's POI."""
    if len(likelihoods) == 1:
        return likelihoods[0]
    for conflict in _conflicts(likelihoods):
        raise StatsError(f"{conflict}; rename one, or make them alike")
    numbers: dict[str, int] = {}
    places = [
        np.array([numbers.setdefault(name, len(numbers)) for name in each.names])
        for each in likelihoods
    ]
    names, size = tuple(numbers), len(numbers)
    initial, constraints = np.full(size, np.nan), np.zeros((4, size))
    lower, upper = np.full(size, -np.inf), np.full(size, np.inf)
    fixed, bounded = np.zeros((2, size), bool)
    for each, own in zip(likelihoods, places, strict=True):
        for index in own[fixed[own] & each.fixed & (initial[own] != each.initial)]:
            raise StatsError(f"they fix the parameter {names[index]!r} at different values")
        initial[own] = np.where(np.isnan(initial[own]) | each.fixed, each.initial, initial[own])
        lower[own], upper[own] = (
            np.maximum(lower[own], each.lower),
            np.minimum(upper[own], each.upper),
        )
        fixed[own] |= each.fixed
        bounded[own] |= each.bounded_by_user
        constraints[:, own] = _constraints(each)
    for index in np.flatnonzero((lower > upper) | fixed & ((initial < lower) | (initial > upper))):
        raise StatsError(f"they share the parameter {names[index]!r}, but none of its range")
    auxiliary, precision, skew, scale = constraints
    bins, channels = bin_names(
        {name: own.stop - own.start for each in likelihoods for name, own in each.channels.items()}
    )
    return Likelihood(
        names=names,
        poi=likelihoods[0].poi,
        initial=np.clip(initial, lower, upper),
        lower=lower,
        upper=upper,
        fixed=fixed,
        bounded_by_user=bounded,
        precision=precision,
        skew=skew if skew.any() else None,
        poisson=np.flatnonzero(scale),
        poisson_scale=scale[scale > 0],
        auxiliary=auxiliary,
        rates=_joined_rates(likelihoods, places),
        bins=bins,
        channels=channels,
    )
