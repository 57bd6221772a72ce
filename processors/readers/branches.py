"""A chunk's branches by their names in the file, whichever schema coffea has read them with."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ...common.errors import DefinitionError
from ..errors import InputError
from .not_numbers import LAST_CUT, Losses
from .objects import flattened

#: In the events' `attrs`: reads a branch that they were made without. None if there is none.
READ_MORE = "@read_more"
#: There too: the names of all the branches of the file.
IN_FILE = "@in_file"
#: The branches that Delphes stores as a list of one entry for each event.
_OF_WHOLE_EVENT = re.compile(r"(Event|EventLHEF|\w*(MissingET|MET|ScalarHT)\w*)\.\w+")


def one_for_each_event(name: str, values: ak.Array) -> ak.Array:
    """Return a branch, without the lists in which Delphes wraps the values of a whole event."""
    if values.ndim == 1 or not _OF_WHOLE_EVENT.fullmatch(name):
        return values
    if ak.any(ak.num(values) != 1):
        raise DefinitionError(f"{name} does not hold one value for each event")
    return values[:, 0]


def _paths(events: ak.Array) -> Iterator[tuple[str, str | tuple[str, str]]]:
    form = events.layout.form
    if form.is_indexed and not form.is_option:  # some events have been picked out
        form = form.content
    if not form.is_record:
        raise InputError(f"it must hold a record for each event, not {events.type.content}"[:200])
    for field in events.fields:
        yield field.rpartition("/")[2], field
        for leaf in form.content(field).fields:
            yield from ((f"{field}{separator}{leaf}", (field, leaf)) for separator in "._")


class Branches:
    def __init__(self, events: ak.Array) -> None:
        self._events, self._paths = events, dict(_paths(events))
        self._read_more: Callable[[str], ak.Array | None] = events.attrs.get(
            READ_MORE, lambda name: None
        )
        self.in_file: Collection[str] = events.attrs.get(IN_FILE, self._paths)
        self._taken: dict[str, ak.Array] = {}
        self._more: dict[str, ak.Array | None] = {}
        self._asked: set[str] = set()
        self.losses = Losses()

    def __len__(self) -> int:
        return len(self._events)

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __getitem__(self, name: str) -> ak.Array:
        if name not in self:
            raise InputError(f"it lacks the branch {name}")
        if name not in self._taken:
            self._taken[name] = self._events[self._paths[name]]
        return self._taken[name]

    def any(self, name: str) -> ak.Array:
        """Return a branch, even one that the built-in analysis does not read."""
        if name not in self and name not in self._more:
            self._more[name] = self._read_more(name)
        if (values := self[name] if name in self else self._more[name]) is None:
            raise DefinitionError(f"the file has no branch {name}")
        self._asked.add(name)
        return values

    def hold_nan(self, entries: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each of these events has NaN or infinity in a branch that `any` gave."""
        found = np.zeros(len(entries), bool)
        for name in self._asked:
            is_bad = ~np.isfinite(self.any(name)[entries])
            while is_bad.ndim > 1:
                is_bad = ak.any(is_bad, axis=-1)
            found |= ak.to_numpy(is_bad)
        return found

    def per_event(self, name: str) -> NDArray[Any]:
        values = flattened(self[name])
        if len(values) != len(self):
            raise InputError(f"{name} does not hold one value for each event")
        return values


class FileOfEvents:
    """Finds the branches that `branch` is asked for."""

    def __init__(self, branches: Branches, prefixes: Sequence[str]) -> None:
        self._branches, self.prefixes = branches, prefixes
        #: The names of the branches that it has given.
        self.read: set[str] = set()

    def __contains__(self, name: object) -> bool:
        return self.has(str(name))

    def has(self, name: str) -> bool:
        return name in self._branches.in_file

    def excuses(self, what: str, entries: NDArray[np.int64], *, fails: str | None) -> bool:
        """Return whether the file gave these events their NaN, and if so add them to `losses`."""
        if is_the_files := bool(self._branches.hold_nan(entries).all()):
            self._branches.losses.add(what, entries, fails=fails)
        return is_the_files

    def is_sound(self, entries: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each of these events is still selected, after all that it has excused."""
        return np.asarray(self._branches.losses.allowed([LAST_CUT], entries)[0])

    def branch(self, name: str) -> ak.Array:
        values = self._branches.any(name)
        self.read.add(name)
        return values

    def of_objects(
        self, leaf: str, collection: NDArray[Any], entry: NDArray[Any], index: NDArray[Any]
    ) -> NDArray[Any]:
        """`collection` holds each object's place among the prefixes."""
        parts, places = [np.empty(0, bool)], [np.empty(0, np.int64)]
        for code in np.unique(collection):
            prefix, own = self.prefixes[code], np.flatnonzero(collection == code)
            column = self.branch(prefix + re.sub(f"^{re.escape(prefix)}", "", leaf))
            starts = np.concatenate([[0], np.cumsum(ak.to_numpy(ak.num(column)))])
            parts.append(ak.to_numpy(ak.flatten(column))[starts[entry[own]] + index[own]])
            places.append(own)
        return np.concatenate(parts)[np.argsort(np.concatenate(places))]
