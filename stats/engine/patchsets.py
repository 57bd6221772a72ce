"""pyhf's patchsets: their points, the workspace that each belongs to, and the points they share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...common.documents import nearest
from ..errors import StatsError
from .documents import Spec, pyhf_errors


@dataclass(frozen=True)
class Patch:
    """One point of a patchset."""

    name: str
    values: tuple[int | float | str, ...]
    operations: list[Spec]


@dataclass(frozen=True)
class Patchset:
    path: Path
    labels: tuple[str, ...]
    patches: tuple[Patch, ...]
    #: By algorithm, the checksums of the workspace that it was made for.
    digests: dict[str, str]

    def is_for(self, workspace: Spec) -> bool:
        import pyhf

        return all(pyhf.utils.digest(workspace, name) == own for name, own in self.digests.items())


def patchset_of(document: Any, path: Path) -> Patchset:
    """Read a patchset from the content of the file at `path`."""
    import pyhf  # slow, and nothing else in a limit needs it

    with pyhf_errors(str(path)):
        if not isinstance(document, dict) or "patches" not in document:
            raise ValueError("it is no patchset, since it has no list of patches")
        read = pyhf.PatchSet(document)
    patches = tuple(Patch(each.name, tuple(each.values), each.patch) for each in read)
    return Patchset(path, tuple(read.labels), patches, read.digests)


def owners_of(
    patchsets: Sequence[Patchset], workspaces: Sequence[Spec], *, ignore_digest: bool
) -> list[int]:
    """Find each patchset's workspace: that with its digest, or if allowed that in its place."""
    owners: list[int] = []
    for place, patchset in enumerate(patchsets):
        matching = [i for i, workspace in enumerate(workspaces) if patchset.is_for(workspace)]
        if not matching and not ignore_digest:
            raise StatsError(
                f"{patchset.path}: its digest is that of another workspace. If yours has changed "
                "only in ways that leave the patches right, go on with --ignore-digest"
            )
        owner = matching[0] if matching else place
        if owner in owners or owner >= len(workspaces):
            raise StatsError(
                f"{patchset.path} has no workspace of its own: give each workspace at most one "
                "patchset, in the same order"
            )
        if "channels" not in workspaces[owner]:
            raise StatsError(f"{patchset.path}: a datacard takes no patchset")
        owners.append(owner)
    return owners


def shared_points(patchsets: Sequence[Patchset]) -> tuple[list[tuple[Patch, ...]], list[str]]:
    """Return the patches of each point that all patchsets have, and the names of the other points.

    Points match by the values of their labels, or where the labels differ by their names.
    """
    labels = patchsets[0].labels
    by_values = all(sorted(each.labels) == sorted(labels) for each in patchsets)

    def key(patchset: Patchset, patch: Patch) -> Any:
        values = dict(zip(patchset.labels, patch.values, strict=True))
        return tuple(map(values.get, labels)) if by_values else patch.name

    if len(patchsets) == 1:
        return [(patch,) for patch in patchsets[0].patches], []
    tables = [{key(each, patch): patch for patch in each.patches} for each in patchsets]
    shared = {at: tuple(t[at] for t in tables) for at in tables[0] if all(at in t for t in tables)}
    if not shared:
        files = " and ".join(str(each.path) for each in patchsets)
        why = "the same values" if by_values else "the same name, and their labels differ"
        raise StatsError(f"{files} have no point with {why}")
    others = {at: p.name for t in reversed(tables) for at, p in t.items() if at not in shared}
    return list(shared.values()), sorted(others.values())


def chosen_point(patchsets: Sequence[Patchset], name: str | None) -> tuple[Patch, ...]:
    """Return the patches of the point of this name in any patchset, or of the only point."""
    points, left_out = shared_points(patchsets)
    by_name = {patch.name: point for point in reversed(points) for patch in point}
    files = " with ".join(str(each.path) for each in patchsets)
    if name in by_name:
        return by_name[name]
    if name in left_out:
        raise StatsError(f"{files}: not all of them have the point {name!r}")
    if len(points) == 1:
        return points[0]
    if name is None:
        raise StatsError(
            f"{files} holds {len(points)} patches; choose one, as in --point {points[0][0].name}, "
            "or take them all with scan --patchset"
        )
    raise StatsError(f"{files} has no point {name!r}; did you mean {nearest(name, by_name)}?")
