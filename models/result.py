"""What the network hands on: one held-out score for each event, and how training went."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ScoredEvents:
    #: Between 0 and 1; higher is more like signal.
    score: NDArray[np.float64]
    #: The cross section in fb that each event stands for, maybe negative; 1 for data.
    weight: NDArray[np.float64]
    #: Shared by the copies of one hard event, whose weights are summed before squaring.
    identity: NDArray[np.uint64]
    same_flavour: NDArray[np.bool_]
    #: (events, 3): weight × (c0 + c1 κλ + c2 κλ²) is the weight at κλ. None if not known.
    kappa_terms: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class ScoredDataset:
    name: str
    process: str
    kind: Literal["signal", "background", "data"]
    kappa_lambda: float
    #: "nominal", and for simulation any of "jes_up", "jes_down", "btag_up" and "btag_down".
    variations: Mapping[str, ScoredEvents]


@dataclass(frozen=True)
class Scores:
    datasets: tuple[ScoredDataset, ...]


@dataclass(frozen=True)
class LossCurve:
    """One network's mean loss after each epoch."""

    fold: int
    #: Its place in the fold's ensemble.
    member: int
    training: tuple[float, ...]
    validation: tuple[float, ...]
    #: The epoch whose weights were kept, counted from 1.
    best_epoch: int


@dataclass(frozen=True)
class ScoreHistogram:
    """The share of a class's cross section in each bin, and the variance of that share."""

    values: tuple[float, ...]
    variances: tuple[float, ...]


@dataclass(frozen=True)
class TrainingRecord:
    """How training went. `dataclasses.asdict` makes it JSON, and `from_dict` reads that back."""

    curves: tuple[LossCurve, ...]
    signal_events: int
    background_events: int
    score_edges: tuple[float, ...]
    #: Scores from a fold that fitted the event, and from the fold that never saw it.
    signal_trained: ScoreHistogram
    signal_held_out: ScoreHistogram
    background_trained: ScoreHistogram
    background_held_out: ScoreHistogram

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> TrainingRecord:
        fields = _with_tuples(stored)
        fields["curves"] = tuple(LossCurve(**_with_tuples(curve)) for curve in stored["curves"])
        for name in (
            "signal_trained", "signal_held_out", "background_trained", "background_held_out",
        ):  # fmt: skip
            fields[name] = ScoreHistogram(**_with_tuples(stored[name]))
        return TrainingRecord(**fields)


def _with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in stored.items()}
