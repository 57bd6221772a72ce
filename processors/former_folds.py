"""The task that shows which of a file's objects may have fixed the folds of an earlier model."""

from __future__ import annotations

from dataclasses import dataclass

import uproot

from .jobs import Job
from .processor import HiggsPairProcessor
from .result import archive

#: The entries that are read, and the selected events that are kept of them.
_MOST_ENTRIES, _MOST_EVENTS = 200_000, 2000
RIVAL = "rival/"


@dataclass(frozen=True)
class SampleFormerFolds(Job):
    """Returns an npz archive of some selected events, with their `rival_identities`."""

    def _work(self, file: uproot.ReadOnlyDirectory) -> bytes:
        tree = self._tree(file)
        events = tree.events(0, min(tree.entries, _MOST_ENTRIES), {"dataset": "file"})
        selected, rivals = HiggsPairProcessor(self.settings).selector(events).sample(_MOST_EVENTS)
        return archive(selected.arrays("nominal") | {RIVAL + n: each for n, each in rivals.items()})
