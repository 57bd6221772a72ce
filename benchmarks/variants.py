"""The way from the `paper` preset to `extended`, and what was tried and left out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hh_analysis.processors.settings import WIDE
from hh_analysis.workflow.config import PRESETS, Config

_PAPER, _EXTENDED = PRESETS["paper"], PRESETS["extended"]


def _network(config: Config, **changes: Any) -> Config:
    return replace(config, network=replace(config.network, **changes))


# From the end backwards, each undoes one change.
_ensemble = replace(_EXTENDED, stats=_PAPER.stats)
_single = _network(_ensemble, ensemble=1)
_features = _network(_single, weight_power=1.0, input_noise=0.0)
_rich = _network(_features, event_features=False)
_looser = _network(_rich, rich_nodes=False, rich_edges=False)
_small = replace(_looser, selection=_PAPER.selection)

#: Each keeps the changes before it.
STEPS = {
    "`paper`": _PAPER,
    "a small gated network: standardised, pooled first, on a schedule": _small,
    "looser cuts": _looser,
    "richer nodes and edges": _rich,
    "event features": _features,
    "evened weights and input noise": _single,
    "an ensemble": _ensemble,
    "flavour categories: `extended`": _EXTENDED,
}
#: Each is one change to the small network without ensemble or categories.
DROPPED = {
    "the whole wide selection": replace(_single, selection=WIDE),
    "two layers of width 32": _network(_single, layers=2, width=32),
    "an output for each background": _network(_single, background_outputs=True),
    "a third of the signal at κλ = 5": _network(_single, kappa_mixture=(1, 1, 5)),
}
