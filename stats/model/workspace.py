"""The statistical model, written as a plain pyhf workspace."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats
from ..engine.documents import Spec
from ..engine.likelihood import Likelihood, likelihood_of_spec
from ..settings import StatsSettings
from .binning import Region
from .samples import SOURCES
from .templates import Template, Templates

POI = "mu"


def _normsys(name: str, size: float) -> list[Spec]:
    data = {"hi": 1 + size, "lo": 1 - size}
    return [{"name": name, "type": "normsys", "data": data}] if size else []


def _histosys(name: str, events: Floats, relative: Floats) -> list[Spec]:
    shift = events * relative
    data = {"hi_data": (events + shift).tolist(), "lo_data": (events - shift).tolist()}
    return [{"name": name, "type": "histosys", "data": data}] if shift.any() else []


def _variations(events: Floats, pooled: Template, bins: slice) -> list[Spec]:
    """Each source as a normalisation, which cannot turn negative, and the shape that is left."""
    modifiers: list[Spec] = []
    weights = pooled.xsec_fb[bins]
    for source, shift in zip(SOURCES, pooled.shifts[:, bins], strict=True):
        mean = float(np.average(shift, weights=weights))
        modifiers += _normsys(source, mean)
        if np.ptp(shift[weights > 0]) > 0:
            modifiers += _histosys(source, events, shift - mean)
    return modifiers


def _per_bin_beta(region: Region) -> list[str]:
    return [f"beta_{region.name}_{i}" for i in range(len(region.edges) - 1) if region.above]


def _signal(templates: Templates, region: Region, bins: slice, settings: StatsSettings) -> Spec:
    signal = templates.signal
    events = signal.xsec_fb[bins] * settings.luminosity_fb
    errors = np.sqrt(signal.variance[bins]) * settings.luminosity_fb
    modifiers: list[Spec] = [{"name": POI, "type": "normfactor", "data": None}]
    if events.any():
        modifiers += [
            # A Poisson constraint: under a Gaussian one, a small sample could vanish altogether.
            {"name": f"mc_hh_{region.name}", "type": "shapesys", "data": errors.tolist()},
            *_normsys("luminosity", settings.uncertainties.luminosity),
            *_normsys("signal_theory", settings.uncertainties.signal_theory),
            *_variations(events, signal, bins),
        ]
    return {"name": templates.signal_process, "data": events.tolist(), "modifiers": modifiers}


def _background(
    templates: Templates, process: str, region: Region, bins: slice, settings: StatsSettings
) -> Spec:
    template, sizes = templates.backgrounds[process], settings.uncertainties
    events = template.xsec_fb[bins] * settings.luminosity_fb
    errors = np.sqrt(template.variance[bins]) * settings.luminosity_fb
    modifiers = [
        {"name": f"mc_bkg_{region.name}", "type": "staterror", "data": errors.tolist()},
        *_normsys("luminosity", sizes.luminosity),
        *_normsys(
            f"xsec_{process}", sizes.cross_sections.get(process, sizes.default_cross_section)
        ),
        *_variations(events, templates.total_background, bins),
        *_normsys("beta_normalisation", settings.beta),
        *_normsys("beta_extrapolation", settings.beta if region.above else 0),
    ]
    for name, only_this_bin in zip(_per_bin_beta(region), np.eye(len(events)), strict=False):
        modifiers += _histosys(name, events, settings.beta * only_this_bin)
    return {"name": process, "data": events.tolist(), "modifiers": modifiers}


def _model_spec(templates: Templates, settings: StatsSettings) -> Spec:
    channels, parameters = [], []
    for region, bins in templates.binning.slices():
        samples = [_signal(templates, region, bins, settings)] + [
            _background(templates, process, region, bins, settings)
            for process, template in templates.backgrounds.items()
            if template.variance[bins].any()
        ]
        channels.append({"name": region.name, "samples": samples})
        # These act linearly, and within pyhf's usual ±5 a large β would turn a bin negative.
        if settings.beta >= 0.2:
            bounds = [[-0.99 / settings.beta, 5.0]]
            parameters += [{"name": name, "bounds": bounds} for name in _per_bin_beta(region)]
    return {"channels": channels, "parameters": parameters}


def build_likelihood(templates: Templates, settings: StatsSettings) -> Likelihood:
    spec = _model_spec(templates, settings)
    return likelihood_of_spec(spec, POI)


def build_workspace(
    templates: Templates, settings: StatsSettings, counts: Floats, *, name: str, max_mu: float
) -> Spec:
    spec = _model_spec(templates, settings)
    poi = {"name": POI, "bounds": [[0.0, max_mu]], "inits": [1.0]}
    config = {"poi": POI, "parameters": [poi, *spec["parameters"]]}
    return {
        "channels": spec["channels"],
        "measurements": [{"name": name, "config": config}],
        "observations": [
            {"name": region.name, "data": counts[bins].tolist()}
            for region, bins in templates.binning.slices()
        ],
        "version": "1.0.0",
    }
