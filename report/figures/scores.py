"""The figures of how well the score separates signal from background."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from ...stats.result import Inference
from ..colours import BLUE, GREY, ORANGE
from ..processes import background_components, signal_component
from ..published import Published
from ..wording import percent
from .canvas import (
    CUT_LINE,
    Entry,
    Style,
    heading,
    key,
    legend,
    legend_above,
    luminosity_label,
    new_axes,
    origin,
)
from .score_axis import ScoreAxis


def score_fractions(inference: Inference) -> Figure:
    axis = ScoreAxis(inference)
    fine = axis.bins
    figure, axes = new_axes("Score", "Fraction of events / bin")
    signal = signal_component(inference, [fine.signal])
    entries: list[Entry] = []
    shown = []
    for each in (signal, *background_components(inference, fine.backgrounds)):
        if each.values.sum() > 0:
            shown.append(each.values / each.values.sum())
            width, layer = (2.4, 3) if each is signal else (1.4, 2)
            style: Style = {"color": each.colour, "linewidth": width, "zorder": layer}
            axes.stairs(shown[-1], axis.edges, **style)
            entries.append((key(**style), each.label))
    axis.mark(axes)
    legend_above(axes, entries, min(0, 1.05 * np.min(shown)), np.max(shown))
    heading(axes, origin(inference))
    return figure


def roc_curve(inference: Inference, published: Published | None = None) -> Figure:
    roc, point = inference.roc, inference.working_point
    figure, axes = new_axes("Background efficiency", "Signal efficiency")
    axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    (curve,) = axes.plot(roc.background_efficiency, roc.signal_efficiency, color=BLUE)
    (ours,) = axes.plot(point.background_efficiency, point.signal_efficiency, "ko", zorder=3)
    entries: list[Entry] = [
        (curve, f"Held-out events, AUC = {roc.auc:.3f}"),
        (ours, "Working point"),
    ]
    if published:
        (theirs,) = axes.plot(*published.efficiencies, "*", color=ORANGE, markersize=16)
        entries.append((theirs, f"{published.name}'s working point"))
    axes.margins(0.02)
    legend(axes, entries, loc="lower right")
    heading(axes, origin(inference))
    return figure


def significance_against_score(inference: Inference, published: Published | None = None) -> Figure:
    axis = ScoreAxis(inference)
    fine = axis.bins
    figure, axes = new_axes("Lowest score kept", "Counting significance [σ]")
    curves = np.array([fine.significance_stat_only, fine.significance_with_beta], float)
    entries: list[Entry] = []
    betas = dict.fromkeys((0, inference.beta))
    for values, beta, colour in zip(curves, betas, (BLUE, ORANGE), strict=False):
        marker = "s" if beta else "o"
        (line,) = axes.plot(axis.edges[:-1], values, color=colour, marker=marker, markersize=3.5)
        entries.append((line, f"β = {percent(beta)}"))
    entries.append((key(**CUT_LINE), "Working point"))
    high = np.nanmax(curves, initial=0)
    if published and inference.luminosity_fb == published.luminosity_fb:
        best = axes.axhline(published.best_significance, color=GREY, linestyle=":")
        entries.append((best, f"{published.name}'s maximum"))
        high = max(high, published.best_significance)
    if np.isnan(curves).all():
        message = "No cut leaves enough background"
        axes.text(0.5, 0.4, message, transform=axes.transAxes, ha="center", backgroundcolor="white")
    axis.mark(axes)
    height = legend_above(axes, entries, 0, 1.05 * high or 1)
    axes.axvline(axis.working_point, ymax=height, **CUT_LINE)
    heading(axes, origin(inference), luminosity_label(inference.luminosity_fb))
    return figure
