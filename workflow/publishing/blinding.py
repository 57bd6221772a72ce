"""Withholds the data's final counts: less the bins at low scores, they give the high ones."""

from __future__ import annotations

import math
from dataclasses import replace

from ...processors.result import Selection
from ...processors.settings import CUTS


def visible(selection: Selection, *, unblind: bool) -> Selection:
    cutflow, histograms = dict(selection.cutflow), dict(selection.histograms)
    controls = {region.name for region in selection.regions if region.is_control}
    for label in {d.label for d in selection.datasets if d.kind == "data" and not unblind}:
        # From the preset's last cut on. A user's cut after it may remove little or nothing.
        first_hidden = [row.cut for row in cutflow[label]].index(CUTS[-1])
        cutflow[label], own = cutflow[label][:first_hidden], histograms[label]
        shown = {name: own[name].copy() for name in ("cutflow", "cutflow_unweighted")}
        for histogram in shown.values():
            for row in range(first_hidden, histogram.size):
                histogram[row] = math.nan, math.nan
        in_control = (name for name, plot in selection.plots.items() if plot.region in controls)
        histograms[label] = shown | {name: own[name] for name in in_control}
    return replace(selection, cutflow=cutflow, histograms=histograms)
