"""Invented pyhf workspaces of any size, for timing."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

Spec = dict[str, Any]

BINS_PER_CHANNEL = 25


def _modifier(name: str, kind: str, data: Any = None) -> Spec:
    return {"name": name, "type": kind, "data": data}


def _listed(values: np.ndarray) -> list[float]:
    return values.round(5).tolist()


def _workspace(channels: dict[str, list[Spec]], rng: np.random.Generator) -> Spec:
    """The data fluctuate around the backgrounds, which are all samples but the first."""
    means = {name: np.sum([s["data"] for s in own[1:]], axis=0) for name, own in channels.items()}
    return {
        "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
        "observations": [{"name": n, "data": rng.poisson(m).tolist()} for n, m in means.items()],
        "measurements": [{"name": "benchmark", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def _signal(events: np.ndarray) -> Spec:
    return {"name": "signal", "data": _listed(events), "modifiers": [_modifier("mu", "normfactor")]}


def one_channel(bins: int, backgrounds: int) -> Spec:
    """Invent a rising signal on falling backgrounds, with size, shape and MC uncertainties."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, bins)
    samples = [_signal((1 + 7 * x**2) * (10 / bins) ** 0.5)]
    for number in range(1, backgrounds + 1):
        events = 300 / number**2 * np.exp(-rng.uniform(2, 4) * x)
        tilt = events * rng.uniform(0.02, 0.1) * (x - 0.3)
        shape = {"hi_data": _listed(events + tilt), "lo_data": _listed(events - 0.8 * tilt)}
        modifiers = [
            _modifier("beta", "normsys", {"hi": 1.1, "lo": 0.9}),
            _modifier(f"xsec_{number}", "normsys", {"hi": 1.2, "lo": 0.8}),
            _modifier("jes", "histosys", shape),
            _modifier("mc", "staterror", _listed(0.1 * events)),
        ]
        samples.append({"name": f"bkg_{number}", "data": _listed(events), "modifiers": modifiers})
    return _workspace({"score": samples}, rng)


def many_channels(channels: int, backgrounds: int, systematics: int) -> Spec:
    """Each background has a third of the systematics, two thirds of them histosys.

    A down variation is 0.6 to 1.2 times the up one, and each bin has a staterror.
    """
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, BINS_PER_CHANNEL)

    def variation(number: int, events: np.ndarray) -> Spec:
        size, down = rng.uniform(0.01, 0.08), rng.uniform(0.6, 1.2)
        if number % 3 == 0:
            return _modifier(f"sys_{number}", "normsys", {"hi": 1 + size, "lo": 1 - down * size})
        shift = events * size * (rng.normal() * (x - 0.5) + rng.normal(0, 0.3))
        shape = {"hi_data": _listed(events + shift), "lo_data": _listed(events - down * shift)}
        return _modifier(f"sys_{number}", "histosys", shape)

    def background(channel: int, number: int) -> Spec:
        events = rng.uniform(100, 600) / (1 + number) * np.exp(-rng.uniform(2, 4) * x)
        chosen = rng.choice(systematics, systematics // 3, replace=False)
        modifiers = [variation(each, events) for each in chosen]
        modifiers.append(_modifier(f"mc_{channel}", "staterror", _listed(0.05 * events)))
        return {"name": f"bkg_{number}", "data": _listed(events), "modifiers": modifiers}

    signal = _signal((0.5 + 7 * x**2) / channels**0.5)
    samples = {
        f"channel_{channel}": [signal, *(background(channel, n) for n in range(backgrounds))]
        for channel in range(channels)
    }
    return _workspace(samples, rng)


#: By their numbers of bins.
CASES = {
    "10": partial(one_channel, 10, 7),
    "100": partial(many_channels, 4, 8, 45),
    "500": partial(many_channels, 20, 12, 180),
    "5000": partial(many_channels, 200, 12, 180),
}
