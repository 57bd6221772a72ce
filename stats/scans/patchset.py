"""The points of a pyhf patchset, before they are fitted."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ..engine.documents import Spec, patchset_of, pyhf_errors, read_json, read_spec
from .result import Value


@dataclass(frozen=True)
class Patch:
    name: str
    values: tuple[Value, ...]
    operations: list[Spec]


@dataclass(frozen=True)
class Patchset:
    labels: tuple[str, ...]
    patches: tuple[Patch, ...]


def read_patchset(path: Path, workspace_path: Path) -> Patchset:
    """It must have been made for the workspace in that file."""
    original, document = read_spec(workspace_path), read_json(path)
    with pyhf_errors(f"cannot apply {path} to {workspace_path}"):
        patchset = patchset_of(document, original)
    patches = (Patch(each.name, tuple(each.values), each.patch) for each in patchset)
    return Patchset(tuple(patchset.labels), tuple(patches))
