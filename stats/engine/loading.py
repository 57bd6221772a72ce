"""Reads workspace and patch files, and combines them into one workspace."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import StatsError
from .combination import combine
from .documents import Spec, apply_patches, pyhf_errors, read_spec
from .measurement import Background, Measurement, load

__all__ = ["Background", "Measurement", "Paths", "as_paths", "load", "read_workspace"]

Paths = str | Path | Sequence[str | Path]


def as_paths(paths: Paths | None) -> list[Path]:
    return [Path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]


def read_workspace(
    paths: Paths,
    patch_paths: Paths | None = None,
    measurement: str | None = None,
    point: str | None = None,
) -> Spec:
    """The workspaces combined and then patched. `measurement` decides how several combine."""
    files = as_paths(paths)
    if not files:
        raise StatsError("no workspace was given")
    specs, name = [read_spec(path) for path in files], " + ".join(map(str, files))
    spec = specs[0]
    if len(specs) > 1:
        for path, part in zip(files, specs, strict=True):
            with pyhf_errors(str(path)):
                Background(part)
        with pyhf_errors(f"cannot combine {name}"):
            spec = combine(specs, measurement)
    return apply_patches(spec, as_paths(patch_paths), original=specs[0], name=name, point=point)
