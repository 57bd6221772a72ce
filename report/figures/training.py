"""How training went, and whether the network learnt its training events by heart."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ...models.result import TrainingRecord
from ..colours import BLUE, GREY, ORANGE
from ..processes import SIGNAL_COLOUR
from .canvas import Entry, Style, heading, key, legend_above, new_axes


def loss_curves(training: TrainingRecord) -> Figure:
    figure, axes = new_axes("Epoch", "Binary cross-entropy")
    fitted: Style = {"color": BLUE, "linewidth": 1.1}
    validated: Style = {"color": ORANGE, "linewidth": 1.1, "linestyle": "--"}
    kept: Style = {"color": "black", "marker": "o", "markersize": 4.5, "linestyle": "", "zorder": 3}
    for curve in training.curves:
        epochs = range(1, len(curve.training) + 1)
        axes.plot(epochs, curve.training, **fitted)
        axes.plot(epochs, curve.validation, **validated)
        axes.plot(curve.best_epoch, curve.validation[curve.best_epoch - 1], **kept)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
    entries = [(key(**fitted), "Training"), (key(**validated), "Validation")]
    legend_above(axes, [*entries, (key(**kept), "Weights kept")], *axes.get_ylim())
    heading(axes, "Simulation", f"{len(training.curves)} fits")
    return figure


def trained_against_held_out(training: TrainingRecord) -> Figure:
    edges = np.array(training.score_edges)
    figure, axes = new_axes("Score", f"Fraction of events / {edges[1] - edges[0]:g}")
    entries: list[Entry] = []
    for name, colour, marker, trained, held_out in (
        ("Signal", SIGNAL_COLOUR, "o", training.signal_trained, training.signal_held_out),
        ("Background", GREY, "s", training.background_trained, training.background_held_out),
    ):
        values, error = np.array(trained.values), np.sqrt(trained.variances)
        shade: Style = {"facecolor": (colour, 0.25), "linewidth": 0}
        axes.stairs(values + error, edges, baseline=values - error, fill=True, **shade)
        axes.stairs(values, edges, baseline=None, color=colour, linewidth=1.4)
        points: Style = {"color": colour, "marker": marker, "markersize": 4.5, "linestyle": ""}
        centres = (edges[:-1] + edges[1:]) / 2
        axes.errorbar(centres, held_out.values, np.sqrt(held_out.variances), elinewidth=1, **points)
        entries += [(Patch(**shade), f"{name}, trained on"), (key(**points), f"{name}, held out")]
    axes.set_xlim(0, 1)
    legend_above(axes, entries, min(0, axes.dataLim.ymin), axes.dataLim.ymax)
    heading(axes, "Simulation")
    return figure
