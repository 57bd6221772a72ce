"""How far each event of a file gets in the cutflow."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .processor import HiggsPairProcessor
from .readers.opening import open_file
from .readers.trees import find_tree
from .settings import SelectionSettings


def last_row(location: str, settings: SelectionSettings) -> NDArray[np.int64]:
    """For each event, the place of the last row that holds it."""
    with open_file(location) as file:
        tree = find_tree(file, None, settings, is_data=False)
        if not tree.entries:
            return np.empty(0, np.int64)
        # As data, since no weight and no shift is needed.
        events = tree.events(0, tree.entries, {"dataset": "file", "data": True})
        return HiggsPairProcessor(settings).selector(events).last_rows()
