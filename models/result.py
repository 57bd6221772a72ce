"""What scoring hands on: one held-out score for each selected event."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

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
