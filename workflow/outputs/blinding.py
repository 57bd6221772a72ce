"""Withholds the data's final counts: less the bins at low scores, they give the high ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ...processors.result import CutflowRow, Selection

#: A row is as good as the selected count if the cuts after it keep this share of its data.
_NEARLY_ALL = 0.9


def _first_hidden(rows: Sequence[CutflowRow], selection: Selection) -> int:
    """No row that is shown may give the number of selected events, even by a subtraction."""
    names = [row.cut for row in rows]
    # A user's cut after the preset's last may remove little or nothing. A control region holds
    # what the cuts that it inverts take away from the row before them.
    inverted = (names.index(cut) - 1 for region in selection.regions for cut in region.inverts)
    first = min([names.index(selection.blind_from or names[-1]), *inverted])

    def gives_away(row: int) -> bool:
        count = rows[row].events or 0
        # A preset's last cut is known to remove much, but a user's may remove next to nothing.
        least = count if selection.blind_from else _NEARLY_ALL * count
        return count > 0 and (rows[row + 1].events == count or (rows[-1].events or 0) >= least)

    while first and gives_away(first - 1):
        first -= 1
    return first


def visible(selection: Selection, *, unblind: bool) -> Selection:
    cutflow, histograms = dict(selection.cutflow), dict(selection.histograms)
    controls = {region.name for region in selection.regions if region.is_control}
    for label in {d.label for d in selection.datasets if d.kind == "data" and not unblind}:
        first_hidden = _first_hidden(cutflow[label], selection)
        cutflow[label], own = cutflow[label][:first_hidden], histograms[label]
        shown = {name: own[name].copy() for name in ("cutflow", "cutflow_unweighted")}
        for histogram in shown.values():
            for row in range(first_hidden, histogram.size):
                histogram[row] = math.nan, math.nan
        in_control = (name for name, plot in selection.plots.items() if plot.region in controls)
        histograms[label] = shown | {name: own[name] for name in in_control}
    return replace(selection, cutflow=cutflow, histograms=histograms)
