"""The classifier's inputs, for signal and for background."""

from __future__ import annotations

import math
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ...models.result import InputShape
from ..colours import GREY
from ..processes import SIGNAL_COLOUR
from ..tables.inputs import by_separation
from .canvas import key, literal, simulated_figure

#: The table beside the figure has all of them.
MOST_SHOWN = 24
_PANEL_INCHES = 2.3, 1.6
_LEGEND_INCHES = 0.45


def classifier_inputs(inputs: Sequence[InputShape]) -> Figure:
    shown = by_separation(inputs)[:MOST_SHOWN]
    columns = 3 if len(shown) <= 9 else 4
    rows, (width, height) = math.ceil(len(shown) / columns), _PANEL_INCHES
    total = rows * height + _LEGEND_INCHES
    figure = simulated_figure(columns * width, total)
    margins = {
        "left": 0.02,
        "right": 0.98,
        "top": 1 - _LEGEND_INCHES / total,
        "bottom": 0.5 / total,
    }
    grid = figure.add_gridspec(rows, columns, wspace=0.1, hspace=0.55, **margins)
    for place, each in enumerate(shown):
        axes = figure.add_subplot(grid[place], xlim=(each.edges[0], each.edges[-1]), yticks=[])
        axes.stairs(each.background, each.edges, fill=True, color=GREY, alpha=0.4)
        axes.stairs(each.signal, each.edges, color=SIGNAL_COLOUR, linewidth=1.4)
        axes.set_xlabel(literal(each.name, 14), size=10, loc="center", labelpad=1)
        axes.minorticks_off()
        axes.tick_params(labelsize=8, length=3, pad=2, top=False)
        axes.locator_params(axis="x", nbins=4)
    handles = [key(color=SIGNAL_COLOUR), Patch(color=GREY, alpha=0.4)]
    figure.legend(
        handles,
        ["Simulated signal", "Simulated background"],
        loc="upper center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
    )
    return figure
