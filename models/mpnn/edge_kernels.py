"""Compiled loops over the edges of a batch. Each replaces several passes through memory by one."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import compiled
from .inputs import Indices

Floats = NDArray[np.float32]
#: Rows of sender, receiver and pair.
Edges = NDArray[np.int64]
#: The edges, a term for each node, and a term for each pair.
Terms = tuple[Edges, Floats, Floats]

_ZERO, _ONE = np.float32(0), np.float32(1)


_compiled = compiled(fastmath={"reassoc", "contract", "nsz"})


@_compiled
def list_edges(sizes: Indices, node_count: int, pair_count: int) -> tuple[Edges, Indices]:
    """Return all edges in order of their receiver, and where each receiver's edges start.

    Pairs are numbered as in `Inputs`, and all self-loops share the number `pair_count`.
    """
    edges = np.empty((3, 2 * pair_count + node_count), np.int64)
    starts = np.empty(node_count + 1, np.int64)
    edge = first_node = first_pair = 0
    for size in sizes:
        for i in range(size):
            starts[first_node + i] = edge
            for j in range(size):
                later, earlier = max(i, j), min(i, j)
                pair = first_pair + later * (later - 1) // 2 + earlier
                edges[0, edge] = first_node + j
                edges[1, edge] = first_node + i
                edges[2, edge] = pair_count if i == j else pair
                edge += 1
        first_node += size
        first_pair += size * (size - 1) // 2
    starts[node_count] = edge
    return edges, starts


@_compiled
def write_messages(terms: Terms, gates: Floats | None, messages: Floats) -> None:
    """Write gate × ReLU(the sender's term + the pair's term) for every edge."""
    edges, of_nodes, of_pairs = terms
    for edge in range(edges.shape[1]):
        sender, pair = np.uint64(edges[0, edge]), np.uint64(edges[2, edge])
        gate = _ONE if gates is None else gates[edge]
        for c in range(messages.shape[1]):
            messages[edge, c] = gate * max(of_nodes[sender, c] + of_pairs[pair, c], _ZERO)


@_compiled
def add_gradients(
    terms: Terms, gates: Floats | None, by_sums: Floats, by_nodes: Floats, by_pairs: Floats
) -> Floats:
    """From the gradient by the summed messages, add those by the terms; return that by the gates.

    Without gates the result is empty, and numba compiles the loop without their work.
    """
    edges, of_nodes, of_pairs = terms
    by_gates = np.empty(0 if gates is None else len(gates), np.float32)
    for edge in range(edges.shape[1]):
        sender, pair = np.uint64(edges[0, edge]), np.uint64(edges[2, edge])
        receiver = np.uint64(edges[1, edge])
        gate = _ONE if gates is None else gates[edge]
        by_gate = _ZERO
        for c in range(by_sums.shape[1]):
            total = of_nodes[sender, c] + of_pairs[pair, c]
            gradient = by_sums[receiver, c] * np.float32(total > 0)
            by_gate += gradient * total
            by_nodes[sender, c] += gate * gradient
            by_pairs[pair, c] += gate * gradient
        if gates is not None:
            by_gates[edge] = by_gate
    return by_gates
