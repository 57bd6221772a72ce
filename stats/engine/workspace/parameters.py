"""The parameters of a workspace, with the order, names, defaults and constraints of pyhf."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Floats, Indices, Mask
from ...errors import StatsError
from .schema import Channels, MeasurementConfig, SampleEntry, Setting, require_unique

#: A shapefactor needs no numbers in the file, so a small file can ask for any number.
MAX_PER_BIN_FACTORS = 2_000_000

_ALPHA = {"inits": [0.0], "bounds": [(-5.0, 5.0)], "auxdata": [0.0]}
_FREE = {"inits": [1.0], "bounds": [(0.0, math.inf)]}
_GAMMA = {"inits": [1.0], "bounds": [(1e-10, 10.0)], "auxdata": [1.0]}
#: In the order of the parameters. A measurement may set these keys, and must set the empty ones.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "histosys": _ALPHA,
    "lumi": {"inits": [], "bounds": [], "auxdata": [], "sigmas": [1.0]},
    "normfactor": _FREE,
    "normsys": _ALPHA,
    "shapefactor": _FREE,
    "shapesys": _GAMMA,
    "staterror": _GAMMA,
}
_PER_BIN = ("shapefactor", "shapesys", "staterror")

#: The (channel, sample) that have one modifier, sorted.
_Users = list[tuple[str, SampleEntry]]


@dataclass(frozen=True)
class Parameters:
    names: tuple[str, ...]
    poi: int
    initial: Floats
    lower: Floats
    upper: Floats
    fixed: Mask
    #: The parameters whose bounds the measurement sets.
    bounded_by_user: Mask
    #: 1/σ² of each Gaussian constraint, and 0 for the other parameters.
    precision: Floats
    #: The parameters with Poisson constraints, whose means are parameter × `poisson_scale`.
    poisson: Indices
    poisson_scale: Floats
    auxiliary: Floats


@dataclass(frozen=True)
class Places:
    """Where a modifier's parameters begin."""

    first: dict[str, int]
    #: By (modifier, channel), since a staterror runs on over its channels.
    in_channel: dict[tuple[str, str], int]


def _modifiers(channels: Channels) -> dict[str, tuple[str, _Users]]:
    """The type of each name, and its users."""
    users: dict[str, dict[str, _Users]] = {kind: defaultdict(list) for kind in _DEFAULTS}
    for channel, samples in channels.items():
        for sample in sorted(samples, key=lambda sample: sample.name):
            for name, kind in sample.modifiers:
                users[kind][name].append((channel, sample))
    users["staterror"] = {name: users["staterror"][name] for name in sorted(users["staterror"])}
    modifiers: dict[str, tuple[str, _Users]] = {}
    for kind, named in users.items():
        for name, own in named.items():
            other, _ = modifiers.setdefault(name, (kind, own))
            if other != kind and (other, kind) != ("histosys", "normsys"):
                raise StatsError(f"{name!r} names both a {other} and a {kind}")
    return modifiers


def _staterror(name: str, users: _Users) -> tuple[dict[str, Any], dict[str, int]]:
    by_channel: dict[str, list[SampleEntry]] = defaultdict(list)
    for channel, sample in users:
        by_channel[channel].append(sample)
    if len({tuple(sample.name for sample in own) for own in by_channel.values()}) > 1:
        raise StatsError(f"staterror {name!r} must act on the same samples in each of its channels")
    sigmas: list[float] = []
    offsets = {}
    for channel, samples in by_channel.items():
        total = np.sum([sample.nominal for sample in samples], axis=0)
        error = np.linalg.norm(np.array([sample.per_bin[name] for sample in samples]), axis=0)
        offsets[channel] = len(sigmas)
        sigmas += np.divide(error, total, out=np.zeros_like(total), where=total > 0).tolist()
    return {"sigmas": [s or 1.0 for s in sigmas], "fixed": [s == 0 for s in sigmas]}, offsets


def _shapesys(name: str, users: _Users) -> dict[str, Any]:
    require_unique([name] * len(users), "shapesys")
    sample = users[0][1]
    errors = np.asarray(sample.per_bin[name])
    valid = (sample.nominal > 0) & (errors > 0)
    factors = (
        np.divide(sample.nominal, errors, out=np.ones(len(valid)), where=valid) ** 2
    ).tolist()
    return {"factors": factors, "auxdata": factors, "fixed": (~valid).tolist()}


def _defaults(name: str, kind: str, users: _Users) -> tuple[dict[str, Any], dict[str, int]]:
    """Return a list for each key of the settings, and where each channel's part of it begins."""
    if kind not in _PER_BIN:
        return _DEFAULTS[kind] | {"fixed": [False]}, {}
    offsets = dict.fromkeys((channel for channel, _ in users), 0)
    if kind == "staterror":
        own, offsets = _staterror(name, users)
    elif kind == "shapesys":
        own = _shapesys(name, users)
    else:
        own = {"fixed": [False] * len(users[0][1].nominal)}
        if any(len(sample.nominal) > len(own["fixed"]) for _, sample in users):
            raise StatsError(f"shapefactor {name!r} is shared by channels of different sizes")
    return {key: each * len(own["fixed"]) for key, each in _DEFAULTS[kind].items()} | own, offsets


def _apply(setting: Setting, kind: str, values: dict[str, Any]) -> None:
    size = len(values["fixed"])
    for key in sorted(setting.model_fields_set - {"name"}):
        given = [setting.fixed] * size if key == "fixed" else getattr(setting, key)
        if key not in values:
            raise StatsError(f"the measurement sets {key} of {setting.name!r}; a {kind} has none")
        if len(given) != size:
            raise StatsError(
                f"the measurement gives {len(given)} {key} for {setting.name!r}, not {size}"
            )
        values[key] = given


def parameters_of(channels: Channels, config: MeasurementConfig) -> tuple[Parameters, Places]:
    """The POI ranges over [0, ∞) whatever its bounds.

    q̃μ is defined so, and a limit may lie beyond the upper bound. Other free factors have an upper
    bound only if the user sets one.
    """
    factors = sum(len(s.nominal) * len(s.per_bin) for own in channels.values() for s in own)
    if factors > MAX_PER_BIN_FACTORS:
        raise StatsError(
            f"its samples have {factors:,} factors on single bins, more than the limit of "
            f"{MAX_PER_BIN_FACTORS:,}"
        )
    require_unique((setting.name for setting in config.parameters), "parameter settings")
    settings = {setting.name: setting for setting in config.parameters}
    modifiers = _modifiers(channels)
    if not config.poi:
        raise StatsError("the measurement names no parameter of interest")
    if config.poi not in modifiers:
        if len(several := config.poi.split()) > 1 and modifiers.keys() >= set(several):
            first, second = several[:2]
            raise StatsError(
                "the measurement names several parameters of interest, "
                f"{' and '.join(map(repr, several))}; choose one with --poi {first}, "
                f"or two with scan --poi {first} --poi {second}"
            )
        raise StatsError(f"no modifier has the name of the parameter of interest, {config.poi!r}")

    places, names = Places({}, {}), list[str]()
    columns: dict[str, list[Any]] = defaultdict(list)
    for name, (kind, users) in modifiers.items():
        values, offsets = _defaults(name, kind, users)
        size = len(values["fixed"])
        if name in settings:
            _apply(settings[name], kind, values)
        if missing := [key for key, given in values.items() if not given]:
            raise StatsError(f"the measurement must set {', '.join(missing)} of {name!r}")
        if min(values.get("sigmas") or values.get("factors") or [1]) <= 0:
            raise StatsError(f"the constraint of {name!r} must have a positive width")
        if name == config.poi and size > 1:
            raise StatsError(f"the parameter of interest, {name!r}, has {size} components")
        gaussian = "auxdata" in values and "factors" not in values
        values.setdefault("sigmas", [1.0 if gaussian else math.inf] * size)
        values["bounded"] = [name in settings and bool(settings[name].bounds)] * size
        for key in "inits", "bounds", "auxdata", "sigmas", "factors", "fixed", "bounded":
            columns[key] += values.get(key, [0.0] * size)
        places.first[name] = len(names)
        places.in_channel.update({(name, c): len(names) + each for c, each in offsets.items()})
        names += [f"{name}[{i}]" for i in range(size)] if kind in _PER_BIN else [name]

    poi = places.first[config.poi]
    initial, scale, fixed = (np.array(columns[key]) for key in ("inits", "factors", "fixed"))
    lower, upper = np.array(columns["bounds"]).T.copy()
    initial[poi], lower[poi], upper[poi], fixed[poi] = 1, 0, math.inf, False
    for index in np.flatnonzero((initial < lower) | (initial > upper)):
        raise StatsError(f"the initial value of {names[index]!r} is outside its bounds")
    parameters = Parameters(
        names=tuple(names),
        poi=poi,
        initial=initial,
        lower=lower,
        upper=upper,
        fixed=fixed,
        bounded_by_user=np.array(columns["bounded"]),
        precision=np.array(columns["sigmas"]) ** -2,
        poisson=np.flatnonzero(scale),
        poisson_scale=scale[scale > 0],
        auxiliary=np.array(columns["auxdata"]) / np.where(scale > 0, scale, 1),
    )
    return parameters, places
