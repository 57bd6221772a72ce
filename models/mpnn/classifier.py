"""The message passing network as a classifier. torch and DGL are imported only when it is used."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ...processors.result import Graphs
from ..classifier import Classifier, Fitted, Scorer, TrainedModel
from ..settings import NetworkSettings
from ..training_set import TrainingSet
from .inputs import prepare

if TYPE_CHECKING:
    from .prediction import Ensembles

#: The inputs of the edges take much memory to work out, so scoring prepares this many at a time.
PREPARED_EDGES = 2**21


class GraphNetwork(Classifier):
    name = "network"

    def inputs(
        self, settings: NetworkSettings, built_in: Sequence[str], added: Sequence[str]
    ) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(built_in if settings.event_features else ()), *added]))

    def runs_in_parallel(self, device: str) -> bool:
        from .device import choose_device

        # Processes would only take turns on a GPU, each with its copy of CUDA and of the events.
        return choose_device(device).type == "cpu"

    def fit(self, events: TrainingSet) -> Fitted:
        from .device import choose_device
        from .fitting import fit

        return fit(events, choose_device(events.device))

    def scorer(self, model: TrainedModel, device: str) -> Scorer:
        from .batching import spans
        from .device import choose_device, fixed_rounding
        from .prediction import signal_scores

        chosen = choose_device(device)
        ensembles = tuple(tuple(n.to(chosen) for n in fold) for fold in networks_of(model))

        def scores(events: Graphs, folds: NDArray[np.int64]) -> NDArray[np.float64]:
            result = np.empty(len(events))
            for start, stop in spans(events.edges, PREPARED_EDGES, len(events)):
                inputs = prepare(events.part(start, stop), model.settings, model.feature_names)
                with fixed_rounding():
                    result[start:stop] = signal_scores(ensembles, inputs, folds[start:stop], chosen)
            return result

        return scores


def networks_of(model: TrainedModel) -> Ensembles:
    """Build the networks by fold and then member, on the CPU and in evaluation mode."""
    from .network import restore

    if not all(np.isfinite(a).all() for fold in model.fits for fit in fold for a in fit.values()):
        raise ValueError("its weights are not all finite")
    sizes = len(model.background_classes), len(model.feature_names), len(model.node_columns)
    hosts = len(model.joining.hosts) if model.joining else 0
    return tuple(
        tuple(restore(model.settings, *sizes, hosts, fit) for fit in fold) for fold in model.fits
    )
