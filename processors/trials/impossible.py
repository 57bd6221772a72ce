"""Finds the reason why a cut or a region can never hold.

Invented events cannot prove that, since a rare event may pass where none of them does. So a reason
that rests on the kinematics counts only once no real event has passed either.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ...common.reading import recording
from ..definition.final_state import FinalState
from ..definition.items import Cut, Region
from ..definition.resolved import Definition
from ..result import Selection, in_control
from ..selecting.candidates import candidates
from ..selecting.decisions import apply_cut
from ..selecting.evaluating import condition_of
from ..selecting.scene import Scene, as_events
from .sample import InventedFile, invented_scene
from .trying import trying

Mask = NDArray[np.bool_]

#: Finding no invented event is evidence where this many are expected: with real ones, and alone.
_SOME, _MANY = 10, 100
#: Another final state has the very same momenta, so fewer of its events are evidence enough.
_FEW = 2


def _view(state: FinalState, found: Scene) -> ak.Array:
    return as_events(found, state, InventedFile(list(found.objects.values())))


def _invented_candidates(state: FinalState) -> Scene:
    """Return none if the functions of the final state fail on invented events."""
    scene = invented_scene(state)
    file = InventedFile(list(scene.objects.values()))
    with recording(set()), trying():
        return candidates(scene, state, file)
    return candidates(scene.take(np.empty(0, np.int64)), state, file)


def _holds(item: Cut | Region, events: ak.Array) -> Mask | None:
    """Return None if its functions fail on these events."""
    with recording(set()), trying():
        if isinstance(item, Cut):
            return apply_cut(item, events)[1]
        return condition_of(item, item.where, events) if item.where else np.ones(len(events), bool)
    return None


class Trial:
    """Tries conditions on invented candidates, and on events that break one rule of candidates."""

    def __init__(self, definition: Definition) -> None:
        self._definition, self._state = definition, definition.final_state
        self._found = _invented_candidates(self._state)
        self._events = _view(self._state, self._found)

    def _other_final_states(self) -> Iterator[tuple[str, ak.Array]]:
        if len(self._found) and all(pick.is_built_in for pick in self._state.picks):
            rules = self._definition.built_in.broken_rules
            yield from rules(self._found, partial(_view, self._state))

    def _other_acceptances(self) -> Iterator[tuple[str, ak.Array]]:
        for item in self._state.objects:
            for key, wider in (("pt", 1.0), ("eta", 6.0)):
                objects = (
                    o.changed(**{key: wider}) if o is item else o for o in self._state.objects
                )
                state = replace(self._state, objects=tuple(objects))
                has_key = item.is_built_in and self._definition.built_in.has_thresholds
                setting = f"selection.{item.name[:-1]}_{key}" if has_key else key
                reason = f"{item.name} count only within {setting} = {getattr(item, key):g}"
                yield reason, _view(state, _invented_candidates(state))

    def _broken_rules(self, item: Cut | Region, *, is_empty: bool) -> Iterator[str]:
        if (own := _holds(item, self._events)) is None or own.any():
            return
        searches = [(self._other_final_states(), _FEW if is_empty else _MANY)]
        if is_empty:
            searches.append((self._other_acceptances(), _SOME))
        for others, least in searches:
            for reason, events in others:
                if (holds := _holds(item, events)) is not None and holds.sum() >= least:
                    yield reason

    @cached_property
    def _passed(self) -> dict[str, Mask]:
        tried = {cut.name: _holds(cut, self._events) for cut in self._definition.cuts}
        return {name: holds for name, holds in tried.items() if holds is not None}

    def _contradictions(self, item: Cut | Region) -> Iterator[str]:
        if (own := _holds(item, self._events)) is None or own.sum() < _SOME:
            return
        inverts, passed = getattr(item, "inverts", ()), self._passed
        for name, holds in passed.items():
            if name not in inverts and own.sum() * holds.mean() >= _SOME and not holds[own].any():
                hint = ", which it does not invert" if isinstance(item, Region) else ""
                yield f"it contradicts the cut {name}{hint}"
        if inverts and all(name in passed and passed[name][own].all() for name in inverts):
            yield f"its events must fail {' or '.join(inverts)}, and none of them does"
        regions = self._definition.regions
        for later in regions[regions.index(item) + 1 :] if isinstance(item, Region) else ():
            covers = set(later.inverts) >= set(inverts) and bool(later.inverts) == bool(inverts)
            covers = covers and not later.replaces
            if covers and (taken := _holds(later, self._events)) is not None and taken[own].all():
                yield f"the later {later} takes all its events"

    def require_possible(self, item: Cut | Region, *, is_empty: bool) -> None:
        """Refuse it if there is a reason. `is_empty` says that no real event has passed it."""
        if isinstance(item, Region) and item.replaces:
            return  # its events are not the list's candidates
        contradictions = self._contradictions(item) if is_empty else ()
        for reason in chain(self._broken_rules(item, is_empty=is_empty), contradictions):
            place = "The config" if item.is_built_in else None
            raise item.fault(f"it can never hold, since {reason}", place)


def empty_items(definition: Definition, selection: Selection) -> list[Cut | Region]:
    """Return all the cuts, last first, if no event passes them; or else the regions without any."""
    if not any(len(dataset.weights()) for dataset in selection.datasets):
        return list(reversed(definition.cuts))
    tables = ["nominal", *[in_control("nominal")] * selection.has_controls]
    filled = {
        number
        for dataset in (selection.datasets if definition.regions else ())
        for table in tables
        for number in np.unique(dataset.column("region", table))
    }
    return [
        each
        for number, each in enumerate(definition.regions, 1)
        if number not in filled and each.name not in definition.late_regions
    ]
