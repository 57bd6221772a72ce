"""A bounded, weighted sample of the simulated events, for what cannot hold them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..common.sampling import least_weight
from ..processors.result import Events, SelectedDataset

#: On average, in each of the two classes.
MOST_EVENTS = 200_000


def lot(identity: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Uniform from 0 to 1, the same for the copies of a hard event, and unrelated to its fold."""
    return (identity * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)) / 2.0**53


def thinned(datasets: Sequence[SelectedDataset]) -> Iterator[tuple[SelectedDataset, Events]]:
    """Yield the chunks of one class. Light events are drawn by lot, and weigh more for it."""
    # The weights of different signals are not comparable, so each gets an equal share.
    groups = defaultdict(list)
    for dataset in datasets:
        coupling = dataset.kappa_lambda if dataset.kind == "signal" else None
        groups[dataset.hypothesis, coupling].append(dataset)
    for group in groups.values():
        weights = np.concatenate([dataset.weights() for dataset in group])
        least = least_weight(weights, -(-MOST_EVENTS // len(groups)))
        for dataset in group:
            for events in dataset.events():
                if least:
                    events = events.take(
                        np.flatnonzero(lot(events.identity) * least < np.abs(events.weight))
                    )
                    heavier = np.copysign(np.maximum(np.abs(events.weight), least), events.weight)
                    events = replace(events, weight=heavier, varied_weights={})
                if len(events.weight):
                    yield dataset, events
