"""Stacked backgrounds with their uncertainty, a signal and data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import StepPatch
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincinv

from ..processes import SIGNAL_COLOUR, Component
from .canvas import Entry, Style, key, legend_above, positive_range

Floats = NDArray[np.float64]

#: Outside a central interval of one standard deviation, on each side.
_TAIL = 0.158655
#: A logarithmic axis shows no more than this below its highest point.
_MAX_RANGE = 1e7
#: It shows the signal down to its peak over this. A linear axis shows a range of this factor.
_SIGNAL_RANGE, _LINEAR_RANGE = 10, 30
#: The top of a ratio panel, so that one nearly empty bin does not flatten all others.
_MAX_RATIO = 2.45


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


def _steps(axes: Axes, values: Floats, edges: ArrayLike, **style: Any) -> StepPatch:
    """Draw as `axes.stairs` does, without its slow search for the range of the axes."""
    area: Style = {"fill": True, "linewidth": 0}
    line: Style = {"fill": False, "baseline": None}
    patch = StepPatch(values, edges, **(area if "baseline" in style else line), **style)
    axes.add_artist(patch)
    return patch


def draw_band(axes: Axes, edges: ArrayLike, low: Floats, high: Floats) -> Entry:
    style: Style = {"facecolor": "none", "edgecolor": "0.25", "hatch": "/////"}
    return _steps(axes, high, edges, baseline=low, **style), "Uncertainty"


def _centres(edges: ArrayLike) -> Floats:
    return np.convolve(np.asarray(edges), [0.5, 0.5], "valid")


def draw_points(axes: Axes, edges: ArrayLike, low: Floats, values: Floats, high: Floats) -> None:
    centres = _centres(edges)
    axes.vlines(centres, low, high, color="black", linewidth=1.1, zorder=4)
    axes.plot(centres, values, "o", color="black", markersize=4.5, zorder=4)


def _log_range(total: Floats, signal: Floats, others: Sequence[Floats]) -> tuple[float, float]:
    """Show every bin of the background and the bulk of the signal, but not its far tails."""
    _, high = positive_range(total, signal, *others)
    low, _ = positive_range(total, signal.max() / _SIGNAL_RANGE, *others[1:], high)
    return max(low / 3, high / _MAX_RANGE), high


def needs_log(total: Floats, signal: Floats | None) -> bool:
    """Tell whether a linear axis would hide the signal, or the background of some bins."""
    signal = 0 * total if signal is None else signal
    peak = max(total.max(), signal.max())
    smallest = min(total[total > 0].min(initial=peak), signal.max() if signal.max() > 0 else peak)
    return bool(peak > _LINEAR_RANGE * smallest > 0)


def draw_stack(
    axes: Axes,
    edges: ArrayLike,
    backgrounds: Sequence[Component],
    signal: Component | None,
    data: Points | None,
    *,
    marks: Sequence[Entry],
    log: bool,
    uncertainty: Floats | None = None,
    title: str = "",
) -> float:
    """Draw the stack, whose band is by default the MC error. Return the height below the legend."""
    above, below, variance = np.zeros((3, np.size(edges) - 1))
    entries: list[Entry] = []
    for each in reversed(backgrounds):
        # A negative yield hangs below zero, where it hides no other process.
        base = np.where(each.values < 0, below, above)
        patch = _steps(axes, base + each.values, edges, baseline=base, facecolor=each.colour)
        # An estimate is absent from its own region, where its name would claim the data's excess.
        if each.values.any():
            entries.insert(0, (patch, each.label))
        above, below = above + each.values.clip(min=0), below + each.values.clip(max=0)
        variance = variance + each.variances
    total, error = above + below, np.sqrt(variance) if uncertainty is None else uncertainty
    if backgrounds:
        _steps(axes, total, edges, edgecolor="black", linewidth=0.8)
        band, label = draw_band(axes, edges, total - error, total + error)
        entries.append((band, "MC error" if uncertainty is None else label))
    if signal:
        _steps(axes, signal.values, edges, edgecolor=signal.colour, linewidth=2, zorder=3)
        entries.append((key(color=signal.colour), signal.label))

    shown, line = [total + error], signal.values if signal else 0 * total
    if data is not None:
        interval = data.interval()
        # Error bars in bins where nothing is expected and nothing was seen would only be a fence.
        is_empty = (interval[1] == 0) & (total == 0)
        draw_points(axes, edges, *(np.where(is_empty, np.nan, each) for each in interval))
        entries.append((key(marker="o", markersize=4.5, linestyle=""), data.label))
        shown += interval[1:]
    axes.set_xlim(np.asarray(edges)[[0, -1]].tolist())
    if log:
        low, high = _log_range(above, line, shown)
    else:
        shown += [above, below, line]
        low, high = 1.05 * np.nanmin(shown), 1.03 * np.nanmax(shown) or 1
    return legend_above(axes, [*entries, *marks], low, high, log=log, title=title)


def draw_ratio(
    axes: Axes,
    edges: ArrayLike,
    total: Floats,
    uncertainty: Floats,
    data: Points | None,
    label: str,
    signal: Floats | None = None,
) -> None:
    """Draw the band, the data and any signal over `total`. Arrows mark points beyond the range."""
    total = np.where(total > 1e-6, total, np.nan)
    draw_band(
        axes, edges, *np.nan_to_num([1 - uncertainty / total, 1 + uncertainty / total], nan=1)
    )
    axes.axhline(1, color="black", linewidth=0.8)
    deviations = [uncertainty / total]
    if signal is not None:
        _steps(axes, 1 + signal / total, edges, edgecolor=SIGNAL_COLOUR, linewidth=2)
        deviations.append(signal / total)
    ratios = [each / total for each in data.interval()] if data else []
    sizes = np.abs([*deviations, *(each - 1 for each in ratios)])
    reach = min(1.2 * np.nanmax(sizes, initial=0.01), _MAX_RATIO - 1)
    if ratios:
        draw_points(axes, edges, *ratios)
        beyond = _centres(edges)[ratios[1] > 1 + reach]
        axes.plot(beyond, np.full(len(beyond), 1 + 0.88 * reach), "^", color="black", markersize=5)
    axes.set_ylim(max(0, 1 - reach), 1 + reach)
    axes.locator_params("y", nbins=4)
    axes.set_ylabel(label, loc="center", size=11)


def marked_ranges(edges: Sequence[float], marked: Iterable[bool]) -> list[tuple[float, float]]:
    """Return the lower and upper edge of each run of neighbouring bins that are marked."""
    runs = np.flatnonzero(np.diff([0, *marked, 0])).reshape(-1, 2)
    return [(edges[start], edges[stop]) for start, stop in runs]
