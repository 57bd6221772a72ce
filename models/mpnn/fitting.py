"""Fit one network: weighted draws of batches, Adam, and early stopping."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..folds import split
from ..result import LossCurve
from ..sample import Sample
from ..settings import NetworkSettings
from .batching import Batcher, make_batcher
from .device import one_thread
from .inputs import Indices
from .learner import Learner, cross_entropy
from .network import Network
from .prediction import probabilities


def fit(
    sample: Sample, settings: NetworkSettings, fold: int, member: int, device: torch.device
) -> tuple[dict[str, NDArray[Any]], LossCurve]:
    """Return the best epoch's weights, as arrays that pass between processes, and the losses."""
    rng = np.random.default_rng([settings.seed, fold, member])
    with one_thread(), torch.random.fork_rng(devices=[] if device.type == "cpu" else [device]):
        torch.manual_seed(rng.integers(2**63))
        fitted, validation = split(sample.identity, sample.is_signal, fold, member, settings)
        network = Network(settings, len(sample.background_classes))
        if settings.standardise:
            network.standardise(sample.inputs.take(fitted))
        batcher = make_batcher(sample.inputs, device)
        learner = Learner(network.to(device), batcher, sample.label)
        batch_size = min(settings.batch_size, len(fitted))
        batches = max(math.ceil(len(fitted) / batch_size), settings.min_epoch_batches)
        weight = sample.balanced_weights(fitted, settings.weight_power)

        training_losses: list[float] = []
        validation_losses: list[float] = []
        for epoch, rates in enumerate(learning_rates(settings, batches), start=1):
            drawn, factors = draw(
                weight, sample.is_signal[fitted], batches * batch_size, settings.sampling_power, rng
            )
            events, factors = fitted[drawn].reshape(batches, -1), factors.reshape(batches, -1)
            training_losses.append(learner.epoch(events, factors / batch_size, rates))
            validation_losses.append(_validation_loss(network.eval(), sample, validation, batcher))

            best_epoch = 1 + int(np.argmin(validation_losses))
            if epoch == best_epoch:
                best = {k: v.cpu().numpy().copy() for k, v in network.state_dict().items()}
            if epoch - best_epoch == settings.patience:
                break
    losses = tuple(training_losses), tuple(validation_losses)
    return best, LossCurve(fold, member, *losses, best_epoch)


def draw(
    weight: NDArray[np.float64],
    is_signal: NDArray[np.bool_],
    count: int,
    power: float,
    rng: np.random.Generator,
) -> tuple[Indices, NDArray[np.float64]]:
    """Draw events, half of them signal, with factors such that mean(factor × f) ≈ Σ weight × f."""
    chance = np.abs(weight) ** power
    for in_class in (is_signal, ~is_signal):
        chance[in_class] /= 2 * chance[in_class].sum()
    # Evenly spaced points draw each event as often as expected, to within one.
    shuffled = rng.permutation(len(weight))
    points = (np.arange(count) + rng.random()) / count
    drawn = rng.permutation(shuffled[np.searchsorted(np.cumsum(chance[shuffled])[:-1], points)])
    return drawn, weight[drawn] / chance[drawn]


def learning_rates(settings: NetworkSettings, epoch_batches: int) -> NDArray[np.float64]:
    """Indexed by [epoch, batch]."""
    steps = settings.max_epochs * epoch_batches
    done = np.arange(steps)
    shape = np.ones(steps)
    if settings.schedule == "cosine":
        shape = np.minimum((done + 1) / epoch_batches, 1) * (1 + np.cos(np.pi * done / steps)) / 2
    return settings.learning_rate * shape.reshape(settings.max_epochs, epoch_batches)


def _validation_loss(network: Network, sample: Sample, events: Indices, batcher: Batcher) -> float:
    answers = torch.from_numpy(probabilities([network], batcher, events))
    logarithms = answers.clamp(min=np.finfo(float).tiny).log()
    weight = sample.balanced_weights(events, network.settings.weight_power)
    return cross_entropy(
        logarithms, torch.tensor(sample.label[events]), torch.tensor(weight)
    ).item()
