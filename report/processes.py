"""Each process's label and colour, the same in every figure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..stats.result import BinContents, Inference
from .bbll.labels import BACKGROUNDS, SIGNALS
from .colours import RED
from .figures.canvas import literal

SIGNAL_COLOUR = RED
_COLOURS = tuple(colour for _, colour in BACKGROUNDS.values() if colour)


@dataclass(frozen=True)
class Component:
    label: str
    colour: str
    values: NDArray[np.float64]
    variances: NDArray[np.float64]


def component(label: str, colour: str, parts: Iterable[BinContents]) -> Component:
    values, variances = np.sum([(part.values, part.variances) for part in parts], axis=0)
    return Component(label, colour, values, variances)


def signal_component(inference: Inference, parts: Iterable[BinContents]) -> Component:
    name = inference.signal_process
    # The names of several processes would be cut down to their two ends.
    return component("All signal" if " + " in name else literal(name, 8), SIGNAL_COLOUR, parts)


def signal_decays(histograms: Mapping[str, BinContents]) -> list[Component]:
    """The parts of a signal that has several of the bundled decays."""
    known = [name for name in SIGNALS if name in histograms]
    return [component(*SIGNALS[n], [histograms[n]]) for n in known] if len(known) > 1 else []


def styles(ranked: Sequence[str]) -> Iterator[tuple[str, str, Sequence[str]]]:
    """Label, colour and processes. Where the safe colours run out, the last are drawn as one."""
    named = ranked if len(ranked) <= len(_COLOURS) else ranked[: len(_COLOURS) - 1]
    taken = {BACKGROUNDS[process][1] for process in named if process in BACKGROUNDS}
    free = (colour for colour in _COLOURS if colour not in taken)
    for process in named:
        label, colour = BACKGROUNDS.get(process, (literal(process), None))
        yield label, colour or next(free), [process]
    if rest := ranked[len(named) :]:
        yield f"{len(rest)} others", next(free), rest


def background_components(
    inference: Inference, histograms: Mapping[str, BinContents]
) -> list[Component]:
    """Largest first."""
    return [
        component(label, colour, [histograms[process] for process in processes])
        for label, colour, processes in styles(list(inference.distribution.backgrounds))
    ]
