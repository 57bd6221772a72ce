"""Withholds the data's final counts: less the bins at low scores, they give the high ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ...processors.result import CutflowRow, FitRegion, Selection
from ...processors.settings import CUTS


def _first_hidden(rows: Sequence[CutflowRow], regions: Sequence[FitRegion]) -> int:
    """No row that is shown may give the number of selected events, even by a subtraction."""
    names = [row.cut for row in rows]
    # A user's cut after the preset's last may remove little or nothing. A control region holds
    # what the cuts that it inverts take away from the row before them.
    inverted = (names.index(cut) - 1 for region in regions for cut in region.inverts)
    first = min([names.index(CUTS[-1]), *inverted])
    while first > 1 and rows[first - 1].events == rows[first].events != 0:
        first -= 1
    return max(first, 1)


def visible(selection: Selection, *, unblind: bool) -> Selection:
    cutflow, histograms = dict(selection.cutflow), dict(selection.histograms)
    controls = {region.name for region in selection.regions if region.is_control}
    for label in {d.label for d in selection.datasets if d.kind == "data" and not unblind}:
        first_hidden = _first_hidden(cutflow[label], selection.regions)
        cutflow[label], own = cutflow[label][:first_hidden], histograms[label]
        shown = {name: own[name].copy() for name in ("cutflow", "cutflow_unweighted")}
        for histogram in shown.values():
            for row in range(first_hidden, histogram.size):
                histogram[row] = math.nan, math.nan
        in_control = (name for name, plot in selection.plots.items() if plot.region in controls)
        histograms[label] = shown | {name: own[name] for name in in_control}
    return replace(selection, cutflow=cutflow, histograms=histograms)
