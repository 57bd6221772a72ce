"""The selection's histograms. Copies of a hard event are summed before they enter a variance."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import hist
import numpy as np
from numpy.typing import NDArray

from .kinematics import Array
from .settings import CUTS

#: The variable of each cut, shown for events that pass all the others.
N_MINUS_1: dict[str, Any] = {
    "two_b_jets": hist.axis.Regular(50, 0, 250, name="b_jet_pt", label="Second b jet pT [GeV]"),
    "two_leptons": hist.axis.Regular(
        30, 0, 150, name="second_lepton_pt", label="Second lepton pT [GeV]"
    ),
    "met": hist.axis.Regular(25, 0, 500, name="met", label="Missing pT [GeV]"),
    "dr_ll": hist.axis.Regular(50, 0, 5, name="dr_ll", label="ΔR(ll)"),
    "dr_bb": hist.axis.Regular(50, 0, 5, name="dr_bb", label="ΔR(bb)"),
    "m_ll": hist.axis.Regular(60, 0, 300, name="m_ll", label="m(ll) [GeV]"),
    "m_bb": hist.axis.Regular(80, 0, 400, name="m_bb", label="m(bb) [GeV]"),
}
_CUT_AXIS = hist.axis.StrCategory(CUTS, name="cut", label="Cut", overflow=False)
AXES: dict[str, Any] = {
    "cutflow": _CUT_AXIS,
    "cutflow_unweighted": _CUT_AXIS,
    **{f"n_minus_1/{axis.name}": axis for axis in N_MINUS_1.values()},
}


def empty(name: str) -> hist.Hist:
    return hist.Hist(AXES[name], storage=hist.storage.Weight())


def as_arrays(histograms: Mapping[str, hist.Hist]) -> dict[str, Array]:
    """As a chunk's file stores them."""
    return {
        f"histograms/{name}": np.stack([h.values(flow=True), h.variances(flow=True)])
        for name, h in histograms.items()
    }


def blank_outside(histograms: Mapping[str, hist.Hist], cut: str, low: float, high: float) -> None:
    """Set to NaN the bins of this cut's N−1 histogram that do not lie within the range."""
    axis = N_MINUS_1[cut]
    edges = np.concatenate([[-math.inf], axis.edges.round(9), [math.inf]])
    view = np.asarray(histograms[f"n_minus_1/{axis.name}"].view(flow=True))
    view[(edges[:-1] < low) | (edges[1:] > high)] = math.nan, math.nan


def _cutflow_histograms(
    passing: list[NDArray[np.int64]], weight: Array, hard_id: NDArray[np.int64] | None
) -> dict[str, hist.Hist]:
    """`passing` lists the events that are left after each cut."""
    weighted, unweighted = empty("cutflow"), empty("cutflow_unweighted")
    group = None if hard_id is None else np.unique(hard_id, return_inverse=True)[1]
    for position, events in enumerate(passing):
        summed = weight[events] if group is None else np.bincount(group[events], weight[events])
        weighted[position] = summed.sum(), np.sum(summed**2)
        unweighted[position] = len(events), len(events)
    return {"cutflow": weighted, "cutflow_unweighted": unweighted}


def _n_minus_1_histogram(
    cut: str, values: Array, weight: Array, hard_id: NDArray[np.int64] | None
) -> dict[str, hist.Hist]:
    axis = N_MINUS_1[cut]
    if hard_id is not None:
        cells = np.column_stack([hard_id, axis.index(values)])
        _, first, group = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        values, weight = values[first], np.bincount(group, weight).astype(np.float64)
    name = f"n_minus_1/{axis.name}"
    return {name: empty(name).fill(values, weight=weight)}


def filled_histograms(
    first_rows: tuple[NDArray[np.int64], NDArray[np.int64]],
    candidates: NDArray[np.int64],
    passed: NDArray[np.bool_],
    values: Array,
    weight: Array,
    hard_id: NDArray[np.int64] | None,
) -> dict[str, hist.Hist]:
    """`first_rows` are the events of the cutflow's first two rows, which need not be candidates.

    `passed` and `values` have a row for each candidate, and a column for each cut.
    """
    so_far = np.logical_and.accumulate(passed, axis=1)
    later_rows = (candidates[column] for column in so_far.T[1:])
    histograms = _cutflow_histograms([*first_rows, *later_rows], weight, hard_id)
    failures = np.count_nonzero(~passed, axis=1)
    for position, cut in enumerate(CUTS[1:]):
        shown = failures == ~passed[:, position]
        events = candidates[shown]
        own_id = None if hard_id is None else hard_id[events]
        histograms |= _n_minus_1_histogram(cut, values[shown, position], weight[events], own_id)
    return histograms
