"""The task that reads the numbers by which other programs know some events."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import uproot
from numpy.typing import NDArray

from .jobs import Job
from .result import archive

#: The branches that may hold each number, in NanoAOD and in Delphes files.
NUMBERS = {
    "run": ("run",),
    "luminosity_block": ("luminosityBlock",),
    "event": ("event", "Event.Number"),
}


@dataclass(frozen=True)
class ReadNumbers(Job):
    """Returns an npz archive of those `NUMBERS` that the file has."""

    entries: NDArray[np.int64]

    def _work(self, file: uproot.ReadOnlyDirectory) -> bytes:
        tree, numbers = self._tree(file), {}
        for name, branches in NUMBERS.items():
            for branch in filter(tree.names.__contains__, branches):
                column = tree.column(branch)
                # Another program's branch of this name may hold something else.
                if len(column) == tree.entries and (column == column.astype(np.int64)).all():
                    numbers[name] = column[self.entries].astype(np.int64)
        return archive(numbers)
