"""The fixed quarter of the simulated events on which the presets' settings were chosen."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..processors.result import Events, SelectedDataset, Selection

#: One hard event in this many.
PARTS = 4


def is_development(identity: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Mark the development part, alike for all copies of a hard event and whatever its fold."""
    return np.asarray((identity >> 32) % PARTS == 0)


@dataclass(frozen=True)
class _WithoutDevelopment(SelectedDataset):
    def events(self, variation: str = "nominal") -> Iterator[Events]:
        for events in super().events(variation):
            yield events.take(np.flatnonzero(~is_development(events.identity)))

    def weights(self, variation: str = "nominal") -> NDArray[np.float64]:
        return super().weights(variation)[~is_development(self.column("identity", variation))]


def without_development(selection: Selection, names: Collection[str]) -> Selection:
    """Drop that quarter of the named datasets, and let the rest stand for the whole."""
    datasets = (
        replace(_WithoutDevelopment(**vars(d)), scale=d.scale * PARTS / (PARTS - 1))
        if d.source in names
        else d
        for d in selection.datasets
    )
    return replace(selection, datasets=tuple(datasets))
