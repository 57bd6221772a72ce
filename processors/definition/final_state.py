"""The `Objects` and the `Pick` items of a list, which say what a candidate event holds."""

from __future__ import annotations

from dataclasses import dataclass, replace

import awkward as ak

from ..result import NODE_COLUMNS
from .items import STANDARD_OBJECTS, Item, Objects, Pick

#: Fields that events have already, or that tell events from objects.
_TAKEN = ("met", "entry", "collection", "index", "score")
_OF_OBJECTS = ("tagged", "true_b", "charge", "flavour", "rejected", "met_share", *_TAKEN)


@dataclass(frozen=True)
class FinalState:
    """Which objects count, and which of them get names. The picks are in the cutflow's order."""

    objects: tuple[Objects, ...]
    picks: tuple[Pick, ...]

    @property
    def acceptance(self) -> dict[str, tuple[float, float]]:
        """The least pT and the largest |η|, by the name of each collection."""
        return {each.name: (each.pt, each.eta) for each in self.objects}

    @property
    def others(self) -> list[Objects]:
        """The collections beside the standard ones, in an order that the list's does not change."""
        found = (each for each in self.objects if each.name not in STANDARD_OBJECTS)
        return sorted(found, key=lambda each: each.name)

    @property
    def node_columns(self) -> tuple[str, ...]:
        """The graphs' columns. Each further collection has one, which is 1 for its own nodes."""
        return (*NODE_COLUMNS, *(each.name for each in self.others if each.nodes))

    def first(self, picks: int) -> FinalState:
        """Return it with only so many of its picks."""
        return replace(self, picks=self.picks[:picks])

    def require_known_names(self) -> None:
        """Refuse a pick of objects that are not listed, and two fields of one name."""
        owners: dict[str, Item] = {}
        for item, name in (
            *((each, each.name) for each in self.objects),
            *((p, name) for p in self.picks for name in (*p.names, p.sum) if name),
        ):
            is_column = isinstance(item, Objects) and name in NODE_COLUMNS
            if name in _TAKEN or is_column or hasattr(ak.Array, name):
                raise item.fault(f"the name {name!r} is taken; choose another")
            if name in owners:
                raise item.fault(f"{owners[name]} gives the name {name!r} already")
            owners[name] = item
        for pick in self.picks:
            if pick.of not in self.acceptance:
                raise pick.fault(f"the list has no Objects({pick.of!r}, …) to pick from")
            marks = None if pick.is_built_in else pick.marks  # the check imports coffea
            if marks and (marks in _OF_OBJECTS or _is_of_vectors(marks)):
                raise pick.fault(f"the name {pick.marks!r} is taken; choose another")


def _is_of_vectors(name: str) -> bool:
    from coffea.nanoevents.methods.vector import PtEtaPhiMLorentzVectorArray

    return hasattr(PtEtaPhiMLorentzVectorArray, name)
