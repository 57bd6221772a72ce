"""Compiled loops over the edges of a batch. Each replaces several passes through memory by one.

What an edge adds to a linear layer is a smooth function of its ΔR, plus a multiple of each further
input. So the loops read it from a table, whose rows are the coefficients of a cubic spline in ΔR,
and then one for each further input. The spline gives each Gaussian to within 3 × 10⁻⁷.

Only `link_all` knows which nodes are joined. The other loops take any list of links.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import compiled
from ...common.lanes import WIDTH, Lanes, filled, if_less, load, store, total
from ..folds import Indices
from .products import Floats

#: A link is both edges between two nodes, or a self-loop. Its columns are the two nodes, the edge
#: that leads to each, and its row among the pairs' inputs.
Links = NDArray[np.uint32]
#: A tuple of that length. numba takes a length for a constant, and so unrolls the loops over it.
Count = tuple[int, ...]
#: The links, the ΔR and the further inputs of each pair, and how many of those there are.
Edges = tuple[Links, Floats, Floats, Count]
Ids = NDArray[np.int32]
Shares = tuple[np.float32, ...]

_STEPS = np.float32(64)
#: All Gaussians are below 2 × 10⁻⁸ from here on.
_FARTHEST = np.float32(6.5)
#: Where `spline_through` needs a function's values.
GRID = np.arange(-3, _FARTHEST * _STEPS + 5) / float(_STEPS)
_FIRST_FURTHER = len(GRID) - 4

_ZERO, _ONE, _HALF, _SIXTH = map(np.float32, (0, 1, 1 / 2, 1 / 6))

_compiled = compiled(fastmath={"contract"}, error_model="numpy")


def spline_through(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the first rows of a table, given a row of smooth functions for each point of GRID."""
    # On the grid a B-spline is 1 + δ²/6 times its coefficients. This series undoes that.
    second, fourth = np.diff(values, 2, axis=0), np.diff(values, 4, axis=0)
    return values[2:-2] - second[1:-1] / 6 + fourth / 36


@_compiled
def runs_of(rows: Floats, starts: Indices, counts: Indices) -> Floats:
    """Return so many rows from each start."""
    width, place = rows.shape[1], np.uint64(0)
    given, taken = rows.ravel(), np.empty(counts.sum() * width, np.float32)
    for run in range(len(starts)):
        first, length = np.uint64(starts[run] * width), np.uint64(counts[run] * width)
        for k in range(length):
            taken[place + k] = given[first + k]
        place += length
    return taken.reshape(counts.sum(), width)


@_compiled
def link_all(sizes: Indices, node_count: int, pair_count: int) -> tuple[Links, Ids, Ids]:
    """Return complete graphs' links, where each receiver's edges start, and each edge's sender.

    Pairs are numbered as in `Inputs`, and all self-loops share the number `pair_count`.
    """
    links = np.empty((pair_count + node_count, 5), np.uint32)
    starts = np.empty(node_count + 1, np.int32)
    senders = np.empty(2 * pair_count + node_count, np.int32)
    link = pair = node = edge = 0
    for size in sizes:
        for i in range(size):
            starts[node + i] = edge + i * size
            for j in range(i + 1):
                to_one, to_other = edge + i * size + j, edge + j * size + i
                senders[to_one], senders[to_other] = node + j, node + i
                links[link, 0], links[link, 1] = node + i, node + j
                links[link, 2], links[link, 3] = to_one, to_other
                links[link, 4] = pair + j if j < i else pair_count
                link += 1
            pair += i
        node += size
        edge += size * size
    starts[node_count] = edge
    return links, starts, senders


@_compiled
def _link(links: Links, link: int) -> tuple[int, int, int, int, int]:
    return links[link, 0], links[link, 1], links[link, 2], links[link, 3], links[link, 4]


@_compiled
def _cubic(delta_r: np.float32) -> tuple[int, Shares]:
    """Return the first of the four rows of a table around this ΔR, and the share of each."""
    place = min(max(delta_r, _ZERO), _FARTHEST) * _STEPS
    row = np.int32(place)
    t = place - np.float32(row)
    s = _ONE - t
    inner = (_ONE + s * t) * _HALF
    shares = s * s * s * _SIXTH, _SIXTH + s * inner, _SIXTH + t * inner, t * t * t * _SIXTH
    return int(row), shares


@_compiled
def _in_blocks(rows: Floats) -> Floats:
    """View an array so that each of its rows becomes several, which lanes can hold."""
    return rows.reshape(-1, WIDTH)


@_compiled
def _pair_term(
    table: Floats, blocks: int, block: int, row: int, shares: Shares, edges: Edges, pair: int
) -> Lanes:
    _, _, further, columns = edges
    term = filled(_ZERO)
    for k in range(4):
        term = term + shares[k] * load(table, (row + k) * blocks + block)
    for k in range(len(columns)):
        term = term + further[pair, k] * load(table, (_FIRST_FURTHER + k) * blocks + block)
    return term


@_compiled
def _add(blocks: Floats, row: int, lanes: Lanes) -> None:
    store(blocks, row, load(blocks, row) + lanes)


@_compiled
def write_messages(
    edges: Edges,
    lanes: Count,
    table: Floats,
    of_nodes: Floats,
    gates: Floats | None,
    messages: Floats,
) -> None:
    """Write gate × ReLU(the sender's term + the pair's term) for every edge.

    A row of each array fills so many `lanes`.
    """
    links, delta_r, _, _ = edges
    blocks = len(lanes)
    table, of_nodes, messages = _in_blocks(table), _in_blocks(of_nodes), _in_blocks(messages)
    for link in range(len(links)):
        one, other, to_one, to_other, pair = _link(links, link)
        row, shares = _cubic(delta_r[pair])
        for block in range(blocks):
            of_pair = _pair_term(table, blocks, block, row, shares, edges, pair)
            for sender, edge in (other, to_one), (one, to_other):
                message = load(of_nodes, sender * blocks + block) + of_pair
                message = if_less(message, _ZERO, _ZERO, message)
                if gates is not None:
                    message = message * gates[edge]
                store(messages, edge * blocks + block, message)


@_compiled
def add_message_gradients(
    edges: Edges,
    lanes: Count,
    table: Floats,
    of_nodes: Floats,
    gates: Floats | None,
    by_sums: Floats,
    by_table: Floats,
    by_nodes: Floats,
) -> Floats:
    """From the gradient by the summed messages, add those by the terms; return that by the gates.

    Without gates the result is empty, and numba compiles the loop without their work.
    """
    links, delta_r, further, columns = edges
    blocks = len(lanes)
    table, of_nodes, by_sums = _in_blocks(table), _in_blocks(of_nodes), _in_blocks(by_sums)
    by_table, by_nodes = _in_blocks(by_table), _in_blocks(by_nodes)
    by_gates = np.zeros(0 if gates is None else len(gates), np.float32)
    for link in range(len(links)):
        one, other, to_one, to_other, pair = _link(links, link)
        row, shares = _cubic(delta_r[pair])
        once = _HALF if one == other else _ONE  # a self-loop comes up twice
        for block in range(blocks):
            of_pair = _pair_term(table, blocks, block, row, shares, edges, pair)
            by_pair = filled(_ZERO)
            for sender, receiver, edge in (other, one, to_one), (one, other, to_other):
                term = load(of_nodes, sender * blocks + block) + of_pair
                gradient = load(by_sums, receiver * blocks + block) * once
                gradient = if_less(_ZERO, term, gradient, _ZERO)
                if gates is not None:
                    by_gates[edge] += total(gradient * term)
                    gradient = gradient * gates[edge]
                _add(by_nodes, sender * blocks + block, gradient)
                by_pair = by_pair + gradient
            for k in range(4):
                _add(by_table, (row + k) * blocks + block, shares[k] * by_pair)
            for k in range(len(columns)):
                _add(by_table, (_FIRST_FURTHER + k) * blocks + block, further[pair, k] * by_pair)
    return by_gates


@_compiled
def write_edge_sums(edges: Edges, table: Floats, of_ends: Floats, sums: Floats) -> None:
    """Write for every edge one number: its sender's + its receiver's + its pair's."""
    links, delta_r, further, columns = edges
    for link in range(len(links)):
        one, other, to_one, to_other, pair = _link(links, link)
        row, shares = _cubic(delta_r[pair])
        of_pair = _ZERO
        for k in range(4):
            of_pair += shares[k] * table[np.uint32(row + k)]
        for k in range(len(columns)):
            of_pair += further[pair, k] * table[_FIRST_FURTHER + k]
        sums[to_one] = of_ends[other, 0] + of_ends[one, 1] + of_pair
        sums[to_other] = of_ends[one, 0] + of_ends[other, 1] + of_pair


@_compiled
def add_edge_sum_gradients(
    edges: Edges, by_sums: Floats, by_table: Floats, by_ends: Floats
) -> None:
    """From the gradient by those sums, add the gradients by their terms."""
    links, delta_r, further, columns = edges
    for link in range(len(links)):
        one, other, to_one, to_other, pair = _link(links, link)
        row, shares = _cubic(delta_r[pair])
        once, by_pair = _HALF if one == other else _ONE, _ZERO
        for sender, receiver, edge in (other, one, to_one), (one, other, to_other):
            gradient = by_sums[edge] * once
            by_ends[sender, 0] += gradient
            by_ends[receiver, 1] += gradient
            by_pair += gradient
        for k in range(4):
            by_table[np.uint32(row + k)] += shares[k] * by_pair
        for k in range(len(columns)):
            by_table[_FIRST_FURTHER + k] += further[pair, k] * by_pair
