"""Reads the collections beside jets, leptons and photons that a list's `Objects` ask for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ..definition.items import STANDARD_OBJECTS, Objects
from .branches import Branches
from .objects import Collection

_DIRECTION = ("pt", "eta", "phi")


def _read(
    item: Objects, branches: Branches, prefixes: Sequence[str], leaves: Mapping[str, Sequence[str]]
) -> Collection:
    for prefix in prefixes:
        found = {
            column: prefix + leaf
            for column, own in leaves.items()
            for leaf in reversed(own)
            if prefix + leaf in branches.in_file
        }
        if found.keys() >= set(_DIRECTION):
            columns = {column: branches.any(name) for column, name in found.items()}
            if any(column.ndim != 2 for column in columns.values()):
                raise item.fault(f"the file's {prefix[:-1]} is no list of objects")
            return Collection.of(prefix, **columns)
    wanted = " or ".join(", ".join(p + leaves[key][0] for key in _DIRECTION) for p in prefixes)
    raise item.fault(
        f"the file lacks the branches {wanted}. Beside {', '.join(STANDARD_OBJECTS)}, taus and "
        "tracks, a collection goes by its name in the file, or by source="
    )


def read_others(
    items: Iterable[Objects],
    branches: Branches,
    usual: Mapping[str, Sequence[str]],
    leaves: Mapping[str, Sequence[str]],
    separator: str,
) -> dict[str, Collection]:
    """Return each item's collection.

    `usual` has the names under which a format may store some kinds of object, and `leaves` those of
    each column. The first that the file has is taken.
    """
    found = {}
    for item in items:
        sources = [item.source] if item.source else usual.get(item.name, [item.name])
        found[item.name] = _read(item, branches, [name + separator for name in sources], leaves)
    return found
