"""Withholds the data of the selection, and of the control regions that hold much signal.

The final counts are hidden too: less the bins at low scores, they would give the high ones.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...processors.result import CutflowRow, SelectedDataset, Selection, in_control

#: A row is as good as the selected count if the cuts after it keep this share of its data.
_NEARLY_ALL = 0.9
#: A control region holds much signal if it has more than this share of what is selected.
_MUCH_SIGNAL = 0.1
#: It is rich in signal if its S/B exceeds that of the selected events by this factor.
_RICH = 2.0


def _yields(dataset: SelectedDataset, regions: int) -> NDArray[np.float64]:
    """Return the selected cross section, and then that of each control region by its number."""
    table = in_control("nominal")
    numbers = dataset.column("region", table).astype(int)
    yields = np.bincount(numbers, dataset.weights(table), regions + 1).astype(np.float64)
    yields[0] = dataset.weights().sum()
    return yields


def with_blind_regions(selection: Selection) -> Selection:
    """Mark the control regions whose data could show a signal, judging by the simulation."""
    if not (selection.has_controls and any(d.kind == "data" for d in selection.datasets)):
        return selection
    count = len(selection.regions)
    background = np.zeros(count + 1)
    signals: dict[object, NDArray[np.float64]] = defaultdict(lambda: np.zeros(count + 1))
    for dataset in selection.datasets:
        if dataset.kind == "background":
            background += _yields(dataset, count)
        elif dataset.kind == "signal":
            signals[dataset.hypothesis, dataset.kappa_lambda] += _yields(dataset, count)

    def could_show(signal: NDArray[np.float64], number: int) -> bool:
        is_rich = signal[number] * background[0] >= _RICH * signal[0] * background[number]
        # The score picks out the signal even from a region that is poor in it as a whole.
        stands_out = is_rich or selection.regions[number - 1].reads_score
        return bool(stands_out and signal[number] > _MUCH_SIGNAL * abs(signal[0]))

    regions = (
        replace(region, is_blind=any(could_show(signal, number) for signal in signals.values()))
        for number, region in enumerate(selection.regions, start=1)
    )
    return replace(selection, regions=tuple(regions))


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
    """Return the cutflow and the histograms without the data that blinding hides."""
    cutflow, histograms = dict(selection.cutflow), dict(selection.histograms)
    controls = {region.name for region in selection.regions if region.is_control}
    blind = [region.name for region in selection.regions if region.is_blind and not unblind]
    for label in {d.label for d in selection.datasets if d.kind == "data" and not unblind}:
        first_hidden = _first_hidden(cutflow[label], selection)
        cutflow[label], own = cutflow[label][:first_hidden], histograms[label]
        shown = {name: own[name].copy() for name in ("cutflow", "cutflow_unweighted")}
        for histogram in shown.values():
            for row in range(first_hidden, histogram.size):
                histogram[row] = math.nan, math.nan
        free = (n for n, plot in selection.plots.items() if plot.region in controls - {*blind})
        histograms[label] = shown | {name: own[name] for name in free if name in own}
    notes = (f"The control region {name} holds much signal, so it is blinded." for name in blind)
    return replace(
        selection, cutflow=cutflow, histograms=histograms, notes=(*selection.notes, *notes)
    )
