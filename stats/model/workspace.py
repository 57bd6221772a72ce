"""The statistical model, written as a plain pyhf workspace."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..arrays import Floats
from ..engine.documents import Spec
from ..engine.likelihood import Likelihood, likelihood_of_spec
from ..settings import StatsSettings
from .channels import Channel
from .continuum import MOST_TILTS, tilts
from .templates import Template, Templates

POI = "mu"
#: A normsys cannot reach zero. A larger loss under a variation goes into the shape.
_LEAST_FACTOR = 0.05
_SIDES = np.array([[1.0], [-1.0]])


def _normsys(name: str, up: float, down: float | None = None) -> list[Spec]:
    """Return a factor of 1 + `up` at +1σ, and of 1 + `down` or else 1 − `up` at −1σ."""
    data = {"hi": 1 + up, "lo": max(1 - up if down is None else 1 + down, _LEAST_FACTOR)}
    return [{"name": name, "type": "normsys", "data": data}] if up or down else []


def _histosys(names: Iterable[str], events: Floats, shifts: Floats) -> list[Spec]:
    """`shifts` is (names, 2, bins): the relative changes up and down."""
    moves = (np.abs(shifts) * (events != 0)).max(axis=(1, 2), initial=0) > 1e-12
    return [
        {"name": name, "type": "histosys", "data": {"hi_data": up, "lo_data": down}}
        for name, (up, down), does in zip(
            names, (events * (1 + shifts)).tolist(), moves, strict=True
        )
        if does
    ]


def _variations(events: Floats, template: Template, bins: slice) -> list[Spec]:
    """Split each nuisance into a normalisation, which cannot turn negative, and a shape."""
    modifiers: list[Spec] = []
    for name, effect in template.effects.items():
        relative, weights = effect.relative[:, bins], np.abs(effect.measured_on[bins])
        if total := weights.sum():
            mean = np.maximum((relative * weights).sum(axis=1) / total, _LEAST_FACTOR - 1)
            modifiers += _normsys(name, *mean.tolist())
            modifiers += _histosys([name], events, (1 + relative[None]) / (1 + mean[:, None]) - 1)
    return modifiers


def _on_share(name: str, size: float, events: Floats, share: Floats) -> list[Spec]:
    """Return a nuisance of this size on a share of each bin, such as its best scores."""
    if len(set(share.tolist())) == 1:
        return _normsys(name, size * float(share[0]))
    mean = size * float(np.average(share, weights=np.abs(events) if events.any() else None))
    shifts = (1 + _SIDES * size * share) / (1 + _SIDES * mean) - 1
    return [*_normsys(name, mean), *_histosys([name], events, shifts[None])]


def _normalisation(
    templates: Templates, process: str, channel: Channel, settings: StatsSettings
) -> list[Spec]:
    if process in templates.estimates or process in settings.assumed:
        return []
    sizes = settings.uncertainties
    luminosity = _normsys("luminosity", sizes.luminosity)
    if process not in templates.floating:
        return [*luminosity, *_normsys(*sizes.cross_section(process))]
    is_measured_here = channel.category in templates.floating[process]
    return [
        *luminosity,
        {"name": f"norm_{process}", "type": "normfactor", "data": None},
        *_normsys(f"extrapolation_{process}", 0 if is_measured_here else settings.beta),
    ]


def _mc_errors(name: str, kind: str, variance: Floats, settings: StatsSettings) -> list[Spec]:
    errors = np.sqrt(variance) * settings.luminosity_fb
    modifier = {"name": name, "type": kind, "data": errors.tolist()}
    return [modifier] if settings.uncertainties.mc_errors else []


def _per_bin_beta(channel: Channel) -> list[str]:
    return [f"beta_{channel.name}_{i}" for i in range(len(channel.edges) - 1) if channel.above]


def _signal(templates: Templates, channel: Channel, bins: slice, settings: StatsSettings) -> Spec:
    signal = templates.signal
    events = signal.xsec_fb[bins] * settings.luminosity_fb
    modifiers: list[Spec] = [{"name": POI, "type": "normfactor", "data": None}]
    if events.any():
        modifiers += [
            # A Poisson constraint: under a Gaussian one, a small sample could vanish altogether.
            *_mc_errors(f"mc_hh_{channel.name}", "shapesys", signal.variance[bins], settings),
            *_normsys("luminosity", settings.uncertainties.luminosity),
            *_normsys("signal_theory", *settings.uncertainties.signal_changes),
            *_variations(events, signal, bins),
        ]
    return {"name": templates.signal_process, "data": events.tolist(), "modifiers": modifiers}


def _continuum(templates: Templates, channel: Channel, bins: slice, events: Floats) -> list[Spec]:
    """Return the modifiers of one process of the continuum, which act alike on all of those."""
    assert templates.faked_signal_fb is not None
    parts = [templates.backgrounds[each].xsec_fb[bins] for each in sorted(templates.continuum)]
    whole = np.sum(parts, axis=0)
    names = [f"{kind}_{channel.category}" for kind in ("continuum_slope", "spurious_signal")]
    shifts = [tilts(channel, whole), _SIDES * templates.faked_signal_fb[bins] / whole]
    return [
        {"name": f"continuum_size_{channel.category}", "type": "normfactor", "data": None},
        *_histosys(names, events, np.array(shifts)),
    ]


def _background(
    templates: Templates, process: str, channel: Channel, bins: slice, settings: StatsSettings
) -> Spec:
    template, sizes = templates.backgrounds[process], settings.uncertainties
    events = template.xsec_fb[bins] * settings.luminosity_fb
    if channel.variable and process in templates.continuum:
        modifiers = _continuum(templates, channel, bins, events)
        return {"name": process, "data": events.tolist(), "modifiers": modifiers}
    share = np.full(len(events), float(channel.above))
    if channel.variable and template.share_above is not None:
        share = template.share_above[bins]
    modifiers = [
        *_mc_errors(f"mc_bkg_{channel.name}", "staterror", template.variance[bins], settings),
        *_normalisation(templates, process, channel, settings),
        *_variations(events, template, bins),
        *_normsys("beta_normalisation", settings.beta),
        *_on_share("beta_extrapolation", settings.beta, events, share),
    ]
    for name, size in sizes.above_working_point(process).items():
        modifiers += _on_share(name, size, events, share)
    if assumed := settings.assumed.get(process):
        # The low scores must not measure a shape that is only assumed.
        for side, part in ("above", share), ("below", 1 - share):
            modifiers += _on_share(f"xsec_{process}_{side}", assumed.uncertainty, events, part)
    if names := _per_bin_beta(channel):
        modifiers += _histosys(names, events, np.diag(settings.beta * share)[:, None] * _SIDES)
    return {"name": process, "data": events.tolist(), "modifiers": modifiers}


def _model_spec(templates: Templates, settings: StatsSettings) -> Spec:
    channels: list[Spec] = []
    parameters: list[Spec] = []
    for channel, bins in templates.binning.slices():
        samples = [_signal(templates, channel, bins, settings)] + [
            _background(templates, process, channel, bins, settings)
            for process, template in templates.backgrounds.items()
            if template.variance[bins].any()
        ]
        channels.append({"name": channel.name, "samples": samples})
        slope = f"continuum_slope_{channel.category}"
        parameters.append({"name": slope, "bounds": [[-MOST_TILTS, MOST_TILTS]]})
        # These act linearly, and within pyhf's usual ±5 a large β would turn a bin negative.
        if settings.beta >= 0.2:
            bounds = [[-0.99 / settings.beta, 5.0]]
            parameters += [{"name": name, "bounds": bounds} for name in _per_bin_beta(channel)]
    used = {m["name"] for c in channels for sample in c["samples"] for m in sample["modifiers"]}
    return {"channels": channels, "parameters": [p for p in parameters if p["name"] in used]}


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
            {"name": channel.name, "data": counts[bins].tolist()}
            for channel, bins in templates.binning.slices()
        ],
        "version": "1.0.0",
    }
