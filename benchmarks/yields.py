"""Cross sections with their MC errors, from selected or scored events."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from hh_analysis.models.result import ScoredDataset
from hh_analysis.processors.result import Events, SelectedDataset
from hh_analysis.report.wording import with_error


@dataclass(frozen=True)
class Yield:
    identity: np.ndarray
    #: In fb.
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

    def over(self, other: Yield) -> str:
        """Return the ratio, whose error allows for the hard events that both share."""
        if not self.value or not other.value:
            return "no event"
        ratio = self.value / other.value
        residual = _sum([self, Yield(other.identity, -ratio * other.weight)])
        return with_error(ratio, residual.error / other.value)

    def __str__(self) -> str:
        return with_error(self.value, self.error) if self.value else "no event"


def _sum(parts: Iterable[Yield]) -> Yield:
    columns = [(np.empty(0, np.uint64), np.empty(0)), *((p.identity, p.weight) for p in parts)]
    return Yield(*map(np.concatenate, zip(*columns, strict=True)))
