"""The classifier's inputs, by how well each tells signal from background alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...models.result import InputShape
from .table import Table


def separation(shape: InputShape) -> float:
    signal, background = np.maximum([shape.signal, shape.background], 0)
    filled = signal + background > 0
    return float(np.sum((signal - background)[filled] ** 2 / (signal + background)[filled]) / 2)


def by_separation(inputs: Sequence[InputShape]) -> list[InputShape]:
    return sorted(inputs, key=lambda shape: -separation(shape))


def classifier_inputs(inputs: Sequence[InputShape]) -> Table:
    return Table(
        "classifier_inputs",
        "The separation is ½ Σ (s − b)² / (s + b) over the bins of the two normalised histograms: "
        "0 for equal shapes, and 1 for shapes that do not overlap.",
        ("Input", "Separation"),
        [[shape.name, separation(shape)] for shape in by_separation(inputs)],
    )
