"""Cross sections per bin, with their MC variances and systematic shifts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...models.result import with_members_joined
from ..arrays import Floats, Indices, Mask
from .channels import Binning
from .continuum import faked_signal, made_smooth
from .samples import FitEvents, Sample, Samples
from .smoothing import smooth_shift, smooth_weights

#: The most entries in a table of bins by hard events. More bins are summed in several tables.
_MAX_TABLE = 2**20


@dataclass(frozen=True)
class Effect:
    """What a nuisance does to each bin."""

    #: (2, bins): the relative change at +1σ and at −1σ.
    relative: Floats
    #: The yields that it was measured on.
    measured_on: Floats


@dataclass(frozen=True)
class Template:
    xsec_fb: Floats
    variance: Floats
    #: By nuisance.
    effects: Mapping[str, Effect]
    #: For each bin, the share of its yield that lies above the working point. None where every bin
    #: lies on one side.
    share_above: Floats | None = None


@dataclass(frozen=True)
class Templates:
    binning: Binning
    signal_process: str
    signal: Template
    backgrounds: dict[str, Template]
    total_background: Template
    #: The backgrounds that float, each with the categories that normalise it.
    floating: Mapping[str, set[str]]
    #: Those that come from data, and so owe nothing to the luminosity or to a cross section.
    estimates: frozenset[str] = frozenset()
    #: Those that are smooth in the regions with a `fit`, and the signal in each bin that they fake.
    continuum: frozenset[str] = frozenset()
    faked_signal_fb: Floats | None = None

    def totals(self, luminosity_fb: float) -> tuple[float, float]:
        """Return the numbers of signal and of background events, outside control regions."""
        parts = (self.signal, self.total_background)
        signal, background = (part.xsec_fb[self.binning.is_scored].sum() for part in parts)
        return float(signal * luminosity_fb), float(background * luminosity_fb)


def _where(chosen: Mask) -> Indices | slice:
    """Usually all events are chosen, and then a slice copies none."""
    return slice(None) if chosen.all() else chosen.nonzero()[0]


def hard_event_tables(
    events: FitEvents, index: Indices, bins: int, hard_events: int
) -> Iterator[Floats]:
    """Yield (some bins, hard events): the weight of each hard event there, with copies summed.

    `index` is the bin of each event, or −1.
    """
    at_once = max(_MAX_TABLE // max(hard_events, 1), 1)
    for first in range(0, bins, at_once):
        rows = min(at_once, bins - first)
        inside = _where((index >= first) & (index < first + rows))
        place = (index[inside] - first) * hard_events + events.hard[inside]
        table = np.bincount(place, events.weight[inside], rows * hard_events)
        yield table.reshape(rows, hard_events).astype(float, copy=False)


def _moments(events: FitEvents, index: Indices, bins: int, hard_events: int) -> Floats:
    factors = events.variance_factors(hard_events)
    tables = hard_event_tables(events, index, bins, hard_events)
    return np.hstack([(t.sum(axis=1), np.square(t, out=t) @ factors) for t in tables])


def moments(events: FitEvents, binning: Binning, sample: Sample) -> Floats:
    """(2, bins): the sums and the variances of some of the sample's events."""
    hard_events = sample.hard_events if events.multiplicity is None else len(events.multiplicity)
    return _moments(events, binning.index(events), binning.size, hard_events)


@dataclass(frozen=True)
class _Sums:
    #: (2, bins): sums and variances.
    nominal: Floats
    shifts: dict[str, Floats]
    reweighted: dict[str, Effect]
    share_above: Floats | None


def _smoothed(sample: Sample, name: str, binning: Binning, index: Indices, sums: Floats) -> Effect:
    """Return the effect of noisy weights, from half the difference of their two sides."""
    fitted, (up, down) = sample.fitted, sample.reweighted[name]
    if sums.sum() <= 0:
        return Effect(np.zeros((2, binning.size)), sums)
    change = (up - down) / 2
    mean = float(change[index >= 0].sum() / sums.sum())
    # A change that all events share has no noise.
    uneven = replace(fitted, weight=change - mean * fitted.weight)
    rest, variance = _moments(uneven, index, binning.size, sample.hard_events)
    relative = smooth_weights(sums, mean, rest, variance, binning.groups)
    return Effect(np.array([relative, -relative]), sums)


def _sums(sample: Sample, binning: Binning, smoothed: Collection[str]) -> _Sums:
    fitted, index = sample.fitted, binning.index(sample.fitted)
    nominal = _moments(fitted, index, binning.size, sample.hard_events)
    noisy = {
        name: _smoothed(sample, name, binning, index, nominal[0])
        for name in sample.reweighted
        if name in smoothed
    }
    inside = _where(index >= 0)
    index, weight = index[inside], fitted.weight[inside]

    # The same events with other weights: the change is known as well as the yield itself.
    changes = with_members_joined(
        {
            f"{name}_{side}": np.bincount(index, w[inside] - weight, binning.size)
            for name, weights in sample.reweighted.items()
            if name not in noisy
            for side, w in zip(("up", "down"), weights, strict=True)
        }
    )

    def effect(name: str) -> Effect:
        sides = changes[f"{name}_up"], changes[f"{name}_down"]
        relative = np.divide(
            sides, nominal[0], out=np.zeros((2, binning.size)), where=nominal[0] != 0
        )
        return Effect(relative, nominal[0])

    share = None
    if any(channel.variable for channel in binning.channels):
        is_above = fitted.score[inside] >= binning.working_point
        size = np.abs(weight)
        above, whole = (np.bincount(index, w, binning.size) for w in (size * is_above, size))
        share = np.divide(above, whole, out=np.zeros(binning.size), where=whole > 0)
    return _Sums(
        nominal,
        {name: moments(events, binning, sample) for name, events in sample.shifts.items()},
        {n: effect(n) for n in sorted({side.rpartition("_")[0] for side in changes})} | noisy,
        share,
    )


def _with_effects(processes: Mapping[str, _Sums], binning: Binning) -> dict[str, Template]:
    """Small backgrounds have too few events for shifts of their own, so all that move share one."""
    shared = {}
    for source in {source for sums in processes.values() for source in sums.shifts}:
        moved = [sums for sums in processes.values() if source in sums.shifts]
        nominal = np.sum([sums.nominal[0] for sums in moved], axis=0)
        shift, variance = np.sum([sums.shifts[source] for sums in moved], axis=0)
        relative = np.concatenate(
            [smooth_shift(nominal[b], shift[b], variance[b]) for _, b in binning.slices()]
        )
        shared[source] = Effect(np.array([relative, -relative]), nominal)
    return {
        name: Template(
            sums.nominal[0],
            sums.nominal[1],
            {s: shared[s] for s in sums.shifts} | sums.reweighted,
            sums.share_above,
        )
        for name, sums in processes.items()
    }


def _with_assumed(samples: Samples, sums: Mapping[str, _Sums]) -> dict[str, _Sums]:
    """Add the assumed backgrounds, on which no nuisance of the simulation acts."""
    every = samples.with_assumed({name: each.nominal for name, each in sums.items()})
    share = None
    if shares := [each.share_above for each in sums.values() if each.share_above is not None]:
        sizes = np.abs([each.nominal[0] for each in sums.values()])
        share = (sizes * shares).sum(axis=0) / np.maximum(sizes.sum(axis=0), 1e-300)
    return {name: sums.get(name) or _Sums(own, {}, {}, share) for name, own in every.items()}


def _templates(samples: Samples, binning: Binning) -> Templates:
    of_signal = _sums(samples.signal, binning, samples.smoothed)
    (signal,) = _with_effects({"": of_signal}, binning).values()
    sums = {n: _sums(each, binning, samples.smoothed) for n, each in samples.backgrounds.items()}
    simulated = {name: each.nominal for name, each in sums.items() if name in samples.continuum}
    sums |= {n: replace(sums[n], nominal=own) for n, own in made_smooth(simulated, binning).items()}
    sums = _with_assumed(samples, sums)
    total, variance = np.sum([each.nominal for each in sums.values()], axis=0)
    floating: dict[str, set[str]] = {}
    for region in samples.regions:
        for process in region.normalises:
            floating.setdefault(process, set()).add(region.name)
    return Templates(
        binning,
        samples.signal_process,
        # A negative signal would count as sensitivity.
        Template(np.maximum(signal.xsec_fb, 0), signal.variance, signal.effects),
        _with_effects(sums, binning),
        Template(total, variance, {}),
        floating,
        samples.estimates,
        samples.continuum,
        faked_signal(simulated, np.maximum(signal.xsec_fb, 0), binning),
    )


def binned_and_single(samples: Samples, binning: Binning) -> tuple[Templates, Templates]:
    """Return the templates in these bins, and in one bin above their working point."""
    return _templates(samples, binning), _templates(samples, binning.single())
