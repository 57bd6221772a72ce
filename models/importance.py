"""Fits the small networks that tell the simulation which events are worth finishing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from ..processors.result import ranges
from .mpnn.device import fixed_rounding

#: Weights by input and output, and biases. There is a ReLU between layers.
Layers = list[tuple[NDArray[np.float32], NDArray[np.float32]]]

_WIDTHS = (48, 32)
_BATCH, _EPOCHS, _STEPS = 512, 25, (1_500, 6_000)
_LEARNING_RATE, _WEIGHT_DECAY = 6e-3, 0.03
#: In units of each feature's spread. An edge that is too sharp leaves heavy events just outside it.
_INPUT_NOISE = 0.08
#: At 0 every event counts alike, and at ½ by what it costs to simulate.
_EMPHASIS = 0.25


@dataclass(frozen=True)
class PairRows:
    """Events, each with a row of features for every way to pick its b pair."""

    features: NDArray[np.float32]
    pairs: NDArray[np.int64]

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.pairs) - self.pairs

    def take(self, events: NDArray[np.int64]) -> PairRows:
        pairs = self.pairs[events]
        return PairRows(self.features[ranges(self._starts[events], pairs)], pairs)

    @staticmethod
    def concatenate(parts: Sequence[PairRows]) -> PairRows:
        features = np.concatenate([part.features for part in parts])
        return PairRows(features, np.concatenate([part.pairs for part in parts]))

    @property
    def owner(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.pairs)), self.pairs)


def predict(layers: Layers, rows: PairRows) -> NDArray[np.float64]:
    """Return each event's sum of exp(network) over its pairs, but at most 1."""
    (weights, biases), *later = layers
    values = rows.features @ weights + biases
    for weights, biases in later:
        values = np.maximum(values, 0) @ weights + biases
    terms = np.exp(np.minimum(values[:, 0], 0), dtype=np.float64)
    return np.minimum(np.bincount(rows.owner, terms, len(rows.pairs)), 1)


def _deviance(predicted: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Tweedie's. It is least at the target's mean, however long the target's tail."""
    power = _EMPHASIS
    return (predicted**power / power + target * predicted ** (power - 1) / (1 - power)).mean()


def fit_mean(rows: PairRows, target: NDArray[np.float64], seed: int = 0) -> Layers:
    """Layers whose `predict` is the mean of a positive target, given the features."""
    mean, spread = rows.features.mean(axis=0), rows.features.std(axis=0) + 0.1
    random = np.random.default_rng(seed)
    steps = int(np.clip(_EPOCHS * len(target) / _BATCH, *_STEPS))
    with torch.random.fork_rng(devices=[]), fixed_rounding():
        torch.manual_seed(seed)
        widths = (len(mean), *_WIDTHS, 1)
        linear = [torch.nn.Linear(*pair) for pair in pairwise(widths)]
        network = torch.nn.Sequential(*(m for one in linear for m in (torch.nn.ReLU(), one)))[1:]
        offset = float(np.log(target.mean()))
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps)
        for _ in range(steps):
            events = random.integers(len(target), size=_BATCH)
            batch = rows.take(events)
            inputs = torch.from_numpy((batch.features - mean) / spread)
            logarithms = network(inputs + _INPUT_NOISE * torch.randn_like(inputs))[:, 0] + offset
            terms = logarithms.double().clamp(-80, 10).exp()
            predicted = terms.new_zeros(_BATCH).index_add(0, torch.from_numpy(batch.owner), terms)
            optimiser.zero_grad()
            _deviance(predicted, torch.from_numpy(target[events])).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 3.0)
            optimiser.step()
            schedule.step()
    layers = [(one.weight.detach().numpy().T, one.bias.detach().numpy()) for one in linear]
    weights, biases = layers[0]
    layers[0] = weights / spread[:, None], biases - (mean / spread) @ weights
    layers[-1] = layers[-1][0], layers[-1][1] + offset
    return layers
