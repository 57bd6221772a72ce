"""Stores candidates as plain arrays, so that a user's functions can run without the file."""

from __future__ import annotations

from collections.abc import Collection as Names
from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..readers.branches import Branches, FileOfEvents
from ..readers.objects import Collection
from ..result import Events
from .scene import Scene

Arrays = Mapping[str, NDArray[Any]]


def keep(scene: Scene, file: FileOfEvents, branches: Names[str], start: int) -> Arrays:
    """Return `Events.kept` for these events, with their values of these branches."""
    entry = scene.columns["entry"]
    read = {name: file.branch(name)[entry] for name in sorted(branches)}
    form, _, buffers = ak.to_buffers(ak.to_packed(ak.Array({"entry": entry, **read})))
    return {
        "start": np.array(start),
        "prefixes": np.array(file.prefixes, dtype=str),
        "form": np.array(form.to_json()),
        **{f"branches/{name}": buffer for name, buffer in buffers.items()},
        **{f"columns/{name}": column for name, column in scene.columns.items()},
        **{f"offsets/{name}": each.offsets for name, each in scene.objects.items()},
        **{
            f"objects/{name}/{key}": column
            for name, each in scene.objects.items()
            for key, column in each.columns.items()
        },
    }


def restored(events: Events) -> tuple[Scene, FileOfEvents]:
    """Return the scene of these events with their scores, and what stands in for their file."""
    assert events.entry is not None
    assert events.score is not None
    kept = events.kept

    def under(prefix: str) -> dict[str, NDArray[Any]]:
        return {n.removeprefix(prefix): each for n, each in kept.items() if n.startswith(prefix)}

    lists = under("offsets/").items()
    objects = {name: Collection(offsets, under(f"objects/{name}/")) for name, offsets in lists}
    scene = Scene(objects, under("columns/"))
    entry = scene.columns["entry"]
    stored = ak.from_buffers(str(kept["form"]), len(entry), under("branches/"))
    # `branch` looks an event up by its entry in the chunk.
    places = np.searchsorted(entry, np.arange(entry.max(initial=-1) + 1))
    by_entry = ak.Array({name: stored[name][places] for name in stored.fields})
    file = FileOfEvents(Branches(by_entry), kept["prefixes"].tolist())
    own = scene.take(np.searchsorted(entry, events.entry - kept["start"]))
    # A score of exactly 1 belongs to the last bin below it.
    return own.with_columns(score=np.minimum(events.score, np.nextafter(1, 0))), file
