"""Joins the filesets of one run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..errors import WorkflowError
from .config import Config
from .fileset import Dataset, bundle, load_fileset, reconciled

#: In place of a path, it names the preset's own samples.
BUNDLED = "bundled"
#: Likewise its X → hh samples, which lie wherever the package is installed.
RESONANCES = "bundled:resonances"


def _path_of(fileset: str | Path, preset: str) -> str | Path:
    if fileset != RESONANCES:
        return bundle(preset) if fileset == BUNDLED else fileset
    path = bundle(preset).parent / "resonances/fileset.json"
    if not path.exists():
        raise WorkflowError(f"The preset {preset} has no {RESONANCES}; use --preset hl-lhc.")
    return path


def joined_datasets(filesets: Sequence[str | Path], config: Config) -> tuple[Dataset, ...]:
    datasets, origins = [], dict[str, str | Path]()
    for fileset in filesets:
        for dataset in load_fileset(_path_of(fileset, config.preset), xcache=config.input.xcache):
            if dataset.name in origins:
                raise WorkflowError(
                    f"Dataset {dataset.name} is in both {origins[dataset.name]} and {fileset}. "
                    'To add two datasets up, give them different names and the same "process".'
                )
            origins[dataset.name] = fileset
            datasets.append(dataset)
    return reconciled(datasets, " + ".join(map(str, filesets)))
