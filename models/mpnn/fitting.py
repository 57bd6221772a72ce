"""Fit one network: weighted draws of batches, Adam, and early stopping."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..classifier import LOSSES
from ..errors import ModelError
from ..settings import NetworkSettings
from ..training_set import TrainingSet
from .batching import Batcher, make_batcher
from .device import fixed_rounding
from .inputs import Indices, prepare
from .learner import Learner, cross_entropy
from .network import Network
from .prediction import probabilities

_EVENTS_TO_SCALE_LEAVES = 10_000


def fit(sample: TrainingSet, device: torch.device) -> dict[str, NDArray[Any]]:
    """Return the chosen epoch's weights, and the losses."""
    rng, settings = np.random.default_rng(sample.seed), sample.settings
    with fixed_rounding(), torch.random.fork_rng(devices=[] if device.type == "cpu" else [device]):
        torch.manual_seed(rng.integers(2**63))
        fitted, validation = np.flatnonzero(~sample.validation), np.flatnonzero(sample.validation)
        inputs = prepare(sample.graphs, settings, sample.feature_names)
        names = sample.background_classes, sample.feature_names, sample.graphs.node_columns
        joining = sample.graphs.joining
        network = Network(settings, *map(len, (*names, joining.hosts if joining else ())))
        if inputs.leaves:
            some = inputs.leaves.take(fitted[:: 1 + len(fitted) // _EVENTS_TO_SCALE_LEAVES])
            if not len(some.edges):
                raise ModelError(f"the training events have no {joining}")
            network.scale_leaves.fit(some.edges, least_spread=0.01)
        if settings.standardise:
            network.standardise(replace(inputs, leaves=None).take(fitted))
        elif sample.feature_names and not settings.event_features:
            # A user's feature may have any size.
            network.scale_features.fit(inputs.features[fitted], least_spread=0.02)
        if sample.start:
            ((weights,),) = sample.start.fits
            network.start_from(weights, sample.start.columns)
        batcher = make_batcher(inputs, device)
        learner = Learner(network.to(device), batcher, sample.label)
        batch_size = min(settings.batch_size, len(fitted))
        batches = max(math.ceil(len(fitted) / batch_size), settings.min_epoch_batches)
        weight = sample.balanced_weights(fitted)

        training_losses: list[float] = []
        validation_losses: list[float] = []
        for epoch, rates in enumerate(learning_rates(settings, batches), start=1):
            drawn, factors = draw(
                weight, sample.is_signal[fitted], batches * batch_size, settings.sampling_power, rng
            )
            events, factors = fitted[drawn].reshape(batches, -1), factors.reshape(batches, -1)
            training_losses.append(learner.epoch(events, factors / batch_size, rates))
            validation_losses.append(_validation_loss(network.eval(), sample, validation, batcher))

            best_epoch = settings.epoch_taken(validation_losses)
            if epoch == best_epoch:
                best = {k: v.cpu().numpy().copy() for k, v in network.state_dict().items()}
            if epoch - best_epoch == settings.patience:
                break
    return best | dict(
        zip(LOSSES, map(np.array, (training_losses, validation_losses)), strict=True)
    )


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


def _validation_loss(
    network: Network, sample: TrainingSet, events: Indices, batcher: Batcher
) -> float:
    answers = torch.from_numpy(probabilities([network], batcher, events))
    logarithms = answers.clamp(min=np.finfo(float).tiny).log()
    weight = sample.balanced_weights(events)
    return cross_entropy(
        logarithms, torch.tensor(sample.label[events]), torch.tensor(weight)
    ).item()
