"""The task that shows which of a file's objects may have fixed the folds of an earlier model."""

from __future__ import annotations

from dataclasses import dataclass

import uproot

from ...jobs import Job
from ...processor import HiggsPairProcessor
from ...result import archive
from .former_folds import rival_identities

#: The entries that are read, and the selected events that are kept of them.
_MOST_ENTRIES, _MOST_EVENTS = 200_000, 2000
RIVAL = "rival/"


@dataclass(frozen=True)
class SampleFormerFolds(Job):
    """Returns an npz archive of some selected events, with their `rival_identities`."""

    def _work(self, file: uproot.ReadOnlyDirectory) -> bytes:
        tree = self._tree(file)
        events = tree.events(0, min(tree.entries, _MOST_ENTRIES), {"dataset": "file"})
        selector = HiggsPairProcessor(self.settings).selector(events)
        selected, cuts = selector.sample(_MOST_EVENTS), self.settings.cuts
        assert selected.entry is not None
        rivals = rival_identities(selector.objects, cuts, selected.entry, selector.branches)
        return archive(selected.arrays("nominal") | {RIVAL + name: each for name, each in rivals})
