"""The bins of the fit, and which of them an event falls in."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from ...models.result import FitRegion, Scores, fit_bins_of
from ..arrays import Floats, Indices, Mask
from ..result import Inference
from .samples import CONTROL_SCORE, FitEvents

#: The values of `FitEvents.category` that something takes; None for all.
Members = tuple[int, ...] | None


@dataclass(frozen=True)
class Channel:
    """One category on one side of the working point, or a region with bins of its own."""

    category: str
    above: bool
    #: Rising. The last is the working point or, so that a score of 1 is inside, infinity.
    edges: tuple[float, ...]
    members: Members = None
    is_control_region: bool = False
    #: The label of the variable that the edges belong to. None for the score.
    variable: str | None = None

    @property
    def name(self) -> str:
        return f"{self.category}_{'signal' if self.above else 'control'}"


@dataclass(frozen=True)
class Binning:
    working_point: float
    #: Their bins are numbered in the order of their names, as pyhf numbers them.
    channels: tuple[Channel, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "channels", tuple(sorted(self.channels, key=lambda c: c.name)))

    @cached_property
    def size(self) -> int:
        return sum(len(channel.edges) - 1 for channel in self.channels)

    def slices(self) -> list[tuple[Channel, slice]]:
        stops = list(accumulate(len(channel.edges) - 1 for channel in self.channels))
        return list(zip(self.channels, map(slice, [0, *stops], stops), strict=True))

    @property
    def is_scored(self) -> Mask:
        """Whether each bin holds selected events, and is no control region."""
        sizes = [len(channel.edges) - 1 for channel in self.channels]
        return np.repeat([not channel.is_control_region for channel in self.channels], sizes)

    @cached_property
    def groups(self) -> list[Indices]:
        """The bins that are alike: those on one side of the working point, in rising score.

        A control region, and a region with a `fit`, is a group of its own.
        """
        groups: dict[str | bool, list[tuple[float, int]]] = defaultdict(list)
        for channel, bins in self.slices():
            key = channel.name if channel.is_control_region or channel.variable else channel.above
            groups[key] += zip(channel.edges, range(bins.start, bins.stop), strict=False)
        return [np.array([number for _, number in sorted(own)]) for own in groups.values()]

    @cached_property
    def _by_score(self) -> tuple[Floats, Indices]:
        """All edges in the score, and the bin by (the edges that a score reaches, category).

        The last category stands for all that no channel names.
        """
        of_score = [(channel, bins) for channel, bins in self.slices() if not channel.variable]
        edges = np.unique([CONTROL_SCORE, *(e for channel, _ in of_score for e in channel.edges)])
        named = [member for channel, _ in of_score for member in channel.members or ()]
        categories = np.arange(max(named, default=-1) + 2)
        table = np.full((len(edges), len(categories)), -1)
        for channel, bins in of_score:
            inside = (edges >= channel.edges[0]) & (edges < channel.edges[-1])
            within = np.searchsorted(channel.edges, edges[inside], side="right") - 1
            table[np.ix_(inside, among(categories, channel.members))] = bins.start + within[:, None]
        return edges[1:], table

    def index(self, events: FitEvents) -> Indices:
        """Return each event's bin; −1 if it is in none."""
        edges, table = self._by_score
        # For the few edges of a fit, counting is several times as fast as a search.
        reached = np.zeros(len(events.score), np.min_scalar_type(len(edges)))
        for edge in edges:
            reached += (events.score >= edge).view(np.uint8)
        place, categories = reached.astype(np.intp), table.shape[1]
        if categories > 1:
            place = categories * place + np.minimum(events.category, categories - 1)
        index = table.ravel()[place]
        for channel, bins in self.slices():
            if channel.variable and events.fit_value is not None:
                own = among(events.category, channel.members)
                index[own] = bins.start + fit_bins_of(events.fit_value[own], channel.edges)
        return index

    def single(self) -> Binning:
        """Return one bin above the working point, and the control regions."""
        controls = (channel for channel in self.channels if channel.is_control_region)
        above = Channel("all", True, (self.working_point, math.inf))
        return Binning(self.working_point, (above, *controls))


def among(categories: Indices, members: Members) -> Mask:
    return np.ones(len(categories), bool) if members is None else np.isin(categories, members)


def members_of(
    regions: Sequence[FitRegion], name: str, apart: Collection[str], split: Sequence[str] = ()
) -> Members:
    """Return what a category or region takes, where those `apart` have their own channels.

    `split` names the two categories of the final state.
    """
    numbers = {region.name: number for number, region in enumerate(regions, start=1)}
    if name == "all":
        return None
    own = [numbers[name]] if name in numbers else [0, *(numbers[n] for n in numbers.keys() - apart)]
    halves = [split.index(name)] if name in split else [0, 1]
    return tuple(sorted(2 * number + half for number in own for half in halves))


def binning_of(inference: Inference, scores: Scores) -> Binning:
    """Return the one that an earlier `infer` has chosen."""
    cut, names = inference.working_point.score, {each.name for each in inference.categories}
    channels = [each for each in own_channels(scores.regions) if each.category in names]
    for category in inference.categories:
        if not (category.is_control_region or category.variable):
            members = members_of(scores.regions, category.name, names, scores.split_names)
            channels += both_sides(category.name, category.edges, cut, members)
    return Binning(cut, tuple(channels))


def both_sides(name: str, edges: Sequence[float], cut: float, members: Members) -> list[Channel]:
    """Return the channels of a category with these edges. No bin spans the working point."""
    # So that a score of 1 is inside.
    edges = [*edges[:-1], math.inf] if edges and edges[-1] == 1 else edges
    below = Channel(name, False, tuple(edge for edge in edges if edge <= cut), members)
    above = Channel(name, True, tuple(edge for edge in edges if edge >= cut), members)
    return [each for each in (below, above) if len(each.edges) > 1]


def own_channels(regions: Sequence[FitRegion]) -> Iterator[Channel]:
    """Yield those that the score does not divide: control regions, and regions with a `fit`."""
    for region in regions:
        if region.is_fitted and (region.is_control or region.edges):
            members, edges = members_of(regions, region.name, ()), region.edges
            kind = region.is_control, region.variable
            yield Channel(
                region.name, not region.is_control, edges or (CONTROL_SCORE, 0.0), members, *kind
            )
