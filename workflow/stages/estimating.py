"""Adds the backgrounds from data to a selection: a region's data, less each of its simulations."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...processors.combine import ProcessedDataset, combine
from ...processors.definition.estimates import beyond_reach, changed_cuts, first_known_row
from ...processors.definition.items import Estimate
from ...processors.result import (
    CutflowRow,
    Estimated,
    SelectedDataset,
    Selection,
    in_control,
)
from ...stats.settings import StatsSettings
from ..inputs.survey import Survey
from ..outputs.blinding import with_blind_regions

#: An estimate may lie below zero by chance, but not by more than so many standard deviations.
_MOST_BELOW_ZERO = 3


@dataclass(frozen=True)
class _Yield:
    """A region's data less its simulated background, in fb."""

    value: float
    variance: float
    #: By the side of each nuisance of that simulation: how much it adds.
    changes: Mapping[str, float]

    def varied(self, side: str) -> float:
        return self.value + self.changes.get(side, 0.0)


def _as_part(dataset: SelectedDataset, settings: StatsSettings) -> SelectedDataset:
    """Return a dataset as it enters the difference: data in fb, and simulation with a minus."""
    if dataset.kind == "data":
        return replace(dataset, scale=1 / settings.luminosity_fb)
    scales, sizes = dict(dataset.varied_scales), settings.uncertainties
    if dataset.kind == "background":
        for name, size in sizes.cross_section(dataset.process), ("luminosity", sizes.luminosity):
            scales |= {f"{name}_up": 1 + size, f"{name}_down": 1 - size} if size else {}
    return replace(dataset, scale=-dataset.scale, varied_scales=scales)


def _yield_in(name: str, selection: Selection, settings: StatsSettings) -> _Yield:
    number = 1 + [region.name for region in selection.regions].index(name)
    value = variance = 0.0
    changes: dict[str, float] = defaultdict(float)
    for dataset in (each for each in selection.datasets if each.kind != "signal"):
        for events in _as_part(dataset, settings).events(in_control("nominal")):
            inside = events.region == number
            weight = events.weight[inside]
            hard_event = np.unique(events.identity[inside], return_inverse=True)[1]
            value += float(weight.sum())
            variance += float(np.sum(np.bincount(hard_event, weight) ** 2))
            for side, varied in events.varied_weights.items():
                changes[side] += float(varied[inside].sum() - weight.sum())
    return _Yield(value, variance, changes)


def _ratio(
    estimate: Estimate, selection: Selection, settings: StatsSettings
) -> tuple[float, dict[str, float]]:
    """Return the ratio of the ABCD method, and the factor on it at each side of a nuisance."""
    yields = {name: _yield_in(name, selection, settings) for name in estimate.regions[1:]}
    if not yields:
        return 1.0, {}
    for name, own in yields.items():
        if (least := min(map(own.varied, ["nominal", *own.changes]))) <= 0:
            left, least = (each * settings.luminosity_fb for each in (own.value, least))
            raise estimate.fault(
                f"less its simulation, the region {name!r} has {left:.3g} events, and within that "
                f"simulation's uncertainties {least:.3g}. A ratio needs more than 0"
            )
    above, below = yields.values()
    ratio, sides = above.value / below.value, sorted({*above.changes, *below.changes})
    scales = {side: above.varied(side) / below.varied(side) / ratio for side in sides}
    error = math.sqrt(sum(each.variance / each.value**2 for each in (above, below)))
    name = f"{estimate.nuisance}_ratio"
    return ratio, scales | {f"{name}_up": 1 + error, f"{name}_down": 1 / (1 + error)}


def _parts(
    estimate: Estimate,
    selection: Selection,
    processed: Sequence[ProcessedDataset],
    settings: StatsSettings,
) -> Iterator[ProcessedDataset]:
    """Yield a dataset for each of the selection's. A signal's part lessens that signal itself."""
    ratio, of_ratio = _ratio(estimate, selection, settings)
    by_name = {each.described.name: each for each in processed}
    for dataset in selection.datasets:
        part, is_signal = _as_part(dataset, settings), dataset.kind == "signal"
        scales = dict(part.varied_scales)
        if not is_signal:
            scales |= {side: factor * scales.get(side, 1) for side, factor in of_ratio.items()}
        described = replace(
            part,
            name=f"{dataset.name} in {estimate.name}",
            process=dataset.process if is_signal else estimate.name,
            kind="signal" if is_signal else "background",
            scale=part.scale * ratio,
            variations=("nominal",),
            estimated=Estimated(estimate.name, dataset.source),
            varied_scales=scales,
        )
        yield replace(by_name[dataset.source], described=described, xsec_fb=None, full_xsec_fb=None)


def _require_no_blind_data(estimate: Estimate, selection: Selection) -> None:
    """The estimate shows its region's data against the score, as a histogram of that would."""
    regions = tuple(
        replace(each, reads_score=each.reads_score or each.name == estimate.region)
        for each in selection.regions
    )
    for region in with_blind_regions(replace(selection, regions=regions)).regions:
        if region.is_blind and region.name in estimate.regions:
            raise estimate.fault(
                f"the region {region.name!r} holds over a tenth as much signal as the selection, "
                "so its data are blinded, and the estimate would show them. Leave a gap between "
                "the region and the selection"
            )


def _notes(estimate: Estimate, survey: Survey, selection: Selection) -> Iterator[str]:
    settings, definition = survey.config.stats, survey.recipe.definition
    own = _yield_in(estimate.region, selection, settings)
    left, error = (each * settings.luminosity_fb for each in (own.value, math.sqrt(own.variance)))
    found = f"the region {estimate.region} has {left:.4g} ± {error:.3g} events"
    if left < -_MOST_BELOW_ZERO * error:
        raise estimate.fault(
            f"less its simulation, {found}. Is the luminosity that of the data, and does the "
            "simulation leave out the estimated background?"
        )
    yield f"The background {estimate.name} comes from data: less its simulation, {found}."
    fitted = {region.name for region in selection.regions if region.is_fitted}
    lacking = [
        *(f"the N−1 plot of {cut}" for cut in sorted(changed_cuts(definition, estimate))),
        *(f"the region {r.name}" for r in beyond_reach(definition, estimate) if r.name in fitted),
    ]
    if lacking:
        yield f"The regions of {estimate.name} cannot tell its share of {', or '.join(lacking)}."


def with_estimates(
    selection: Selection, processed: Mapping[str, Sequence[ProcessedDataset]], survey: Survey
) -> Selection:
    """Add each `Estimate`. By its name, `processed` has the fileset's datasets with its chunks."""
    definition, config, whole = survey.recipe.definition, survey.config, selection
    for estimate in definition.estimates:
        if not config.stats.unblind:
            _require_no_blind_data(estimate, selection)
        notes, name = tuple(_notes(estimate, survey, selection)), estimate.name
        parts = list(_parts(estimate, selection, processed[name], config.stats))
        made = combine(parts, definition, config.selection, {})
        first, rows = first_known_row(definition, estimate), made.cutflow[name]
        unknown = (CutflowRow(row.cut, None, None, None, None, True) for row in rows[:first])
        for cutflow in ("cutflow", "cutflow_unweighted"):
            made.histograms[name][cutflow][:first] = np.full((first, 2), math.nan)
        whole = replace(
            whole,
            datasets=(*whole.datasets, *made.datasets),
            cutflow={**whole.cutflow, name: (*unknown, *rows[first:])},
            histograms={**whole.histograms, name: made.histograms[name]},
            notes=(*whole.notes, *notes),
        )
    return whole
