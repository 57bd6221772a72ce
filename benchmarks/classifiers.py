"""Held-out scores for `benchmarks.comparison`, kept between runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.release import release_samples
from hh_analysis import Analysis, Config, Executor
from hh_analysis.models.result import Scores
from hh_analysis.models.storage import save
from hh_analysis.models.training import train
from hh_analysis.processors.result import Events, SelectedDataset
from hh_analysis.processors.settings import Variations
from hh_analysis.workflow.execution.cache import digest

FOLDER = Path("results/comparison")


@dataclass(frozen=True)
class _Thinned(SelectedDataset):
    """Trains on one hard event in `parts`."""

    parts: int = 1

    def events(self, variation: str = "nominal") -> Iterator[Events]:
        for events in super().events(variation):
            yield events.take(np.flatnonzero((events.identity >> 48) % self.parts == 0))


def scores_of(config: Config, *, seed: int = 0, **arguments: Any) -> Scores:
    """`arguments` are those of `Analysis`."""
    config = replace(config, network=replace(config.network, seed=seed))
    return Analysis(config, output=FOLDER, **arguments).score()


def first_training(config: Config, seed: int = 0) -> Path:
    """Return the network that a training goes on from: that of the samples of release 0.7.0."""
    network, output = replace(config.network, seed=seed), FOLDER / f"first_{seed}"
    config = replace(config, network=network, tracks="none", variations=Variations(0, 0))
    Analysis(config, fileset=release_samples() / "hl-lhc/fileset.json", output=output).score()
    return output / "model.safetensors"


def trained_on_share(config: Config, parts: int) -> Scores:
    analysis = Analysis(config, output=FOLDER)
    path = FOLDER / f"thinned-{digest(analysis.run('select')['select'].name, config, parts)}"
    if not path.exists():
        selection = analysis.select()
        thinned = tuple(_Thinned(**vars(d), parts=parts) for d in selection.datasets)
        with Executor() as executor:
            smaller = replace(selection, datasets=thinned)
            save(train(smaller, config.network, map_jobs=executor.map), path)
    return scores_of(config, model=path)
