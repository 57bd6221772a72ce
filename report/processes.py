"""Each process's label and colour, the same in every figure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..stats.result import AfterFit, BinContents, Inference
from .bbll.labels import BACKGROUNDS as WITH_LEPTONS
from .bbll.labels import SIGNALS
from .bbyy.labels import BACKGROUNDS as WITH_PHOTONS
from .colours import RED
from .figures.canvas import label_of, literal

SIGNAL_COLOUR, FITTED_SIGNAL_COLOUR = RED, "#f0a79b"
BACKGROUNDS = WITH_LEPTONS | WITH_PHOTONS
_COLOURS = tuple(dict.fromkeys(colour for _, colour in BACKGROUNDS.values() if colour))


@dataclass(frozen=True)
class Component:
    label: str
    colour: str
    values: NDArray[np.float64]
    variances: NDArray[np.float64]


def component(label: str, colour: str, parts: Iterable[BinContents]) -> Component:
    values, variances = np.sum([(part.values, part.variances) for part in parts], axis=0)
    return Component(label, colour, values, variances)


def named_signal(name: str, parts: Iterable[BinContents]) -> Component:
    """Return the signal of this name, which joins those of its processes with " + "."""
    # The names of several processes would be cut down to their two ends.
    label = "All signal" if " + " in name else label_of(name, literal(name, 8))
    return component(label, SIGNAL_COLOUR, parts)


def signal_component(inference: Inference, parts: Iterable[BinContents]) -> Component:
    """Return the signal of a fit."""
    return named_signal(inference.signal_process, parts)


def signal_decays(histograms: Mapping[str, BinContents]) -> list[Component]:
    """Return the parts of a signal that has several of the bundled decays."""
    known = [name for name in SIGNALS if name in histograms]
    parts = [component(label_of(n, SIGNALS[n][0]), SIGNALS[n][1], [histograms[n]]) for n in known]
    return parts if len(parts) > 1 else []


def styles(ranked: Sequence[str]) -> Iterator[tuple[str, str, Sequence[str]]]:
    """Label, colour and processes. Where the safe colours run out, the last are drawn as one."""
    named = ranked if len(ranked) <= len(_COLOURS) else ranked[: len(_COLOURS) - 1]
    known = {process: BACKGROUNDS.get(process, (literal(process), None)) for process in named}
    # Of two processes with one colour, the larger keeps it.
    owners = {colour: process for process, (_, colour) in reversed(known.items())}
    free = (colour for colour in _COLOURS if colour not in owners)
    for process, (label, colour) in known.items():
        own = colour if colour and owners[colour] == process else next(free)
        yield label_of(process, label), own, [process]
    if rest := ranked[len(named) :]:
        yield f"{len(rest)} others", next(free), rest


def stacked(ranked: Sequence[str], histograms: Mapping[str, BinContents]) -> list[Component]:
    """Return the layers of a stack of these backgrounds, in the same order."""
    return [
        component(label, colour, [histograms[process] for process in processes])
        for label, colour, processes in styles(ranked)
    ]


def background_components(
    inference: Inference, histograms: Mapping[str, BinContents]
) -> list[Component]:
    """Return the layers of a fit's backgrounds, with the largest first."""
    return stacked(list(inference.distribution.backgrounds), histograms)


def fitted_components(ranked: Sequence[str], after: AfterFit) -> list[Component]:
    """Return the layers after a fit, with any fitted signal on top."""
    none = (0.0,) * len(after.signal)
    layers = stacked(ranked, {n: BinContents(own, none) for n, own in after.backgrounds.items()})
    signal = component("Signal, fitted", FITTED_SIGNAL_COLOUR, [BinContents(after.signal, none)])
    return [signal, *layers] if np.abs(after.signal).max() > 1e-9 else layers
