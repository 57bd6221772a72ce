"""The functions that run after the classifier: those that read the score, and the regions' fits.

The selection rehearses them with invented scores. That finds their faults before any training, and
shows which branches to keep for them. `settled` then runs them on the scored events.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ...common.errors import AnalysisError
from ...common.hashing import hash_rows
from ..definition.final_state import FinalState
from ..definition.items import Histogram, Region
from ..definition.resolved import Definition
from ..readers.branches import FileOfEvents
from ..result import (
    Events,
    Graphs,
    Plot,
    SelectedDataset,
    Selection,
    bins_of,
    in_control,
    nominal_name,
    varied_name,
    waiting_in,
)
from .evaluating import condition_of, entries_of, values_of
from .histograms import Fills, added, as_histogram, axis_of, of_process, summed
from .keeping import restored
from .kernels import Indices
from .kinematics import Array
from .scene import Scene, as_events

Numbers = NDArray[np.int16]


def with_invented_scores(scene: Scene) -> Scene:
    """Give the events scores that are spread evenly from 0 to 1, and the same in every run."""
    return scene.with_columns(score=((hash_rows(scene.columns["entry"]) >> 11) + 0.5) / 2.0**53)


@dataclass(frozen=True)
class LateItems:
    """Those that act on the selected events, or on the events of one control region."""

    #: By their numbers.
    regions: Mapping[int, Region]
    histograms: tuple[Histogram, ...]
    #: Whether the regions' conditions have yet to be applied.
    sorts: bool
    is_control: bool

    def _sorted(self, events: ak.Array, known: Numbers | None) -> Numbers:
        """Return each event's region, or 0."""
        if not (self.sorts or self.is_control):
            return np.zeros(len(events), np.int16) if known is None else known
        region = np.zeros(len(events), np.int16)
        for number, each in self.regions.items():
            where = each.where if self.sorts else None
            region[condition_of(each, where, events) if where else slice(None)] = number
        return region

    def apply(
        self, events: ak.Array, known: Numbers | None
    ) -> tuple[Numbers, Array, dict[str, Fills]]:
        """Return each event's region and `fit_value`, and what goes into the histograms."""
        region, fit_value = self._sorted(events, known), np.full(len(events), np.nan)
        rows = {each.name: np.flatnonzero(region == n) for n, each in self.regions.items()}
        for each in self.regions.values():
            if each.fit:
                # Under the region's name, an event whose file holds NaN leaves the selection.
                own = rows[each.name]
                fit_value[own] = values_of(each, each.fit.variable, events[own])
        fills = {}
        for shown in self.histograms:
            own = rows[shown.region] if shown.region else np.arange(len(events))
            owner, values = entries_of(shown, shown.variable, events[own])
            fills[shown.name] = own[owner], bins_of(values, shown.axis.edges)
        return region, fit_value, fills

    def rehearse(
        self, scene: Scene, state: FinalState, file: FileOfEvents, known: Numbers | None
    ) -> set[str]:
        """Run the functions with invented scores, and return the branches that they read."""
        events = as_events(with_invented_scores(scene), state, file)
        self.apply(events, known)
        if self.sorts:
            # The real scores may bring any event into a region, so each function sees them all.
            for each in self.regions.values():
                if each.fit:
                    with suppress(AnalysisError):
                        values_of(each, each.fit.variable, events)
            for shown in self.histograms:
                with suppress(AnalysisError):
                    entries_of(shown, shown.variable, events)
        return file.read

    def finished(self, events: Events, state: FinalState) -> tuple[Events, dict[str, Fills]]:
        """Give scored events their regions and fit values. The fills name events by their entry."""
        scene, file = restored(events)
        region, fit_value, fills = self.apply(as_events(scene, state, file), events.region)
        numbers = None if events.region is None else region
        done = replace(events, region=numbers, fit_value=fit_value, kept={})
        entry = _entries(events)
        by_entry = {name: (entry[rows], bins) for name, (rows, bins) in fills.items()}
        return done.take(np.flatnonzero(file.is_sound(scene.columns["entry"]))), by_entry


def late_items(definition: Definition, control: Region | None) -> LateItems | None:
    """Return those of a control region, or of the selected events. None if there are none."""
    regions = {
        number: each
        for number, each in enumerate(definition.regions, start=1)
        if (each is control if control else not each.is_control)
    }
    names = {each.name for each in regions.values()}
    places = names if control else {None, *names}
    histograms = tuple(each for each in definition.late_histograms if each.region in places)
    if not (histograms or any(map(definition.waits, regions.values()))):
        return None
    return LateItems(regions, histograms, bool(names & definition.late_regions), bool(control))


def _entries(events: Events) -> Indices:
    assert events.entry is not None
    return events.entry


def _in_regions(events: Events, numbers: Iterable[int]) -> Events:
    assert events.region is not None
    return events.take(np.flatnonzero(np.isin(events.region, list(numbers))))


def waiting_regions(definition: Definition) -> list[Region]:
    """Return the control regions that hold their events back, in the order in which they take them.

    As in the selection, the last comes first, and those that replace items after all others.
    """
    waiting = (each for each in definition.regions if each.is_control and definition.waits(each))
    return sorted(reversed(list(waiting)), key=lambda each: bool(each.replaces))


def settled(
    definition: Definition, tables: Mapping[str, Events], variation: str
) -> tuple[dict[str, Events], dict[str, Fills]]:
    """Return a variation's selected and control events, and its late fills.

    `tables` are those of one chunk, with scores. Each event ends up in one region at most.
    """
    fills: dict[str, Fills] = {}

    def finished(events: Events, late: LateItems | None, state: FinalState) -> Events:
        if late is None:
            return replace(events, fit_value=np.full(len(events.weight), np.nan))
        events, own = late.finished(events, state)
        fills.update(own)
        return events

    state = definition.final_state
    done = {variation: finished(tables[variation], late_items(definition, None), state)}
    if (controls := tables.get(in_control(variation))) is not None:
        waiting = waiting_regions(definition)
        numbers = {each.name: n for n, each in enumerate(definition.regions, start=1)}
        others = set(numbers.values()) - {numbers[each.name] for each in waiting}
        controls = finished(_in_regions(controls, others), None, state)
        controls = replace(controls, score=np.zeros(len(controls.weight)))
        for region in waiting:
            own = tables[waiting_in(region.name, variation)]
            own = own.take(np.flatnonzero(~np.isin(_entries(own), _entries(controls))))
            own = replace(own, graphs=Graphs.without_nodes(len(own.weight)))
            state = definition.replaced.get(region.name, definition).final_state
            own = finished(own, late_items(definition, region), state)
            controls = controls.joined(_in_regions(own, [numbers[region.name]]))
        done[in_control(variation)] = controls
    if not any(each.fit for each in definition.regions):
        done = {name: replace(events, fit_value=None) for name, events in done.items()}
    return done, fills


def settled_arrays(definition: Definition, tables: Mapping[str, Events]) -> dict[str, NDArray[Any]]:
    """Return what a scored chunk stores: the `settled` events of every variation, and the fills."""
    arrays: dict[str, NDArray[Any]] = {}
    for variation in (name for name in tables if "." not in name):
        done, fills = settled(definition, tables, variation)
        arrays |= {f"fills/{variation}/{name}": np.array(own) for name, own in fills.items()}
        for name, events in done.items():
            arrays |= events.arrays(name)
    return arrays


def _late_sums(
    dataset: SelectedDataset, variation: str, plots: Mapping[str, Plot], *, has_controls: bool
) -> Iterator[dict[str, Array]]:
    """Yield each chunk's sums under one shift or none, and under any varied weights."""
    names = [variation, *[in_control(variation)] * has_controls]
    for chunk, *tables in zip(dataset.chunks, *map(dataset.events, names), strict=True):
        entry, weight, identity = (
            np.concatenate([getattr(events, column) for events in tables])
            for column in ("entry", "weight", "identity")
        )
        weights = {variation: weight} | {
            name: np.concatenate([events.varied_weights[name] for events in tables])
            for name in tables[0].varied_weights
        }
        order, hard_event = np.argsort(entry), np.unique(identity, return_inverse=True)[1]
        sums = {}
        with np.load(chunk) as stored:
            for name, plot in plots.items():
                fills = stored[f"fills/{variation}/{name}"]
                entries, bins = fills[:, np.isin(fills[0], entry)]
                rows = order[np.searchsorted(entry[order], entries)]
                for side, own in weights.items():
                    key = name if side == "nominal" else varied_name(name, side)
                    sums[key] = summed((rows, bins), len(plot.edges) + 1, own, hard_event)
        yield sums


def with_late_histograms(scored: Selection, definition: Definition) -> Selection:
    """Add the late histograms to a selection whose chunks hold `settled_arrays`."""
    plots = definition.late_plots
    nothing = {name: np.zeros((2, len(plot.edges) + 1)) for name, plot in plots.items()}
    sums = dict.fromkeys(scored.histograms, nothing)
    # What an estimate takes from a signal counts only in the fit.
    shown = (each for each in scored.datasets if not (each.estimated and each.kind == "signal"))
    for dataset in (each for each in shown if plots and each.label in sums):
        by_variation = (
            _late_sums(dataset, variation, plots, has_controls=scored.has_controls)
            for variation in dataset.variations
        )
        for parts in zip(*by_variation, strict=True):
            sums[dataset.label] = added([sums[dataset.label], ChainMap(*parts)])
    joined = {label: of_process([own]) for label, own in sums.items()}
    axes = {name: axis_of(name, plot) for name, plot in plots.items()}
    histograms = {
        label: {
            **scored.histograms[label],
            **{name: as_histogram(axes[nominal_name(name)], each) for name, each in own.items()},
        }
        for label, own in joined.items()
    }
    return replace(scored, histograms=histograms)
