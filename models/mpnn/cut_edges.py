"""Scores an event while no messages pass along one of its edges."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...processors.result import Graphs
from ..classifier import TrainedModel
from ..folds import Indices
from .classifier import networks_of
from .dense_batch import DenseBatch, DeviceInputs
from .device import fixed_rounding
from .inputs import prepare


class _CutBatch(DenseBatch):
    """Copies of one event, of which each lacks the edge between two nodes."""

    def __init__(self, inputs: DeviceInputs, one: Indices, other: Indices) -> None:
        size, copies = int(inputs.sizes[0]), np.arange(len(one))
        leaves = int(inputs.leaf_counts.max()) if inputs.has_leaves else 0
        super().__init__(inputs, torch.zeros(len(one), dtype=torch.int64), size, leaves)
        passes = np.ones((len(one), size, size), np.float32)
        passes[copies, one, other] = passes[copies, other, one] = 0
        self._passes = torch.from_numpy(passes)

    def sum_messages(
        self, layer: nn.Linear, states: Tensor, pairs: Tensor, gates: Tensor | None
    ) -> Tensor:
        gates = self._passes if gates is None else gates * self._passes
        return super().sum_messages(layer, states, pairs, gates)


@torch.inference_mode()
def scores_without_edges(
    model: TrainedModel, graph: Graphs, fold: int, one: Indices, other: Indices
) -> NDArray[np.float64]:
    """Return a score of this one event for each pair of nodes, which then exchange no messages."""
    inputs = DeviceInputs(prepare(graph, model.settings, model.feature_names), torch.device("cpu"))
    batch = _CutBatch(inputs, one, other)
    with fixed_rounding():
        answers = torch.stack([network(batch) for network in networks_of(model)[fold]])
    return answers.double().exp().mean(dim=0)[:, 0].numpy()
