"""The rows that campaigns add to the cutflow, after its last pick."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..definition.items import Cut
from ..definition.tools import FILE, branch
from . import veto
from .campaigns import Campaign
from .certified import is_certified

_ROWS = ("certified", "trigger", "filters", "jet_veto")


def rows_of(campaigns: Iterable[Campaign]) -> tuple[str, ...]:
    """All datasets of a run have the same rows. One that does not apply keeps every event."""
    deciding = [{"certified": c.mask, **c.flags, "jet_veto": c.vetoes} for c in campaigns]
    return tuple(row for row in _ROWS if any(each[row] for each in deciding))


def _passes(row: str, campaign: Campaign | None, events: ak.Array) -> NDArray[np.bool_]:
    if campaign and campaign.mask and row == "certified":
        return is_certified(campaign.mask, branch(events, "run"), branch(events, "luminosityBlock"))
    if campaign and campaign.vetoes and row == "jet_veto":
        return veto.passes(campaign, events)
    named = campaign.flags.get(row, ()) if campaign else ()
    # The paths change from run to run, and the filters from version to version.
    flags = [ak.to_numpy(branch(events, n)) != 0 for n in named if events.attrs[FILE].has(n)]
    if not flags:
        return np.ones(len(events), bool)
    return np.any(flags, axis=0) if row == "trigger" else np.all(flags, axis=0)


def cuts(rows: Sequence[str], campaign: Campaign | None) -> list[Cut]:
    made = {row: Cut(row, partial(_passes, row, campaign)) for row in rows}
    if campaign and campaign.vetoes:
        files = dict.fromkeys(each.file for each in campaign.vetoes.values())
        object.__setattr__(made["jet_veto"], "origin", (" and ".join(files), 0))
    return list(made.values())
