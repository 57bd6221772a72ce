"""Finds a file's events, whether ROOT has stored them as a TTree or as an RNTuple."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import awkward as ak
import uproot
from coffea.nanoevents import BaseSchema, NanoEventsFactory
from coffea.nanoevents.mapping import SimplePreloadedColumnSource
from numpy.typing import NDArray
from uproot.behaviors.RNTuple import RNTuple

from ..errors import InputError
from ..settings import SelectionSettings
from . import delphes, nanoaod
from .branches import IN_FILE, READ_MORE
from .formats import reader_for


@dataclass(frozen=True)
class Tree:
    file: uproot.ReadOnlyDirectory
    path: str
    #: Each branch's name in the file, by the name that the readers know.
    names: Mapping[str, str]
    #: Those that the built-in analysis reads.
    branches: Collection[str]

    @property
    def entries(self) -> int:
        return int(self.file[self.path].num_entries)

    @property
    def folders(self) -> list[uproot.ReadOnlyDirectory]:
        """Where a record of the events may be: beside them, or else at the top of the file."""
        folder = self.path.rpartition("/")[0].strip("/")
        return [self.file[folder], self.file] if folder else [self.file]

    def column(self, name: str) -> NDArray[Any]:
        values: NDArray[Any] = ak.to_numpy(ak.ravel(self.array(name, 0, self.entries)))
        return values

    def events(self, start: int, stop: int, metadata: Mapping[str, Any]) -> ak.Array:
        """Return these entries in coffea's `BaseSchema`. No other schema takes a slimmed tree."""
        # Given the file itself, coffea would take twice as long over a small one.
        columns = self._columns(start, stop)
        source = SimplePreloadedColumnSource(columns, self.file.file.uuid, stop - start, "")
        factory = NanoEventsFactory.from_preloaded(
            source, schemaclass=BaseSchema, metadata=metadata
        )
        events = factory.events()
        events.attrs[READ_MORE] = lambda n: self.array(n, start, stop) if n in self.names else None
        events.attrs[IN_FILE] = self.names
        return events

    def _columns(self, start: int, stop: int) -> dict[str, ak.Array]:
        stored = self.file[self.path]
        if isinstance(stored, RNTuple):
            columns = {name: self.array(name, start, stop) for name in self.branches}
            return columns | {n: ak.num(columns[n]) for n in columns.keys() & nanoaod.COUNTERS}
        # With its interpretation beside it, a name is not parsed as an expression.
        wanted = {name: stored[name].interpretation for name in sorted(self.branches)}
        return dict(stored.arrays(wanted, entry_start=start, entry_stop=stop, how=dict))

    def array(self, name: str, start: int, stop: int) -> ak.Array:
        branch = self.file[self.path][self.names[name]]
        return ak.to_packed(branch.array(entry_start=start, entry_stop=stop))


def _names(stored: uproot.TTree | RNTuple) -> dict[str, str]:
    if isinstance(stored, uproot.TTree):
        return {name: name for name in stored.keys(full_paths=False)}
    # Jet_pt is the field Jet.pt as uproot writes it, and _collection3.Jet_pt as ROOT does.
    fields = {re.sub(r"^_collection\d+\.", "", field): field for field in stored.keys()}  # noqa: SIM118
    names = {name.replace(".", "_"): field for name, field in fields.items()} | fields
    return names | {
        n: names[counted] for n, counted in nanoaod.COUNTERS.items() if counted in names
    }


def _with_remedies(missing: Mapping[str, str]) -> str:
    return "; ".join(
        ", ".join(name for name in missing if missing[name] == remedy) + (remedy and f" ({remedy})")
        for remedy in dict.fromkeys(missing.values())
    )


def require_branches(
    names: Collection[str], settings: SelectionSettings, *, is_data: bool, counted: bool = True
) -> Collection[str]:
    """Return the branches that must be there. Without `counted`, those such as nJet need not."""
    required = reader_for(names).required(names, settings, is_data=is_data)
    known = names if counted else {*names, *nanoaod.COUNTERS}
    if missing := {branch: remedy for branch, remedy in required.items() if branch not in known}:
        raise InputError(f"it lacks the branches {_with_remedies(missing)}")
    return required.keys()


def find_tree(
    file: uproot.ReadOnlyDirectory, path: str | None, settings: SelectionSettings, *, is_data: bool
) -> Tree:
    paths = [path] if path else [delphes.TREE, nanoaod.TREE]
    path = next((path for path in paths if path in file), None)
    if path is None or not isinstance(file[path], uproot.TTree | RNTuple):
        raise InputError(f"it has no tree named {' or '.join(paths)}")
    names = _names(file[path])
    if not file[path].num_entries:
        return Tree(file, path, names, names.keys() & {delphes.HARD_ID, delphes.IN_SKIM})
    required = require_branches(names, settings, is_data=is_data)
    optional = reader_for(names).optional(names, settings)
    return Tree(file, path, names, names.keys() & {*required, *optional})
