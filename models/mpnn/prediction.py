"""Trained networks, and their answers for events held in memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from ..errors import ModelError
from .batching import Batcher, make_batcher
from .inputs import Indices, Inputs
from .network import Network

Ensembles = tuple[tuple[Network, ...], ...]


@torch.inference_mode()
def probabilities(
    ensemble: Sequence[Network], batcher: Batcher, events: Indices
) -> NDArray[np.float64]:
    """Return (events, classes), averaged over networks that are already on the batcher's device."""
    result = np.empty((len(events), ensemble[0].output.out_features + 1))
    for positions in batcher.groups(events):
        batch = batcher.batch(events[positions])
        answers = torch.stack([network(batch) for network in ensemble])
        result[positions] = answers.double().exp().mean(dim=0).cpu().numpy()
    if not np.isfinite(result).all():
        raise ModelError("the network gives NaN: it has diverged, so lower its learning_rate")
    return result


def signal_scores(
    networks: Ensembles, inputs: Inputs, folds: Indices, device: torch.device
) -> NDArray[np.float64]:
    """Score each event with the ensemble of the given fold."""
    scores, batcher = np.empty(len(inputs)), make_batcher(inputs, device)
    for fold, ensemble in enumerate(networks):
        events = np.flatnonzero(folds == fold)
        scores[events] = probabilities(ensemble, batcher, events)[:, 0]
    # A mean of probabilities can exceed 1 by rounding.
    return np.minimum(scores, 1)
