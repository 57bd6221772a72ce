"""The numbers that the network reads, derived once from the event graphs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...processors.result import NODE_COLUMNS, Graphs, ranges
from ...processors.states.bbll.defaults import FEATURE_COLUMNS
from ..errors import ModelError
from ..folds import Indices
from ..settings import NetworkSettings

_GEV_PER_TEV = 1000.0
_PAPER_COLUMNS = 7


@dataclass(frozen=True)
class Inputs:
    """Flat arrays of many events.

    Edge inputs are symmetric and vanish on self-loops, so each pair of nodes is stored once,
    in the order (1, 0), (2, 0), (2, 1), (3, 0)… within each event.
    """

    sizes: Indices
    nodes: NDArray[np.float32]
    delta_r: NDArray[np.float32]  # (pairs,)
    pairs: NDArray[np.float32]  # (pairs, further columns)
    features: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def node_starts(self) -> Indices:
        return _starts(self.sizes)

    @cached_property
    def pair_starts(self) -> Indices:
        return _starts(_pair_counts(self.sizes))

    def take(self, events: Indices) -> Inputs:
        from .edge_kernels import runs_of

        sizes = self.sizes[events]
        pairs = self.pair_starts[events], _pair_counts(sizes)
        return Inputs(
            sizes,
            runs_of(self.nodes, self.node_starts[events], sizes),
            runs_of(self.delta_r[:, None], *pairs)[:, 0],
            runs_of(self.pairs, *pairs),
            self.features.take(events, axis=0),
        )


def usual_features(settings: NetworkSettings) -> tuple[str, ...]:
    return FEATURE_COLUMNS if settings.event_features else ()


def input_widths(settings: NetworkSettings, node_columns: int) -> tuple[int, int]:
    """Return the number of columns in `nodes` and `pairs`, for graphs with so many columns."""
    further = node_columns - len(NODE_COLUMNS)
    return further + (
        11 if settings.rich_nodes else _PAPER_COLUMNS
    ), 3 if settings.rich_edges else 0


def _pair_ends(sizes: Indices) -> tuple[Indices, Indices]:
    """Return the two nodes of every pair."""
    event_start = np.repeat(_starts(sizes), sizes)
    nodes = np.arange(len(event_start))
    earlier_nodes = nodes - event_start
    return np.repeat(nodes, earlier_nodes), ranges(event_start, earlier_nodes)


def prepare(
    graphs: Graphs, settings: NetworkSettings, names: Sequence[str] | None = None
) -> Inputs:
    """`names` are those of the features, if not the usual ones."""
    features = graphs.with_features(usual_features(settings) if names is None else names).features
    if not all(np.isfinite(array).all() for array in (graphs.nodes, graphs.delta_r, features)):
        raise ModelError("some selected events hold NaN or infinite values")

    sizes = graphs.sizes
    first, second = _pair_ends(sizes)
    row_starts = _starts(np.repeat(sizes, sizes))
    delta_r = graphs.delta_r[(row_starts - np.repeat(graphs.offsets[:-1], sizes))[first] + second]
    usual = _rich_nodes(graphs) if settings.rich_nodes else graphs.nodes[:, :_PAPER_COLUMNS]
    return Inputs(
        sizes,
        np.hstack([usual, graphs.nodes[:, len(NODE_COLUMNS) :]]),
        delta_r,
        _rich_pairs(graphs, first, second, delta_r)
        if settings.rich_edges
        else np.empty((len(first), 0), np.float32),
        # Here and below, arcsinh is a logarithm that also takes zero and negative values.
        np.arcsinh(features),
    )


def _columns(graphs: Graphs, *names: str) -> list[NDArray[np.float64]]:
    return [graphs.nodes[:, NODE_COLUMNS.index(name)].astype(np.float64) for name in names]


def _rich_nodes(graphs: Graphs) -> NDArray[np.float32]:
    kept = _columns(graphs, "photon", "met", "flavour", "eta")
    signed = _columns(graphs, "charge", "b_tag")
    momenta = [np.arcsinh(_GEV_PER_TEV * tev) for tev in _columns(graphs, "pt", "energy", "mass")]
    return np.stack([*kept, *signed, *np.abs(signed), *momenta], axis=1, dtype=np.float32)


def _rich_pairs(
    graphs: Graphs, i: Indices, j: Indices, delta_r: NDArray[np.float32]
) -> NDArray[np.float32]:
    pt, mass, eta, phi = _columns(graphs, "pt", "mass", "eta", "phi")
    pt, mass2 = _GEV_PER_TEV * pt, _GEV_PER_TEV**2 * mass * np.abs(mass)
    momentum = pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)
    # The stored energy has too few digits for the mass of a close pair.
    energy = np.sqrt(np.maximum(sum(p**2 for p in momentum) + mass2, 0))
    pair_mass2 = (energy[i] + energy[j]) ** 2 - sum((p[i] + p[j]) ** 2 for p in momentum)
    softer = np.minimum(pt[i], pt[j])
    columns = [
        np.log1p(np.maximum(pair_mass2, 0)) / 2,
        np.arcsinh(softer * delta_r),
        softer / np.maximum(pt[i] + pt[j], np.finfo(float).tiny),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def _pair_counts(sizes: Indices) -> Indices:
    return sizes * (sizes - 1) // 2


def _starts(lengths: Indices) -> Indices:
    return np.cumsum(lengths) - lengths
