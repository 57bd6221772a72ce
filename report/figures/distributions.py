"""Stacked histograms of a variable: the N−1 plots, and the user's own."""

from __future__ import annotations

import re
from dataclasses import astuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from ...stats.result import BinContents
from ..processes import background_components, signal_component, signal_decays
from ..saved import Distribution, Results
from ..wording import exact
from .canvas import CUT_LINE, Entry, heading, key, literal, luminosity_label, new_axes, origin
from .stack import Points, draw_stack

_UNKNOWN_COLOUR = "0.9"


def _cuts(stored: Distribution) -> list[tuple[float, int]]:
    """Each threshold, and whether it keeps larger values (1) or smaller ones (−1)."""
    sides = ((stored.plot.above, 1), (stored.plot.below, -1))
    # A lower bound at the start of the axis or before it, such as that of MET, is no cut here.
    return [
        (at, sign) for at, sign in sides if at is not None and (sign < 0 or at > stored.edges[0])
    ]


def _unknown_bins(stored: Distribution, results: Results) -> NDArray[np.bool_]:
    """Those for which any of the samples that are drawn lacks events."""
    drawn = [*results.standard_signals, *results.processes("background")]
    unknown = np.isnan(np.sum([stored.by_process[name].values for name in drawn], axis=0))
    if results.filtered and results.record["format"] == 1:
        # That format did not mark them, so only what passes the cut is known to be whole.
        low, high = np.array(stored.edges[:-1]), np.array([*stored.edges[1:-1], np.inf])
        for threshold, direction in _cuts(stored):
            unknown |= low < threshold - 1e-9 if direction > 0 else high > threshold + 1e-9
    return unknown


def _y_label(stored: Distribution) -> str:
    widths, unit = np.diff(stored.edges), re.search(r"\[(\w{1,6})\]$", stored.plot.label)
    if not np.allclose(widths, widths[0]):
        return "Events / bin"
    return f"Events / {widths[0]:.3g} {literal(unit[1]) if unit else ''}".strip()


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


def distribution(stored: Distribution, results: Results) -> Figure:
    inference, edges, unknown = results.inference, stored.edges, _unknown_bins(stored, results)
    figure, axes = new_axes(literal(stored.plot.label, 26), _y_label(stored))
    histograms = {
        name: BinContents(*(tuple(np.where(unknown, 0, bins)) for bins in astuple(histogram)))
        for name, histogram in stored.by_process.items()
    }
    backgrounds = background_components(inference, histograms)
    signals = {name: histograms[name] for name in results.standard_signals}
    signal, decays = signal_component(inference, signals.values()), signal_decays(signals)
    data = None
    controls = [each.name for each in inference.categories if each.is_control_region]
    # All others include the events at high scores.
    is_stored = stored.by_process.keys() & results.processes("data")
    if is_stored and (results.unblinded or stored.plot.region in controls):
        recorded = [stored.by_process[name].values for name in results.processes("data")]
        data = Points("Data", np.sum(recorded, axis=0).tolist())

    cuts = _cuts(stored)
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
    region = f"{literal(stored.plot.region, 8)}, " if stored.plot.region else ""
    heading(axes, source, region + luminosity_label(inference.luminosity_fb))
    return figure
