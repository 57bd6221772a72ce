"""A batch as one DGL graph, built straight from the events' sizes."""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from ...common.lanes import WIDTH
from . import edge_kernels
from .batch import widened
from .dgl_library import dgl
from .gaussians import BASES, gaussians
from .inputs import Inputs


class DglBatch:
    """Pair tensors have one row for each pair of nodes, and a last row for all self-loops.

    The layers' edge terms thus cost less than half of what they would on the edges.
    """

    def __init__(self, inputs: Inputs) -> None:
        counts = len(inputs.nodes), len(inputs.delta_r)
        self._links, starts, senders = edge_kernels.link_all(inputs.sizes, *counts)
        self.edge_count = len(senders)
        numbers = np.arange(self.edge_count, dtype=np.int32)
        by_receiver = tuple(map(torch.from_numpy, (starts, senders, numbers)))
        self.graph = dgl.graph(("csc", by_receiver), num_nodes=len(inputs.nodes))

        # Copying gives torch's own alignment, on which the rounding of matrix products may depend.
        self.nodes = torch.tensor(inputs.nodes)
        self._delta_r = _with_loop_row(inputs.delta_r)
        self.pairs = torch.from_numpy(_with_loop_row(inputs.pairs))
        self.features = torch.tensor(inputs.features)
        self._sizes = torch.from_numpy(inputs.sizes)

    def edges(self, pairs: Tensor) -> edge_kernels.Edges:
        """Return the edges with these further inputs, as the compiled loops take them."""
        return self._links, self._delta_r, pairs.numpy(), (0,) * pairs.shape[1]

    def with_delta_r(self, pairs: Tensor) -> Tensor:
        return pairs  # the compiled loops read ΔR itself

    def on_edges(self, layer: nn.Linear, of_ends: Tensor, pairs: Tensor) -> Tensor:
        return _OnEdges.apply(self, pairs, _basis(layer.in_features) @ layer.weight[0], of_ends)

    def sum_messages(
        self, layer: nn.Linear, states: Tensor, pairs: Tensor, gates: Tensor | None
    ) -> Tensor:
        return _SumMessages.apply(self, pairs, layer.weight, layer.bias, states, gates)

    def broadcast(self, of_events: Tensor) -> Tensor:
        return of_events.repeat_interleave(self._sizes, dim=0)

    def mean(self, of_nodes: Tensor) -> Tensor:
        return torch.segment_reduce(of_nodes, "mean", lengths=self._sizes, unsafe=True)


def _with_loop_row(pairs: edge_kernels.Floats) -> edge_kernels.Floats:
    return np.concatenate([pairs, np.zeros((1, *pairs.shape[1:]), np.float32)])


@cache
@torch.inference_mode(False)
def _basis(inputs: int) -> Tensor:
    """Return the matrix that turns a layer's weights for a pair's inputs into its table."""
    on_grid = gaussians(torch.from_numpy(edge_kernels.GRID[:, None])).float()
    return torch.block_diag(on_grid, torch.eye(inputs - BASES))


class _Scratch(threading.local):
    """Memory for one large, short-lived array. A fresh one costs page faults and cache misses."""

    def __init__(self) -> None:
        self._floats = np.empty(0, np.float32)

    def of_shape(self, rows: int, width: int) -> Tensor:
        if len(self._floats) < rows * width:
            # torch aligns to cache lines, and numpy's view of it works in any gradient mode.
            self._floats = torch.empty(2 * rows * width).numpy()
        return torch.from_numpy(self._floats[: rows * width].reshape(rows, width))


_scratch = _Scratch()


class _OnEdges(torch.autograd.Function):
    """One number for each edge, from a table and from its two ends. `pairs` gets no gradient."""

    @staticmethod
    def forward(ctx: Any, batch: DglBatch, pairs: Tensor, table: Tensor, of_ends: Tensor) -> Tensor:
        ctx.edges, ctx.shapes = batch.edges(pairs), (table.shape, of_ends.shape)
        sums = torch.empty(batch.edge_count)
        edge_kernels.write_edge_sums(ctx.edges, *_arrays(table, of_ends, sums))
        return sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_sums: Tensor) -> tuple[Tensor | None, ...]:
        by_table, by_ends = map(torch.zeros, ctx.shapes)
        edge_kernels.add_edge_sum_gradients(ctx.edges, *_arrays(by_sums, by_table, by_ends))
        return None, None, by_table, by_ends


class _SumMessages(torch.autograd.Function):
    """A fused message function, and DGL's sum over incoming edges. `pairs` gets no gradient."""

    @staticmethod
    def forward(
        ctx: Any,
        batch: DglBatch,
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
        table = _basis(len(wide) - width) @ wide[width:]
        messages = _scratch.of_shape(batch.edge_count, wide.shape[1])
        factors = None if gates is None else gates.detach().numpy()
        lanes = (0,) * (wide.shape[1] // WIDTH)
        ctx.terms = batch.edges(pairs), lanes, table.numpy(), of_nodes.numpy(), factors
        ctx.save_for_backward(wide, states)
        edge_kernels.write_messages(*ctx.terms, messages.numpy())
        return dgl.ops.copy_e_sum(batch.graph, messages)[:, :width]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_sums: Tensor) -> tuple[Tensor | None, ...]:
        wide, states = ctx.saved_tensors
        width = states.shape[1]
        *_, table, of_nodes, gates = ctx.terms
        by_table, by_nodes = torch.zeros(table.shape), torch.zeros(of_nodes.shape)
        gradients = _arrays(widened(by_sums), by_table, by_nodes)
        gate_gradients = edge_kernels.add_message_gradients(*ctx.terms, *gradients)
        by_gates = None if gates is None else torch.from_numpy(gate_gradients)
        by_wide = torch.cat([states.T @ by_nodes, _basis(len(wide) - width).T @ by_table])
        by_states = by_nodes @ wide[:width].T
        by_bias = by_nodes.sum(dim=0)[:width]
        return None, None, by_wide.T[:width].contiguous(), by_bias, by_states, by_gates


def _arrays(*tensors: Tensor) -> list[edge_kernels.Floats]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
