"""Fit one network: weighted draws of batches, Adam, and early stopping."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.batch import Batch
from models.device import make_batch, one_thread
from models.folds import split
from models.inputs import Indices
from models.network import Network
from models.prediction import probabilities
from models.result import LossCurve
from models.sample import Sample
from models.settings import NetworkSettings

#: An event of negative weight would otherwise pay the network without bound for being wrong.
_MOST_LOSS_IF_NEGATIVE = 5.0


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
        network.to(device)
        optimiser = make_optimiser(network)
        batch_size = min(settings.batch_size, len(fitted))
        batches = max(math.ceil(len(fitted) / batch_size), settings.min_epoch_batches)
        rates = learning_rates(settings, batches)
        weight = sample.balanced_weights(fitted, settings.weight_power)

        training_losses: list[float] = []
        validation_losses: list[float] = []
        for epoch in range(1, settings.max_epochs + 1):
            drawn, factors = draw(
                weight, sample.is_signal[fitted], batches * batch_size, settings.sampling_power, rng
            )
            network.train()
            total = torch.zeros((), device=device)
            for events, factor in zip(
                np.split(fitted[drawn], batches), np.split(factors, batches), strict=True
            ):
                optimiser.param_groups[0]["lr"] = next(rates)
                batch = make_batch(sample.inputs.take(events), device)
                total += step(network, optimiser, batch, sample.label[events], factor / batch_size)
            training_losses.append(total.item() / batches)
            validation_losses.append(_validation_loss(network.eval(), sample, validation, device))

            best_epoch = 1 + int(np.argmin(validation_losses))
            if epoch == best_epoch:
                best = {k: v.cpu().numpy().copy() for k, v in network.state_dict().items()}
            if epoch - best_epoch == settings.patience:
                break
    losses = tuple(training_losses), tuple(validation_losses)
    return best, LossCurve(fold, member, *losses, best_epoch)


def make_optimiser(network: Network) -> torch.optim.Optimizer:
    """Without weight decay, this is Adam."""
    rate, decay = network.settings.learning_rate, network.settings.weight_decay
    return torch.optim.AdamW(network.parameters(), lr=rate, weight_decay=decay, fused=True)


def step(
    network: Network,
    optimiser: torch.optim.Optimizer,
    batch: Batch,
    label: Indices,
    weight: NDArray[np.float64],
) -> Tensor:
    """Learn from one batch, and return its loss."""
    loss = cross_entropy(network(batch), label, weight)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss.detach()


def cross_entropy(log_probabilities: Tensor, label: Indices, weight: NDArray[np.float64]) -> Tensor:
    """With two classes, this is the weighted sum of binary cross-entropies."""
    labels = torch.tensor(label, device=log_probabilities.device)
    losses = torch.nn.functional.nll_loss(log_probabilities, labels, reduction="none")
    most = losses.new_tensor(np.where(weight < 0, _MOST_LOSS_IF_NEGATIVE, np.inf))
    return (losses.clamp(max=most) * losses.new_tensor(weight)).sum()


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


def learning_rates(settings: NetworkSettings, epoch_batches: int) -> Iterator[float]:
    steps = settings.max_epochs * epoch_batches
    done = np.arange(steps)
    shape = np.ones(steps)
    if settings.schedule == "cosine":
        shape = np.minimum((done + 1) / epoch_batches, 1) * (1 + np.cos(np.pi * done / steps)) / 2
    return iter((settings.learning_rate * shape).tolist())


def _validation_loss(
    network: Network, sample: Sample, events: Indices, device: torch.device
) -> float:
    answers = torch.from_numpy(probabilities([network], sample.inputs, events, device))
    logarithms = answers.clamp(min=np.finfo(float).tiny).log()
    weight = sample.balanced_weights(events, network.settings.weight_power)
    return cross_entropy(logarithms, sample.label[events], weight).item()
