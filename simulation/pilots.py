"""What the sampler saw at each stage of a pilot shard, which an importance is fitted to."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot
from numpy.typing import NDArray

from .importance import FEATURES, STAGES

_TREES = [f"Stage{stage}" for stage in range(STAGES)]


def append_stages(detector_output: Path, shard: Path) -> None:
    with uproot.open(detector_output) as source, uproot.update(shard) as target:
        for name in _TREES:
            columns = source[name].arrays(how=dict)
            tree = target.mktree(name, {n: column.type.content for n, column in columns.items()})
            tree.compression = None  # large, and of no use to anyone after the fit
            if source[name].num_entries:
                tree.extend(columns)


def read_stage(shard: Path, stage: int) -> dict[str, NDArray[Any]]:
    """Return the columns of native/pilot.h, with `pairs` rows of `features` for each event.

    The events that are `continued` at the last stage are the shard's own, in their order.
    """
    with uproot.open(shard) as file:
        tree = file[_TREES[stage]]
        features = tree["features"].array()
        columns = tree.arrays(["parent", "share", "continued", "importance"], library="np")
    return {
        **columns,
        "pairs": ak.to_numpy(ak.num(features)) // FEATURES,
        "features": np.reshape(ak.to_numpy(ak.flatten(features)), (-1, FEATURES)),
    }
