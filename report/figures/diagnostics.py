"""The figures that check a fit: its likelihood, pulls, correlations and yields."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...stats.scans.result import ChannelYields, Diagnostics
from ..processes import FITTED_SIGNAL_COLOUR, SIGNAL_COLOUR, Component, styles
from ..wording import FITTED_TO, fitted_mu
from . import canvas
from .canvas import Style, literal
from .likelihood import likelihood_curves
from .stack import Floats, Points, draw_ratio, draw_stack

_MAX_PULLS = 50
_MAX_CORRELATED = 20
#: Channels share a figure up to these numbers of bins and channels.
_MAX_BINS, _MAX_CHANNELS = 60, 6
_MAX_YIELD_FIGURES = 12


def _title(checks: Diagnostics) -> str:
    return f"Fit to {FITTED_TO[checks.fitted_to]}"


def pulls(checks: Diagnostics) -> Figure:
    """If there are too many, those that the fit has changed most."""
    rows = [(p.label, p.pull, p.constraint or 0) for p in checks.parameters if p.pull is not None]
    changed = sorted(rows, key=lambda row: -(row[1] ** 2 + abs(1 - row[2] ** 2)))
    shown = sorted(changed[:_MAX_PULLS])
    slots = max(len(shown), 3)
    height = 1.1 + 0.21 * slots
    figure = Figure(figsize=(8.4, height))
    figure.subplots_adjust(left=0.46, right=0.98, bottom=0.7 / height, top=1 - 0.4 / height)
    axes = figure.add_subplot(xlabel="Pull and error [pre-fit σ]")
    axes.axvspan(-2, 2, color="0.95", linewidth=0)
    axes.axvspan(-1, 1, color="0.87", linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8)
    values, errors = [row[1] for row in shown], [row[2] for row in shown]
    axes.errorbar(
        values, range(len(shown)), xerr=errors, fmt="o", color="black", markersize=4, elinewidth=1.2
    )
    reach = max([2.5, *(1.05 * (abs(pull) + error) for _, pull, error in shown)])
    axes.set(xlim=(-reach, reach), ylim=(slots - 0.2, -0.8))
    canvas.name_rows(axes, [row[0] for row in shown], 24)
    figure.text(
        0.98,
        1 - 0.3 / height,
        f"{_title(checks)}; {len(shown)} of {len(rows)} nuisances",
        size=12,
        ha="right",
    )
    return figure


def correlations(checks: Diagnostics) -> Figure:
    labels = {parameter.name: parameter.label for parameter in checks.parameters}
    names = [labels[name] for name in checks.correlations.names[:_MAX_CORRELATED]]
    size = len(names)
    matrix = np.array(checks.correlations.matrix)[:size, :size]
    side = 0.31 * max(size, 8)
    width, height = side + 4.9, side + 3.3
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((3.8 / width, 2.9 / height, side / width, side / height))
    cells = axes.pcolormesh(*[np.arange(size)] * 2, matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(matrix):
        if abs(value) >= 0.095 and row != column:
            colour = "white" if abs(value) > 0.6 else "black"
            text = f"{100 * value:.0f}".replace("-", "−")
            axes.text(column, row, text, size=8.5, color=colour, ha="center", va="center")
    axes.set_ylim(size - 0.5, -0.5)
    canvas.name_rows(axes, names, 24)
    ticks = [literal(name, 24) for name in names]
    axes.set_xticks(range(size), ticks, size=11, rotation=45, ha="right", rotation_mode="anchor")
    axes.tick_params(which="both", length=0)
    bar = figure.add_axes(((side + 3.9) / width, 2.9 / height, 0.15 / width, side / height))
    figure.colorbar(cells, bar, label="Correlation (cells in %)").ax.tick_params(labelsize=11)
    canvas.heading(axes, "", f"{_title(checks)}; {size} of {len(checks.parameters)} parameters")
    return figure


def _sum(
    channels: Sequence[ChannelYields], kind: str, names: Sequence[str] | None = None
) -> Floats:
    """Add up these samples, or all, in the bins of all channels."""
    return np.concatenate(
        [
            sum(
                (
                    np.array(own)
                    for name, own in getattr(channel, kind).items()
                    if names is None or name in names
                ),
                np.zeros(len(channel.total)),
            )
            for channel in channels
        ]
    )


def _stacked(checks: Diagnostics, channels: Sequence[ChannelYields]) -> list[Component]:
    """Ranked by their largest share of a bin, so that a large control region does not decide."""
    shares: defaultdict[str, float] = defaultdict(float)
    for channel in checks.channels:
        for name, own in channel.backgrounds.items():
            shares[name] = max(shares[name], np.max(own / np.maximum(channel.total, 1e-6)))
    parts = [
        (label, colour, _sum(channels, "backgrounds", names))
        for label, colour, names in styles(sorted(shares, key=lambda name: -shares[name]))
    ]
    parts.insert(0, ("Signal, fitted", FITTED_SIGNAL_COLOUR, _sum(channels, "signals")))
    return [Component(label, colour, values, 0 * values) for label, colour, values in parts]


def _name_channels(axes: Axes, channels: Sequence[ChannelYields], ends: Sequence[int]) -> None:
    room = axes.bbox.width / axes.figure.dpi * 72 / 11 / ends[-1]
    tilted = any(
        literal(c.name, max(room * len(c.total), 3)) != literal(c.name, 99) for c in channels
    )
    names = [literal(channel.name, 14 if tilted else 99) for channel in channels]
    centres = [(start + stop) / 2 for start, stop in pairwise(ends)]
    tilt: Style = {"rotation": 15, "ha": "right", "rotation_mode": "anchor"} if tilted else {}
    axes.set_xticks(centres, names, size=10 if tilted else 11, **tilt)
    axes.set_xticks(range(ends[-1]) if ends[-1] <= _MAX_BINS else [], minor=True)
    axes.tick_params("x", which="major", length=0, pad=6)


def postfit_yields(
    checks: Diagnostics, channels: Sequence[ChannelYields], left: str = "", right: str = ""
) -> Figure:
    def joined(field: str) -> Floats:
        return np.concatenate([getattr(channel, field) for channel in channels])

    figure, axes, ratio = canvas.two_panels("", "Events per bin", width=7.4)
    ends = [0, *accumulate(len(channel.total) for channel in channels)]
    edges, total, error = range(ends[-1] + 1), joined("total"), joined("total_error")
    data = None
    if checks.fitted_to != "asimov":
        data = Points(FITTED_TO[checks.fitted_to].capitalize(), joined("data").tolist())
    signal = Component("Signal, μ = 1", SIGNAL_COLOUR, joined("prefit_signal"), 0 * total)
    stacked = _stacked(checks, channels)
    height = draw_stack(
        axes,
        edges,
        stacked,
        signal,
        data,
        marks=[],
        log=True,
        uncertainty=error,
        title=f"{_title(checks)}: {fitted_mu(checks.best_fit)}",
    )

    draw_ratio(ratio, edges, total, error, data, "Ratio to fit")
    for end in ends[1:-1]:
        axes.axvline(end, ymax=height, color="black", linewidth=0.8)
        ratio.axvline(end, color="black", linewidth=0.8)
    _name_channels(ratio, channels, ends)
    axes.tick_params("x", which="major", length=0)
    canvas.heading(axes, left, right)
    return figure


def channel_groups(checks: Diagnostics) -> dict[str, list[ChannelYields]]:
    """Group the channels by the name of their figure. Of very many, only the first are drawn."""
    groups: list[list[ChannelYields]] = [[]]
    for channel in checks.channels:
        bins = sum(len(each.total) for each in [*groups[-1], channel])
        if groups[-1] and (bins > _MAX_BINS or len(groups[-1]) == _MAX_CHANNELS):
            groups.append([])
        groups[-1].append(channel)
    return {f"postfit_{n}": group for n, group in enumerate(groups[:_MAX_YIELD_FIGURES], start=1)}


def _likelihood_of_mu(checks: Diagnostics, nominal: str, left: str, right: str) -> Figure:
    figure = likelihood_curves(checks.curves, "μ", checks.fitted_to, nominal)
    canvas.heading(figure.axes[0], left, right)
    return figure


def diagnostic_figures(
    checks: Diagnostics, nominal: str = "μ = 1", left: str = "", right: str = ""
) -> Iterator[tuple[str, partial[Figure]]]:
    """`nominal` names the signal at μ = 1. `left` and `right` head the figures."""
    yield "likelihood_mu", partial(_likelihood_of_mu, checks, nominal, left, right)
    yield "pulls", partial(pulls, checks)
    if len(checks.correlations.names) > 1:
        yield "correlations", partial(correlations, checks)
    for name, channels in channel_groups(checks).items():
        yield name, partial(postfit_yields, checks, channels, left, right)
