"""Stacked yields against the score: in fine bins, and in the bins of the fit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...stats.result import AfterFit, Category, Inference
from .. import wording
from ..processes import background_components, fitted_components, signal_component
from ..wording import bin_edges
from .canvas import (
    CUT_LINE,
    heading,
    key,
    label_of,
    literal,
    luminosity_label,
    origin,
    two_panels,
    typeset,
)
from .score_axis import ScoreAxis
from .stack import Points, draw_ratio, draw_stack, marked_ranges, needs_log

_TO_BACKGROUND = "Ratio to\nbackground"


def _shade_blinded(
    axes: Axes, edges: Sequence[float], data: Points | None, height: float = 1
) -> None:
    is_blind = [count is None for count in data.counts] if data else []
    for low, high in marked_ranges(edges, is_blind):
        axes.axvspan(low, high, ymax=height, color="0.92", linewidth=0, zorder=0)


def _recorded(counts: Sequence[float | None]) -> Points:
    return Points("Data (grey: blind)" if None in counts else "Data", counts)


def score_distribution(inference: Inference) -> Figure:
    """Draw the score in fine bins, with the ratio to the background."""
    axis = ScoreAxis(inference)
    fine, edges = axis.bins, axis.edges.tolist()
    figure, axes, ratio = two_panels("Score", "Events / bin")
    data = None if fine.data is None else _recorded(fine.data)
    layers = background_components(inference, fine.backgrounds)
    signal = signal_component(inference, [fine.signal])
    band = None if fine.uncertainty is None else np.array(fine.uncertainty)
    marks = [(key(**CUT_LINE), "Working point")]
    height = draw_stack(
        axes,
        edges,
        layers,
        signal,
        data,
        marks=marks,
        log=True,
        uncertainty=band,
        title="pre-fit" * bool(data),
    )
    total, variance = np.sum([(each.values, each.variances) for each in layers], axis=0)
    band = np.sqrt(variance) if band is None else band
    draw_ratio(ratio, edges, total, band, data, _TO_BACKGROUND, signal.values)
    for panel, top in ((axes, height), (ratio, 1.0)):
        panel.axvline(axis.working_point, ymax=top, **CUT_LINE)
        _shade_blinded(panel, edges, data, top)
    axis.mark(ratio)
    source = origin(inference, with_data=data is not None)
    heading(axes, source, luminosity_label(inference.luminosity_fb))
    return figure


def _title(category: Category, stage: str) -> str:
    name = label_of(category.name, literal(wording.category(category), 18))
    return stage if category.name == "all" and name == "All events" else f"{name}, {stage}"


def fitted_yields(
    category: Category, inference: Inference, after: AfterFit | None = None
) -> Figure:
    """Draw the bins of one category or control region with a ratio, before the fit or `after`."""
    label = "" if category.is_control_region else "Score (bins drawn equally wide)"
    edges: Sequence[float] = range(len(category.edges))
    cut = inference.working_point.score
    has_cut = cut in category.edges and not (category.is_control_region or category.variable)
    if category.variable:
        label, edges = typeset(category.variable), category.edges
    figure, axes, ratio = two_panels(label, "Events")
    injected = inference.observations == "injected"
    data = None
    if category.data is not None:
        data = Points("Pseudo-data", category.data) if injected else _recorded(category.data)
    layers = background_components(inference, category.backgrounds)
    if after:
        layers = fitted_components(list(inference.distribution.backgrounds), after)
    signal = signal_component(inference, [category.signal])
    band = np.array((after or category).uncertainty)
    total = np.sum([each.values for each in layers], axis=0)
    height = draw_stack(
        axes,
        edges,
        layers,
        signal,
        data,
        marks=[(key(**CUT_LINE), "Working point")] if has_cut else [],
        log=needs_log(
            np.array(category.total_background.values),
            None if category.is_control_region else signal.values,
        ),
        uncertainty=band,
        title=_title(category, wording.fit_name(inference) if after else "pre-fit"),
    )
    if after:
        draw_ratio(ratio, edges, total, band, data, "Ratio to fit")
    else:
        draw_ratio(ratio, edges, total, band, data, _TO_BACKGROUND, signal.values)
    for panel, top in ((axes, height), (ratio, 1.0)):
        _shade_blinded(panel, edges, data, top)
        if has_cut:
            panel.axvline(category.edges.index(cut), ymax=top, **CUT_LINE)
    if not category.variable:
        if category.is_control_region:
            ratio.set_xticks([0.5], ["Control region"])
        else:
            # With its zeros, the last edge would run off the figure.
            ticks = [edge.rstrip("0").rstrip(".") for edge in bin_edges(category.edges)]
            ratio.set_xticks(edges, ticks, size=12 if len(edges) < 10 else 7)
        ratio.set_xticks([], minor=True)
    source = origin(inference, with_data=data is not None and not injected)
    heading(axes, source, luminosity_label(inference.luminosity_fb))
    return figure
