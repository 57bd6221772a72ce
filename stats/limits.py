"""The asymptotic CLs limit of any pyhf workspace."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from stats.asymptotics import Cls
from stats.errors import StatsError
from stats.loading import load, read_workspace
from stats.result import Limit
from stats.settings import require_confidence_level


def upper_limit(workspace: dict[str, Any], *, cl: float) -> Limit:
    """Of a workspace in memory, for the POI of its first measurement."""
    require_confidence_level(cl)
    return Cls(*load(workspace)).limit(cl)


def workspace_limit(
    workspace_path: str | Path, patch_path: str | Path | None = None, *, cl: float
) -> Limit:
    """Of a workspace file, after a JSON patch or a patchset with one patch."""
    workspace = read_workspace(Path(workspace_path), Path(patch_path) if patch_path else None)
    try:
        return upper_limit(workspace, cl=cl)
    except StatsError as error:
        patched = f" with {patch_path}" if patch_path else ""
        raise type(error)(f"{workspace_path}{patched}: {error}") from error
