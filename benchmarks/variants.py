"""The way from the `paper` preset to `extended`, and what was tried and left out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from processors.settings import WIDE
from workflow.config import PRESETS, Config

_PAPER, _EXTENDED = PRESETS["paper"], PRESETS["extended"]


def _network(config: Config, **changes: Any) -> Config:
    return replace(config, network=replace(config.network, **changes))


_looser = replace(_PAPER, selection=_EXTENDED.selection)
_rich = _network(_looser, rich_nodes=True, rich_edges=True, standardise=True)
_ensemble = replace(_EXTENDED, stats=_PAPER.stats)
_single = _network(_ensemble, ensemble=1)

#: Each keeps the changes before it.
STEPS = {
    "`paper`": _PAPER,
    "looser cuts": _looser,
    "richer, standardised nodes and edges": _rich,
    "event features": _network(_rich, event_features=True),
    "a small gated network, pooled first, on a schedule": _single,
    "an ensemble": _ensemble,
    "flavour categories: `extended`": _EXTENDED,
}
#: Each is one change to the small network without ensemble or categories.
DROPPED = {
    "the whole wide selection": replace(_single, selection=WIDE),
    "two layers, twice as wide": _network(_single, layers=2, width=32),
    "an output for each background": _network(_single, background_outputs=True),
    "a third of the signal at κλ = 5": _network(_single, kappa_mixture=(1, 1, 5)),
}
