"""Every choice about the network and its training. The defaults follow the paper."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

_LEAST_INTEGERS = {
    "width": 1, "layers": 1, "batch_size": 1, "max_epochs": 1, "patience": 1,
    "min_epoch_batches": 1, "folds": 2, "validation_parts": 2, "ensemble": 1, "seed": 0,
}  # fmt: skip


@dataclass(frozen=True)
class NetworkSettings:
    width: int = 30
    layers: int = 3

    #: Nodes also get η, lepton flavour and their type, and momenta enter as logarithms.
    rich_nodes: bool = False
    #: Edges also get the pair's mass, kT and z.
    rich_edges: bool = False
    #: The network also gets the built-in variables.
    event_features: bool = False
    #: Shift and scale the inputs by the mean and spread of each network's own training events.
    standardise: bool = False
    #: Each message is multiplied by a learnt gate between 0 and 1.
    gated: bool = False
    residual: bool = False
    #: Average the node states and classify them, instead of averaging node probabilities.
    pool_first: bool = False
    #: One output for each background process. The score stays the probability of signal.
    background_outputs: bool = False
    #: Acts on the input of the last layer.
    dropout: float = 0.0
    #: In training, Gaussian noise on all that is standardised, in units of its spread.
    input_noise: float = 0.0

    learning_rate: float = 1e-3
    #: "cosine" warms up over one epoch, then falls to zero at `max_epochs`.
    schedule: Literal["constant", "cosine"] = "constant"
    #: Decoupled, as in AdamW.
    weight_decay: float = 0.0
    batch_size: int = 128
    max_epochs: int = 80
    #: Take the epoch with the best validation loss, and not the last.
    early_stopping: bool = True
    #: Then stop after this many epochs without a better validation loss.
    patience: int = 10
    #: An epoch draws as many events as there are to fit, but at least this many batches.
    min_epoch_batches: int = 20
    #: An event trains with its |weight| to this power, so that no heavy one is memorised.
    weight_power: float = 1.0
    #: Events are drawn with probability ∝ |weight| to this power; their loss carries the rest.
    sampling_power: float = 0.5
    #: The signal is an equal mixture of these κλ. Repeat a value to give it more weight.
    kappa_mixture: tuple[float, ...] = (1.0,)

    folds: int = 5
    #: One part in this many of a fold's training events is kept for early stopping.
    validation_parts: int = 4
    #: Networks in each fold, whose scores are averaged.
    ensemble: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "kappa_mixture", tuple(map(float, self.kappa_mixture)))
        for name, least in _LEAST_INTEGERS.items():
            value = getattr(self, name)
            self._require(name, type(value) is int and value >= least, f"an integer ≥ {least}")
        self._require("dropout", 0 <= self.dropout < 1, "at least 0 and below 1")
        self._require("input_noise", 0 <= self.input_noise < math.inf, "finite and ≥ 0")
        self._require("weight_power", 0 < self.weight_power <= 1, "above 0 and at most 1")
        self._require("learning_rate", 0 < self.learning_rate < math.inf, "positive and finite")
        self._require("schedule", self.schedule in ("constant", "cosine"), "constant or cosine")
        self._require("weight_decay", 0 <= self.weight_decay < math.inf, "finite and ≥ 0")
        self._require("sampling_power", 0 <= self.sampling_power <= 1, "between 0 and 1")
        self._require(
            "kappa_mixture",
            bool(self.kappa_mixture) and all(map(math.isfinite, self.kappa_mixture)),
            "one or more finite values",
        )

    def epoch_taken(self, validation_losses: Sequence[float]) -> int:
        """Of those so far, counted from 1."""
        epochs = range(1, len(validation_losses) + 1)
        return min(epochs, key=lambda e: validation_losses[e - 1] if self.early_stopping else -e)

    def _require(self, name: str, holds: bool, requirement: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {requirement}, not {getattr(self, name)!r}")


EXTENDED = NetworkSettings(
    width=24,
    layers=1,
    rich_nodes=True,
    rich_edges=True,
    event_features=True,
    standardise=True,
    gated=True,
    residual=True,
    pool_first=True,
    input_noise=0.3,
    learning_rate=6e-3,
    schedule="cosine",
    weight_decay=0.05,
    max_epochs=10,
    min_epoch_batches=50,
    weight_power=0.5,
    validation_parts=10,
    ensemble=3,
)

#: A few heavy events decide the validation loss of `hl-lhc`, and often favoured the first epoch.
HL_LHC = replace(EXTENDED, early_stopping=False, validation_parts=25, batch_size=256, max_epochs=7)
