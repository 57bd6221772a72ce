"""An axis of the score that opens up its top, where the signal is."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from ...stats.result import Inference, ScoreDistribution

#: Those that get a tick, as far as there is room, with the roundest first.
_TICKS = (0, 1, 0.9, 0.99, 0.999, 0.9999, 0.5, 0.95, 0.995, 0.9995, 0.8, 0.98, 0.7, 0.2, 0.3, 0.6)
#: The share of the axis that one character of a tick's label takes.
_CHARACTER = 0.021


class ScoreAxis:
    """Places scores between 0 and 1 along an axis. Results up to 0.7.0 get a linear one."""

    def __init__(self, inference: Inference) -> None:
        self.bins: ScoreDistribution = inference.opened_distribution or inference.distribution
        self.edges = self.place(self.bins.edges)
        self.working_point = float(self.place(inference.working_point.score))

    def place(self, score: ArrayLike) -> NDArray[np.float64]:
        """Return where these scores lie."""
        scores, width = np.asarray(score, np.float64), self.bins.top_width
        if width is None:
            return scores
        return np.asarray(np.log1p(-scores / (1 + width)) / np.log(width / (1 + width)))

    def mark(self, axes: Axes) -> None:
        """Give the axes this range, and ticks that name scores."""
        axes.set_xlim(0, 1)
        if self.bins.top_width is None:
            return
        ticks: dict[str, float] = {}
        for score in _TICKS:
            label, at = f"{score:g}", float(self.place(score))
            gaps = (abs(at - x) / _CHARACTER - (len(label) + len(n)) / 2 for n, x in ticks.items())
            if min(gaps, default=2) > 1.5:
                ticks[label] = at
        axes.set_xticks(list(ticks.values()), list(ticks))
        axes.set_xticks([], minor=True)
