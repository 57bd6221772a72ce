"""The working point and the bins of the fit, chosen from simulation alone."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from ..arrays import Floats, Mask
from ..errors import EmptyRegionError, StatsError
from ..settings import SIGNAL_EFFICIENCY, StatsSettings
from .channels import Binning, Channel, Members, among, both_sides, members_of, own_channels
from .continuum import made_smooth, require_known_continuum
from .samples import FitEvents, Samples, wanted_signal
from .templates import moments

_SEARCH_BLOCKS = (1_000, 10_000)
#: The step in which `max_signal_factor` is tried.
_FACTOR_STEP = 0.25


@dataclass(frozen=True)
class Choice:
    binning: Binning
    lowered: bool
    rule_met: bool
    notes: tuple[str, ...]


def meets_rule(processes: Sequence[FitEvents], cuts: Floats, settings: StatsSettings) -> Mask:
    """Whether the background at and above each cut is enough, and known well enough, for a bin."""
    xsec_fb, variance = np.zeros((2, len(cuts)))
    for events in processes:
        sums, variances = events.above(cuts)
        xsec_fb += sums
        # A coarsely simulated process that misses the bin by luck is not known to be zero there.
        variance += np.maximum(variances, events.next_event_weight(cuts) ** 2)
    rule = settings.binning
    enough = xsec_fb * settings.luminosity_fb >= rule.min_background_events
    return enough & (np.sqrt(variance) <= rule.max_mc_error * xsec_fb)


def cut_keeping(events: FitEvents, weight: float) -> float:
    """Return the highest score at and above which lies at least this much weight."""
    falling = events.falling()
    reached = np.cumsum(falling.weight) >= weight * (1 - 1e-12)
    return float(falling.score[reached.argmax() if reached.any() else -1])


def requested_cut(signal: FitEvents, settings: StatsSettings) -> float:
    """Return the working point, unless the binning rule lowers it."""
    return cut_keeping(signal, wanted_signal(signal, settings))


def _nearest_edge(signal: FitEvents, requested: float, edges: Sequence[float]) -> float:
    """Return the edge that keeps most nearly as much signal as the requested cut does."""
    # With a working point of 0, the well-filled low bins would fit β away.
    cuts = np.array([edge for edge in edges[:-1] if edge > 0] or [0.0])
    kept = signal.above(np.append(cuts, requested))[0]
    return float(cuts[np.abs(kept[:-1] - kept[-1]).argmin()])


def _working_point(
    signal: FitEvents, requested: float, backgrounds: Sequence[FitEvents], settings: StatsSettings
) -> float | None:
    """Return the edge that stands for the requested cut. None if no cut meets the rule."""
    if edges := settings.binning.edges:
        return _nearest_edge(signal, requested, edges)
    return _highest_valid_cut(requested, backgrounds, settings)


def blinded_from(samples: Samples, working_point: float, settings: StatsSettings) -> float:
    """Return the lowest score that blinding hides.

    It lies at or below the working point of every signal, and a tight one must not reveal a signal.
    """
    cuts, backgrounds = [working_point], samples.background_events()
    for signal in samples.every_signal:
        total = signal.weight.sum()
        cuts.append(cut_keeping(signal, SIGNAL_EFFICIENCY * total))
        if len(samples.every_signal) > 1:
            requested = cut_keeping(signal, settings.signal_efficiency * total)
            cuts.append(_working_point(signal, requested, backgrounds, settings) or 0.0)
    return min(cuts)


def _highest_valid_cut(
    highest: float, processes: Sequence[FitEvents], settings: StatsSettings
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


def _below(events: FitEvents, score: float) -> FitEvents:
    """Return the events below a score, given them with the highest first."""
    return events[np.count_nonzero(events.score >= score) :]


@dataclass(frozen=True)
class _Category:
    """Its simulated events, highest score first."""

    name: str
    members: Members
    signal: FitEvents
    backgrounds: list[FitEvents]

    def only(self, name: str, members: Members) -> _Category:
        signal, *backgrounds = (
            events[np.flatnonzero(among(events.category, members))]
            for events in (self.signal, *self.backgrounds)
        )
        return _Category(name, members, signal, backgrounds)

    def has_events(self, low: float = 0.0, high: float = math.inf) -> bool:
        """Say whether any simulated event has a score in this range."""
        parts = (self.signal, *self.backgrounds)
        return any(((each.score >= low) & (each.score < high)).any() for each in parts)

    def _backgrounds_below(self, score: float) -> list[FitEvents]:
        return [_below(events, score) for events in self.backgrounds]

    def is_valid(self, low: float, high: float, settings: StatsSettings) -> bool:
        return bool(meets_rule(self._backgrounds_below(high), np.array([low]), settings)[0])

    def subdivide(self, low: float, high: float, bins: int, settings: StatsSettings) -> Channel:
        """Make bins from the top with equal shares of the signal, each widened to meet the rule."""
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
        return Channel(self.name, high == math.inf, (low, *edges), self.members)


def _demand(settings: StatsSettings) -> str:
    rule = settings.binning
    return f"{rule.min_background_events:g} background events known to {rule.max_mc_error:.0%}"


def _categories(
    together: _Category, samples: Samples, cut: float, settings: StatsSettings
) -> tuple[list[_Category], list[str]]:
    """Return those that are binned in the score, and notes on those that had to be merged."""
    regions, split = samples.regions, samples.split_names
    fitted = [region.name for region in regions if region.edges and not region.is_control]

    def part(name: str, apart: Collection[str] = ()) -> _Category:
        return together.only(name, members_of(regions, name, [*apart, *fitted], split))

    whole = part("other") if fitted else together

    def are_valid(*categories: _Category) -> bool:
        return all(category.is_valid(cut, math.inf, settings) for category in categories)

    lack = f"lacks {_demand(settings)} above the working point."
    wanted = [part(region.name) for region in regions if not (region.is_control or region.edges)]
    own = {category.name: category for category in wanted if are_valid(category)}
    notes = [
        f"The category {category.name} was merged with the other events: it {lack}"
        for category in wanted
        if category.name not in own
    ]
    if settings.categories:
        if not split:
            raise StatsError("this final state has no categories of its own; use Region")
        halves = [part(name, own) for name in split]
        if are_valid(*halves):
            return [*own.values(), *halves], notes
        notes.append(f"The categories {' and '.join(split)} were merged: one of them {lack}")
    if not own:
        return [whole], notes
    other = part("other", own)
    if not other.has_events():
        return list(own.values()), notes
    if are_valid(other):
        return [*own.values(), other], notes
    return [whole], [*notes, f"All categories were merged: what lies outside them {lack}"]


def _cut_with_several_bins(
    together: _Category, samples: Samples, cut: float, settings: StatsSettings
) -> float:
    """Return this working point, or a lower one if only that leaves a category several bins.

    One heavy event just above a working point fails the lowest bin, which then takes in the others.
    """
    rule, wanted = settings.binning, wanted_signal(together.signal, settings)
    factors = np.arange(1 + _FACTOR_STEP, rule.max_signal_factor + 1e-9, _FACTOR_STEP)
    # With all the signal above it, the well-filled low bins would fit β away.
    factors = factors[factors * wanted < together.signal.weight.sum()]
    if rule.edges or not len(factors):
        return cut
    lower = (min(cut, cut_keeping(together.signal, factor * wanted)) for factor in factors)
    for low in chain([cut], lower):
        for category in _categories(together, samples, low, settings)[0]:
            if len(category.subdivide(low, math.inf, rule.max_bins_above, settings).edges) > 2:
                return low
    return cut


def _controls(samples: Samples, settings: StatsSettings) -> tuple[tuple[Channel, ...], list[str]]:
    """Return the control regions, and notes on those that are poorly simulated."""
    channels, notes = tuple(c for c in own_channels(samples.regions) if c.is_control_region), []
    for channel in channels:
        parts = (sample.fitted for sample in samples.backgrounds.values())
        totals = [events[among(events.category, channel.members)].total() for events in parts]
        xsec_fb, variance = np.sum(totals, axis=0)
        if not xsec_fb > 0:
            raise EmptyRegionError(
                f"the control region {channel.category!r} has no simulated background: "
                "widen it, or remove it"
            )
        if (error := math.sqrt(variance) / xsec_fb) > settings.binning.max_mc_error:
            notes.append(
                f"The control region {channel.category} has an MC error of {error:.0%}, so it "
                "measures little. Widen it, or simulate more events."
            )
    return channels, notes


def _ranges(edges: Sequence[float] | Floats, marked: Mask) -> list[str]:
    """Return the ranges that the marked bins cover, with neighbours joined."""
    ends = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return [f"{edges[low]:g} to {edges[high]:g}" for low, high in ends.reshape(-1, 2)]


def _weak_bins(samples: Samples, binning: Binning, settings: StatsSettings) -> list[str]:
    """Of the bins that the user has chosen, refuse an empty one and note those below the rule."""
    rule, notes = settings.binning, []
    chosen = [
        (channel, bins)
        for channel, bins in binning.slices()
        if channel.variable or (rule.edges and not channel.is_control_region)
    ]
    if not chosen:
        return []
    parts = {n: moments(each.fitted, binning, each) for n, each in samples.backgrounds.items()}
    require_known_continuum(samples, parts, binning)
    parts |= made_smooth({name: parts[name] for name in sorted(samples.continuum)}, binning)
    xsec_fb, variance = np.sum(list(parts.values()), axis=0)
    is_weak = xsec_fb * settings.luminosity_fb < rule.min_background_events
    is_weak |= np.sqrt(variance) > rule.max_mc_error * xsec_fb
    for channel, bins in chosen:
        edges = channel.edges if channel.variable else np.minimum(channel.edges, 1)
        place = f"{channel.variable or 'the score'} in {channel.category!r}"
        remedy = "choose wider bins" if xsec_fb[bins].any() else "widen it, or add events"
        for empty in np.flatnonzero(xsec_fb[bins] <= 0):
            raise EmptyRegionError(
                f"the bin {edges[empty]:g} to {edges[empty + 1]:g} of {place} has no simulated "
                f"background, so the limit would be too good: {remedy}"
            )
        if listing := ", ".join(_ranges(edges, is_weak[bins])):
            notes.append(
                f"These bins of {place} lack {_demand(settings)}: {listing}. "
                "Wider ones give a safer result."
            )
    return notes


def _by_rule(
    category: _Category, cut: float, settings: StatsSettings, *, is_rest: bool
) -> tuple[list[Channel], list[str]]:
    """Return a category's channels on both sides of the working point, or notes in their place.

    Only the rest that regions with a `fit` leave can fail the rule above the working point.
    """
    rule, channels, notes = settings.binning, [], []
    sides = ("below", 0.0, cut, rule.max_bins_below), ("above", cut, math.inf, rule.max_bins_above)
    for side, low, high, bins in sides:
        if bins and ((side == "above" and not is_rest) or category.is_valid(low, high, settings)):
            channels.append(category.subdivide(low, high, bins, settings))
        elif bins and (category.members is None or category.has_events(low, high)):
            which = "" if category.members is None else f" in the category {category.name}"
            notes.append(
                f"Events {side} the working point{which} are left out of the fit: "
                f"they do not give {_demand(settings)}."
            )
    return channels, notes


def choose_binning(samples: Samples, settings: StatsSettings) -> Choice:
    """Choose the working point and the bins. Those that the user has given stay as they are."""
    edges, demand = settings.binning.edges, _demand(settings)
    controls, notes = _controls(samples, settings)
    backgrounds = [events.falling() for events in samples.background_events()]
    together = _Category("all", None, samples.signal.nominal.falling(), backgrounds)
    requested = requested_cut(together.signal, settings)
    cut = _working_point(together.signal, requested, backgrounds, settings)
    if cut is None:
        note = (
            f"Even all selected events together do not give {demand}. The score is not used: "
            "the fit has one bin, and its result is only a rough guide."
        )
        binning = Binning(0.0, controls).single()
        notes += _weak_bins(samples, binning, settings)
        return Choice(binning, lowered=True, rule_met=False, notes=(note, *notes))

    for kind, parts in (("signal", [together.signal]), ("background", backgrounds)):
        if edges and not sum(each.weight[each.score >= cut].sum() for each in parts) > 0:
            raise EmptyRegionError(
                f"binning.edges leave no simulated {kind} above {cut:g}: choose wider bins"
            )
    for_one_bin, cut = cut, _cut_with_several_bins(together, samples, cut, settings)
    lowered = cut < requested and not edges
    if lowered:
        where = "in each of several bins above it" if cut < for_one_bin else "above it"
        notes.append(
            f"The working point was lowered from {requested:.4g} to {cut:.4g}, "
            f"to have {demand} {where}. That error counts at least one typical event for "
            "each process, so it can exceed the MC error."
        )
    notes += [
        f"No simulated event of {process} is above the working point, so it counts as zero there."
        for process, sample in samples.backgrounds.items()
        if not (sample.nominal.score >= cut).any()
    ]

    categories, merged = _categories(together, samples, cut, settings)
    notes += merged
    has_fits = any(channel.above for channel in own_channels(samples.regions))
    channels = []
    for channel in own_channels(samples.regions):
        if channel.is_control_region or together.only("", channel.members).has_events():
            channels.append(channel)
        else:
            notes.append(f"The region {channel.category} has no simulated event, and is left out.")
    for category in (each for each in categories if each.has_events()):
        if edges:
            # A region that is a range of the score may have taken all events of the outer bins.
            is_whole = category.members is None or not any(r.reads_score for r in samples.regions)
            filled = [is_whole or category.has_events(*pair) for pair in pairwise(edges)]
            first, last = np.flatnonzero(filled)[[0, -1]] if any(filled) else (0, -1)
            channels += both_sides(category.name, edges[first : last + 2], cut, category.members)
        else:
            own, left_out = _by_rule(category, cut, settings, is_rest=has_fits)
            channels, notes = channels + own, notes + left_out
    binning = Binning(cut, tuple(channels))
    notes += _weak_bins(samples, binning, settings)
    return Choice(binning, lowered=lowered, rule_met=True, notes=tuple(notes))
