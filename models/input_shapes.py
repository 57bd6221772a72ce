"""The distributions of a classifier's inputs, for the report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..processors.result import NODE_COLUMNS, Events, Selection
from .classifier import TrainedModel
from .mpnn.classifier import GraphNetwork
from .result import InputShape

_BINS = 24
#: The range of an axis comes from about this many events, at most.
_EVENTS_FOR_RANGES = 100_000
_GEV_PER_TEV = 1000

Columns = dict[str, tuple[NDArray[Any], NDArray[np.float64]]]


def _columns(events: Events, model: TrainedModel) -> Columns:
    """Each input's values and their weights."""
    graphs, columns = events.graphs.with_features(model.feature_names), Columns()
    if isinstance(model.classifier, GraphNetwork):
        sizes = graphs.sizes
        of_nodes, of_edges = np.repeat(events.weight, sizes), np.repeat(events.weight, sizes**2)
        columns["objects in the graph"] = sizes, events.weight
        for name in ("pt", "energy", "mass"):
            values = _GEV_PER_TEV * graphs.nodes[:, NODE_COLUMNS.index(name)]
            columns[f"objects' {name} [GeV]"] = values, of_nodes
        apart = graphs.delta_r > 0
        columns["ΔR between objects"] = graphs.delta_r[apart], of_edges[apart]
    return columns | {
        n: (graphs.features[:, i], events.weight) for i, n in enumerate(model.feature_names)
    }


def _chunks(selection: Selection) -> Iterator[tuple[bool, Events]]:
    for dataset in selection.for_training().datasets:
        if dataset.kind == "background" or dataset.kappa_lambda == 1:
            yield from ((dataset.kind == "signal", e) for e in dataset.events() if len(e.weight))


def _edges(values: NDArray[Any]) -> NDArray[np.float64]:
    low, high = np.quantile(values, [0.002, 0.995], method="nearest").astype(np.float64)
    if (values == np.round(values)).all() and high - low < _BINS:
        return np.arange(low - 0.5, high + 1)
    return np.linspace(low, high if high > low else low + 1, _BINS + 1)


def input_shapes(selection: Selection, model: TrainedModel) -> tuple[InputShape, ...]:
    """Two passes, so that only one chunk is held at a time."""
    most = 1 + _EVENTS_FOR_RANGES // sum(
        1 + len(d.chunks) for d in selection.for_training().datasets
    )
    seen = defaultdict(list)
    for _, events in _chunks(selection):
        for name, (values, _) in _columns(
            events.part(0, min(most, len(events.weight))), model
        ).items():
            seen[name].append(values)
    edges = {name: _edges(np.concatenate(parts)) for name, parts in seen.items()}
    sums = {name: np.zeros((2, len(own) - 1)) for name, own in edges.items()}
    for is_signal, events in _chunks(selection):
        for name, (values, weight) in _columns(events, model).items():
            bins = np.searchsorted(edges[name][1:-1], values, side="right")
            sums[name][0 if is_signal else 1] += np.bincount(bins, weight, len(edges[name]) - 1)
    return tuple(
        InputShape(
            name,
            tuple(edges[name].tolist()),
            *(tuple((each / (each.sum() or 1)).tolist()) for each in sums[name]),
        )
        for name in edges
    )
