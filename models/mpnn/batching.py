"""Batches that suit the device: DGL graphs on a CPU, dense tensors on a GPU."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch

from .dense_batch import DenseBatch, DeviceInputs
from .dgl_batch import DglBatch
from .inputs import Indices, Inputs

#: Large enough to hide Python's overhead, and small enough for the processor's cache.
DGL_EVENTS = 512
#: Memory grows with the edges, so a batch of large events is cut short at this many.
DGL_EDGES = 2**17
#: Padding included. This bounds the GPU's memory in scoring, whatever the events' sizes.
DENSE_EDGES = 2**21


def spans(sizes: Indices, most_edges: int, most_events: int) -> Iterator[tuple[int, int]]:
    """Yield the start and stop of runs of events within both limits. A larger event goes alone."""
    edges, start = np.concatenate([[0], np.cumsum(sizes**2)]), 0
    while start < len(sizes):
        fitting = int(np.searchsorted(edges, edges[start] + most_edges, side="right")) - 1
        stop = min(max(fitting, start + 1), start + most_events)
        yield start, stop
        start = stop


class DglBatcher:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs

    def batch(self, events: Indices) -> DglBatch:
        return DglBatch(self._inputs.take(events))

    def groups(self, events: Indices) -> Iterator[Indices]:
        """Yield the positions in `events` that are best scored together."""
        for start, stop in spans(self._inputs.sizes[events], DGL_EDGES, DGL_EVENTS):
            yield np.arange(start, stop)


class DenseBatcher:
    def __init__(self, inputs: Inputs, device: torch.device) -> None:
        self._inputs, self._sizes, self._device = DeviceInputs(inputs, device), inputs.sizes, device

    def batch(self, events: Indices) -> DenseBatch:
        places = int(self._sizes[events].max())
        return DenseBatch(self._inputs, torch.tensor(events, device=self._device), places)

    def groups(self, events: Indices) -> Iterator[Indices]:
        """Events of like size go together, so that little is padding."""
        sizes = self._sizes[events]
        remaining = np.argsort(-sizes)
        while len(remaining):
            count = max(DENSE_EDGES // sizes[remaining[0]] ** 2, 1)
            positions, remaining = np.split(remaining, [count])
            yield positions


Batcher = DglBatcher | DenseBatcher


def make_batcher(inputs: Inputs, device: torch.device) -> Batcher:
    return DglBatcher(inputs) if device.type == "cpu" else DenseBatcher(inputs, device)
