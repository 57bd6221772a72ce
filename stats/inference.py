"""The limit stage: from scored events to the workspace, significances and limits."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np

from ..models.result import Scores
from .arrays import Floats
from .control_fit import BlindData, blind_data
from .engine.asymptotics import Cls
from .engine.combination import ASIMOV_MEASUREMENT
from .engine.documents import Spec
from .engine.likelihood import Likelihood
from .engine.loading import Measurement
from .engine.ranking import best_fit, signed_profile
from .errors import StatsError
from .limits import NO_OBSERVED_LIMIT, limit_of
from .model.answers import answers
from .model.binning import choose_binning
from .model.bootstrap import mc_errors
from .model.channels import Binning, both_sides
from .model.continuum import require_continuum
from .model.performance import (
    count_data,
    histogram,
    opened_edges,
    roc,
    score_distribution,
    visible_data,
    working_point,
)
from .model.samples import Samples, samples_for
from .model.templates import Template, Templates, binned_and_single
from .model.workspace import build_likelihood, build_workspace
from .result import BinContents, Category, Inference, Limit, ScoreDistribution
from .settings import StatsSettings
from .through_pyhf import limit_from_pyhf
from .toys import MapJobs


def _observations(
    samples: Samples, templates: Templates, settings: StatsSettings
) -> tuple[Literal["asimov", "injected", "data"], Floats]:
    if settings.unblind:
        if samples.data is None:
            raise StatsError("there is nothing to unblind: no dataset is marked as data")
        return "data", count_data(samples.data, templates.binning)
    xsec_fb = templates.total_background.xsec_fb + (settings.inject or 0) * templates.signal.xsec_fb
    return "asimov" if settings.inject is None else "injected", xsec_fb * settings.luminosity_fb


def _background_uncertainty(likelihood: Likelihood) -> Floats:
    nominal = likelihood.with_poi(0)
    shifts = [
        (likelihood.rates(nominal + step) - likelihood.rates(nominal - step)) / 2
        for step in np.diag(likelihood.widths())
    ]
    return np.linalg.norm(shifts, axis=0)


def _categories(
    templates: Templates,
    likelihood: Likelihood,
    data: tuple[float | None, ...] | None,
    luminosity_fb: float,
) -> tuple[Category, ...]:
    uncertainty = _background_uncertainty(likelihood)

    def part(template: Template, bins: list[int]) -> BinContents:
        return histogram(template.xsec_fb[bins], template.variance[bins], luminosity_fb)

    categories = []
    slices = sorted(templates.binning.slices(), key=lambda pair: pair[0].is_control_region)
    for name in dict.fromkeys(channel.category for channel, _ in slices):
        own = [(channel, bins) for channel, bins in slices if channel.category == name]
        bins = [each for _, span in own for each in range(span.start, span.stop)]
        last = own[-1][0]
        edges = (*(e for c, _ in own for e in c.edges[:-1]), min(last.edges[-1], 1.0))
        if last.variable or last.is_control_region:
            edges = last.edges if last.variable else (0.0, 1.0)
        categories.append(
            Category(
                name=name,
                edges=edges,
                signal=part(templates.signal, bins),
                backgrounds={p: part(each, bins) for p, each in templates.backgrounds.items()},
                total_background=part(templates.total_background, bins),
                uncertainty=tuple(uncertainty[bins].tolist()),
                data=None if data is None else tuple(data[each] for each in bins),
                is_control_region=last.is_control_region,
                variable=last.variable,
            )
        )
    return tuple(categories)


def _opened_distribution(
    samples: Samples, binning: Binning, settings: StatsSettings
) -> ScoreDistribution:
    """Return the score in bins that narrow towards 1, with the band that a fit in them has."""
    cut = binning.working_point
    edges, top_width = opened_edges(samples.signal.nominal, cut)
    fine = Binning(cut, tuple(both_sides("all", edges, cut, None)))
    band = _background_uncertainty(build_likelihood(binned_and_single(samples, fine)[0], settings))
    distribution = score_distribution(samples, cut, settings, edges)
    return replace(distribution, top_width=top_width, uncertainty=tuple(band.tolist()))


def nominal_limit(workspace: Spec, measurement: Measurement, settings: StatsSettings) -> Limit:
    """Return what pyhf expects with the nuisances at their nominal values, whatever the data."""
    test = Cls(measurement.likelihood)
    ours = replace(test.limit(settings.cl), significance=test.significance())
    return limit_from_pyhf(workspace, replace(measurement, data=None), ours, settings.engine)


def infer(scores: Scores, settings: StatsSettings, *, map_jobs: MapJobs = map) -> Inference:
    """Return the workspace of these scores, with its limit and significance from `pyhf.infer`.

    The bootstrap and any toys run through `map_jobs`, which works like `map`.
    """
    samples = samples_for(scores, settings)
    require_continuum(samples)
    choice = choose_binning(samples, settings)
    binning = choice.binning
    templates, single = binned_and_single(samples, binning)
    likelihood = build_likelihood(templates, settings)

    observations, counts = _observations(samples, templates, settings)
    data = None if observations == "asimov" else likelihood.data(counts)
    injected = observations == "injected"
    shown = tuple(counts.tolist()) if injected else visible_data(samples, binning, settings)

    name = ASIMOV_MEASUREMENT if data is None else observations
    measurement = Measurement(name, likelihood, data)
    found = blind_data(samples, templates, likelihood, settings)
    if blind := (found if isinstance(found, BlindData) else None):
        measurement, counts, name = blind.measurement, blind.counts, blind.measurement.name
    ours = limit_of(
        measurement,
        cl=settings.cl,
        toys=settings.toys,
        seed=settings.seed,
        map_jobs=map_jobs,
    )
    # Stock pyhf tests no μ beyond this bound.
    max_mu = max(10.0, 2 * ours.highest)
    workspace = build_workspace(templates, settings, counts, name=name, max_mu=max_mu)
    limit = limit_from_pyhf(workspace, measurement, ours, settings.engine)
    nominal = limit if measurement.data is None else nominal_limit(workspace, measurement, settings)
    assert nominal.significance is not None
    if blind:
        # Ours says more than the general note on channels without data.
        others = (note for note in limit.notes if not note.startswith(NO_OBSERVED_LIMIT))
        limit = replace(limit, notes=(blind.note, *others))
    elif isinstance(found, str):
        limit = replace(limit, notes=(found, *limit.notes))
    significance, expected_limit = answers(templates, single, settings)
    significance_error, limit_error = mc_errors(samples, settings, map_jobs=map_jobs)
    return Inference(
        luminosity_fb=settings.luminosity_fb,
        beta=settings.beta,
        signal_process=samples.signal_process,
        observations=observations,
        workspace=workspace,
        limit=limit,
        significance=replace(significance, with_systematics=nominal.significance.expected),
        expected_limit=replace(expected_limit, with_systematics=nominal.expected[2]),
        significance_mc_error=significance_error,
        expected_limit_mc_error=limit_error,
        best_fit=None if data is None else best_fit(signed_profile(likelihood, data)),
        working_point=working_point(samples, choice, settings.luminosity_fb),
        categories=_categories(templates, likelihood, shown, settings.luminosity_fb),
        binning_rule_met=choice.rule_met,
        roc=roc(samples, settings),
        distribution=score_distribution(samples, binning.working_point, settings),
        notes=(*choice.notes, *dict.fromkeys((*limit.notes, *nominal.notes))),
        fitted_regions=blind.regions if blind else (),
        opened_distribution=_opened_distribution(samples, binning, settings),
    )
