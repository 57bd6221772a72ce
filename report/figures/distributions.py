"""Stacked histograms of a variable: the N−1 plots, and the user's own."""

from __future__ import annotations

import re
from dataclasses import astuple, dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike, NDArray

from ...stats.result import BinContents
from ..processes import fitted_components, named_signal, signal_decays, stacked
from ..saved import Distribution, Selected
from ..wording import exact
from .canvas import (
    CUT_LINE,
    Entry,
    heading,
    key,
    label_of,
    literal,
    luminosity_label,
    new_axes,
    origin_of,
    two_panels,
    typeset,
)
from .stack import Points, draw_ratio, draw_stack, marked_ranges, needs_log

_UNKNOWN_COLOUR = "0.9"


@dataclass(frozen=True)
class Backdrop:
    """What a histogram's figure shows of the run, so that no other histogram bears on it."""

    signals: list[str]
    #: With the largest first.
    backgrounds: list[str]
    data: list[str]
    luminosity_fb: float
    has_estimates: bool
    #: Whether a skim has left bins incomplete, in a format that did not mark them.
    has_unmarked_bins: bool

    @staticmethod
    def of(results: Selected) -> Backdrop:
        """Take it from a run's results."""
        return Backdrop(
            results.standard_signals,
            results.ranked_backgrounds,
            results.processes("data"),
            results.luminosity_fb,
            bool(results.selection.estimates),
            results.filtered and not results.marks_unknown_bins,
        )


def _cuts(stored: Distribution) -> list[tuple[float, int]]:
    """Return each threshold, and whether it keeps larger values (1) or smaller ones (−1)."""
    sides = ((stored.plot.above, 1), (stored.plot.below, -1))
    # A lower bound at the start of the axis or before it, such as that of MET, is no cut here.
    return [
        (at, sign) for at, sign in sides if at is not None and (sign < 0 or at > stored.edges[0])
    ]


def _unknown_bins(stored: Distribution, run: Backdrop) -> NDArray[np.bool_]:
    """Return those for which any of the samples that are drawn lacks events."""
    drawn = [*run.signals, *run.backgrounds]
    nothing = np.zeros(len(stored.edges) - 1)
    unknown = np.isnan(sum((np.array(stored.by_process[name].values) for name in drawn), nothing))
    if run.has_unmarked_bins:
        # Only what passes the cut is known to be whole.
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


def has_data(stored: Distribution, run: Backdrop) -> bool:
    """Tell whether a histogram shows data. Blinding has kept all others out of the file."""
    return bool(stored.by_process.keys() & run.data)


def _title(stored: Distribution, stage: str) -> str:
    region = stored.plot.region and label_of(stored.plot.region, literal(stored.plot.region, 16))
    return ", ".join(filter(None, [region, stage]))


def distribution(stored: Distribution, run: Backdrop, fit_name: str = "") -> Figure:
    """Draw a histogram before the fit, or after the one that `fit_name` describes."""
    edges, unknown = stored.edges, _unknown_bins(stored, run)
    after = stored.after_fit if fit_name else None

    def known(bins: ArrayLike) -> NDArray[np.float64]:
        return np.where(unknown, 0, bins)

    histograms = {
        name: BinContents(*(tuple(known(bins)) for bins in astuple(histogram)))
        for name, histogram in stored.by_process.items()
    }
    ranked = run.backgrounds
    layers = fitted_components(ranked, after) if after else stacked(ranked, histograms)
    layers = [replace(each, values=known(each.values)) for each in layers]
    error = after.uncertainty if after else stored.uncertainty
    uncertainty = None if error is None else known(error)
    signals = {name: histograms[name] for name in run.signals}
    signal = named_signal(" + ".join(signals), signals.values()) if signals else None
    decays, data = signal_decays(signals), None
    if has_data(stored, run):
        recorded = [stored.by_process[name].values for name in run.data]
        data = Points("Data", np.sum(recorded, axis=0).tolist())

    cuts = _cuts(stored)
    marks: list[Entry] = [(key(color=each.colour, linewidth=1), each.label) for each in decays]
    if unknown.any():
        marks.append((Patch(color=_UNKNOWN_COLOUR), "Not known"))
    if cuts:
        marks.append((key(**CUT_LINE), f"Cut at {', '.join(exact(at) for at, _ in cuts)}"))
    total = sum((each.values for each in layers), np.zeros(len(unknown)))
    # Before and after the fit share their kind of axis. Control plots are about their data.
    before = sum((np.array(histograms[name].values) for name in ranked), np.zeros(len(unknown)))
    is_control = bool(data and stored.plot.region)
    labels = typeset(stored.plot.label), _y_label(stored)
    if data and layers:
        figure, axes, ratio = two_panels(*labels)
        spread = np.sqrt(sum(e.variances for e in layers)) if uncertainty is None else uncertainty
        draw_ratio(ratio, edges, total, spread, data, "Data / fit" if after else "Data / bkg.")
    else:
        figure, axes = new_axes(*labels)
    height = draw_stack(
        axes,
        edges,
        layers,
        signal,
        data,
        marks=marks,
        log=needs_log(before, signal.values if signal and not is_control else None),
        uncertainty=uncertainty,
        title=_title(stored, fit_name or ("pre-fit" if stored.after_fit else "")),
    )
    for each in decays:
        axes.stairs(each.values, edges, baseline=None, color=each.colour, linewidth=1, zorder=2.5)
    for low, high in marked_ranges(edges, unknown):
        axes.axvspan(low, high, ymax=height, color=_UNKNOWN_COLOUR, zorder=0)
    for threshold, direction in cuts:
        _mark_cut(axes, threshold, direction, height)
    source = origin_of(len(ranked), with_data=bool(data or after or run.has_estimates))
    heading(axes, source, luminosity_label(run.luminosity_fb))
    return figure


def is_drawable(stored: Distribution, run: Backdrop) -> bool:
    """Tell whether a histogram has any data, signal or background to show."""
    return bool(run.backgrounds or run.signals) or has_data(stored, run)
