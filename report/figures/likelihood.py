"""−2 Δln L against one parameter, and its contours in the plane of two."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from scipy.special import chdtri, erfc

from ...stats.result import CouplingPlane, LikelihoodCurves
from ...stats.scans.result import LikelihoodPlane
from ..colours import BLUE, GREY
from ..wording import RESULT_LABELS
from . import canvas
from .canvas import ONE_SIGMA, STANDARD_MODEL, TWO_SIGMA, Entry, Style, key, literal

_RISE = r"$-2\,\Delta\ln L$"
#: The probability outside each interval.
_OUTSIDE = {"68%": erfc(0.5**0.5), "95%": 0.05}
_HIGHEST = 8.5
_SMOOTH_POINTS = 301
#: The label of each coupling's axis, and its value in the Standard Model.
COUPLING_AXES = {
    "kappa_lambda": (r"$\kappa_\lambda$", 1),
    "kappa_t": (r"$\kappa_t$", 1),
    "c2": ("$c_2$", 0),
}


def likelihood_curves(
    curves: LikelihoodCurves, x_label: str, fitted_to: str, nominal: str, at: float = 1
) -> Figure:
    """`nominal` names a mark on the axis, which stands `at` this value."""
    from scipy.interpolate import PchipInterpolator

    figure, axes = canvas.new_axes(x_label, _RISE)
    entries: list[Entry] = []
    visible = []
    for curve, colour, dashes, label in (
        (curves.fitted, "black", "-", RESULT_LABELS.get(fitted_to, "Expected")),
        (curves.stat_only, GREY, ":", "Statistics only"),
        (curves.expected, BLUE, "--", "Expected"),
    ):
        if curve is not None:
            x = np.union1d(
                curve.values, np.linspace(curve.values[0], curve.values[-1], _SMOOTH_POINTS)
            )
            rise = PchipInterpolator(curve.values, curve.rise)(x)
            shown = np.where(rise < _HIGHEST, rise, np.nan)
            entries.append((axes.plot(x, shown, color=colour, linestyle=dashes)[0], label))
            visible += x[rise < _HIGHEST].tolist()
    for name, outside in _OUTSIDE.items():
        level = chdtri(1, outside)
        axes.axhline(level, color=GREY, linewidth=0.7)
        place: Style = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "bottom"}
        axes.text(0.975, level, name, size=11, color=GREY, **place)
    low, high = min(visible), max(visible)
    low, high = low - 0.03 * (high - low), high + 0.08 * (high - low)
    if low < at < high:
        entries.append((axes.plot(at, 0, clip_on=False, **STANDARD_MODEL)[0], nominal))
    axes.set_xlim(low, high)
    canvas.legend_above(axes, entries, 0, _HIGHEST)
    return figure


def parameter_plane(plane: LikelihoodPlane) -> Figure:
    """Return the 68% and 95% regions of two parameters of interest."""
    figure, axes = canvas.new_axes(*(literal(name, 25) for name in plane.parameters))
    kind = RESULT_LABELS.get(plane.fitted_to, "Expected")
    entries: list[Entry] = []
    for region, colour in reversed(list(zip(plane.regions, (ONE_SIGMA, TWO_SIGMA), strict=True))):
        path = Path.make_compound_path(*(Path(ring, closed=True) for ring in region.outlines))
        axes.add_patch(PathPatch(path, facecolor=colour, edgecolor="none"))
        entries.insert(0, (Patch(color=colour), f"{kind}, {region.cl:.0%}"))
    (mark,) = axes.plot(*plane.best, "+", color="black", markersize=10, zorder=6)
    entries.append((mark, "Best fit"))
    vertices = np.concatenate(plane.regions[-1].outlines)
    margin = 0.08 * np.ptp(vertices, axis=0)
    (left, low), (right, high) = vertices.min(axis=0) - margin, vertices.max(axis=0) + margin
    axes.set_xlim(left, right)
    canvas.legend_above(axes, entries, low, high)
    return figure


def coupling_plane(plane: CouplingPlane, fitted_to: str) -> Figure:
    from scipy.interpolate import RectBivariateSpline

    labels, standard = zip(*(COUPLING_AXES[name] for name in plane.axes), strict=True)
    figure, axes = canvas.new_axes(*labels)
    columns, rows = (getattr(plane, name) for name in plane.axes)
    x, y = (np.linspace(grid[0], grid[-1], _SMOOTH_POINTS) for grid in (columns, rows))
    # The rise goes with the square of the signal, and a spline follows its root better.
    degrees = {"kx": min(3, len(rows) - 1), "ky": min(3, len(columns) - 1)}
    height = RectBivariateSpline(rows, columns, np.sqrt(np.add(plane.rise, 1)), **degrees)(y, x)
    levels = [np.sqrt(chdtri(2, outside) + 1) for outside in _OUTSIDE.values()]
    colours = ONE_SIGMA, TWO_SIGMA
    axes.contourf(x, y, height, [min(height.min(), 0) - 1, *levels], colors=colours)
    kind = RESULT_LABELS.get(fitted_to, "Expected")
    entries: list[Entry] = [
        (Patch(color=colour), f"{kind}, {name}")
        for colour, name in zip(colours, _OUTSIDE, strict=True)
    ]
    entries.append((axes.plot(*standard, **STANDARD_MODEL)[0], "SM"))
    if fitted_to != "asimov":
        axes.plot(*plane.best, "+", color="black", markersize=10, zorder=6)
        entries.append((key(marker="+", markersize=10, linestyle=""), "Best fit"))
    axes.set_xlim(x[0], x[-1])
    canvas.legend_above(axes, entries, y[0], y[-1])
    axes.axhline(y[-1], color="black", linewidth=0.8)
    axes.set_yticks([tick for tick in axes.get_yticks() if y[0] <= tick <= y[-1]])
    return figure
