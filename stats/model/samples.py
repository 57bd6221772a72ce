"""Scored datasets, checked and grouped into signal, backgrounds and data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...models.result import FitRegion, ScoredDataset, ScoredEvents, Scores
from ..arrays import Floats, Indices, Mask
from ..errors import StatsError
from ..settings import REFERENCE_LUMINOSITY_FB, StatsSettings
from .sides import Variations, sides_to_drop

#: The events of control regions lie below all others.
CONTROL_SCORE = -1.0
_SIDES = ("up", "down")
_TYPICAL_EVENTS = 5


@dataclass(frozen=True)
class FitEvents:
    score: Floats
    #: In fb.
    weight: Floats
    #: Numbers the hard events from 0; copies share a number.
    hard: Indices
    #: Twice the number of its region, plus 1 in the second of `Samples.split_names`.
    category: Indices
    #: By hard event: how many like it share its weight. None if each stands for itself alone.
    multiplicity: Floats | None = None
    #: The variable that its region is fitted in. None if no region has one.
    fit_value: Floats | None = None

    def __getitem__(self, chosen: Mask | Indices | slice) -> FitEvents:
        columns = self.score[chosen], self.weight[chosen], self.hard[chosen], self.category[chosen]
        values = None if self.fit_value is None else self.fit_value[chosen]
        return FitEvents(*columns, self.multiplicity, values)

    def variance_factors(self, hard_events: int) -> Floats:
        """Return what turns a squared weight into a variance, for the first so many hard events."""
        return (
            np.ones(hard_events)
            if self.multiplicity is None
            else 1 / self.multiplicity[:hard_events]
        )

    def falling(self) -> FitEvents:
        """Return the events with the highest score first."""
        if (self.score[1:] <= self.score[:-1]).all():
            return self
        return self[np.argsort(-self.score)]

    def total(self) -> tuple[float, float]:
        """Return the sum of weights and its variance."""
        per_hard_event = np.bincount(self.hard, self.weight)
        variance = per_hard_event**2 @ self.variance_factors(len(per_hard_event))
        return float(per_hard_event.sum()), float(variance)

    def above(self, cuts: Floats) -> tuple[Floats, Floats]:
        """`total` of the events whose score is at least each cut."""
        falling = self.falling()
        passing = np.searchsorted(-falling.score, -cuts, side="right")
        falling = falling[: passing.max(initial=0)]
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
        if self.multiplicity is not None:
            increase /= self.multiplicity[falling.hard]
        sums, variances = np.pad(np.cumsum([falling.weight, increase], axis=1), ((0, 0), (1, 0)))
        return sums[passing], np.maximum(variances[passing], 0)

    def next_event_weight(self, cuts: Floats) -> Floats:
        """Return what one more hard event would add above each cut, judging by the best so far.

        Each of those counts with its copies at the best scores, and with any others above the cut.
        """
        falling = self.falling()
        score, hard, weight = falling.score, falling.hard, falling.weight
        if self.multiplicity is not None:
            weight = weight / self.multiplicity[hard]
        # The simulation that is subtracted from an estimate's data is much lighter than those.
        counts = weight > 0 if (weight > 0).any() else weight < 0
        if not len(best := np.flatnonzero(counts)[:_TYPICAL_EVENTS]):
            return np.zeros(len(cuts))
        typical = np.unique(hard[best])
        copies = np.flatnonzero(counts & np.isin(hard, typical))
        entering = np.searchsorted(-score[copies], -np.minimum(cuts, score[best[-1]]), side="right")
        return np.cumsum(np.abs(weight[copies]))[entering - 1] / len(typical)


@dataclass(frozen=True)
class Sample:
    #: All that enter the fit: the selected ones, and those of control regions.
    fitted: FitEvents
    #: By nuisance that moves events: signed weights that add up to the effect of +1σ.
    shifts: Mapping[str, FitEvents]
    #: By nuisance that changes weights: (2, fitted events), the weights at +1σ and at −1σ.
    reweighted: Mapping[str, Floats]
    #: Of the hard events, in the order of their numbers.
    identities: NDArray[np.uint64]

    @property
    def hard_events(self) -> int:
        return len(self.identities)

    @cached_property
    def nominal(self) -> FitEvents:
        """The selected events."""
        is_selected = self.fitted.score > CONTROL_SCORE
        return self.fitted if is_selected.all() else self.fitted[is_selected]

    def rearranged(self, choose: Callable[[FitEvents], tuple[Indices, Indices]]) -> Sample:
        """`choose` gives the rows to take of some events, and their new hard events."""

        def taken(events: FitEvents) -> tuple[FitEvents, Indices]:
            rows, hard = choose(events)
            return replace(events[rows], hard=hard), rows

        fitted, rows = taken(self.fitted)
        shifts = {name: taken(part)[0] for name, part in self.shifts.items()}
        reweighted = {name: sides.take(rows, axis=1) for name, sides in self.reweighted.items()}
        return Sample(fitted, shifts, reweighted, self.identities)

    def rescaled(self, scale_of: Callable[[str], float]) -> Sample:
        """Return it with the effect of each nuisance multiplied by a factor of its own."""
        shifts, reweighted, weight = dict(self.shifts), dict(self.reweighted), self.fitted.weight
        for name in (each for each in shifts if scale_of(each) != 1):
            shifts[name] = replace(shifts[name], weight=scale_of(name) * shifts[name].weight)
        for name in (each for each in reweighted if scale_of(each) != 1):
            reweighted[name] = weight + scale_of(name) * (reweighted[name] - weight)
        return replace(self, shifts=shifts, reweighted=reweighted)


@dataclass(frozen=True)
class Samples:
    signal_process: str
    signal: Sample
    #: Largest first.
    backgrounds: dict[str, Sample]
    #: With those of control regions.
    data: FitEvents | None
    regions: tuple[FitRegion, ...] = ()
    #: If there are data: the selected events of every signal, which blinding must hide.
    every_signal: tuple[FitEvents, ...] = ()
    #: As `Scores.split_names`.
    split_names: tuple[str, ...] = ()
    #: The backgrounds that come from data.
    estimates: frozenset[str] = frozenset()
    #: The backgrounds without events, each with its yield over that of all `backgrounds`.
    assumed: Mapping[str, float] = field(default_factory=dict)
    #: The nuisances whose weights are too noisy to take as they are.
    smoothed: frozenset[str] = frozenset()
    #: The backgrounds that are smooth in the regions with a `fit`.
    continuum: frozenset[str] = frozenset()

    def background_events(self) -> list[FitEvents]:
        return [sample.nominal for sample in self.backgrounds.values()]

    def with_assumed(self, moments: Mapping[str, Floats]) -> dict[str, Floats]:
        """Rank the assumed backgrounds among the others, with rows of sums and of variances."""
        sums, variances = np.sum(list(moments.values()), axis=0)
        factors = assumed_factors(self.assumed).items()
        assumed = {p: np.array([k * sums, v * variances]) for p, (k, v) in factors}
        if not assumed:
            return dict(moments)
        sizes = {p: sample.nominal.weight.sum() for p, sample in self.backgrounds.items()}
        sizes |= {p: k * sum(sizes.values()) for p, k in self.assumed.items()}
        return dict(sorted({**moments, **assumed}.items(), key=lambda pair: -sizes[pair[0]]))


def assumed_factors(shares: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    """Return what each assumed background adds to the others' sum and variance, as factors.

    It fluctuates with them, so the total's variance must grow by the square of the total's factor.
    """
    total = sum(shares.values())
    return {process: (share, share * (2 + total)) for process, share in shares.items()}


def _check(dataset: ScoredDataset) -> None:
    names = set(dataset.variations)
    if "nominal" not in names or any(
        n.rpartition("_")[2] not in _SIDES for n in names - {"nominal"}
    ):
        raise StatsError(
            f"dataset {dataset.name!r} has the variations {sorted(names)}; "
            "it needs 'nominal', and the others must end in _up or _down"
        )
    for events in (*dataset.variations.values(), *dataset.controls.values()):
        if not ((events.score >= 0) & (events.score <= 1)).all():
            raise StatsError(f"dataset {dataset.name!r} has scores that are not between 0 and 1")
        terms = () if events.kappa_terms is None else events.kappa_terms
        if not (np.isfinite(events.weight).all() and np.isfinite(terms).all()):
            raise StatsError(f"dataset {dataset.name!r} has weights that are not finite")


def fitted_events(dataset: ScoredDataset, variation: str) -> ScoredEvents | None:
    """Return the selected events, and then those of control regions."""
    selected, controls = dataset.variations.get(variation), dataset.controls.get(variation)
    if selected is None or controls is None or not len(controls.score):
        return selected
    controls = replace(controls, score=np.full(len(controls.score), CONTROL_SCORE))
    pairs = zip(vars(selected).values(), vars(controls).values(), strict=True)
    return ScoredEvents(*(a if a is None else np.concatenate([a, b]) for a, b in pairs))  # type: ignore[arg-type]


def _shift(dataset: ScoredDataset, nominal: ScoredEvents, source: str) -> list[ScoredEvents]:
    """Half of up − down; or the whole difference from nominal, if only one side exists."""
    sides = [fitted_events(dataset, f"{source}_{side}") for side in _SIDES]
    given = sum(side is not None for side in sides)
    if not given:
        return []
    up, down = (side or nominal for side in sides)
    return [replace(up, weight=up.weight / given), replace(down, weight=-down.weight / given)]


def _weights(dataset: ScoredDataset, nominal: ScoredEvents, source: str) -> Floats:
    """A side that is missing mirrors the other, as far as no weight changes its sign."""
    up, down = (fitted_events(dataset, f"{source}_{side}") for side in _SIDES)
    mirror = 2 * nominal.weight - (up or down or nominal).weight
    mirror = np.where(mirror * nominal.weight > 0, mirror, 0)
    return np.array([mirror if side is None else side.weight for side in (up, down)])


def merge(datasets: Sequence[ScoredDataset]) -> Sample:
    """Return the sum of datasets, with their events in the order given."""
    nominals = [fitted_events(d, "nominal") or d.variations["nominal"] for d in datasets]
    pairs = list(zip(datasets, nominals, strict=True))
    sources = {name.rpartition("_")[0] for d in datasets for name in d.variations} - {""}
    weights = {source for dataset in datasets for source in dataset.reweighted}
    moving = sorted(sources - weights)
    groups = [nominals, *([part for pair in pairs for part in _shift(*pair, s)] for s in moving)]

    def column(parts: list[ScoredEvents], name: str, dtype: type) -> np.ndarray:
        found = (np.zeros(len(p.score)) if (c := getattr(p, name)) is None else c for p in parts)
        return np.concatenate([np.empty(0, dtype), *found], dtype=dtype, casting="unsafe")

    identities = [column(parts, "identity", np.uint64) for parts in groups]
    distinct, hard = np.unique(np.concatenate(identities), return_inverse=True)
    numbers = np.split(hard, np.cumsum([len(identity) for identity in identities[:-1]]))
    multiplicity = None
    if any(part.multiplicity is not None for part in nominals):
        multiplicity = np.ones(len(distinct))
        multiplicity[hard] = np.concatenate([column(g, "multiplicity", np.float64) for g in groups])
    has_values = any(part.fit_value is not None for parts in groups for part in parts)
    fitted, *shifts = (
        FitEvents(
            column(parts, "score", np.float64),
            column(parts, "weight", np.float64),
            number,
            2 * column(parts, "region", np.int16) + column(parts, "split", np.int16),
            multiplicity,
            column(parts, "fit_value", np.float64) if has_values else None,
        )
        for parts, number in zip(groups, numbers, strict=True)
    )
    reweighted = {s: np.hstack([_weights(*pair, s) for pair in pairs]) for s in sorted(weights)}
    return Sample(fitted, dict(zip(moving, shifts, strict=True)), reweighted, distinct)


def _without_weaker_sides(*groups: list[ScoredDataset]) -> list[list[ScoredDataset]]:
    """Leave a shift with one side wherever its two move a group of datasets the same way."""

    def variations(group: list[ScoredDataset], source: str) -> Iterator[Variations]:
        for dataset in (each for each in group if source not in each.reweighted):
            names = "nominal", f"{source}_up", f"{source}_down"
            nominal, up, down = (fitted_events(dataset, name) for name in names)
            if nominal and up and down:
                yield nominal, up, down

    dropped: list[set[str]] = [set() for _ in groups]
    for source in {n.rpartition("_")[0] for group in groups for d in group for n in d.variations}:
        sides = sides_to_drop([list(variations(group, source)) for group in groups])
        for names, side in zip(dropped, sides, strict=True):
            names.update([f"{source}_{side}"] if side else [])
    return [
        [
            replace(d, variations={n: e for n, e in d.variations.items() if n not in names})
            for d in group
        ]
        for group, names in zip(groups, dropped, strict=True)
    ]


def _every_signal(scores: Scores) -> tuple[FitEvents, ...]:
    """Return the selected events of each hypothesis, and of each κλ that has datasets."""
    signals = defaultdict(list)
    for name in scores.hypotheses:
        for dataset in (d for d in scores.of(name).datasets if d.kind == "signal"):
            nominal = {"nominal": dataset.variations["nominal"]}
            signals[name, dataset.kappa_lambda].append(
                replace(dataset, variations=nominal, controls={}, reweighted=())
            )
    merged = (merge(datasets).nominal for datasets in signals.values())
    return tuple(events for events in merged if events.weight.sum() > 0)


def samples_of(scores: Scores) -> Samples:
    """Group the datasets for the fit, with the signal of the headline hypothesis."""
    whole, scores = scores, scores.of()
    for dataset in scores.datasets:
        _check(dataset)
    standard = [d for d in scores.datasets if d.kind == "signal" and d.kappa_lambda == 1]
    if not standard:
        raise StatsError("there is no signal dataset with kappa_lambda = 1 to set a limit on")
    signal_processes = sorted({dataset.process for dataset in standard})
    simulated = [dataset for dataset in scores.datasets if dataset.kind == "background"]
    standard, simulated = _without_weaker_sides(standard, simulated)
    signal = merge(standard)
    if signal.nominal.weight.sum() <= 0:
        raise StatsError("no signal passes the selection, so there is nothing to set a limit on")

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
        merge(recorded).fitted if recorded else None,
        scores.regions,
        _every_signal(whole) if recorded else (),
        scores.split_names,
        frozenset(dataset.process for dataset in simulated if dataset.estimate),
    )


def wanted_signal(signal: FitEvents, settings: StatsSettings) -> float:
    """Return the signal in fb that the working point is to keep."""
    if settings.signal_events is None:
        return float(settings.signal_efficiency * signal.weight.sum())
    return settings.signal_events / REFERENCE_LUMINOSITY_FB


def _height(score: Floats, signal: FitEvents, wanted_fb: float) -> Floats:
    """Return the share of the best `wanted_fb` of signal that lies below each score."""
    falling = signal.falling()
    above = np.pad(np.cumsum(falling.weight), (1, 0))
    return np.clip(1 - above[np.searchsorted(-falling.score, -score, "right")] / wanted_fb, 0, 1)


def samples_for(scores: Scores, settings: StatsSettings, source: Samples | None = None) -> Samples:
    """Return the samples with all that the settings add to them, or refuse settings that misfit.

    A reweighted hypothesis shares the working point, and so the slopes, of its `source`.
    """
    samples, sizes = samples_of(scores), settings.uncertainties
    sizes.require_processes(samples.backgrounds, {"continuum": settings.continuum})
    for process in settings.assumed.keys() & samples.backgrounds.keys():
        raise StatsError(f"assumed_backgrounds makes {process!r}, but the fileset has it already")
    signal = (source or samples).signal.nominal
    selected = signal.weight.sum() * REFERENCE_LUMINOSITY_FB
    if settings.signal_events is not None and settings.signal_events > selected * (1 + 1e-12):
        raise StatsError(
            f"signal_events is {settings.signal_events:g}, but the selection keeps only "
            f"{selected:.4g} signal events at {REFERENCE_LUMINOSITY_FB:g} fb⁻¹; "
            "lower it or loosen the cuts"
        )
    wanted_fb, backgrounds = wanted_signal(signal, settings), {}
    for process, sample in samples.backgrounds.items():
        sample = sample.rescaled(sizes.scale_of)
        if size := sizes.theory_scale * sizes.slopes.get(process, 0):
            change = size * _height(sample.fitted.score, signal, wanted_fb)
            sides = sample.fitted.weight * (1 + np.array([change, -change]))
            # A dot would mark a member of a PDF set.
            name = f"xsec_{process}_slope".replace(".", "_")
            sample = replace(sample, reweighted={**sample.reweighted, name: sides})
        backgrounds[process] = sample
    return replace(
        samples,
        signal=samples.signal.rescaled(sizes.scale_of),
        backgrounds=backgrounds,
        assumed={process: each.share for process, each in settings.assumed.items()},
        smoothed=frozenset(sizes.smoothed),
        continuum=frozenset(settings.continuum),
    )
