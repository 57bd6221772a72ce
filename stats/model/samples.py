"""Scored datasets, checked and grouped into signal, backgrounds and data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...models.result import ScoredDataset, ScoredEvents, Scores
from ..arrays import Floats, Indices, Mask
from ..errors import StatsError
from ..settings import REFERENCE_LUMINOSITY_FB, StatsSettings

#: The uncertainties that come as varied events, named `<source>_up` and `<source>_down`.
SOURCES = ("jes", "btag")
_VARIATIONS = {"nominal", *(f"{source}_{side}" for source in SOURCES for side in ("up", "down"))}


@dataclass(frozen=True)
class Events:
    score: Floats
    #: In fb.
    weight: Floats
    #: Numbers the hard events from 0; copies share a number.
    hard: Indices
    same_flavour: Mask

    def __getitem__(self, chosen: Mask | Indices | slice) -> Events:
        return Events(*(column[chosen] for column in vars(self).values()))

    def falling(self) -> Events:
        """Highest score first."""
        if (self.score[1:] <= self.score[:-1]).all():
            return self
        return self[np.argsort(-self.score)]

    def total(self) -> tuple[float, float]:
        """The sum of weights and its variance."""
        per_hard_event = np.bincount(self.hard, self.weight)
        return float(per_hard_event.sum()), float(per_hard_event @ per_hard_event)

    def above(self, cuts: Floats) -> tuple[Floats, Floats]:
        """`total` of the events whose score is at least each cut."""
        falling = self.falling()
        passing = np.searchsorted(-falling.score, -cuts, side="right")
        falling = falling[: passing.max()]
        if len(cuts) == 1:
            total, variance = falling.total()
            return np.array([total]), np.array([variance])
        # A copy raises its hard event's sum from s − w to s, and the variance by s² − (s − w)².
        by_hard = np.argsort(falling.hard, kind="stable")
        hard, weight = falling.hard[by_hard], falling.weight[by_hard]
        running = np.cumsum(weight)
        own_sum = running - (running - weight)[np.searchsorted(hard, hard)]
        increase = np.empty_like(weight)
        increase[by_hard] = weight * (2 * own_sum - weight)
        sums, variances = np.pad(np.cumsum([falling.weight, increase], axis=1), ((0, 0), (1, 0)))
        return sums[passing], np.maximum(variances[passing], 0)


@dataclass(frozen=True)
class Sample:
    nominal: Events
    #: For each of `SOURCES`: signed weights that add up to the effect of +1σ.
    shifts: tuple[Events, ...]
    #: Of the hard events, in the order of their numbers.
    identities: NDArray[np.uint64]

    @property
    def hard_events(self) -> int:
        return len(self.identities)


@dataclass(frozen=True)
class Samples:
    signal_process: str
    signal: Sample
    #: Largest first.
    backgrounds: dict[str, Sample]
    data: Events | None

    def background_events(self) -> list[Events]:
        return [sample.nominal for sample in self.backgrounds.values()]


def _check(dataset: ScoredDataset) -> None:
    names = set(dataset.variations)
    if "nominal" not in names or names - _VARIATIONS:
        raise StatsError(
            f"dataset {dataset.name!r} has the variations {sorted(names)}; "
            f"it needs 'nominal', and may have only {sorted(_VARIATIONS)}"
        )
    for events in dataset.variations.values():
        if not ((events.score >= 0) & (events.score <= 1)).all():
            raise StatsError(f"dataset {dataset.name!r} has scores that are not between 0 and 1")
        terms = () if events.kappa_terms is None else events.kappa_terms
        if not (np.isfinite(events.weight).all() and np.isfinite(terms).all()):
            raise StatsError(f"dataset {dataset.name!r} has weights that are not finite")


def _shift(dataset: ScoredDataset, source: str) -> list[ScoredEvents]:
    """Half of up − down; or the whole difference from nominal, if only one side exists."""
    sides = [dataset.variations.get(f"{source}_{side}") for side in ("up", "down")]
    given = sum(side is not None for side in sides)
    if not given:
        return []
    up, down = (side or dataset.variations["nominal"] for side in sides)
    return [replace(up, weight=up.weight / given), replace(down, weight=-down.weight / given)]


def merge(datasets: Sequence[ScoredDataset]) -> Sample:
    """The sum of datasets, with their events in the order given."""
    groups = [[dataset.variations["nominal"] for dataset in datasets]]
    groups += [[part for d in datasets for part in _shift(d, source)] for source in SOURCES]

    def column(parts: list[ScoredEvents], name: str, dtype: type) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *(getattr(p, name) for p in parts)], dtype=dtype)

    identities = [column(parts, "identity", np.uint64) for parts in groups]
    distinct, hard = np.unique(np.concatenate(identities), return_inverse=True)
    numbers = np.split(hard, np.cumsum([len(identity) for identity in identities[:-1]]))
    nominal, *shifts = (
        Events(
            column(parts, "score", np.float64),
            column(parts, "weight", np.float64),
            number,
            column(parts, "same_flavour", np.bool_),
        )
        for parts, number in zip(groups, numbers, strict=True)
    )
    return Sample(nominal, tuple(shifts), distinct)


def samples_of(scores: Scores) -> Samples:
    for dataset in scores.datasets:
        _check(dataset)
    standard = [d for d in scores.datasets if d.kind == "signal" and d.kappa_lambda == 1]
    if not standard:
        raise StatsError("there is no signal dataset with kappa_lambda = 1 to set a limit on")
    signal_processes = sorted({dataset.process for dataset in standard})
    signal = merge(standard)
    if signal.nominal.weight.sum() <= 0:
        raise StatsError("no signal passes the selection, so there is nothing to set a limit on")

    simulated = [dataset for dataset in scores.datasets if dataset.kind == "background"]
    backgrounds = {
        process: merge([dataset for dataset in simulated if dataset.process == process])
        for process in sorted({dataset.process for dataset in simulated})
    }
    sizes = {process: sample.nominal.weight.sum() for process, sample in backgrounds.items()}
    if sum(sizes.values()) <= 0:
        raise StatsError(
            "no background passes the selection, and a limit without one would be far too good: "
            "add background datasets or simulate more events"
        )
    for process in backgrounds.keys() & signal_processes:
        raise StatsError(f"process {process!r} has both signal and background datasets")

    recorded = [dataset for dataset in scores.datasets if dataset.kind == "data"]
    return Samples(
        " + ".join(signal_processes),
        signal,
        {name: backgrounds[name] for name in sorted(sizes, key=lambda name: -sizes[name])},
        merge(recorded).nominal if recorded else None,
    )


def samples_for(scores: Scores, settings: StatsSettings) -> Samples:
    """The samples, once it is clear that they have what the settings ask of them."""
    samples = samples_of(scores)
    settings.uncertainties.require_processes(samples.backgrounds)
    selected = samples.signal.nominal.weight.sum() * REFERENCE_LUMINOSITY_FB
    if settings.signal_events is not None and settings.signal_events > selected * (1 + 1e-12):
        raise StatsError(
            f"signal_events is {settings.signal_events:g}, but the selection keeps only "
            f"{selected:.4g} signal events at {REFERENCE_LUMINOSITY_FB:g} fb⁻¹; "
            "lower it or loosen the cuts"
        )
    return samples
