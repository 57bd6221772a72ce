"""The working point and the bins of the fit, chosen from simulation alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..settings import PAPER_EFFICIENCY, REFERENCE_LUMINOSITY_FB, StatsSettings
from .samples import Events, Samples

CategoryName = Literal["all", "different_flavour", "same_flavour"]

#: Whether a category takes events of different, and of the same flavour.
_FLAVOURS = {"all": (True, True), "different_flavour": (True, False), "same_flavour": (False, True)}
_TYPICAL_EVENTS = 5
_SEARCH_BLOCKS = (1_000, 10_000)


@dataclass(frozen=True)
class Region:
    """One category on one side of the working point: a channel of the workspace."""

    category: CategoryName
    above: bool
    #: Rising. The last is the working point or, so that a score of 1 is inside, infinity.
    edges: tuple[float, ...]

    @property
    def name(self) -> str:
        # pyhf sorts channels by name, and these names sort in the order of the bins.
        return f"{self.category}_{'signal' if self.above else 'control'}"

    def contains(self, events: Events) -> Mask:
        inside = (events.score >= self.edges[0]) & (events.score < self.edges[-1])
        return inside & np.take(_FLAVOURS[self.category], events.same_flavour)


@dataclass(frozen=True)
class Binning:
    working_point: float
    #: Sorted by name. Their bins are numbered in this order, as they are in the likelihood.
    regions: tuple[Region, ...]

    @property
    def size(self) -> int:
        return sum(len(region.edges) - 1 for region in self.regions)

    def slices(self) -> list[tuple[Region, slice]]:
        stops = np.cumsum([len(region.edges) - 1 for region in self.regions]).tolist()
        return list(zip(self.regions, map(slice, [0, *stops], stops), strict=True))

    def index(self, events: Events) -> Indices:
        """Each event's bin; −1 if it is in none."""
        edges = np.unique([0.0, *(edge for region in self.regions for edge in region.edges)])
        # One search among all edges, and then a table by flavour.
        table = np.full((len(edges), 2), -1)
        for region, bins in self.slices():
            inside = (edges >= region.edges[0]) & (edges < region.edges[-1])
            within = np.searchsorted(region.edges, edges[inside], side="right") - 1
            table[np.ix_(inside, np.array(_FLAVOURS[region.category]))] = (
                bins.start + within[:, None]
            )
        rows = np.searchsorted(edges[1:], events.score, side="right")
        return table.ravel()[2 * rows + events.same_flavour]


def single_bin(working_point: float) -> Binning:
    return Binning(working_point, (Region("all", True, (working_point, math.inf)),))


@dataclass(frozen=True)
class Choice:
    binning: Binning
    lowered: bool
    rule_met: bool
    notes: tuple[str, ...]


def _next_event_weight(events: Events) -> float:
    """What one more hard event at a high score would weigh, judging by the highest so far."""
    if not len(events.score):
        return 0.0
    highest = np.unique(events.falling().hard[:_TYPICAL_EVENTS])
    return float(np.abs(np.bincount(events.hard, events.weight)[highest]).mean())


def meets_rule(processes: Sequence[Events], cuts: Floats, settings: StatsSettings) -> Mask:
    """Whether the background at and above each cut is enough, and known well enough, for a bin."""
    xsec_fb, variance = np.zeros((2, len(cuts)))
    for events in processes:
        sums, variances = events.above(cuts)
        xsec_fb += sums
        # A coarsely simulated process that misses the bin by luck is not known to be zero there.
        variance += np.maximum(variances, _next_event_weight(events) ** 2)
    rule = settings.binning
    enough = xsec_fb * settings.luminosity_fb >= rule.min_background_events
    return enough & (np.sqrt(variance) <= rule.max_mc_error * xsec_fb)


def cut_keeping(events: Events, weight: float) -> float:
    """The highest score at and above which lies at least this much weight."""
    falling = events.falling()
    reached = np.cumsum(falling.weight) >= weight * (1 - 1e-12)
    return float(falling.score[reached.argmax() if reached.any() else -1])


def requested_cut(signal: Events, settings: StatsSettings) -> float:
    """The working point, unless the binning rule lowers it."""
    if settings.signal_events is None:
        return cut_keeping(signal, settings.signal_efficiency * signal.weight.sum())
    return cut_keeping(signal, settings.signal_events / REFERENCE_LUMINOSITY_FB)


def blinded_from(signal: Events, working_point: float) -> float:
    """The lowest score that blinding hides. A tight working point must not reveal the signal."""
    return min(working_point, cut_keeping(signal, PAPER_EFFICIENCY * signal.weight.sum()))


def _highest_valid_cut(
    highest: float, processes: Sequence[Events], settings: StatsSettings
) -> float | None:
    """`highest` if it meets the rule, or else the next score of the background that does."""
    if meets_rule(processes, np.array([highest]), settings)[0]:
        return highest
    scores = np.unique(np.concatenate([events.score for events in processes]))
    # It usually lies near the top, where few events need summing.
    for cuts in np.split(scores[scores < highest][::-1], _SEARCH_BLOCKS):
        if len(cuts) and (valid := meets_rule(processes, cuts, settings)).any():
            return float(cuts[valid.argmax()])
    return None


def _below(events: Events, score: float) -> Events:
    """Of events with the highest score first."""
    return events[np.count_nonzero(events.score >= score) :]


@dataclass(frozen=True)
class _Category:
    """Its simulated events, highest score first."""

    name: CategoryName
    signal: Events
    backgrounds: list[Events]

    def only(self, name: CategoryName) -> _Category:
        whole = Region(name, True, (0.0, math.inf))
        signal, *backgrounds = (
            events[np.flatnonzero(whole.contains(events))]
            for events in (self.signal, *self.backgrounds)
        )
        return _Category(name, signal, backgrounds)

    def _backgrounds_below(self, score: float) -> list[Events]:
        return [_below(events, score) for events in self.backgrounds]

    def is_valid(self, low: float, high: float, settings: StatsSettings) -> bool:
        return bool(meets_rule(self._backgrounds_below(high), np.array([low]), settings)[0])

    def subdivide(self, low: float, high: float, bins: int, settings: StatsSettings) -> Region:
        """From the top, bins with equal shares of the signal, each widened to meet the rule."""
        edges = [high]
        for bins_left in range(bins, 1, -1):
            signal = _below(self.signal, edges[0])
            signal = signal[: np.count_nonzero(signal.score >= low)]
            if signal.weight.sum() <= 0:
                break
            highest = cut_keeping(signal, signal.weight.sum() / bins_left)
            cut = _highest_valid_cut(highest, self._backgrounds_below(edges[0]), settings)
            if cut is None or cut <= low or not self.is_valid(low, cut, settings):
                break
            edges.insert(0, cut)
        return Region(self.name, high == math.inf, (low, *edges))


def choose_binning(samples: Samples, settings: StatsSettings) -> Choice:
    rule = settings.binning
    demand = f"{rule.min_background_events:g} background events known to {rule.max_mc_error:.0%}"
    backgrounds = [events.falling() for events in samples.background_events()]
    together = _Category("all", samples.signal.nominal.falling(), backgrounds)
    requested = requested_cut(together.signal, settings)
    cut = _highest_valid_cut(requested, backgrounds, settings)
    if cut is None:
        note = (
            f"Even all selected events together do not give {demand}. The score is not used: "
            "the fit has one bin, and its result is only a rough guide."
        )
        return Choice(single_bin(0.0), lowered=True, rule_met=False, notes=(note,))

    lowered = cut < requested
    notes = []
    if lowered:
        notes.append(
            f"The working point was lowered from {requested:.4g} to {cut:.4g}, "
            f"to have {demand} above it."
        )
    notes += [
        f"No simulated event of {process} is above the working point, so it counts as zero there."
        for process, sample in samples.backgrounds.items()
        if not (sample.nominal.score >= cut).any()
    ]

    categories = [together]
    if settings.categories:
        flavours = [together.only("different_flavour"), together.only("same_flavour")]
        if all(category.is_valid(cut, math.inf, settings) for category in flavours):
            categories = flavours
        else:
            notes.append(
                f"The categories were merged: one of them lacks {demand} above the working point."
            )

    regions = []
    for category in categories:
        if rule.max_bins_below and category.is_valid(0.0, cut, settings):
            regions.append(category.subdivide(0.0, cut, rule.max_bins_below, settings))
        elif rule.max_bins_below:
            name = category.name.replace("_", "-")
            which = "" if category is together else f" in the {name} category"
            notes.append(
                f"Events below the working point{which} are left out of the fit: "
                f"they do not give {demand}."
            )
        regions.append(category.subdivide(cut, math.inf, rule.max_bins_above, settings))
    return Choice(Binning(cut, tuple(regions)), lowered=lowered, rule_met=True, notes=tuple(notes))
