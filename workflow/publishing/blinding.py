"""Withholds the data's final count: less the bins below the working point, it gives those above."""

from __future__ import annotations

import math
from dataclasses import replace

from ...processors.result import Selection


def visible(selection: Selection, *, unblind: bool) -> Selection:
    cutflow, histograms = dict(selection.cutflow), dict(selection.histograms)
    for label in {d.label for d in selection.datasets if d.kind == "data" and not unblind}:
        cutflow[label] = cutflow[label][:-1]
        shown = {n: h.copy() for n, h in histograms[label].items() if n.startswith("cutflow")}
        for histogram in shown.values():
            histogram[-1] = math.nan, math.nan
        histograms[label] = shown
    return replace(selection, cutflow=cutflow, histograms=histograms)
