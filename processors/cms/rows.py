"""The rows that campaigns add to the cutflow, after `two_leptons`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..definition.items import Cut
from ..definition.tools import FILE, branch
from .campaigns import Campaign
from .certified import is_certified

_ROWS = ("certified", "trigger", "filters")


def rows_of(campaigns: Iterable[Campaign]) -> tuple[str, ...]:
    """All datasets of a run have the same rows. One that does not apply keeps every event."""
    used = {row for c in campaigns for row, by in {"certified": c.mask, **c.flags}.items() if by}
    return tuple(row for row in _ROWS if row in used)


def _passes(row: str, campaign: Campaign | None, events: ak.Array) -> NDArray[np.bool_]:
    if campaign and campaign.mask and row == "certified":
        return is_certified(campaign.mask, branch(events, "run"), branch(events, "luminosityBlock"))
    named = campaign.flags.get(row, ()) if campaign else ()
    # The paths change from run to run, and the filters from version to version.
    flags = [ak.to_numpy(branch(events, n)) != 0 for n in named if events.attrs[FILE].has(n)]
    if not flags:
        return np.ones(len(events), bool)
    return np.any(flags, axis=0) if row == "trigger" else np.all(flags, axis=0)


def cuts(rows: Sequence[str], campaign: Campaign | None) -> list[Cut]:
    return [Cut(row, partial(_passes, row, campaign)) for row in rows]
