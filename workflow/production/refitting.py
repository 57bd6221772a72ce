"""Fits the simulation's importance to pilot shards, from the last stage back to the first."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...models.importance import Layers, PairRows, fit_mean, predict
from ...simulation.importance import STAGES, Importance, Layer
from ...simulation.pilots import read_stage
from ..errors import WorkflowError

#: Of one stage, over all shards. It bounds the memory.
_MOST_EVENTS = 600_000
_DIGITS = 4


def _examples(
    shard: Path, stage: int, worth: NDArray[np.float64], later: Layers | None, most: int
) -> tuple[PairRows, NDArray[np.float64]]:
    """Return the events that went on from this stage, and the square of what came of them."""
    seen = read_stage(shard, stage)
    continued = np.flatnonzero(seen["continued"])
    if later is None:
        target = worth**2
    else:
        # The later network knows of each child what its few finished events would only sample.
        children = read_stage(shard, stage + 1)
        expected = predict(later, PairRows(children["features"], children["pairs"]))
        shares = children["share"] * expected
        by_parent = np.bincount(children["parent"], shares, len(seen["pairs"]))
        target = by_parent[continued].astype(np.float64)
    return PairRows(seen["features"], seen["pairs"]).take(continued[:most]), target[:most]


def _stored(layers: Layers) -> list[Layer]:
    return [
        Layer(
            weights=weights.astype(float).round(_DIGITS).tolist(),
            biases=biases.astype(float).round(_DIGITS).tolist(),
        )
        for weights, biases in layers
    ]


def fit_importance(worth: Mapping[str, NDArray[np.float64]]) -> Importance:
    """`worth` has, for each pilot shard, that of its stored events."""
    least = min(values.min() for values in worth.values())
    most = _MOST_EVENTS // len(worth)
    fitted: list[Layers] = []
    for stage in reversed(range(STAGES)):
        later = fitted[0] if fitted else None
        parts = [_examples(Path(file), stage, worth[file], later, most) for file in sorted(worth)]
        target = np.concatenate([target for _, target in parts])
        if len(target) < 100:
            raise WorkflowError("The pilot shards hold too few events to fit: raise --events.")
        rows = PairRows.concatenate([rows for rows, _ in parts])
        fitted.insert(0, fit_mean(rows, np.maximum(target, (0.1 * least) ** 2)))
    return Importance(stages=list(map(_stored, fitted)))
