"""Turns any number of scored events into sums, and a bounded sample that gives their MC errors.

Scores are rounded down to a fine grid. Of each process, the events that matter to a variance are
kept: those that are heavy beside all that scores higher. The others are drawn by lot, and a drawn
one stands for several. In each cell of the grid, one more row makes up the difference to the true
sum, and has no variance. So every yield is exact.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..processors.result import (
    Events,
    FitRegion,
    SelectedDataset,
    Selection,
    fit_bins_of,
    in_control,
    terms_of,
)
from .errors import ModelError
from .result import SCORE_GRID, ScoredDataset, ScoredEvents, Scores
from .scoring import described
from .thinning import lot

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

#: With more events than this in the fit, it works from sums.
MOST_WHOLE = 500_000
#: Of one process and category, each time that the yield above a score grows by a factor of e.
_KEPT_PER_E_FOLD = 2000


def events_in_fit(selection: Selection) -> int:
    return sum(
        len(d.weights(name)) for d in selection.datasets for name in _tables(selection, "nominal")
    )


def _tables(selection: Selection, *variations: str) -> list[str]:
    return [*variations, *map(in_control, variations if selection.has_controls else ())]


class _Grid:
    """Numbers the cells: by region, by the bin of its `fit`, by `split`, and then by score."""

    def __init__(self, regions: Sequence[FitRegion], edges: Sequence[float]) -> None:
        self.scores, self._regions = np.union1d(SCORE_GRID, edges[:-1]), regions
        lower_edges = [(np.nan,), *(region.edges[:-1] or (np.nan,) for region in regions)]
        self._starts = np.cumsum([0, *map(len, lower_edges)])
        self._values = np.concatenate(lower_edges)
        self.size = 2 * len(self._values) * len(self.scores)

    def cells(self, events: Events) -> Indices:
        """Return each event's cell. One without a score takes the lowest."""
        region = np.zeros(len(events.weight), int) if events.region is None else events.region
        part = self._starts[region]
        for number, each in enumerate(self._regions, start=1):
            if each.edges and events.fit_value is not None:
                own = region == number
                part[own] += fit_bins_of(events.fit_value[own], each.edges)
        score = 0.0 if events.score is None else events.score
        place = np.searchsorted(self.scores, score, side="right") - 1
        return np.asarray((2 * part + events.split) * len(self.scores) + place, np.int64)

    def columns(self, cells: Indices) -> dict[str, Any]:
        """Return the fields of `ScoredEvents` that these cells stand for."""
        category, place = np.divmod(cells, len(self.scores))
        part, has_fit = category // 2, any(region.edges for region in self._regions)
        return {
            "score": self.scores[place],
            "split": category % 2 == 1,
            "region": (np.searchsorted(self._starts, part, side="right") - 1).astype(np.int16),
            "fit_value": np.round(self._values, 12)[part] if has_fit else None,
        }


def _chunks(
    datasets: Sequence[SelectedDataset], names: Sequence[str]
) -> Iterator[dict[str, Events]]:
    for dataset in datasets:
        for tables in zip(*map(dataset.events, names), strict=True):
            yield dict(zip(names, tables, strict=True))


def _yields_above(datasets: Sequence[SelectedDataset], names: Sequence[str], grid: _Grid) -> Floats:
    """Return, for each cell, Σ|w| of its category from that score up."""
    sums = np.zeros(grid.size)
    for chunk in _chunks(datasets, names):
        for events in chunk.values():
            np.add.at(sums, grid.cells(events), np.abs(events.weight))
    return sums.reshape(-1, len(grid.scores))[:, ::-1].cumsum(axis=1)[:, ::-1].ravel()


def _chances(
    chunk: dict[str, Events], above: Floats, grid: _Grid
) -> tuple[NDArray[np.uint64], Floats]:
    """Return the chunk's hard events, and the chance to keep each with all that belongs to it."""
    identities = np.unique(np.concatenate([events.identity for events in chunk.values()]))
    chance = np.zeros(len(identities))
    for events in chunk.values():
        size = np.abs(events.weight)
        share = size / np.maximum(above[grid.cells(events)], np.maximum(size, 1e-300))
        own = np.bincount(np.searchsorted(identities, events.identity), share, len(identities))
        chance = np.maximum(chance, _KEPT_PER_E_FOLD * own)
    return identities, np.minimum(chance, 1)


class _Table:
    """Collects one variation. Its columns are the weight, the varied weights and any terms."""

    def __init__(self, grid: _Grid, owner: str) -> None:
        self._grid, self._owner = grid, owner
        self._layout: tuple[tuple[str, ...], tuple[str, ...]] | None = None
        #: What the kept events lack of the true sums, in the cells that have any event.
        self._rest: Floats = np.zeros((1, 0))
        self._filled: Indices = np.empty(0, np.int64)
        self._kept: list[tuple[Floats, Indices, NDArray[np.uint64], Floats]] = []

    def add(self, events: Events, multiplicity: Floats, label: int) -> None:
        """`multiplicity` is 0 for the events that are not kept."""
        terms = (events.weight * term for own in terms_of(events).values() for term in own.T)
        columns = np.array([events.weight, *events.varied_weights.values(), *terms])
        layout = tuple(events.varied_weights), tuple(terms_of(events))
        if self._layout is None:
            self._layout, self._rest = layout, np.zeros((len(columns), 0))
        if layout != self._layout:
            raise ModelError(
                f"only some of the events of {self._owner!r} have κλ or varied weights"
            )
        cells, rows = self._grid.cells(events), np.flatnonzero(multiplicity)
        self._filled, places = np.unique(np.append(self._filled, cells), return_inverse=True)
        parts = np.hstack([self._rest, columns * (1 - multiplicity)])
        self._rest = np.array([np.bincount(places, each) for each in parts], np.float64)
        # A hard event that two chunks share has had two chances, so it counts as two.
        identity = events.identity[rows] + np.uint64(label) | np.uint64(1)
        self._kept.append(
            ((columns * multiplicity)[:, rows], cells[rows], identity, multiplicity[rows])
        )

    def variations(self, name: str) -> dict[str, ScoredEvents]:
        is_left = self._rest.any(axis=0)
        cells = self._filled[is_left]
        rest = (
            self._rest[:, is_left],
            cells,
            np.zeros(len(cells), np.uint64),
            np.full(len(cells), np.inf),
        )
        columns, cells, identity, multiplicity = (
            np.concatenate(parts, axis=-1) for parts in zip(*self._kept, rest, strict=True)
        )
        varied, names = self._layout or ((), ())
        ratios = (columns[1 + len(varied) :] / np.where(columns[0] == 0, np.inf, columns[0])).T
        terms = {each: ratios[:, 3 * n : 3 * n + 3] for n, each in enumerate(names)}
        events = ScoredEvents(
            weight=columns[0],
            identity=identity,
            multiplicity=multiplicity,
            **terms,
            **self._grid.columns(cells),
        )
        others = {
            each: replace(events, weight=columns[n]) for n, each in enumerate(varied, start=1)
        }
        return {name: events, **others}


def _condensed(
    datasets: Sequence[SelectedDataset], selection: Selection, grid: _Grid
) -> ScoredDataset:
    first = datasets[0]
    above = _yields_above(datasets, _tables(selection, "nominal"), grid)
    tables = {name: _Table(grid, first.process) for name in _tables(selection, *first.variations)}
    for label, chunk in enumerate(_chunks(datasets, list(tables))):
        identities, chance = _chances(chunk, above, grid)
        # Data have no MC error.
        is_kept = (lot(identities) < chance) & (first.kind != "data")
        multiplicity = np.divide(1, chance, out=np.zeros(len(chance)), where=is_kept)
        for name, events in chunk.items():
            tables[name].add(
                events, multiplicity[np.searchsorted(identities, events.identity)], 2 * label
            )

    def stated(name: str) -> float | None:
        values = [getattr(dataset, name) for dataset in datasets]
        return sum(values) if all(values) else None

    selected, controls = dict[str, ScoredEvents](), dict[str, ScoredEvents]()
    for name in first.variations:
        selected |= tables[name].variations(name)
        if in_control(name) in tables:
            controls |= tables[in_control(name)].variations(name)
    together = replace(
        first,
        parameters={key: value for each in datasets for key, value in each.parameters.items()},
        xsec_fb=stated("xsec_fb"),
        full_xsec_fb=stated("full_xsec_fb"),
    )
    return described(together, selected, controls)


def _layout(dataset: SelectedDataset) -> tuple[object, ...]:
    events = next(dataset.events(), None)
    return () if events is None else (*events.varied_weights, *terms_of(events))


def condensed(scored: Selection, edges: Sequence[float] = ()) -> Scores:
    """Condense a selection whose chunks hold their scores. Datasets that the fit adds become one.

    No score is rounded across one of the `edges`.
    """
    groups, grid = defaultdict(list), _Grid(scored.regions, edges)
    for d in scored.datasets:
        sample = d.process, d.hypothesis, d.kappa_lambda, d.estimated is None
        groups[sample, d.variations, _layout(d)].append(d)
    datasets = tuple(_condensed(own, scored, grid) for own in groups.values())
    return Scores(datasets, scored.regions, scored.split_names)
