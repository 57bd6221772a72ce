"""The figure of a scan over points: a Brazil plot, exclusion contours, or one row for each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from numpy.typing import NDArray

from ...stats.scans.result import Contours, Point, PointLayout, PointScan, ScanAxis
from ..colours import GREY, RED
from ..wording import RESULT_LABELS, percent
from . import canvas
from .canvas import ONE_SIGMA, SPARSE, TWO_SIGMA, Entry, Style, key, typeset

_MAX_ROWS = 40
_FAILED: Style = {"marker": "x", "color": RED, "linestyle": "", "markersize": 7, "zorder": 4}
_FEW_EVENTS = "Too few events"


@dataclass(frozen=True)
class _Limits:
    """The limits of some points, in fb if all have that, and NaN where there is none."""

    expected: NDArray[np.float64]
    observed: NDArray[np.float64]
    #: What μ = 1 stands for.
    signal: NDArray[np.float64]
    failed: NDArray[np.bool_]
    few_events: NDArray[np.bool_]
    from_toys: NDArray[np.bool_]
    in_fb: bool

    @classmethod
    def of(cls, points: Sequence[Point]) -> _Limits:
        in_fb = all(point.limit_fb for point in points if point.limit)
        table = np.full((len(points), 7), np.nan)
        for row, point in zip(table, points, strict=True):
            if point.limit and (shown := point.limit_fb if in_fb else point.limit):
                signal = shown.expected[0] / point.limit.expected[0]
                row[:] = np.array([*shown.expected, shown.observed, signal], float)
        few_events = np.array([point.few_events and not point.toys for point in points])
        from_toys = np.array([point.toys is not None for point in points])
        failed = np.isnan(table[:, 0])
        return cls(table[:, :5], table[:, 5], table[:, 6], failed, few_events, from_toys, in_fb)

    def title(self, cl: float) -> str:
        return f"{percent(cl)} CL upper limit on {'σ [fb]' if self.in_fb else 'μ'}"

    @property
    def signal_label(self) -> str:
        return "Signal as given" if self.in_fb else "μ = 1"

    @property
    def range(self) -> tuple[float, float]:
        """It includes the signal, unless that is far from every limit."""
        low, high = canvas.positive_range(self.expected, self.observed)
        near = self.signal[(self.signal > low / 10) & (self.signal < high * 10)]
        return canvas.positive_range(self.expected, self.observed, near)


def _observed_label(scan: PointScan) -> str:
    return RESULT_LABELS["injected" if scan.injected else "data"]


def _marks(
    axes: Axes, x: NDArray[np.float64], y: NDArray[np.float64], limits: _Limits
) -> list[Entry]:
    entries: list[Entry] = []
    for marked, style, label in (
        (limits.few_events, {"color": "black", **SPARSE}, _FEW_EVENTS),
        (limits.from_toys, {"color": "black", **SPARSE, "marker": "s"}, "From toys"),
        (limits.failed, _FAILED, "Failed"),
    ):
        if marked.any():
            entries.append((axes.plot(x[marked], y[marked], clip_on=False, **style)[0], label))
    return entries


def _margins(axis: ScanAxis, values: NDArray[np.float64]) -> tuple[float, float]:
    low, high = (np.log if axis.logarithmic else np.asarray)([values.min(), values.max()])
    ends = np.array([low, high]) + np.array([-0.03, 0.03]) * (high - low)
    low, high = np.exp(ends) if axis.logarithmic else ends
    return low, high


def _set_x_axis(axes: Axes, axis: ScanAxis, values: NDArray[np.float64]) -> None:
    ends = _margins(axis, values)
    axes.set(xscale="log" if axis.logarithmic else "linear", xlim=ends)
    if axis.logarithmic:
        canvas.log_ticks(axes.xaxis, *ends)


def _along_a_line(scan: PointScan, layout: PointLayout) -> Figure:
    x = np.array([at[0] for at, _ in layout.placed])
    limits = _Limits.of([point for _, point in layout.placed])
    figure, axes = canvas.new_axes(typeset(layout.axes[0].label), limits.title(scan.cl))
    good = ~limits.failed
    entries = canvas.draw_expected(axes, x[good], limits.expected[good])
    if np.isfinite(limits.observed).any():
        (line,) = axes.plot(x[good], limits.observed[good], "o-", color="black", markersize=4)
        entries.insert(0, (line, _observed_label(scan)))
    low, high = limits.range
    if ((limits.signal > low) & (limits.signal < high)).any():
        (line,) = axes.plot(x[good], limits.signal[good], color=RED, linewidth=1.2)
        entries.append((line, limits.signal_label))
    entries += _marks(axes, x, np.where(good, limits.expected[:, 2], low), limits)
    _set_x_axis(axes, layout.axes[0], x)
    canvas.legend_above(axes, entries, low, high, log=True)
    return figure


def _in_a_plane(scan: PointScan, layout: PointLayout, contours: Contours) -> Figure:
    x, y = np.array([at for at, _ in layout.placed]).T
    limits = _Limits.of([point for _, point in layout.placed])
    figure = Figure(figsize=(7.4, 5.8))
    figure.subplots_adjust(left=0.125, right=0.84, bottom=0.11, top=0.94)
    x_label, y_label = (typeset(axis.label) for axis in layout.axes)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)

    # The excluded regions lie within each other, so each is painted over the one before.
    regions = contours.expected[:2] + contours.expected[3:]
    for region, colour in zip(regions, (TWO_SIGMA, ONE_SIGMA, TWO_SIGMA, "white"), strict=True):
        path = Path.make_compound_path(*(Path(ring, closed=True) for ring in region.excluded))
        edge = "white" if colour == "white" else "none"
        axes.add_patch(PathPatch(path, facecolor=colour, edgecolor=edge, linewidth=0.6))
    entries: list[Entry] = []
    for contour, dashes, label in (
        (contours.observed, "-", _observed_label(scan)),
        (contours.expected[2], "--", "Expected"),
    ):
        if contour is not None:
            for line in contour.lines:
                axes.plot(*np.array(line).T, color="black", linestyle=dashes, zorder=3.5)
            reach = "" if contour.lines else f": {'all' if contour.excluded else 'none'} excluded"
            entries.append((key(linestyle=dashes), label + reach))
    entries += [(Patch(color=ONE_SIGMA), "±1σ"), (Patch(color=TWO_SIGMA), "±2σ")]

    good = ~limits.failed
    shown = limits.observed if contours.observed else limits.expected[:, 2]
    dots = axes.scatter(x[good], y[good], 16, shown[good], norm="log", linewidths=0, zorder=3.2)
    kind = _observed_label(scan) if contours.observed else "Expected"
    bar = figure.colorbar(dots, figure.add_axes((0.855, 0.11, 0.022, 0.83)))
    bar.set_label(f"{kind} {limits.title(scan.cl)}", size=12)
    canvas.log_ticks(bar.ax.yaxis, *bar.ax.get_ylim())
    bar.ax.tick_params(labelsize=11)
    entries += _marks(axes, x, y, limits)
    _set_x_axis(axes, layout.axes[0], x)
    canvas.legend_above(axes, entries, *_margins(layout.axes[1], y), log=layout.axes[1].logarithmic)
    return figure


def _in_rows(scan: PointScan) -> Figure:
    """If there are too many, those with the lowest expected limits on μ."""
    ranked = sorted(scan.points, key=lambda p: p.limit.expected[2] if p.limit else math.inf)
    points = scan.points if len(scan.points) <= _MAX_ROWS else ranked[:_MAX_ROWS]
    limits, rows = _Limits.of(points), np.arange(len(points), dtype=float)
    slots = max(len(points), 3)
    height = 1.65 + 0.3 * slots
    figure = Figure(figsize=(7.4, height))
    figure.subplots_adjust(left=0.33, bottom=0.7 / height, top=1 - 0.95 / height)
    axes = figure.add_subplot(xlabel=limits.title(scan.cl))

    bands = np.minimum(limits.expected.T, 10 * limits.range[1])
    two = axes.barh(rows, bands[4] - bands[0], 0.7, bands[0], color=TWO_SIGMA)
    one = axes.barh(rows, bands[3] - bands[1], 0.7, bands[1], color=ONE_SIGMA)
    axes.vlines(bands[2], rows - 0.35, rows + 0.35, color="black", linestyle=(0, (2, 1)))
    entries: list[Entry] = [(key(linestyle="--"), "Expected"), (one[0], "±1σ"), (two[0], "±2σ")]
    if np.isfinite(limits.observed).any():
        (dots,) = axes.plot(limits.observed, rows, "o", color="black", markersize=5, zorder=4)
        entries.insert(0, (dots, _observed_label(scan)))
    low, high = limits.range
    if ((limits.signal > low) & (limits.signal < high)).any():
        axes.vlines(limits.signal, rows - 0.5, rows + 0.5, color=RED, linewidth=1.2)
        entries.append((key(color=RED, linewidth=1.2), limits.signal_label))
    entries += _marks(axes, np.where(limits.failed, low, bands[2]), rows, limits)

    axes.set(xscale="log", xlim=(low, high), ylim=(slots - 0.4, -0.6))
    canvas.log_ticks(axes.xaxis, low, high)
    canvas.name_rows(axes, [point.name for point in points])
    canvas.legend(
        axes, entries, loc="lower left", bbox_to_anchor=(-0.02, 1), ncols=4, borderaxespad=0
    )
    if len(points) < len(scan.points):
        note = f"The lowest {len(points)} of {len(scan.points)}"
        figure.text(0.01, 1 - 0.85 / height, note, size=11, color=GREY)
    return figure


def points_figure(scan: PointScan, layout: PointLayout, left: str = "", right: str = "") -> Figure:
    """`left` and `right` stand above the axes. At least one point must have a result."""
    if not layout.axes:
        figure = _in_rows(scan)
        box = figure.axes[0].get_position()
        top = (1 - 0.25 / figure.get_figheight() - box.y0) / box.height
        canvas.heading(figure.axes[0], left, right, top)
        return figure
    contours = layout.contours
    figure = _in_a_plane(scan, layout, contours) if contours else _along_a_line(scan, layout)
    canvas.heading(figure.axes[0], left, right)
    return figure
