"""The loss, and Adam's steps through the batches of an epoch."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.optim.adamw import adamw

from .batch import Batch
from .batching import Batcher
from .inputs import Indices
from .network import Network

#: An event of negative weight would otherwise pay the network without bound for being wrong.
_MOST_LOSS_IF_NEGATIVE = 5.0
#: Beyond these log-odds the focus is level, so that no event is forgotten and none takes over.
_FOCUSED_LOG_ODDS = -3.0, 4.0


def cross_entropy(log_probabilities: Tensor, label: Tensor, weight: Tensor) -> Tensor:
    """With two classes, this is the weighted sum of binary cross-entropies."""
    losses = torch.nn.functional.nll_loss(log_probabilities, label, reduction="none")
    bounded = torch.where(weight < 0, losses.clamp(max=_MOST_LOSS_IF_NEGATIVE), losses)
    return (bounded * weight).sum()


def focused(log_probabilities: Tensor, weight: Tensor, focus: float) -> Tensor:
    """Return the weights times the odds of signal to the power `focus`.

    The factor is the same for signal and background, and has no gradient. So the best answer is
    still the true probability.
    """
    answers = log_probabilities.detach()
    log_odds = answers[:, 0] - answers[:, 1:].logsumexp(dim=1)
    return weight * (focus * log_odds.clamp(*_FOCUSED_LOG_ODDS)).exp()


def _loss(
    network: Network,
    parameters: list[Tensor],
    gradient: Tensor,
    batch: Batch,
    label: Tensor,
    weight: Tensor,
) -> Tensor:
    """Write the gradient of a batch's loss, and return that loss as it is without the focus."""
    answers = network(batch)
    trained = loss = cross_entropy(answers, label, weight)
    if focus := network.settings.focus:
        trained = cross_entropy(answers, label, focused(answers, weight, focus))
    torch.cat([each.flatten() for each in torch.autograd.grad(trained, parameters)], out=gradient)
    return loss.detach()


class Learner:
    """The network must already be on the batcher's device."""

    def __init__(self, network: Network, batcher: Batcher, label: Indices) -> None:
        self._network, self._label = network, label
        # The parameters become views of one vector, since a step costs time for each tensor.
        parameters: list[Tensor] = list(network.parameters())
        self._vector = parameters_to_vector(parameters).detach()
        vector_to_parameters(self._vector, parameters)
        self._gradient, *self._moments = (torch.zeros_like(self._vector) for _ in range(3))
        self._steps_done = self._vector.new_zeros(())
        self._losses = batcher.steps(partial(_loss, network, parameters, self._gradient))

    def _step(self, rate: float) -> None:
        # Without weight decay, this is Adam. The class `AdamW` would import torch's compiler.
        adamw(
            params=[self._vector],
            grads=[self._gradient],
            exp_avgs=[self._moments[0]],
            exp_avg_sqs=[self._moments[1]],
            max_exp_avg_sqs=[],
            state_steps=[self._steps_done],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=self._network.settings.weight_decay,
            eps=1e-8,
            maximize=False,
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
        for loss, rate in zip(self._losses(events, labels, factors), rates.tolist(), strict=True):
            self._step(rate)
            total += loss
        return total.item() / len(events)
