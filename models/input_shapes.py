"""The distributions of a classifier's inputs, for the report."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..processors.result import NODE_COLUMNS, Events, SelectedDataset, Selection
from .classifier import TrainedModel
from .mpnn.classifier import GraphNetwork
from .result import InputShape
from .thinning import thinned

_BINS = 24
_GEV_PER_TEV = 1000
#: Every so many edges are enough for a picture.
_EDGES_APART = 7

Columns = dict[str, tuple[NDArray[Any], NDArray[np.float64]]]


def _columns(events: Events, model: TrainedModel) -> Columns:
    """Return each input's values and their weights."""
    graphs, columns = events.graphs.with_features(model.feature_names), Columns()
    if isinstance(model.classifier, GraphNetwork):
        sizes = graphs.sizes
        of_nodes, of_edges = np.repeat(events.weight, sizes), np.repeat(events.weight, sizes**2)
        columns["objects in the graph"] = sizes, events.weight
        if leaves := graphs.leaves:
            columns[f"{leaves.joining.name} in the graph"] = leaves.sizes, events.weight
        for name in ("pt", "energy", "mass"):
            values = _GEV_PER_TEV * graphs.nodes[:, NODE_COLUMNS.index(name)]
            columns[f"objects' {name} [GeV]"] = values, of_nodes
        apart = np.flatnonzero(graphs.delta_r > 0)[::_EDGES_APART]
        columns["ΔR between objects"] = graphs.delta_r[apart], of_edges[apart]
    return columns | {
        n: (graphs.features[:, i], events.weight) for i, n in enumerate(model.feature_names)
    }


def _edges(values: NDArray[Any]) -> NDArray[np.float64]:
    low, high = np.quantile(values, [0.002, 0.995], method="nearest").astype(np.float64)
    if (values == np.round(values)).all() and high - low < _BINS:
        return np.arange(low - 0.5, high + 1)
    return np.linspace(low, high if high > low else low + 1, _BINS + 1)


def _joined(datasets: list[SelectedDataset], model: TrainedModel) -> Columns:
    chunks = []
    for _, events in thinned(datasets):
        if events.score is not None:
            return {}  # a worker has kept their graphs
        chunks.append(_columns(events, model))
    return {
        name: (
            np.concatenate([c[name][0] for c in chunks]),
            np.concatenate([c[name][1] for c in chunks]),
        )
        for name in (chunks[0] if chunks else ())
    }


def input_shapes(selection: Selection, model: TrainedModel) -> tuple[InputShape, ...]:
    """Nothing unless there are both signal and background events."""
    datasets = selection.for_training().datasets
    signal = _joined([d for d in datasets if d.kind == "signal" and d.kappa_lambda == 1], model)
    background = _joined([d for d in datasets if d.kind == "background"], model)

    def shape(name: str) -> InputShape:
        edges = _edges(np.concatenate([signal[name][0], background[name][0]]))
        shares = []
        for values, weight in (signal[name], background[name]):
            sums = np.histogram(
                values.astype(np.float64).clip(edges[0], edges[-1]), edges, weights=weight
            )[0]
            shares.append(tuple((sums / (sums.sum() or 1)).tolist()))
        return InputShape(name, tuple(edges.tolist()), *shares)

    return tuple(shape(name) for name in signal if name in background)
