"""Finds the reason why a cut or a region can never hold.

Invented events cannot prove that, since a rare event may pass where none of them does. So a reason
that rests on the kinematics counts only once no real event has passed either.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ...common.reading import recording
from ..definition import builtin
from ..definition.items import Cut, Region
from ..definition.resolved import Definition
from ..result import Selection, in_control
from ..selecting.candidates import as_events, candidates
from ..selecting.decisions import apply_cut
from ..selecting.evaluating import condition_of
from ..selecting.scene import Scene
from ..settings import Cuts
from .sample import InventedFile, invented_scene
from .trying import trying

Mask = NDArray[np.bool_]

#: Finding no invented event is evidence where this many are expected: with real ones, and alone.
_SOME, _MANY = 10, 100
#: Another final state has the very same momenta, so fewer of its events are evidence enough.
_FEW = 2


def _events(found: Scene) -> ak.Array:
    return as_events(found, InventedFile(list(found.objects.values())))


def _with_column(found: Scene, collection: str, **columns: Mask | NDArray[np.int64]) -> ak.Array:
    changed = found.objects[collection].with_columns(**columns)
    return _events(Scene({**found.objects, collection: changed}, found.columns))


def _holds(item: Cut | Region, events: ak.Array) -> Mask | None:
    """Return None if its functions fail on these events."""
    with recording(set()), trying():
        if isinstance(item, Cut):
            return apply_cut(item, events)[1]
        return condition_of(item, item.where, events) if item.where else np.ones(len(events), bool)
    return None


class Trial:
    """Tries conditions on invented candidates, and on events that break one rule of candidates."""

    def __init__(self, definition: Definition, cuts: Cuts) -> None:
        self._definition, self._cuts = definition, cuts
        self._found = candidates(invented_scene(cuts), cuts)
        self._events = _events(self._found)

    def _other_final_states(self) -> Iterator[tuple[str, ak.Array]]:
        found, events = self._found, self._events
        jets, leptons = found.objects["jets"], found.objects["leptons"]
        charge = np.repeat(leptons["charge"][::2], 2)
        same_sign = _with_column(found, "leptons", charge=charge)
        yield "the two leptons of every candidate have opposite charges", same_sign
        # The first jet, the second, or both.
        loses_tag = (jets["index"] < 2) & (jets["entry"] % 3 != jets["index"])
        untagged = _with_column(found, "jets", tagged=jets["tagged"] & ~loses_tag)
        yield "every candidate has two b-tagged jets, b1 and b2", untagged
        more = ak.concatenate([events.leptons] * 2, axis=1)
        more = more[ak.local_index(more) < np.array([0, 1, 3, 4])[np.arange(len(more)) % 4]]
        yield "every candidate has exactly two leptons", ak.with_field(events, more, "leptons")
        fewer = events.jets[ak.local_index(events.jets) < np.arange(len(events)) % 2]
        yield "every candidate has at least two jets", ak.with_field(events, fewer, "jets")
        other = np.array([-13, -11, 0, 1, 2, 15])[leptons["entry"] % 6]
        yield "a lepton's flavour is 11 or 13", _with_column(found, "leptons", flavour=other)
        for first, second in (("b1", "b2"), ("l1", "l2")):
            exchanged = ak.with_field(events, events[first], second)
            yield (
                f"{first} is harder than {second}",
                ak.with_field(exchanged, events[second], first),
            )

    def _other_acceptances(self) -> Iterator[tuple[str, ak.Array]]:
        for kind in ("jet", "lepton", "photon"):
            for key, wider in ((f"{kind}_pt", 1.0), (f"{kind}_eta", 6.0)):
                cuts = replace(self._cuts, **{key: wider})  # type: ignore[arg-type]
                reason = f"{kind}s count only within selection.{key} = {vars(self._cuts)[key]:g}"
                yield reason, _events(candidates(invented_scene(cuts), cuts))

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
            if covers and (taken := _holds(later, self._events)) is not None and taken[own].all():
                yield f"the later {later} takes all its events"

    def require_possible(self, item: Cut | Region, *, is_empty: bool) -> None:
        """Refuse it if there is a reason. `is_empty` says that no real event has passed it."""
        contradictions = self._contradictions(item) if is_empty else ()
        for reason in chain(self._broken_rules(item, is_empty=is_empty), contradictions):
            is_built_in = Path(item.origin[0]).parent == Path(builtin.__file__).parent
            place = "The config" if is_built_in else None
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
    return [each for number, each in enumerate(definition.regions, 1) if number not in filled]
