"""Finds the networks that were trained on the bundled samples."""

from __future__ import annotations

import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...common.files import file_digest
from ..errors import WorkflowError
from ..execution.cache import digest
from .config import Config
from .fileset import BUNDLE, Dataset

FOLDER = Path(__file__).parents[2] / "models" / "weights"


def _name(config: Config) -> str:
    return config.preset if config.tracks == "none" else f"{config.preset}+{config.tracks}"


def weights_of(config: Config) -> list[Path]:
    """Return the bundled weights of this preset with this use of tracks, whatever their events."""
    return sorted(FOLDER.glob(f"{glob.escape(_name(config))}-*.safetensors"))


def all_weights_of(preset: str) -> list[Path]:
    """Return the bundled weights of this preset, with any use of tracks."""
    return sorted(FOLDER.glob(f"{glob.escape(preset)}[-+]*.safetensors"))


def bundled_weights(datasets: Sequence[Dataset], config: Config) -> Path | None:
    """Return where weights for these very events and settings would be, if all are bundled."""
    paths = {d.name: [Path(source.location) for source in d.sources] for d in datasets}
    inside = BUNDLE.parent.resolve()
    if not all(p.is_relative_to(inside) and p.is_file() for own in paths.values() for p in own):
        return None
    if any(source.steps is not None for dataset in datasets for source in dataset.sources):
        return None
    # The hypothesis has already decided which datasets are here.
    events = {
        d.name: (
            d.metadata.model_dump(exclude={"hypothesis", "parameters", "campaign"}),
            sorted(map(file_digest, paths[d.name])),
        )
        for d in datasets
    }
    key = digest(events, config.selection, config.network, ordered=False)
    return FOLDER / f"{_name(config)}-{key}.safetensors"


def preset_weights(config: Config) -> Path:
    """Return the preset's own, whatever the events and the cuts are now.

    Where it has none for the config's use of tracks, those without tracks are taken.
    """
    for path in (*weights_of(config), *weights_of(replace(config, tracks="none"))):
        return path
    raise WorkflowError(f"The preset {config.preset} has no bundled weights.")
