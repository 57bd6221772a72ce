"""A batch as padded tensors, for GPUs: PyPI's DGL has no CUDA kernels."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.inputs import Inputs


class DenseBatch:
    """Nodes are (event, node, channel), and edges (event, receiver, sender, channel)."""

    def __init__(self, inputs: Inputs, device: torch.device) -> None:
        places = np.arange(inputs.sizes.max())
        present = torch.tensor(places < inputs.sizes[:, None], device=device)
        below_diagonal = present[:, :, None] & torch.tensor(places[:, None] > places, device=device)

        def padded(rows: NDArray[np.float32], where: Tensor) -> Tensor:
            tensor = torch.zeros(*where.shape, rows.shape[1], device=device)
            tensor[where] = torch.tensor(rows, device=device)
            return tensor

        def symmetric(rows: NDArray[np.float32]) -> Tensor:
            lower = padded(rows, below_diagonal)
            return lower + lower.transpose(1, 2)

        self.nodes = padded(inputs.nodes, present)
        self.delta_r = symmetric(inputs.delta_r[:, None])
        self.pairs = symmetric(inputs.pairs)
        self.features = torch.tensor(inputs.features, device=device)
        self._present = present[:, :, None].float()

    def on_edges(self, of_senders: Tensor, of_receivers: Tensor, of_pairs: Tensor) -> Tensor:
        return of_senders[:, None] + of_receivers[:, :, None] + of_pairs

    def sum_messages(
        self, layer: nn.Linear, states: Tensor, pairs: Tensor, gates: Tensor | None
    ) -> Tensor:
        for_senders, for_pairs = layer.weight.split([states.shape[-1], pairs.shape[-1]], dim=1)
        of_senders = nn.functional.linear(states, for_senders, layer.bias)
        messages = (of_senders[:, None] + nn.functional.linear(pairs, for_pairs)).relu_()
        factors = self._present[:, None]
        if gates is not None:
            factors = factors * gates[..., None]
        return (messages * factors).sum(dim=2)

    def broadcast(self, of_events: Tensor) -> Tensor:
        return of_events[:, None]

    def mean(self, of_nodes: Tensor) -> Tensor:
        return (of_nodes * self._present).sum(dim=1) / self._present.sum(dim=1)
