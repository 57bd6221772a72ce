"""The task that reads what a table of events shows, and what the selection has not kept."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass

import awkward as ak
import numpy as np
import pyarrow as pa
import uproot
from numpy.typing import NDArray
from pyarrow import feather

from .definition.final_state import FinalState
from .definition.resolved import Definition
from .jobs import Job
from .processor import HiggsPairProcessor
from .readers.branches import Branches, one_for_each_event
from .readers.objects import MOMENTUM, flattened
from .selecting.chunk import ChunkSelector
from .selecting.evaluating import finite_values_of

#: The branches that may hold each number, in NanoAOD and in Delphes files.
NUMBERS = {
    "run": ("run",),
    "luminosity_block": ("luminosityBlock",),
    "event": ("event", "Event.Number"),
}
#: The names of the columns start with these, so that no two kinds can clash.
NUMBER, VECTOR, VARIABLE, BRANCH = "number/", "vector/", "variable/", "branch/"

Column = tuple[str, pa.Array]


def vector_columns(state: FinalState) -> dict[str, tuple[str, str]]:
    """Return the object and the component of each column that holds a part of a four-vector."""
    names = (name for pick in state.picks for name in (*pick.names, pick.sum) if name)
    parts = [(name, part) for name in names for part in MOMENTUM] + [("met", "pt"), ("met", "phi")]
    return {f"{name}_{part}": (name, part) for name, part in parts}


@dataclass(frozen=True)
class ReadColumns(Job):
    """Returns an Arrow table with a row for each of these entries, which lie in one chunk."""

    entries: NDArray[np.int64]
    #: For each: the region whose own items have picked its objects, or "" for those of the list.
    picked_in: NDArray[np.str_]
    #: For each: whether it gets the variables, which need not exist outside the selection.
    is_selected: NDArray[np.bool_]
    #: Those that the file lacks get no column.
    branches: tuple[str, ...]

    def _work(self, file: uproot.ReadOnlyDirectory) -> bytes:
        start, metadata = int(self.entries.min()), {"dataset": "chunk", "data": self.file.is_data}
        branches = Branches(self._tree(file).events(start, int(self.entries.max()) + 1, metadata))
        definition, entries = Definition.of(self.settings), self.entries - start
        parts, places = [], []
        for name in np.unique(self.picked_in):
            own = definition.replaced.get(name, definition)
            selector = HiggsPairProcessor(self.settings).selector_of(own, branches, metadata)
            rows = np.flatnonzero(self.picked_in == name)
            places.append(rows := rows[np.argsort(entries[rows])])
            parts.append(
                pa.table(dict(_of_objects(selector, entries[rows], self.is_selected[rows])))
            )
        table = pa.concat_tables(parts, promote_options="default")
        table = table.take(np.argsort(np.concatenate(places)))
        for name, column in (*_numbers(branches, entries), *self._asked(branches, entries)):
            table = table.append_column(name, column)
        content = io.BytesIO()
        feather.write_feather(table, content)
        return content.getvalue()

    def _asked(self, branches: Branches, entries: NDArray[np.int64]) -> Iterator[Column]:
        for name in filter(branches.in_file.__contains__, self.branches):
            values = ak.to_packed(one_for_each_event(name, branches.any(name))[entries])
            yield BRANCH + name, ak.to_arrow(values, extensionarray=False)


def _numbers(branches: Branches, entries: NDArray[np.int64]) -> Iterator[Column]:
    for name, known in NUMBERS.items():
        for branch in filter(branches.in_file.__contains__, known):
            column = flattened(branches.any(branch))
            # Another program's branch of this name may hold something else.
            if len(column) == len(branches) and (column == column.astype(np.int64)).all():
                yield NUMBER + name, pa.array(column[entries].astype(np.int64))
                break


def _of_objects(
    selector: ChunkSelector, entries: NDArray[np.int64], is_selected: NDArray[np.bool_]
) -> Iterator[Column]:
    events, definition = selector.candidates_at(entries), selector.definition
    assert len(events) == len(entries)
    for column, field in vector_columns(definition.final_state).items():
        yield VECTOR + column, pa.array(ak.to_numpy(events[field]).astype(np.float32))
    selected = events[is_selected]
    for feature in definition.features:
        values = np.full(len(entries), np.nan, np.float32)
        values[is_selected] = finite_values_of(feature, feature.variable, selected)
        # A variable that the classifier does not read may have met a NaN in the file.
        values[np.isin(entries, list(selector.branches.losses.touched.get(str(feature), ())))] = (
            np.nan
        )
        yield VARIABLE + feature.name, pa.array(values, mask=np.isnan(values))
