"""Trained networks, and their answers for events held in memory."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from models.device import make_batch
from models.errors import ModelError
from models.inputs import Indices, Inputs
from models.network import Network
from models.result import TrainingRecord
from models.settings import NetworkSettings

#: Large enough to hide Python's overhead, and small enough for the processor's cache.
BATCH_SIZE = {"cpu": 512, "cuda": 2048}

Ensembles = tuple[tuple[Network, ...], ...]


@dataclass(frozen=True)
class TrainedModel:
    settings: NetworkSettings
    #: By fold, then member; on the CPU and in evaluation mode.
    networks: Ensembles
    #: The names of the outputs after the signal's.
    background_classes: tuple[str, ...]
    record: TrainingRecord


@torch.inference_mode()
def probabilities(
    ensemble: Sequence[Network], inputs: Inputs, events: Indices, device: torch.device
) -> NDArray[np.float64]:
    """Return (events, classes), averaged over networks that are already on the device."""
    result = np.empty((len(events), ensemble[0].output.out_features + 1))
    size = BATCH_SIZE[device.type]
    for start in range(0, len(events), size):
        batch = make_batch(inputs.take(events[start : start + size]), device)
        answers = torch.stack([network(batch) for network in ensemble])
        result[start : start + size] = answers.double().exp().mean(dim=0).cpu().numpy()
    if not np.isfinite(result).all():
        raise ModelError("the network gives NaN: it has diverged, so lower its learning_rate")
    return result


def signal_scores(
    networks: Ensembles, inputs: Inputs, folds: Indices, device: torch.device
) -> NDArray[np.float64]:
    """Score each event with the ensemble of the given fold."""
    scores = np.empty(len(inputs))
    for fold, ensemble in enumerate(networks):
        events = np.flatnonzero(folds == fold)
        scores[events] = probabilities(ensemble, inputs, events, device)[:, 0]
    # A mean of probabilities can exceed 1 by rounding.
    return np.minimum(scores, 1)


def copy_to(networks: Ensembles, device: torch.device) -> Ensembles:
    return tuple(tuple(deepcopy(network).to(device) for network in fold) for fold in networks)
