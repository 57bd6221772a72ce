"""Every choice about the network and its training. The defaults follow the paper."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from ..common.ranges import (
    CLOSED,
    Count,
    Finite,
    Fraction,
    NotNegative,
    Positive,
    PositiveCount,
    Share,
)

_AtLeastTwo = Annotated[int, Field(strict=True, ge=2)]


@dataclass(frozen=True, config=CLOSED)
class NetworkSettings:
    #: The number of values in each node's state.
    width: PositiveCount = 30
    #: How many times messages pass between the nodes.
    layers: PositiveCount = 3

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
    #: Each layer adds to the node's state, instead of replacing it.
    residual: bool = False
    #: Average the node states and classify them, instead of averaging node probabilities.
    pool_first: bool = False
    #: One output for each background process. The score stays the probability of signal.
    background_outputs: bool = False
    #: The share of the last layer's inputs that training sets to zero.
    dropout: Fraction = 0.0
    #: In training, Gaussian noise on all that is standardised, in units of its spread.
    input_noise: NotNegative = 0.0

    #: The size of the optimiser's steps.
    learning_rate: Positive = 1e-3
    #: "cosine" warms up over one epoch, then falls to zero at `max_epochs`.
    schedule: Literal["constant", "cosine"] = "constant"
    #: How strongly each step shrinks the network's weights, as in AdamW.
    weight_decay: NotNegative = 0.0
    #: The number of events in each step.
    batch_size: PositiveCount = 128
    #: The most epochs that a training runs.
    max_epochs: PositiveCount = 80
    #: Take the epoch with the best validation loss, and not the last.
    early_stopping: bool = True
    #: With `early_stopping`, stop after this many epochs without a better validation loss.
    patience: PositiveCount = 10
    #: An epoch draws as many events as there are to fit, but at least this many batches.
    min_epoch_batches: PositiveCount = 20
    #: An event trains with its |weight| to this power, so that no heavy one is memorised.
    weight_power: Share = 1.0
    #: Events are drawn with probability ∝ |weight| to this power; their loss carries the rest.
    sampling_power: Annotated[float, Field(ge=0, le=1)] = 0.5
    #: The signal is an equal mixture of these κλ. Repeat a value to give it more weight.
    kappa_mixture: Annotated[tuple[Finite, ...], Field(min_length=1)] = (1.0,)
    #: By background process, a factor on its weights in training. Raise it for one that harms the
    #: fit more than its size says.
    emphasis: dict[str, Annotated[float, Field(ge=1e-6, le=1e6)]] = field(default_factory=dict)
    #: The network's loss counts each event by its present odds of being signal, to this power. That
    #: spends the training on the best scores, which decide a limit.
    focus: Annotated[float, Field(ge=0, le=1)] = 0.0

    #: The events are dealt into this many parts, and each is scored by a fit to the others.
    folds: _AtLeastTwo = 5
    #: One part in this many of a fold's training events is kept for early stopping.
    validation_parts: _AtLeastTwo = 4
    #: The number of networks in each fold, whose scores are averaged.
    ensemble: PositiveCount = 1
    #: The seed of the training.
    seed: Count = 0

    def epoch_taken(self, validation_losses: Sequence[float]) -> int:
        """Return the epoch so far whose weights are kept, counted from 1."""
        epochs = range(1, len(validation_losses) + 1)
        return min(epochs, key=lambda e: validation_losses[e - 1] if self.early_stopping else -e)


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
HL_LHC = replace(
    EXTENDED,
    input_noise=0.4,
    learning_rate=1e-2,
    batch_size=256,
    early_stopping=False,
    focus=0.7,
    validation_parts=25,
)

#: The mixture also teaches it the light pairs that another self-coupling would give.
BBYY = replace(
    EXTENDED,
    input_noise=0.1,
    early_stopping=False,
    weight_power=0.7,
    kappa_mixture=(1.0, 1.0, 5.0),
)
