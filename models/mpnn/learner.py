"""The loss, and Adam's steps through the batches of an epoch."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from .batching import Batcher
from .inputs import Indices
from .network import Network

#: An event of negative weight would otherwise pay the network without bound for being wrong.
_MOST_LOSS_IF_NEGATIVE = 5.0


def cross_entropy(log_probabilities: Tensor, label: Tensor, weight: Tensor) -> Tensor:
    """With two classes, this is the weighted sum of binary cross-entropies."""
    losses = torch.nn.functional.nll_loss(log_probabilities, label, reduction="none")
    bounded = torch.where(weight < 0, losses.clamp(max=_MOST_LOSS_IF_NEGATIVE), losses)
    return (bounded * weight).sum()


class Learner:
    """The network must already be on the batcher's device."""

    def __init__(self, network: Network, batcher: Batcher, label: Indices) -> None:
        self._network, self._batcher, self._label = network, batcher, label
        # The parameters become views of one vector, since a step costs time for each tensor.
        self._parameters = list(network.parameters())
        self._vector = parameters_to_vector(self._parameters).detach()
        vector_to_parameters(self._vector, self._parameters)
        # Without weight decay, this is Adam.
        self._optimiser = torch.optim.AdamW(
            [self._vector], weight_decay=network.settings.weight_decay, fused=True
        )

    def epoch(
        self, events: Indices, weights: NDArray[np.float64], rates: NDArray[np.float64]
    ) -> float:
        """Each row of the arguments is one batch. Return the batches' mean loss."""
        self._network.train()
        device = self._vector.device
        labels = torch.tensor(self._label[events], device=device)
        factors = torch.tensor(weights, dtype=torch.float32, device=device)
        total = torch.zeros((), device=device)
        for own, label, factor, rate in zip(events, labels, factors, rates.tolist(), strict=True):
            self._optimiser.param_groups[0]["lr"] = rate
            loss = cross_entropy(self._network(self._batcher.batch(own)), label, factor)
            gradients = torch.autograd.grad(loss, self._parameters)
            self._vector.grad = torch.cat([gradient.flatten() for gradient in gradients])
            self._optimiser.step()
            total += loss.detach()
        return total.item() / len(events)
