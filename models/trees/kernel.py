"""The compiled walk through boosted trees."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import compiled

Table = NDArray[Any]


@compiled(boundscheck=True)
def leaf_sums(
    inputs: Table, roots: Table, children: Table, feature: Table, threshold: Table, value: Table
) -> NDArray[np.float64]:
    sums = np.zeros(len(inputs))
    for event in range(len(inputs)):
        for root in roots:
            node, child = -1, root
            # Children come after their parent, so even a damaged file cannot make it loop.
            while child > node:
                node = child
                child = children[node, 1 if inputs[event, feature[node]] > threshold[node] else 0]
            sums[event] += value[node]
    return sums
