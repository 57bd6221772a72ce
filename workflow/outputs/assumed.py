"""Gives the assumed backgrounds their histograms, so that figures show what the fit holds."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from operator import add

from hist import Hist

from ...processors.result import Selection
from ...stats.model.samples import assumed_factors
from ...stats.settings import StatsSettings


def _scaled(histogram: Hist, on_values: float, on_variances: float) -> Hist:
    scaled = histogram.copy()
    view = scaled.view(flow=True)
    view["value"] *= on_values
    view["variance"] *= on_variances
    return scaled


def with_assumed(selection: Selection, settings: StatsSettings) -> Selection:
    """Return the selection with each assumed background as its share of all the others."""
    labels = dict.fromkeys(d.label for d in selection.datasets if d.kind == "background")
    others = [selection.histograms[label] for label in labels]
    if not (others and settings.assumed):
        return selection
    known = (name for name in selection.plots if all(name in each for each in others))
    totals = {name: reduce(add, (each[name] for each in others)) for name in known}
    histograms, notes = dict(selection.histograms), list(selection.notes)
    assumed = {process: each.share for process, each in settings.assumed.items()}
    factors = assumed_factors(assumed)
    for process, each in settings.assumed.items():
        histograms[process] = {n: _scaled(total, *factors[process]) for n, total in totals.items()}
        notes.append(
            f"The background {process} is an assumption, and not simulated: {100 * each.share:g}% "
            f"of the others in every bin, uncertain by {100 * each.uncertainty:g}%."
        )
    return replace(selection, histograms=histograms, notes=tuple(notes), assumed=assumed)
