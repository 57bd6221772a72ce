"""Stacked backgrounds with their uncertainty, a signal and data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincinv

from ..processes import Component
from .canvas import Entry, Style, key, legend_above, positive_range

Floats = NDArray[np.float64]

#: Outside a central interval of one standard deviation, on each side.
_TAIL = 0.158655
#: A logarithmic axis shows no more than this below its highest point.
_MAX_RANGE = 1e7


@dataclass(frozen=True)
class Points:
    label: str
    #: None where blinded.
    counts: Sequence[float | None]

    def interval(self) -> tuple[Floats, Floats, Floats]:
        """The counts between the ends of their Garwood interval; NaN where blinded."""
        counts = np.array(self.counts, float)
        low = np.where(counts == 0, 0, gammaincinv(counts, _TAIL))
        return low, counts, gammaincinv(counts + 1, 1 - _TAIL)


def draw_band(axes: Axes, edges: ArrayLike, low: Floats, high: Floats) -> Entry:
    style: Style = {"facecolor": "none", "edgecolor": "0.25", "hatch": "/////", "linewidth": 0}
    return axes.stairs(high, edges, baseline=low, fill=True, **style), "Uncertainty"


def draw_points(axes: Axes, edges: ArrayLike, low: Floats, values: Floats, high: Floats) -> None:
    centres = np.convolve(np.asarray(edges), [0.5, 0.5], "valid")
    axes.vlines(centres, low, high, color="black", linewidth=1.1, zorder=4)
    axes.plot(centres, values, "o", color="black", markersize=4.5, zorder=4)


def draw_stack(
    axes: Axes,
    edges: ArrayLike,
    backgrounds: Sequence[Component],
    signal: Component,
    data: Points | None,
    *,
    marks: Sequence[Entry],
    log: bool,
    uncertainty: Floats | None = None,
) -> float:
    """The band is the MC error, unless given. Returns the height below the legend."""
    total = np.sum([each.values for each in backgrounds], axis=0)
    above, below = np.zeros((2, len(total)))
    entries: list[Entry] = []
    for each in reversed(backgrounds):
        # A negative yield hangs below zero, where it hides no other process.
        base = np.where(each.values < 0, below, above)
        patch = axes.stairs(base + each.values, edges, baseline=base, fill=True, color=each.colour)
        entries.insert(0, (patch, each.label))
        above, below = above + each.values.clip(min=0), below + each.values.clip(max=0)
    axes.stairs(total, edges, baseline=None, color="black", linewidth=0.8)

    error = uncertainty
    if error is None:
        error = np.sqrt(np.sum([each.variances for each in backgrounds], axis=0))
    band, label = draw_band(axes, edges, total - error, total + error)
    entries.append((band, "MC error" if uncertainty is None else label))
    axes.stairs(signal.values, edges, baseline=None, color=signal.colour, linewidth=2, zorder=3)
    entries.append((key(color=signal.colour), signal.label))

    shown = [above, below, total + error, signal.values]
    if data is not None:
        interval = data.interval()
        draw_points(axes, edges, *interval)
        entries.append((key(marker="o", markersize=4.5, linestyle=""), data.label))
        shown += interval[1:]
    axes.set_xlim(np.asarray(edges)[[0, -1]].tolist())
    if log:
        low, high = positive_range(*shown)
        low = max(low / 2, high / _MAX_RANGE)
    else:
        low, high = 1.05 * np.nanmin(shown), np.nanmax(shown) or 1
    return legend_above(axes, [*entries, *marks], low, high, log=log)
