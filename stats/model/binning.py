"""The working point and the bins of the fit, chosen from simulation alone."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ...models.result import FitRegion
from ..arrays import Floats, Mask
from ..errors import StatsError
from ..settings import REFERENCE_LUMINOSITY_FB, SIGNAL_EFFICIENCY, StatsSettings
from .channels import Binning, Channel, Members, among, control_channels, members_of
from .samples import FitEvents, Samples

_TYPICAL_EVENTS = 5
_SEARCH_BLOCKS = (1_000, 10_000)


class EmptyRegionError(StatsError):
    """A control region has no background to normalise."""


@dataclass(frozen=True)
class Choice:
    binning: Binning
    lowered: bool
    rule_met: bool
    notes: tuple[str, ...]


def _next_event_weight(events: FitEvents) -> float:
    """What one more hard event at a high score would weigh, judging by the highest so far."""
    hard, weights = events.falling().hard, np.bincount(events.hard, events.weight).astype(float)
    if events.multiplicity is not None:
        hard = hard[np.isfinite(events.multiplicity[hard])]
        weights = weights / events.multiplicity[: len(weights)]
    return float(np.abs(weights[np.unique(hard[:_TYPICAL_EVENTS])]).mean()) if len(hard) else 0.0


def meets_rule(processes: Sequence[FitEvents], cuts: Floats, settings: StatsSettings) -> Mask:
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


def cut_keeping(events: FitEvents, weight: float) -> float:
    """The highest score at and above which lies at least this much weight."""
    falling = events.falling()
    reached = np.cumsum(falling.weight) >= weight * (1 - 1e-12)
    return float(falling.score[reached.argmax() if reached.any() else -1])


def requested_cut(signal: FitEvents, settings: StatsSettings) -> float:
    """The working point, unless the binning rule lowers it."""
    if settings.signal_events is None:
        return cut_keeping(signal, settings.signal_efficiency * signal.weight.sum())
    return cut_keeping(signal, settings.signal_events / REFERENCE_LUMINOSITY_FB)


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
            cuts.append(_highest_valid_cut(requested, backgrounds, settings) or 0.0)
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
    """Of events with the highest score first."""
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

    def _backgrounds_below(self, score: float) -> list[FitEvents]:
        return [_below(events, score) for events in self.backgrounds]

    def is_valid(self, low: float, high: float, settings: StatsSettings) -> bool:
        return bool(meets_rule(self._backgrounds_below(high), np.array([low]), settings)[0])

    def subdivide(self, low: float, high: float, bins: int, settings: StatsSettings) -> Channel:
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
        return Channel(self.name, high == math.inf, (low, *edges), self.members)


def _demand(settings: StatsSettings) -> str:
    rule = settings.binning
    return f"{rule.min_background_events:g} background events known to {rule.max_mc_error:.0%}"


def _categories(
    together: _Category, regions: Sequence[FitRegion], cut: float, settings: StatsSettings
) -> tuple[list[_Category], list[str]]:
    """Those that meet the rule above the working point, and notes on those that do not."""

    def part(name: str, apart: Collection[str] = ()) -> _Category:
        return together.only(name, members_of(regions, name, apart))

    def are_valid(*categories: _Category) -> bool:
        return all(category.is_valid(cut, math.inf, settings) for category in categories)

    lack = f"lacks {_demand(settings)} above the working point."
    wanted = [part(region.name) for region in regions if not region.is_control]
    own = {category.name: category for category in wanted if are_valid(category)}
    notes = [
        f"The category {category.name} was merged with the other events: it {lack}"
        for category in wanted
        if category.name not in own
    ]
    if settings.categories:
        flavours = [part("different_flavour", own), part("same_flavour", own)]
        if are_valid(*flavours):
            return [*own.values(), *flavours], notes
        notes.append(f"The {'flavour ' * bool(own)}categories were merged: one of them {lack}")
    if not own:
        return [together], notes
    other = part("other", own)
    if not any(len(events.score) for events in (other.signal, *other.backgrounds)):
        return list(own.values()), notes
    if are_valid(other):
        return [*own.values(), other], notes
    return [together], [*notes, f"All categories were merged: what lies outside them {lack}"]


def _controls(samples: Samples, settings: StatsSettings) -> tuple[tuple[Channel, ...], list[str]]:
    """The control regions, and notes on those that are poorly simulated."""
    channels, notes = tuple(control_channels(samples.regions)), []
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


def choose_binning(samples: Samples, settings: StatsSettings) -> Choice:
    rule, demand = settings.binning, _demand(settings)
    controls, notes = _controls(samples, settings)
    backgrounds = [events.falling() for events in samples.background_events()]
    together = _Category("all", None, samples.signal.nominal.falling(), backgrounds)
    requested = requested_cut(together.signal, settings)
    cut = _highest_valid_cut(requested, backgrounds, settings)
    if cut is None:
        note = (
            f"Even all selected events together do not give {demand}. The score is not used: "
            "the fit has one bin, and its result is only a rough guide."
        )
        return Choice(
            Binning(0.0, controls).single(), lowered=True, rule_met=False, notes=(note, *notes)
        )

    lowered = cut < requested
    if lowered:
        notes.append(
            f"The working point was lowered from {requested:.4g} to {cut:.4g}, "
            f"to have {demand} above it. That error counts at least one whole hard event for "
            "each process, so it can exceed the MC error."
        )
    notes += [
        f"No simulated event of {process} is above the working point, so it counts as zero there."
        for process, sample in samples.backgrounds.items()
        if not (sample.nominal.score >= cut).any()
    ]

    categories, merged = _categories(together, samples.regions, cut, settings)
    notes += merged
    channels = list(controls)
    for category in categories:
        if rule.max_bins_below and category.is_valid(0.0, cut, settings):
            channels.append(category.subdivide(0.0, cut, rule.max_bins_below, settings))
        elif rule.max_bins_below:
            name = category.name.replace("_flavour", "-flavour")
            which = "" if category is together else f" in the {name} category"
            notes.append(
                f"Events below the working point{which} are left out of the fit: "
                f"they do not give {demand}."
            )
        channels.append(category.subdivide(cut, math.inf, rule.max_bins_above, settings))
    return Choice(Binning(cut, tuple(channels)), lowered=lowered, rule_met=True, notes=tuple(notes))
