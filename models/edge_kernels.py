"""Compiled loops over the edges of a batch. Each replaces several passes through memory by one."""

from __future__ import annotations

import numba
import numpy as np
from numpy.typing import NDArray

from models.inputs import Indices

Floats = NDArray[np.float32]
#: Rows of sender, receiver and pair.
Edges = NDArray[np.int64]
#: The edges, a term for each node, a term for each pair, and a gate for each edge.
Terms = tuple[Edges, Floats, Floats, Floats]

_compiled = numba.njit(cache=True, fastmath={"reassoc", "contract", "nsz"})
_ZERO = np.float32(0)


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
def write_messages(terms: Terms, messages: Floats) -> None:
    """Write gate × ReLU(the sender's term + the pair's term) for every edge."""
    edges, of_nodes, of_pairs, gates = terms
    for edge in range(len(gates)):
        sender, pair, gate = np.uint64(edges[0, edge]), np.uint64(edges[2, edge]), gates[edge]
        for c in range(messages.shape[1]):
            messages[edge, c] = gate * max(of_nodes[sender, c] + of_pairs[pair, c], _ZERO)


@_compiled
def add_gradients(
    terms: Terms, by_sums: Floats, by_nodes: Floats, by_pairs: Floats, by_gates: Floats
) -> None:
    """Turn the gradient by each node's summed messages into those by the messages' inputs."""
    edges, of_nodes, of_pairs, gates = terms
    for edge in range(len(gates)):
        sender, pair, gate = np.uint64(edges[0, edge]), np.uint64(edges[2, edge]), gates[edge]
        receiver = np.uint64(edges[1, edge])
        by_gate = _ZERO
        for c in range(by_sums.shape[1]):
            total = of_nodes[sender, c] + of_pairs[pair, c]
            gradient = by_sums[receiver, c] * np.float32(total > 0)
            by_gate += gradient * total
            by_nodes[sender, c] += gate * gradient
            by_pairs[pair, c] += gate * gradient
        by_gates[edge] += by_gate
