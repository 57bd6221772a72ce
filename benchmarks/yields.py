"""Cross sections with their MC errors, from selected or scored events."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hh_analysis.models.development import PARTS, is_development
from hh_analysis.models.result import ScoredDataset, ScoredEvents, Scores
from hh_analysis.processors.result import Events, SelectedDataset
from hh_analysis.report.wording import with_error


@dataclass(frozen=True)
class Yield:
    identity: np.ndarray
    #: In fb, unless `times` has changed that.
    weight: np.ndarray

    @staticmethod
    def selected(
        datasets: Iterable[SelectedDataset], factor: Callable[[Events], object] = lambda events: 1
    ) -> Yield:
        chunks = (events for dataset in datasets for events in dataset.events())
        return _sum(Yield(e.identity, e.weight * factor(e)) for e in chunks)

    @staticmethod
    def scored(datasets: Iterable[ScoredDataset], above: float = 0) -> Yield:
        parts = (dataset.variations["nominal"] for dataset in datasets)
        return _sum(Yield(e.identity[e.score >= above], e.weight[e.score >= above]) for e in parts)

    @property
    def by_hard_event(self) -> np.ndarray:
        return np.bincount(np.unique(self.identity, return_inverse=True)[1], self.weight)

    @property
    def value(self) -> float:
        return float(self.weight.sum())

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.by_hard_event))

    @property
    def effective(self) -> float:
        return (self.value / self.error) ** 2 if self.error else 0.0

    def times(self, factor: np.ndarray | float) -> Yield:
        return Yield(self.identity, self.weight * factor)

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """Return the weighted mean of a value of each event, and its MC error."""
        mean = np.average(values, weights=self.weight)
        return mean, self.times(values - mean).error / self.value

    def over(self, other: Yield) -> str:
        """Return the ratio, whose error allows for the hard events that both share."""
        if not self.value or not other.value:
            return "no event"
        ratio = self.value / other.value
        residual = _sum([self, other.times(-ratio)])
        return with_error(ratio, residual.error / other.value)

    def __str__(self) -> str:
        return with_error(self.value, self.error) if self.value else "no event"


def in_regions(
    scores: Scores, processes: Collection[str], regions: Collection[str]
) -> tuple[Yield, np.ndarray]:
    """Return the events of these processes in these regions, and the variable that is fitted."""
    tables = [d.variations["nominal"] for d in scores.datasets if d.process in processes]
    region, identity, weight, fitted = (
        np.concatenate([getattr(events, name) for events in tables])
        for name in ("region", "identity", "weight", "fit_value")
    )
    kept = np.array([False, *(each.name in regions for each in scores.regions)])[region]
    return Yield(identity[kept], weight[kept]), fitted[kept]


def development_part(scores: Scores) -> Scores:
    """Return the quarter that may tune settings, standing for the whole."""

    def part(tables: Mapping[str, ScoredEvents]) -> dict[str, ScoredEvents]:
        return {name: quarter(events) for name, events in tables.items()}

    def quarter(events: ScoredEvents) -> ScoredEvents:
        kept = is_development(events.identity)
        own = replace(events, **{k: v[kept] for k, v in vars(events).items() if v is not None})
        return replace(own, weight=PARTS * own.weight)

    datasets = (
        replace(d, variations=part(d.variations), controls=part(d.controls))
        for d in scores.datasets
    )
    return replace(scores, datasets=tuple(datasets))


def _sum(parts: Iterable[Yield]) -> Yield:
    columns = [(np.empty(0, np.uint64), np.empty(0)), *((p.identity, p.weight) for p in parts)]
    return Yield(*map(np.concatenate, zip(*columns, strict=True)))
