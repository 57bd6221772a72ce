"""How far each event of a Delphes file gets in the cutflow."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .cuts import apply_cuts, find_candidates, hard_enough, tagged_pairs
from .readers import delphes
from .readers.opening import open_file
from .settings import CUTS, SelectionSettings


def last_row(location: str, settings: SelectionSettings) -> NDArray[np.int64]:
    """For each event, the place in `CUTS` of the last row that holds it."""
    with open_file(location) as file:
        events = file[delphes.TREE].arrays()
    objects, cuts = delphes.read(events, settings, is_data=False), settings.cuts
    tagged, jet_rows = tagged_pairs(objects.jets, cuts)
    candidates = find_candidates(objects, tagged, jet_rows, cuts)
    selection, _ = apply_cuts(candidates, cuts)
    rows = np.zeros(len(events), dtype=np.int64)
    rows[tagged] = hard_enough(objects.jets["pt"][jet_rows[:, 1]].astype(np.float64), cuts)
    rows[candidates.events] = np.cumprod([selection.all(cut) for cut in CUTS[1:]], axis=0).sum(0)
    return rows
