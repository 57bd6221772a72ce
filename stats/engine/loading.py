"""Reads workspaces, datacards and patches, and combines them into one workspace."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import StatsError
from .combination import combine
from .datacard.reading import is_card, read_card
from .datacard.shapes import mass_text
from .documents import Spec, apply_operations, pyhf_errors, read_json, read_spec, require_shallow
from .measurement import Background, Measurement, load
from .patchsets import Patch, Patchset, chosen_point, owners_of, patchset_of, shared_points

__all__ = ["Background", "Measurement", "Paths", "as_paths", "load", "read_workspace"]

Paths = str | Path | Sequence[str | Path]


def as_paths(paths: Paths | None) -> list[Path]:
    return [Path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]


@dataclass(frozen=True)
class GridPoint:
    """One signal of a scan: each of its workspaces takes a JSON patch, and they are combined."""

    name: str
    values: tuple[int | float | str, ...]
    workspaces: Sequence[Spec]
    patches: Sequence[list[Spec]]


@dataclass(frozen=True)
class Grid:
    """The signals of a scan."""

    labels: tuple[str, ...]
    points: Sequence[GridPoint]
    #: The names of the points that only some of the patchsets have.
    left_out: tuple[str, ...] = ()


def patched_and_combined(
    workspaces: Sequence[Spec], patches: Sequence[list[Spec]], measurement: str | None
) -> Spec:
    """Return the workspace of a `GridPoint`."""
    with pyhf_errors("cannot apply the patch"):
        parts = [apply_operations(*pair)[0] for pair in zip(workspaces, patches, strict=True)]
        return parts[0] if len(parts) == 1 else combine(parts, measurement)


class _Files:
    """Workspaces with their patches and patchsets, as a user names them."""

    def __init__(
        self,
        paths: Paths,
        patches: Paths | None,
        patchsets: Paths | None,
        measurement: str | None,
        ignore_digest: bool,
        mass: float | None,
    ) -> None:
        files = as_paths(paths)
        if not files:
            raise StatsError("no workspace was given")
        self.name = " + ".join(map(str, files))
        self._ignore_digest = ignore_digest
        if mass is not None and not any(map(is_card, files)):
            raise StatsError(f"a mass has no effect on {self.name}, since it is no datacard")
        self.parts = [read_card(path, mass) if is_card(path) else read_spec(path) for path in files]
        self.whole = self.parts[0]
        if len(files) > 1:
            for path, part in zip(files, self.parts, strict=True):
                with pyhf_errors(str(path)):
                    Background(part)
            with pyhf_errors(f"cannot combine {self.name}"):
                self.whole = combine(self.parts, measurement)
        self._patches = [(path, read_json(path)) for path in as_paths(patches)]
        self.patchsets = [patchset_of(read_json(path), path) for path in as_paths(patchsets)]
        self._owners = owners_of(self.patchsets, self.parts, ignore_digest=ignore_digest)
        #: The first workspace keeps its places in a combination, so its patches apply to that.
        self._patches_the_whole = not any(self._owners)
        if self._patches and not self._patches_the_whole:
            raise StatsError(
                f"{self._patches[0][0]}: a patch cannot be given beside the patchset of any "
                "workspace but the first; apply it to its workspace beforehand"
            )

    def _of_the_first(self, document: object, path: Path) -> Patchset:
        if not isinstance(document, dict) or "patches" not in document:
            raise StatsError(f"{path} is neither a JSON patch nor a patchset")
        patchset = patchset_of(document, path)
        if any(owners_of([patchset], self.parts, ignore_digest=self._ignore_digest)):
            raise StatsError(f"{path} is not the first workspace's; give it with --patchset")
        return patchset

    def apply_patches(self, point: str | None) -> list[str]:
        """A patchset among them gives its `point`, or its only one. Returns the points taken."""
        taken, copied = [], 0
        for path, operations in self._patches:
            if not isinstance(operations, list):
                (patch,) = chosen_point([self._of_the_first(operations, path)], point)
                operations = patch.operations
                taken.append(patch.name)
            with pyhf_errors(f"cannot apply {path} to {self.name}"):
                self.whole, copied = apply_operations(self.whole, operations, copied)
                require_shallow(self.whole)
        return taken

    def point(self, patches: Sequence[Patch]) -> GridPoint:
        """Make one point from one patch of each patchset."""
        workspaces = [self.whole] if self._patches_the_whole else self.parts
        by_owner = dict(zip(self._owners, patches, strict=True))
        own = [by_owner[i].operations if i in by_owner else [] for i in range(len(workspaces))]
        return GridPoint(patches[0].name, patches[0].values, workspaces, own)


def read_workspace(
    paths: Paths,
    patch_paths: Paths | None = None,
    measurement: str | None = None,
    point: str | None = None,
    *,
    patchset: Paths | None = None,
    ignore_digest: bool = False,
    mass: float | None = None,
) -> Spec:
    """Combine and patch the workspaces and datacards. `measurement` decides how they combine.

    Each workspace may have a `patchset`, which gives its `point`. `mass` is a datacard's `$MASS`.
    """
    files = _Files(paths, patch_paths, patchset, measurement, ignore_digest, mass)
    taken, spec = files.apply_patches(point), files.whole
    if files.patchsets:
        patches = chosen_point(files.patchsets, point)
        taken += [patch.name for patch in patches]
        chosen = files.point(patches)
        with pyhf_errors(f"{files.name} at {chosen.name}"):
            spec = patched_and_combined(chosen.workspaces, chosen.patches, measurement)
    if point is not None and point not in taken:
        raise StatsError(f"no patchset with the point {point!r} was given for {files.name}")
    return spec


def read_grid(
    paths: Paths,
    patchset: Paths,
    patch_paths: Paths | None = None,
    measurement: str | None = None,
    *,
    ignore_digest: bool = False,
    mass: float | None = None,
) -> Grid:
    """Return every point that all the patchsets have. The arguments are as for `read_workspace`."""
    files = _Files(paths, patch_paths, patchset, measurement, ignore_digest, mass)
    files.apply_patches(None)
    with pyhf_errors(files.name):
        Background(files.whole, measurement)
    shared, left_out = shared_points(files.patchsets)
    return Grid(files.patchsets[0].labels, list(map(files.point, shared)), tuple(left_out))


def read_masses(by_mass: Mapping[float, Paths], **options: Any) -> Grid:
    """Return a point for each mass, from its own files. `options` are those of `read_workspace`."""
    points: list[GridPoint] = []
    for mass, paths in by_mass.items():
        spec = read_workspace(paths, mass=mass, **options)
        if points and points[-1].workspaces == [spec]:
            raise StatsError(
                f"nothing in {' + '.join(map(str, as_paths(paths)))} differs between the masses "
                f"{points[-1].values[0]:g} and {mass:g}; give a card for each, or use $MASS in it"
            )
        points.append(GridPoint(f"mass_{mass_text(mass)}", (mass,), [spec], [[]]))
    return Grid(("mass",), points)
