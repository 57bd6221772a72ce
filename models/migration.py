"""Brings the weights of a model stored by an earlier release to today's network."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..processors.result import FEATURE_COLUMNS

Weights = dict[str, NDArray[Any]]


def migrated(weights: Weights, format_version: int) -> Weights:
    """Format 1 knew only the first event features. The others get zero weight: no score changes."""
    known = len(weights["scale_features.mean"])
    if format_version > 1 or not known:
        return weights

    def widened(array: NDArray[Any], value: float) -> NDArray[Any]:
        added = np.full((*array.shape[:-1], len(FEATURE_COLUMNS) - known), value, array.dtype)
        return np.concatenate([array, added], axis=-1)

    neutral = {
        "scale_features.mean": 0,
        "scale_features.spread": 1,
        "embed_features.weight": 0,
        "head.0.weight": 0,
    }
    return {
        name: widened(a, neutral[name]) if name in neutral else a for name, a in weights.items()
    }
