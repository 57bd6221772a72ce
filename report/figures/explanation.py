"""What the classifier uses: its inputs, its kinds of node, and the parts of one event."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from ...models.result import ExplainedEvent, Explanation, Importance
from ..colours import BLUE, RED
from ..tables.table import Table
from .canvas import Style, heading, key, name_rows, simulated_figure
from .event_graph import circle, node_names

#: The table beside the figure has all of them.
_MOST_INPUTS = 16
_LABELLED_EDGES = 5
_GEV_PER_TEV = 1000


def _bars(shown: Sequence[Importance], label: str) -> Figure:
    height = 1.15 + 0.27 * max(len(shown), 6)
    figure = Figure(figsize=(6.4, height))
    figure.subplots_adjust(left=0.3, bottom=0.68 / height, top=1 - 0.42 / height)
    axes = figure.add_subplot(ylim=(len(shown) - 0.4, -0.6))
    changes, errors = [each.change for each in shown], [each.error for each in shown]
    axes.barh(range(len(shown)), changes, 0.7, xerr=errors, color=BLUE, error_kw={"lw": 1})
    name_rows(axes, [each.name for each in shown], 11)
    axes.set_xlim(left=0)
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel(label, size=13)
    heading(axes, "Simulation", height=1 + 0.08 / (height - 1.1))
    return figure


def _colour(weight: float) -> str:
    return RED if weight > 0 else BLUE


def _signed(weight: float) -> str:
    return f"{weight:+.{3 if abs(weight) < 0.1 else 2}f}".replace("-", "−")


def _event(event: ExplainedEvent) -> Figure:
    figure = simulated_figure(6.4, 6.2)
    axes = figure.add_axes((0, 0.06, 1, 0.89), xlim=(-1.6, 1.6), ylim=(-1.4, 1.4), aspect=1)
    axes.set_axis_off()
    places, edges = circle(len(event.nodes)), np.array(event.edge_weights)
    centred: Style = {"ha": "center", "va": "center"}
    pairs = sorted(combinations(range(len(places)), 2), key=lambda pair: abs(edges[pair]))
    for pair in pairs:
        share, (one, other) = abs(edges[pair]) / (abs(edges).max() or 1), places[list(pair)]
        line: Style = {"linewidth": 0.4 + 6 * share, "alpha": 0.35 + 0.55 * share, "zorder": 1}
        axes.plot(*np.transpose([one, other]), color=_colour(edges[pair]), **line)
        if pair in pairs[-_LABELLED_EDGES:]:
            # Inner edges cross others at their middle.
            x, y = one + (other - one) * (0.5 if pair[1] - pair[0] in (1, len(places) - 1) else 0.4)
            box = {"facecolor": "white", "linewidth": 0, "pad": 1.5}
            axes.text(x, y, _signed(edges[pair]), size=10, bbox=box, **centred)
    largest, scale = max(map(abs, event.node_weights)) or 1, min(1, 9 / len(places))
    for name, weight, (x, y) in zip(
        node_names(event.nodes), event.node_weights, places, strict=True
    ):
        marker: Style = {"markersize": 58 * scale, "markeredgecolor": _colour(weight)}
        axes.plot(x, y, "o", color="white", **marker)
        axes.plot(x, y, "o", color=_colour(weight), alpha=0.55 * abs(weight) / largest, **marker)
        axes.text(x, y, f"{name}\n{_signed(weight)}", size=12 * scale, **centred)
    axes.text(0, 1.36, f"A simulated signal event of score {event.score:.4g}", size=12, **centred)
    handles = [key(color=colour, linewidth=4) for colour in (RED, BLUE)]
    figure.legend(
        handles, ["Speaks for signal", "Speaks for background"], loc="lower center", ncols=2
    )
    return figure


def explanation_figures(explanation: Explanation) -> Iterator[tuple[str, partial[Figure]]]:
    """Yield the figures. The dot in their names keeps them apart from any user's histogram."""
    if shown := explanation.inputs[:_MOST_INPUTS]:
        yield "importance.inputs", partial(_bars, shown, "Mean change of the score, when shuffled")
    if shown := explanation.nodes:
        yield "importance.nodes", partial(_bars, shown, "Mean change of the score, when removed")
    if explanation.example:
        yield "importance.event", partial(_event, explanation.example)


def explanation_tables(explanation: Explanation) -> Iterator[Table]:
    yield Table(
        "importance",
        "The mean size of the score's change, and its statistical error.",
        ("What is changed", "Name", "Change of the score", "Error"),
        [
            [what, each.name, each.change, each.error]
            for what, own in (("Input", explanation.inputs), ("Nodes", explanation.nodes))
            for each in own
        ],
    )
    if event := explanation.example:
        names = node_names(event.nodes)
        rows = zip(names, event.nodes, event.node_weights, event.edge_weights, strict=True)
        yield Table(
            "event_weights",
            "The weight of each node, and of its edge to each other node.",
            ("Node", "pT [GeV]", "Weight", *names),
            [[name, _GEV_PER_TEV * node["pt"], own, *edges] for name, node, own, edges in rows],
        )
