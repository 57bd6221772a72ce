"""From a workspace in memory, and any datacards in it, to a likelihood and its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...common.documents import nearest
from ..arrays import Floats, Mask
from ..errors import StatsError
from .combination import ASIMOV_MEASUREMENT, BLIND_MEASUREMENT, choose_measurement
from .datacard.building import empty_bins, likelihood_of_card
from .datacard.document import CARDS, POI, Card
from .documents import Spec, apply_operations, pyhf_errors
from .joining import join
from .likelihood import Data, Likelihood, likelihood_of_channels
from .rates import Rates
from .workspace.schema import (
    Channels,
    MeasurementConfig,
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
    #: The names of the parameters in each `group` of a datacard.
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Part:
    """The pyhf workspace of a measurement, or one of its datacards."""

    name: str
    likelihood: Likelihood
    counts: Floats
    asimov_channels: tuple[str, ...]


def _no_counts(observed: Sequence[float] | None) -> bool:
    """Tell a fit's expectation from recorded data, which are whole numbers."""
    return any(count % 1 for count in observed or ())


def _asimov_channels(
    outline: Outline, channels: Channels, observed: Mapping[str, list[float]], poi: str
) -> tuple[str, ...]:
    """Return those of our channels whose observations are still the background that we wrote."""
    measurements = {each.name for each in outline.measurements}
    if not measurements & {ASIMOV_MEASUREMENT, BLIND_MEASUREMENT}:
        return ()
    untouched = []
    for name, samples in channels.items():
        background = sum(s.nominal for s in samples if poi not in dict(s.modifiers))
        if np.allclose(observed[name], background, rtol=1e-9, atol=0):
            untouched.append(name)
    if BLIND_MEASUREMENT in measurements:
        return tuple(name for name in channels if name in untouched or _no_counts(observed[name]))
    # In a workspace that is ours alone, any changed observation is the user's pseudo-data.
    combined, whole = len(measurements) > 1, len(untouched) == len(channels)
    return tuple(untouched) if combined or whole else ()


def _require_expected(likelihood: Likelihood, counts: Floats, nothing: Mask) -> None:
    for index in np.flatnonzero((counts > 0) & nothing):
        raise StatsError(
            f"{likelihood.bins[index]} has observed events, but the model expects none"
        )


def _with_empty_signal(channels: Channels, poi: str) -> Channels:
    """Beside a datacard, a workspace may hold only control regions."""
    name, samples = next(iter(channels.items()))
    empty = replace(
        SampleEntry.empty(len(samples[0].nominal)), modifiers=((poi, "normfactor"),), factors=(poi,)
    )
    return channels | {name: [*samples, empty]}


def _workspace_part(
    spec: Spec, measurement: str | None, poi: str | None, known: Mapping[int, SampleEntry]
) -> _Part:
    beside_cards, spec = CARDS in spec, _without_cards(spec)
    outline = checked(Outline, spec)
    channels = read_channels(spec["channels"], known)
    require_unique((each.name for each in outline.observations), "observations")
    (chosen,) = choose_measurement([spec], measurement)
    config = checked(MeasurementConfig, chosen["config"])
    tested = poi or config.poi
    if beside_cards and poi not in config.poi.split():
        # This one becomes the cards' signal strength, whichever is then tested.
        tested = config.poi.strip() or POI
        used = {each for own in channels.values() for s in own for each, _ in s.modifiers}
        if tested.split()[0] not in used:
            channels = _with_empty_signal(channels, tested)
    likelihood = likelihood_of_channels(channels, config.model_copy(update={"poi": tested}))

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
    assert isinstance(likelihood.rates, Rates)
    nothing = (signal == 0) & (likelihood.rates.without_background | (background < 1e-30))
    _require_expected(likelihood, counts, nothing)
    asimov = _asimov_channels(outline, channels, observations, config.poi)
    return _Part(chosen["name"], likelihood, counts, asimov)


def _card_part(card: Card, poi: str) -> _Part:
    likelihood, channels = likelihood_of_card(card, poi), card["channels"]
    observed = [count for channel in channels for count in channel["observed"] or ()]
    counts = np.array(observed) if observed else np.maximum(likelihood.background, 0)
    # Rounding the corner of a shape at zero may leave a little more than was written.
    is_untouched = np.allclose(counts, likelihood.background, rtol=1e-4, atol=1e-3)
    if not observed or ((card["marked_asimov"] or card["marked_blind"]) and is_untouched):
        return _Part(card["name"], likelihood, counts, tuple(likelihood.channels))
    _require_expected(likelihood, counts, np.concatenate([empty_bins(each) for each in channels]))
    expected = (c["name"] for c in channels if card["marked_blind"] and _no_counts(c["observed"]))
    return _Part(card["name"], likelihood, counts, tuple(expected))


def _without_cards(spec: Spec) -> Spec:
    return {key: value for key, value in spec.items() if key != CARDS}


def _testing(likelihood: Likelihood, poi: str) -> Likelihood:
    """Take another parameter of interest, which like any ranges from zero up."""
    shared = [likelihood.names[index] for index in likelihood.rates.layout.shared]
    if poi not in shared:
        raise StatsError(
            f"no parameter that acts on whole processes is named {poi!r}; "
            f"did you mean {nearest(poi, shared)!r}?"
        )
    moved = replace(likelihood, poi=likelihood.names.index(poi))
    return replace(
        moved,
        initial=moved.with_poi(1),
        lower=moved.with_poi(0, moved.lower),
        upper=moved.with_poi(np.inf, moved.upper),
        fixed=moved.fixed & (np.arange(len(moved.names)) != moved.poi),
    )


def _load(
    spec: Spec, measurement: str | None, poi: str | None, known: Mapping[int, SampleEntry]
) -> Measurement:
    cards: list[Card] = spec.get(CARDS, [])
    parts, strength = [], POI
    if "channels" in spec or not cards:
        parts.append(_workspace_part(spec, measurement, poi, known))
        strength = parts[0].likelihood.names[parts[0].likelihood.poi]
    elif measurement is not None:
        raise StatsError(f"there is no measurement {measurement!r}, since a datacard has none")
    parts += [_card_part(card, strength) for card in cards]
    require_unique((name for part in parts for name in part.likelihood.channels), "channels")
    likelihood = join([part.likelihood for part in parts])
    if poi and poi != strength:
        likelihood = _testing(likelihood, poi)
    asimov = tuple(name for part in parts for name in part.asimov_channels)
    counts = np.concatenate([part.counts for part in parts])
    data = None if len(asimov) == len(likelihood.channels) else likelihood.data(counts)
    groups: dict[str, tuple[str, ...]] = {}
    for name, members in (each for card in cards for each in card["groups"].items()):
        groups[name] = tuple(dict.fromkeys([*groups.get(name, ()), *members]))
    return Measurement(" + ".join(part.name for part in parts), likelihood, data, asimov, groups)


def load(spec: Spec, measurement: str | None = None, poi: str | None = None) -> Measurement:
    """Load the measurement of that name, or the first. `poi` replaces its parameter of interest."""
    return _load(spec, measurement, poi, {})


class Background:
    """A workspace that is read once, and then completed by one signal patch after another.

    Only the samples that a patch adds or changes are read again, so `spec` must stay as it is.
    """

    def __init__(self, spec: Spec, measurement: str | None = None, poi: str | None = None) -> None:
        if spec.keys() != {CARDS}:
            checked(Outline, _without_cards(spec))
        channels = read_channels(spec.get("channels", []), {})
        self.spec, self.measurement, self.poi = spec, measurement, poi
        # As pairs, since an `id` would not survive the trip to a worker.
        self._samples = [
            pair
            for channel in spec.get("channels", [])
            for pair in zip(channel["samples"], channels[channel["name"]], strict=True)
        ]

    def patched(self, operations: Sequence[Spec]) -> Measurement:
        """Apply one JSON patch. Neither the background nor the patch is changed."""
        with pyhf_errors("cannot apply the patch"):
            spec, _ = apply_operations(self.spec, operations)
        known = {id(document): sample for document, sample in self._samples}
        return _load(spec, self.measurement, self.poi, known)
