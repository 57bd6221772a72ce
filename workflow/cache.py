"""Keeps each stage's files under a key of all that decides them, and publishes the current ones."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[1]
#: The libraries whose version can change a package's results.
LIBRARIES = {
    "processors": ("awkward", "coffea", "hist", "numba", "numpy", "uproot"),
    "models": ("dgl", "torch"),
    "stats": ("pyhf", "scipy"),
    "report": ("matplotlib", "mplhep"),
    "workflow": (),
}


def digest(*parts: Any) -> str:
    """Of JSON values, dataclasses and pydantic models."""
    text = json.dumps(parts, sort_keys=True, default=vars)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_digest(package: str) -> str:
    sources = sorted(p for p in (_ROOT / package).rglob("*") if p.suffix in (".py", ".j2", ".css"))
    return digest([file_digest(p) for p in sources], [version(name) for name in LIBRARIES[package]])


def write_whole(path: Path, content: bytes) -> None:
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        unfinished.write_bytes(content)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


class StageCache:
    """A stage's folder exists only once it is complete. Files in its `outputs/` are for users."""

    def __init__(self, output: Path) -> None:
        self.output = output
        self.root = output / "cache"
        self.root.mkdir(parents=True, exist_ok=True)

    def folder(self, stage: str, key: str) -> Path:
        return self.root / f"{stage}-{key}"

    def stage(self, stage: str, key: str, fill: Callable[[Path], None]) -> Path:
        folder = self.folder(stage, key)
        if not folder.exists():
            unfinished = self._scratch()
            (unfinished / "outputs").mkdir()
            fill(unfinished)
            unfinished.rename(folder)
        return folder

    def _scratch(self) -> Path:
        scratch = self.root / "unfinished"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        return scratch

    def publish(self, stages: Mapping[str, Path]) -> None:
        """Put these stages' outputs in the output folder, and remove those that they outdate."""
        manifest = self.root / "published.json"
        before = json.loads(manifest.read_text()) if manifest.exists() else {}
        current = {stage: folder.name for stage, folder in stages.items()}
        if current.items() <= before.items():
            current = before  # the later stages' outputs still hold
        wanted = outputs_of([self.root / name for name in current.values()])
        outdated = outputs_of([self.root / name for name in before.values()]).keys() - wanted.keys()

        # Copy first and rename afterwards, so that a full disk changes nothing.
        scratch = self._scratch()
        copies = {
            name: shutil.copy(wanted[name], scratch / str(i)) for i, name in enumerate(wanted)
        }
        copies[manifest.relative_to(self.output)] = scratch / "manifest"
        (scratch / "manifest").write_text(json.dumps(current))
        for name in outdated:
            (self.output / name).unlink(missing_ok=True)
        for name, copy in copies.items():
            (self.output / name).parent.mkdir(exist_ok=True)
            Path(copy).replace(self.output / name)
        scratch.rmdir()


def outputs_of(stages: list[Path]) -> dict[Path, Path]:
    """By name in the output folder. A later stage's file replaces an earlier one's."""
    return {
        path.relative_to(folder / "outputs"): path
        for folder in stages
        for path in sorted((folder / "outputs").rglob("*"))
        if path.is_file()
    }
