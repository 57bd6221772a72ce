"""N−1 plots: each cut's variable, for the events that pass all other cuts."""

from __future__ import annotations

from dataclasses import astuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from ...stats.result import Histogram
from ..processes import background_components, signal_component, signal_decays
from ..saved import Results
from ..wording import exact
from .canvas import CUT_LINE, Entry, heading, key, luminosity_label, new_axes, origin
from .stack import Points, draw_stack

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
_UNKNOWN_COLOUR = "0.9"


def _cuts(variable: str, results: Results) -> list[tuple[float, int]]:
    """Each threshold with its direction. A lower one at zero is no cut."""
    settings = results.record["config"]["selection"]
    thresholds = np.atleast_1d(settings[variable]).tolist()
    if variable in _ACCEPTANCE:
        thresholds = [max(*thresholds, settings[_ACCEPTANCE[variable]])]
    pairs = zip(thresholds, _VARIABLES[variable][2], strict=True)
    return [(at, direction) for at, direction in pairs if at > 0 or direction < 0]


def _unknown_bins(variable: str, results: Results) -> NDArray[np.bool_]:
    """Those for which any of the samples that are drawn lacks events."""
    stored = results.n_minus_1[variable]
    drawn = [*results.standard_signals, *results.processes("background")]
    unknown = np.isnan(np.sum([stored.by_process[name].values for name in drawn], axis=0))
    if results.filtered and results.record["format"] == 1:
        # That format did not mark them, so only what passes the cut is known to be whole.
        low, high = np.array(stored.edges[:-1]), np.array([*stored.edges[1:-1], np.inf])
        for threshold, direction in _cuts(variable, results):
            unknown |= low < threshold - 1e-9 if direction > 0 else high > threshold + 1e-9
    return unknown


def _mark_cut(axes: Axes, threshold: float, direction: int, height: float) -> None:
    low, high = axes.get_xlim()
    if low <= threshold <= high:
        axes.axvline(threshold, ymax=height, **CUT_LINE)
        axes.annotate(
            "",
            (threshold + 0.05 * direction * (high - low), height),
            (threshold, height),
            xycoords=axes.get_xaxis_transform(),
            arrowprops={"arrowstyle": "-|>", "color": "black", "shrinkA": 0},
        )


def n_minus_1(variable: str, results: Results) -> Figure:
    symbol, unit, _ = _VARIABLES[variable]
    inference, stored = results.inference, results.n_minus_1[variable]
    edges, unknown = stored.edges, _unknown_bins(variable, results)
    figure, axes = new_axes(
        f"{symbol} [{unit}]" if unit else symbol, f"Events / {edges[1] - edges[0]:g} {unit}".strip()
    )
    histograms = {
        name: Histogram(*(tuple(np.where(unknown, 0, bins)) for bins in astuple(histogram)))
        for name, histogram in stored.by_process.items()
    }
    backgrounds = background_components(inference, histograms)
    signals = {name: histograms[name] for name in results.standard_signals}
    signal, decays = signal_component(inference, signals.values()), signal_decays(signals)
    data = None
    # These histograms include the events at high scores.
    if results.unblinded:
        recorded = [stored.by_process[name].values for name in results.processes("data")]
        data = Points("Data", np.sum(recorded, axis=0).tolist())

    cuts = _cuts(variable, results)
    marks: list[Entry] = [(key(color=each.colour, linewidth=1), each.label) for each in decays]
    if unknown.any():
        marks.append((Patch(color=_UNKNOWN_COLOUR), "Not known"))
    if cuts:
        marks.append((key(**CUT_LINE), f"Cut at {', '.join(exact(at) for at, _ in cuts)}"))
    log = any(each.values.max() > 0 for each in (signal, *backgrounds))
    height = draw_stack(axes, edges, backgrounds, signal, data, marks=marks, log=log)
    for each in decays:
        axes.stairs(each.values, edges, baseline=None, color=each.colour, linewidth=1, zorder=2.5)
    for start, stop in np.flatnonzero(np.diff([0, *unknown, 0])).reshape(-1, 2):
        axes.axvspan(edges[start], edges[stop], ymax=height, color=_UNKNOWN_COLOUR, zorder=0)
    for threshold, direction in cuts:
        _mark_cut(axes, threshold, direction, height)
    source = origin(inference, with_data=data is not None)
    heading(axes, source, luminosity_label(inference.luminosity_fb))
    return figure
