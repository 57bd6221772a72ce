"""The selection's histograms. Copies of a hard event are summed before they enter a variance."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import awkward as ak
import hist
import numpy as np
from numpy.typing import NDArray

from ..definition.resolved import Definition
from ..result import Plot, bins_of, nominal_name, variations_of, varied_name, with_members_joined
from .decisions import Decisions
from .evaluating import entries_of
from .kernels import Indices, grouped_sums
from .kinematics import Array

#: What goes into one histogram: for each entry, its event and its bin. Bins count the underflow.
Fills = tuple[Indices, Indices]
#: In place of a variation's name: the array that holds all of a chunk's varied sums, as its fields.
ALL_VARIED = "varied"


def axis_of(name: str, plot: Plot) -> Any:
    """Return the axis of the histogram of this name."""
    edges = np.array(plot.edges)
    naming: dict[str, Any] = {"name": name.rpartition("/")[2], "label": plot.label}
    if np.allclose(np.diff(edges), edges[1] - edges[0], rtol=1e-9, atol=0):
        return hist.axis.Regular(len(edges) - 1, edges[0], edges[-1], **naming)
    return hist.axis.Variable(edges, **naming)


def axes_of(definition: Definition) -> dict[str, Any]:
    rows = hist.axis.StrCategory(definition.rows, name="cut", label="Cut", overflow=False)
    plots = {name: axis_of(name, plot) for name, plot in definition.plots.items()}
    return {"cutflow": rows, "cutflow_unweighted": rows, **plots}


def as_histogram(axis: Any, sums: Array) -> hist.Hist:
    """`sums` holds the values and the variances, with the underflow and the overflow."""
    histogram = hist.Hist(axis, storage=hist.storage.Weight())
    view = np.asarray(histogram.view(flow=True))
    view["value"], view["variance"] = sums
    return histogram


def blank_outside(sums: Array, plot: Plot, low: float, high: float) -> None:
    """Set to NaN the bins that do not lie within the range."""
    edges = np.concatenate([[-math.inf], np.round(plot.edges, 9), [math.inf]])
    sums[:, (edges[:-1] < low) | (edges[1:] > high)] = math.nan


def cutflow_fills(definition: Definition, decisions: Decisions, count: int) -> dict[str, Fills]:
    """Put the first `count` candidates in the rows that they pass, from the last pick's on."""
    first = definition.first_of_candidates
    row, candidate = np.nonzero(np.logical_and.accumulate(decisions.passed[:, :count])[first - 1 :])
    return dict.fromkeys(("cutflow", "cutflow_unweighted"), (candidate, row + first))


def plots_fills(definition: Definition, events: ak.Array, decisions: Decisions) -> dict[str, Fills]:
    """Bin the candidates for each plot. Its entries are in the order of their events."""
    passed, plots, fills = decisions.passed, definition.plots, {}

    def binned(name: str, rows: Indices, values: NDArray[Any]) -> Fills:
        return rows, bins_of(values, plots[name].edges)

    failures = np.add.reduce(~passed, axis=0, dtype=np.int16)
    near = np.flatnonzero((failures <= 1) & ~decisions.lost)
    for cut, values in decisions.values.items():
        own = passed[definition.rows.index(cut) - 1]
        rows = near[failures[near] == ~own[near]]
        name = definition.n_minus_1_name(cut)
        fills[name] = binned(name, rows, values[rows])
    numbers = {region.name: number for number, region in enumerate(definition.regions, start=1)}
    for each in definition.histograms:
        inside = decisions.region == numbers[each.region] if each.region else decisions.selected
        rows = np.flatnonzero(inside)
        owner, values = entries_of(each, each.variable, events[rows])
        fills[each.name] = binned(each.name, rows[owner], values)
    return fills


def fills_within(fills: Mapping[str, Fills], start: int, stop: int) -> dict[str, Fills]:
    """Return the entries of the plots that come from this range of the candidates."""
    parts = {name: slice(*rows.searchsorted([start, stop])) for name, (rows, _) in fills.items()}
    return {name: (rows[parts[name]], bins[parts[name]]) for name, (rows, bins) in fills.items()}


def summed(fills: Fills, size: int, weight: Array, hard_event: Indices | None) -> Array:
    """Values and variances. `hard_event` numbers them; it is None if each entry stands alone."""
    rows, bins = fills
    weight = weight[rows].astype(np.float64, copy=False)
    groups = np.arange(len(rows)) if hard_event is None else hard_event[rows]
    groups, bins = (each.astype(np.int64, copy=False) for each in (groups, bins))
    sums: Array = grouped_sums(groups.argsort(kind="stable"), groups, bins, weight, size)
    return sums


def candidates_sums(
    fills: Mapping[str, Fills], definition: Definition, weight: Array, hard_id: Indices | None
) -> dict[str, Array]:
    sizes = {name: len(plot.edges) + 1 for name, plot in definition.plots.items()}
    # Two jets of one event in one bin are not independent either.
    own = np.arange(len(weight)) if hard_id is None else hard_id
    listed = {each.name for each in definition.histograms}
    rows = len(definition.rows)
    sums = {
        name: summed(each, sizes.get(name, rows), weight, own if name in listed else hard_id)
        for name, each in fills.items()
        if name != "cutflow_unweighted"
    }
    counts = np.bincount(fills["cutflow_unweighted"][1], minlength=rows).astype(np.float64)
    return {**sums, "cutflow_unweighted": np.array([counts, counts])}


def varied_sums(
    fills: Mapping[str, Fills],
    plots: Mapping[str, Plot],
    weights: Mapping[str, tuple[Array, int, int]],
    hard_event: Indices,
) -> dict[str, dict[str, Array]]:
    """Return the sums by histogram and variation. `weights` also has each one's range of events."""
    sums: dict[str, dict[str, Array]] = {name: {} for name in fills}
    for variation, (weight, start, stop) in weights.items():
        for name, own in fills_within(fills, start, stop).items():
            sums[name][variation] = summed(own, len(plots[name].edges) + 1, weight, hard_event)
    return sums


def packed(by_variation: Mapping[str, Array]) -> NDArray[Any]:
    """Join one histogram's varied sums into one array, since many small ones are slow to read."""
    fields = [(name, np.float64) for name in by_variation]
    return np.rec.fromarrays(list(by_variation.values()), dtype=fields).view(np.ndarray)


def added(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Add up the sums of several datasets. One that lacks a variation gives its nominal sums."""
    names = dict.fromkeys(name for part in parts for name in part)
    return {
        name: np.sum([part.get(name, part[nominal_name(name)]) for part in parts], axis=0)
        for name in names
    }


def of_process(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Add up all the sums of a process, and only then join the members of its nuisances."""
    total = added(parts)
    sums = {name: own for name, own in total.items() if name == nominal_name(name)}
    for name, (values, variances) in list(sums.items()):
        varied = {side: total[varied_name(name, side)] for side in variations_of(name, total)}
        changes = with_members_joined({side: own[0] - values for side, own in varied.items()})
        for side, change in changes.items():
            sums[varied_name(name, side)] = varied.get(side, np.array([values + change, variances]))
    return sums


def row_sums(weight: Array, hard_id: Indices | None) -> tuple[float, float]:
    """Return the value and the variance of one row of the cutflow, which holds all these events."""
    if hard_id is not None:
        weight = np.bincount(np.unique(hard_id, return_inverse=True)[1], weight).astype(np.float64)
    return float(weight.sum()), float(np.sum(weight**2))
