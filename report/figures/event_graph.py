"""The figure of one signal event as a graph, with its node features and edge weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ...processors.result import NODE_COLUMNS
from ..saved import ExampleEvent
from ..tables.table import Table
from .canvas import Style, simulated_figure

#: With more nodes, the edges' labels would overlap.
_MAX_LABELLED_NODES = 7
_COLOURS = {"MET": "#d9d9d9", "γ": "#b9ac70", "b": "#92dadd", "j": "#94a4a2"}
_LEPTON_COLOUR = "#ffdf7f"
_FLAGS = {"photon": "Photon", "charge": "Charge", "b_tag": "b tag", "met": "MET"}
_MOMENTA = {"pt": "pT [TeV]", "energy": "E [TeV]", "mass": "m [TeV]"}


def _particle(node: Mapping[str, float]) -> str:
    for name in node.keys() - set(NODE_COLUMNS):
        if node[name]:
            return {"taus": "τ", "tracks": "track"}.get(name, name)
    if node["charge"]:
        return ("e" if node["flavour"] > 0 else "μ") + ("⁺" if node["charge"] > 0 else "⁻")
    if node["b_tag"]:
        return "b" if node["b_tag"] > 0 else "j"
    return "MET" if node["met"] else "γ"


def node_names(nodes: Sequence[Mapping[str, float]]) -> list[str]:
    """Return a label for each node, such as "2: b"."""
    return [f"{number}: {_particle(node)}" for number, node in enumerate(nodes, 1)]


def circle(count: int) -> NDArray[np.float64]:
    """Return the places of so many nodes, clockwise from the top."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.sin(angles), np.cos(angles)])


def event_graph(event: ExampleEvent) -> Figure:
    figure = simulated_figure(5, 5)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1.3, 1.3), ylim=(-1.35, 1.25), aspect=1)
    axes.set_axis_off()
    places = circle(len(event.nodes))
    centred: Style = {"ha": "center", "va": "center"}
    for i, j in combinations(range(len(places)), 2):
        distance = event.delta_r[i][j]
        axes.plot(*places[[i, j]].T, color="#ffa90e", linewidth=0.6 + 4 * np.exp(-distance))
        if len(places) <= _MAX_LABELLED_NODES:
            step = places[j] - places[i]
            # Inner edges cross others at their middle.
            x, y = places[i] + step * (0.5 if j - i in (1, len(places) - 1) else 0.4)
            slope = (np.degrees(np.arctan2(step[1], step[0])) + 89) % 180 - 89
            box = {"facecolor": "white", "linewidth": 0, "pad": 1}
            axes.text(x, y, f"{distance:.2f}", size=10, bbox=box, rotation=slope, **centred)
    for number, (node, (x, y)) in enumerate(zip(event.nodes, places, strict=True), 1):
        particle = _particle(node)
        colour = _COLOURS.get(particle, _LEPTON_COLOUR)
        axes.plot(x, y, "o", markersize=min(50, 600 / len(places)), color=colour, mec="black")
        axes.text(x, y, f"{number}: {particle}", size=12, **centred)
    axes.text(0, -1.28, "Edges carry ΔR, and are thicker where it is small", size=11, **centred)
    return figure


def event_tables(event: ExampleEvent) -> Iterator[Table]:
    names = node_names(event.nodes)
    yield Table(
        "event_nodes",
        "The features that all nodes have. A negative mass means m² < 0.",
        ("Node", *_FLAGS.values(), *_MOMENTA.values()),
        [
            [name, *(int(node[flag]) for flag in _FLAGS), *(node[each] for each in _MOMENTA)]
            for name, node in zip(names, event.nodes, strict=True)
        ],
    )
    yield Table(
        "event_edges",
        "The distance ΔR between each pair of nodes.",
        ("ΔR", *names),
        [[name, *row] for name, row in zip(names, event.delta_r, strict=True)],
    )
