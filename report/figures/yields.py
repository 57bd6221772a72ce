"""Stacked yields against the score: in fine bins, and in the bins of the fit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...stats.result import Category, Inference
from .. import wording
from ..processes import SIGNAL_COLOUR, background_components, signal_component
from ..wording import bin_edges
from .canvas import CUT_LINE, heading, key, literal, luminosity_label, new_axes, origin, two_panels
from .stack import Floats, Points, draw_band, draw_points, draw_stack


def _shade_blinded(
    axes: Axes, edges: Sequence[float], data: Points | None, height: float = 1
) -> None:
    is_blind = [count is None for count in data.counts] if data else []
    for start, stop in np.flatnonzero(np.diff([0, *is_blind, 0])).reshape(-1, 2):
        axes.axvspan(edges[start], edges[stop], ymax=height, color="0.92", linewidth=0, zorder=0)


def _recorded(counts: Sequence[float | None]) -> Points:
    return Points("Data (grey: blind)" if None in counts else "Data", counts)


def score_distribution(inference: Inference) -> Figure:
    fine = inference.distribution
    figure, axes = new_axes("Score", f"Events / {fine.edges[1] - fine.edges[0]:g}")
    data = None if fine.data is None else _recorded(fine.data)
    height = draw_stack(
        axes,
        fine.edges,
        background_components(inference, fine.backgrounds),
        signal_component(inference, [fine.signal]),
        data,
        marks=[(key(**CUT_LINE), "Working point")],
        log=True,
    )
    axes.axvline(inference.working_point.score, ymax=height, **CUT_LINE)
    _shade_blinded(axes, fine.edges, data, height)
    source = origin(inference, with_data=data is not None)
    heading(axes, source, luminosity_label(inference.luminosity_fb))
    return figure


def _draw_ratio(
    axes: Axes, edges: Sequence[float], category: Category, data: Points | None
) -> None:
    background = np.array(category.total_background.values)
    background[background <= 0] = np.nan
    error, signal = category.uncertainty / background, category.signal.values / background
    draw_band(axes, edges, 1 - error, 1 + error)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.stairs(1 + signal, edges, baseline=None, color=SIGNAL_COLOUR, linewidth=2)
    deviations: list[Floats] = [error, signal]
    if data is not None:
        ratios = [each / background for each in data.interval()]
        draw_points(axes, edges, *ratios)
        deviations += [each - 1 for each in ratios]
    reach = 1.2 * np.nanmax(np.abs(deviations))
    axes.set_ylim(max(0, 1 - reach), 1 + reach)
    axes.set_ylabel("Ratio to\nbackground", loc="center", size=11)


def fitted_yields(category: Category, inference: Inference) -> Figure:
    """Draw the bins of one category or control region, with the ratio to the background."""
    label = "" if category.is_control_region else "Score (bins drawn equally wide)"
    edges: Sequence[float] = range(len(category.edges))
    cut = inference.working_point.score
    has_cut = cut in category.edges and not (category.is_control_region or category.variable)
    if category.variable:
        label, edges = literal(category.variable, 26), category.edges
    figure, axes, ratio = two_panels(label, "Events")
    injected = inference.observations == "injected"
    data = None
    if category.data is not None:
        data = Points("Pseudo-data", category.data) if injected else _recorded(category.data)
    height = draw_stack(
        axes,
        edges,
        background_components(inference, category.backgrounds),
        signal_component(inference, [category.signal]),
        data,
        marks=[(key(**CUT_LINE), "Working point")] if has_cut else [],
        log=True,
        uncertainty=np.array(category.uncertainty),
    )
    _draw_ratio(ratio, edges, category, data)
    for panel, top in ((axes, height), (ratio, 1.0)):
        _shade_blinded(panel, edges, data, top)
        if has_cut:
            panel.axvline(category.edges.index(cut), ymax=top, **CUT_LINE)
    if not category.variable:
        if category.is_control_region:
            ratio.set_xticks([0.5], ["Control region"])
        else:
            ratio.set_xticks(edges, bin_edges(category.edges), size=12 if len(edges) < 10 else 7)
        ratio.set_xticks([], minor=True)
    name = category.name if category.is_control_region else wording.category(category)
    which = "" if category.name == "all" else f"{literal(name, 7)}, "
    heading(
        axes,
        origin(inference, with_data=data is not None and not injected),
        f"{which}pre-fit, {luminosity_label(inference.luminosity_fb)}",
    )
    return figure
