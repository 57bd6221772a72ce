"""N−1 plots: each cut's variable, for the events that pass all other cuts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from report.canvas import CUT_LINE, heading, key, luminosity_label, new_axes, origin
from report.processes import Component, background_components, component, signal_component
from report.saved import Results
from report.stack import Points, draw_stack
from report.wording import exact

#: The symbol, the unit, and whether the cut keeps larger values (1) or smaller ones (−1).
_VARIABLES = {
    "b_jet_pt": ("Second b jet $p_T$", "GeV", (1,)),
    "second_lepton_pt": ("Second lepton $p_T$", "GeV", (1,)),
    "met": ("Missing $p_T$", "GeV", (1,)),
    "dr_ll": ("ΔR(ℓ, ℓ)", "", (-1,)),
    "dr_bb": ("ΔR(b, b)", "", (-1,)),
    "m_ll": ("m(ℓℓ)", "GeV", (-1,)),
    "m_bb": ("m(bb)", "GeV", (1, -1)),
}
#: Objects softer than these are not accepted at all, whatever the cut.
_ACCEPTANCE = {"b_jet_pt": "jet_pt", "second_lepton_pt": "lepton_pt"}


def _thresholds(variable: str, cuts: Mapping[str, Any]) -> list[float]:
    if variable in _ACCEPTANCE:
        return [max(cuts[variable], cuts[_ACCEPTANCE[variable]])]
    return np.atleast_1d(cuts[variable]).tolist()


def _magnified(signal: Component, backgrounds: list[Component]) -> Component:
    """By the largest 1, 2 or 5 times a power of ten that keeps it below the background's peak."""
    peak = np.sum([each.values for each in backgrounds], axis=0).max()
    if not 0 < 2 * signal.values.max() <= peak:
        return signal
    room = peak / signal.values.max()
    decade = 10 ** math.floor(math.log10(room))
    factor = max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= room)
    return replace(signal, label=f"{signal.label} × {exact(factor)}", values=factor * signal.values)


def n_minus_1(variable: str, results: Results) -> Figure:
    symbol, unit, directions = _VARIABLES[variable]
    inference, stored = results.inference, results.n_minus_1[variable]
    edges, histograms = stored.edges, stored.by_process
    figure, axes = new_axes(
        f"{symbol} [{unit}]" if unit else symbol, f"Events / {edges[1] - edges[0]:g} {unit}".strip()
    )
    backgrounds = background_components(inference, histograms)
    signal = signal_component(inference, [histograms[name] for name in results.standard_signals])
    data = None
    # These histograms include the events above the working point.
    if results.unblinded:
        recorded = component("Data", "black", [histograms[n] for n in results.processes("data")])
        data = Points(recorded.label, recorded.values.tolist())

    thresholds = _thresholds(variable, results.record["config"]["selection"])
    cut = (key(**CUT_LINE), f"Cut at {', '.join(map(exact, thresholds))}")
    signal = _magnified(signal, backgrounds)
    height = draw_stack(axes, edges, backgrounds, signal, data, marks=[cut], log=False)
    for threshold, direction in zip(thresholds, directions, strict=True):
        if edges[0] <= threshold <= edges[-1]:
            axes.axvline(threshold, ymax=height, **CUT_LINE)
            axes.annotate(
                "",
                (threshold + 0.05 * direction * (edges[-1] - edges[0]), height),
                (threshold, height),
                xycoords=axes.get_xaxis_transform(),
                arrowprops={"arrowstyle": "-|>", "color": "black", "shrinkA": 0},
            )
    source = origin(inference, with_data=data is not None)
    incomplete = "too low beyond the cut, " if results.filtered else ""
    heading(axes, source, incomplete + luminosity_label(inference.luminosity_fb))
    return figure
