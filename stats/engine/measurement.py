"""From a workspace in memory to a likelihood and its data, refusing what pyhf would misread."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import StatsError
from .combination import ASIMOV_MEASUREMENT, choose_measurement
from .documents import Spec, apply_operations, pyhf_errors
from .likelihood import Data, Likelihood, likelihood_of_channels
from .workspace.schema import (
    Channels,
    Config,
    Outline,
    SampleEntry,
    checked,
    read_channels,
    require_unique,
)


@dataclass(frozen=True)
class Measurement:
    name: str
    likelihood: Likelihood
    #: None if all observations are our own Asimov data.
    data: Data | None
    #: Those whose observations are our own Asimov data. With any, nothing counts as observed.
    asimov_channels: tuple[str, ...] = ()


def _asimov_channels(
    outline: Outline, channels: Channels, observed: Mapping[str, list[float]], poi: str
) -> tuple[str, ...]:
    """The channels of ours in which the observations are still the background that we wrote."""
    measurements = {each.name for each in outline.measurements}
    if ASIMOV_MEASUREMENT not in measurements:
        return ()
    untouched = []
    for name, samples in channels.items():
        background = sum(s.nominal for s in samples if poi not in dict(s.modifiers))
        if np.allclose(observed[name], background, rtol=1e-9, atol=0):
            untouched.append(name)
    # In a workspace that is ours alone, any changed observation is the user's pseudo-data.
    combined, whole = len(measurements) > 1, len(untouched) == len(channels)
    return tuple(untouched) if combined or whole else ()


def _load(
    spec: Spec, measurement: str | None, poi: str | None, known: Mapping[int, SampleEntry]
) -> Measurement:
    outline = checked(Outline, spec)
    channels = read_channels(spec["channels"], known)
    require_unique((each.name for each in outline.observations), "observations")
    (chosen,) = choose_measurement([spec], measurement)
    config = checked(Config, chosen["config"])
    likelihood = likelihood_of_channels(
        channels, config.model_copy(update={"poi": poi or config.poi})
    )

    observations = {each.name: each.data for each in outline.observations}
    for name, samples in channels.items():
        observed, size = observations.get(name, []), len(samples[0].nominal)
        if len(observed) != size:
            raise StatsError(f"channel {name!r} has {size} bins but {len(observed)} observations")
        if min(observed) < 0:
            raise StatsError(f"channel {name!r} has a negative observation")
    counts = np.concatenate([observations[name] for name in channels])
    signal, background = likelihood.signal_and_background()
    # A factor of zero leaves a remainder far below this.
    nothing = (signal == 0) & (likelihood.rates.without_background | (background < 1e-30))
    for index in np.flatnonzero((counts > 0) & nothing):
        raise StatsError(
            f"{likelihood.bins[index]} has observed events, but the model expects none"
        )

    asimov = _asimov_channels(outline, channels, observations, config.poi)
    data = None if len(asimov) == len(channels) else likelihood.data(counts)
    return Measurement(chosen["name"], likelihood, data, asimov)


def load(spec: Spec, measurement: str | None = None, poi: str | None = None) -> Measurement:
    """The measurement of that name, or else the first. `poi` replaces its parameter of interest."""
    return _load(spec, measurement, poi, {})


class Background:
    """A workspace that is read once, and then completed by one signal patch after another.

    Only the samples that a patch adds or changes are read again, so `spec` must stay as it is.
    """

    def __init__(self, spec: Spec, measurement: str | None = None, poi: str | None = None) -> None:
        checked(Outline, spec)
        channels = read_channels(spec["channels"], {})
        self.spec, self.measurement, self.poi = spec, measurement, poi
        # As pairs, since an `id` would not survive the trip to a worker.
        self._samples = [
            pair
            for channel in spec["channels"]
            for pair in zip(channel["samples"], channels[channel["name"]], strict=True)
        ]

    def patched(self, operations: Sequence[Spec]) -> Measurement:
        """With one JSON patch applied. Neither the background nor the patch is changed."""
        with pyhf_errors("cannot apply the patch"):
            spec, _ = apply_operations(self.spec, operations)
        known = {id(document): sample for document, sample in self._samples}
        return _load(spec, self.measurement, self.poi, known)
