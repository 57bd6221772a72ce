"""A batch as one DGL graph, built straight from the events' sizes."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from .batch import widened
from .dgl_library import dgl
from .edge_kernels import add_gradients, list_edges, write_messages
from .inputs import Inputs


class DglBatch:
    """Pair tensors have one row for each pair of nodes, and a last row for all self-loops.

    The layers' edge terms thus cost less than half of what they would on the edges.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.edges, starts = list_edges(inputs.sizes, len(inputs.nodes), len(inputs.delta_r))
        senders = torch.from_numpy(self.edges[0])
        by_receiver = (torch.from_numpy(starts), senders, torch.arange(len(senders)))
        self.graph = dgl.graph(("csc", by_receiver), num_nodes=len(inputs.nodes))

        # Copying gives torch's own alignment, on which the rounding of matrix products may depend.
        self.nodes = torch.tensor(inputs.nodes)
        self.delta_r = _with_loop_row(torch.from_numpy(inputs.delta_r[:, None]))
        self.pairs = _with_loop_row(torch.from_numpy(inputs.pairs))
        self.features = torch.tensor(inputs.features)
        self._sizes = torch.from_numpy(inputs.sizes)

    def on_edges(self, of_senders: Tensor, of_receivers: Tensor, of_pairs: Tensor) -> Tensor:
        senders, receivers, pairs = torch.from_numpy(self.edges)
        return (
            of_senders.gather(0, senders)
            + of_receivers.gather(0, receivers)
            + of_pairs.gather(0, pairs)
        )

    def sum_messages(
        self, layer: nn.Linear, states: Tensor, pairs: Tensor, gates: Tensor | None
    ) -> Tensor:
        training = torch.is_grad_enabled()
        return _SumMessages.apply(self, training, pairs, layer.weight, layer.bias, states, gates)

    def broadcast(self, of_events: Tensor) -> Tensor:
        return of_events.repeat_interleave(self._sizes, dim=0)

    def mean(self, of_nodes: Tensor) -> Tensor:
        return dgl.ops.segment_reduce(self._sizes, of_nodes, "mean")


def _with_loop_row(pairs: Tensor) -> Tensor:
    return torch.cat([pairs, pairs.new_zeros(1, pairs.shape[1])])


class _Scratch(threading.local):
    """Memory for one large, short-lived array. A fresh one costs page faults and cache misses."""

    def __init__(self) -> None:
        self._floats = np.empty(0, np.float32)

    def of_shape(self, rows: int, width: int) -> Tensor:
        if len(self._floats) < rows * width:
            # torch aligns to cache lines, and numpy's view of it works in any gradient mode.
            self._floats = torch.empty(2 * rows * width).numpy()
        return torch.from_numpy(self._floats[: rows * width].reshape(rows, width))


_scratch, _pair_scratch = _Scratch(), _Scratch()


class _SumMessages(torch.autograd.Function):
    """A fused message function, and DGL's sum over incoming edges. `pairs` gets no gradient."""

    @staticmethod
    def forward(
        ctx: Any,
        batch: DglBatch,
        training: bool,
        pairs: Tensor,
        weight: Tensor,
        bias: Tensor,
        states: Tensor,
        gates: Tensor | None,
    ) -> Tensor:
        width = len(weight)
        # W (m_j ⊕ d_ij) = W₁ m_j + W₂ d_ij, and the first term is needed only once for each node.
        wide = widened(weight.T)
        of_nodes = torch.addmm(widened(bias), states, wide[:width])
        # The gradient needs each layer's own pair terms. Scoring can overwrite them.
        shared = None if training else _pair_scratch.of_shape(len(pairs), wide.shape[1])
        of_pairs = torch.mm(pairs, wide[width:], out=shared)
        messages = _scratch.of_shape(batch.edges.shape[1], wide.shape[1])
        ctx.terms = batch.edges, of_nodes.numpy(), of_pairs.numpy()
        ctx.gates = None if gates is None else gates.detach().numpy()
        ctx.save_for_backward(pairs, weight, states)
        write_messages(ctx.terms, ctx.gates, messages.numpy())
        return dgl.ops.copy_e_sum(batch.graph, messages)[:, :width]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_sums: Tensor) -> tuple[Tensor | None, ...]:
        pairs, weight, states = ctx.saved_tensors
        width = len(weight)
        _, of_nodes, of_pairs = ctx.terms
        by_nodes = torch.zeros(of_nodes.shape)
        by_pairs = _scratch.of_shape(*of_pairs.shape).zero_()
        gradients = [tensor.numpy() for tensor in (widened(by_sums), by_nodes, by_pairs)]
        gate_gradients = add_gradients(ctx.terms, ctx.gates, *gradients)
        by_gates = None if ctx.gates is None else torch.from_numpy(gate_gradients)
        by_weight = torch.cat([states.T @ by_nodes, pairs.T @ by_pairs]).T[:width].contiguous()
        by_states = by_nodes[:, :width] @ weight[:, :width]
        by_bias = by_nodes.sum(dim=0)[:width]
        return None, None, None, by_weight, by_bias, by_states, by_gates
