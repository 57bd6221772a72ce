"""A limit for each signal hypothesis, against the same backgrounds."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..models.result import Scores
from .engine.combination import ASIMOV_MEASUREMENT
from .engine.loading import Measurement
from .errors import StatsError
from .limits import exclusion_of
from .model.binning import choose_binning
from .model.performance import count_data
from .model.samples import samples_for
from .model.templates import binned_and_single
from .model.workspace import build_likelihood
from .scans.points import point_of
from .scans.result import Point, PointScan
from .settings import StatsSettings
from .toys import MapJobs


def _point(scores: Scores, settings: StatsSettings, labels: tuple[str, ...], name: str) -> Point:
    own, headline = scores.of(name), settings
    signals = [dataset for dataset in own.datasets if dataset.kind == "signal"]
    parameters = {key: value for dataset in signals for key, value in dataset.parameters.items()}
    values = tuple(map(parameters.get, labels))
    if name != scores.hypotheses[0]:
        # A number of events would make the bins depend on the cross section that is being tested.
        settings = replace(settings, signal_events=None)
    try:
        samples = samples_for(own, settings)
        choice = choose_binning(samples, settings)
        likelihood = build_likelihood(binned_and_single(samples, choice.binning)[0], settings)
        data = None
        if settings.unblind and samples.data is not None:
            data = likelihood.data(count_data(samples.data, choice.binning))
        elif settings.inject is not None:
            # The same pseudo-data for all: they hold the headline's signal.
            truth, _ = binned_and_single(samples_for(scores, headline), choice.binning)
            xsec_fb = truth.total_background.xsec_fb + settings.inject * truth.signal.xsec_fb
            data = likelihood.data(xsec_fb * settings.luminosity_fb)
        measurement = Measurement(ASIMOV_MEASUREMENT if data is None else "data", likelihood, data)
        exclusion = exclusion_of(measurement, cl=settings.cl)
    except StatsError as error:
        return Point(name, values, error=str(error))
    stated = next(dataset.cross_section for dataset in signals if dataset.kappa_lambda == 1)
    point = point_of(name, values, exclusion, xsec_fb=stated.fb if stated else None)
    return replace(point, notes=(*choice.notes, *point.notes, *(stated.notes if stated else ())))


def hypothesis_limits(
    scores: Scores, settings: StatsSettings, *, map_jobs: MapJobs = map
) -> PointScan:
    """Each gets its own working point and bins, from the one score."""
    labels = tuple(dict.fromkeys(key for dataset in scores.datasets for key in dataset.parameters))
    names = scores.hypotheses
    points = (map_jobs if len(names) > 1 else map)(partial(_point, scores, settings, labels), names)
    return PointScan(labels, tuple(points), settings.cl, injected=settings.inject is not None)
