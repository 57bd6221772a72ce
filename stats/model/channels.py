"""The bins of the fit, and which of them an event falls in."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...models.result import FitRegion
from ..arrays import Indices, Mask
from ..result import Inference
from .samples import CONTROL_SCORE, FitEvents

#: The values of `FitEvents.category` that something takes; None for all.
Members = tuple[int, ...] | None


@dataclass(frozen=True)
class Channel:
    """One category on one side of the working point, or a control region."""

    category: str
    above: bool
    #: Rising. The last is the working point or, so that a score of 1 is inside, infinity.
    edges: tuple[float, ...]
    members: Members = None

    @property
    def name(self) -> str:
        return f"{self.category}_{'signal' if self.above else 'control'}"

    @property
    def is_control_region(self) -> bool:
        return self.edges[0] == CONTROL_SCORE


@dataclass(frozen=True)
class Binning:
    working_point: float
    #: Their bins are numbered in the order of their names, as pyhf numbers them.
    channels: tuple[Channel, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "channels", tuple(sorted(self.channels, key=lambda c: c.name)))

    @property
    def size(self) -> int:
        return sum(len(channel.edges) - 1 for channel in self.channels)

    def slices(self) -> list[tuple[Channel, slice]]:
        stops = np.cumsum([len(channel.edges) - 1 for channel in self.channels]).tolist()
        return list(zip(self.channels, map(slice, [0, *stops], stops), strict=True))

    @property
    def is_scored(self) -> Mask:
        """For each bin: it is no control region."""
        sizes = [len(channel.edges) - 1 for channel in self.channels]
        return np.repeat([not channel.is_control_region for channel in self.channels], sizes)

    def index(self, events: FitEvents) -> Indices:
        """Each event's bin; −1 if it is in none."""
        edges = np.unique([CONTROL_SCORE, *(e for channel in self.channels for e in channel.edges)])
        categories = np.arange(events.category.max(initial=0) + 1)
        # One search among all edges, and then a table by category.
        table = np.full((len(edges), len(categories)), -1)
        for channel, bins in self.slices():
            inside = (edges >= channel.edges[0]) & (edges < channel.edges[-1])
            within = np.searchsorted(channel.edges, edges[inside], side="right") - 1
            table[np.ix_(inside, among(categories, channel.members))] = bins.start + within[:, None]
        rows = np.searchsorted(edges[1:], events.score, side="right")
        return table.ravel()[len(categories) * rows + events.category]

    def single(self) -> Binning:
        """One bin above the working point, and the control regions."""
        controls = (channel for channel in self.channels if channel.is_control_region)
        above = Channel("all", True, (self.working_point, math.inf))
        return Binning(self.working_point, (above, *controls))


def among(categories: Indices, members: Members) -> Mask:
    return np.ones(len(categories), bool) if members is None else np.isin(categories, members)


def members_of(regions: Sequence[FitRegion], name: str, apart: Collection[str]) -> Members:
    """Of the category or region of this name, where those `apart` have their own channels."""
    numbers = {region.name: number for number, region in enumerate(regions, start=1)}
    if name == "all":
        return None
    own = [numbers[name]] if name in numbers else [0, *(numbers[n] for n in numbers.keys() - apart)]
    flavours = {"different_flavour": [0], "same_flavour": [1]}.get(name, [0, 1])
    return tuple(sorted(2 * number + flavour for number in own for flavour in flavours))


def binning_of(inference: Inference, regions: Sequence[FitRegion]) -> Binning:
    """The one that an earlier `infer` has chosen."""
    cut, channels = inference.working_point.score, list(control_channels(regions))
    names = {category.name for category in inference.categories}
    for category in (each for each in inference.categories if not each.is_control_region):
        members, lower_edges = members_of(regions, category.name, names), category.edges[:-1]
        if split := lower_edges.index(cut):
            channels.append(Channel(category.name, False, lower_edges[: split + 1], members))
        channels.append(Channel(category.name, True, (*lower_edges[split:], math.inf), members))
    return Binning(cut, tuple(channels))


def control_channels(regions: Sequence[FitRegion]) -> Iterator[Channel]:
    for region in regions:
        if region.is_control:
            members = members_of(regions, region.name, ())
            yield Channel(region.name, False, (CONTROL_SCORE, 0.0), members)
