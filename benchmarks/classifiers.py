"""Held-out scores of the classifiers that `benchmarks.comparison` compares, kept between runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hh_analysis import BoostedTrees
from hh_analysis.common.files import file_digest
from hh_analysis.models.result import Scores
from hh_analysis.models.scoring import score, score_with
from hh_analysis.models.storage import load_scores, save_scores
from hh_analysis.models.training import train
from hh_analysis.processors.result import Events, SelectedDataset, Selection
from hh_analysis.workflow.cache import code_digest, digest
from hh_analysis.workflow.config import Config
from hh_analysis.workflow.executors import Executor
from hh_analysis.workflow.inputs.fileset import BUNDLE
from hh_analysis.workflow.pipeline import Analysis

FOLDER = Path("results/comparison")


@dataclass(frozen=True)
class _Thinned(SelectedDataset):
    """Trains on one hard event in `parts`."""

    parts: int = 1

    def events(self, variation: str = "nominal") -> Iterator[Events]:
        for events in super().events(variation):
            yield events.take(np.flatnonzero((events.identity >> 48) % self.parts == 0))


@cache
def _bundle_digest() -> str:
    return digest([file_digest(path) for path in sorted(BUNDLE.parent.glob("*/*.root"))])


def _kept(config: Config, recipe: Any, make: Callable[[Selection], Scores]) -> Scores:
    code = code_digest("processors"), code_digest("models")
    path = FOLDER / f"{digest(_bundle_digest(), config.selection_settings, recipe, code)}.npz"
    if not path.exists():
        save_scores(make(Analysis(config, output=FOLDER).select()), path)
    return load_scores(path)


def network_scores(config: Config, *, seed: int = 0, thinning: int = 1) -> Scores:
    settings = replace(config.network, seed=seed)

    def make(selection: Selection) -> Scores:
        thinned = tuple(_Thinned(**vars(d), parts=thinning) for d in selection.datasets)
        with Executor() as executor:
            model = train(replace(selection, datasets=thinned), settings, map_jobs=executor.map)
        return score(selection, model)

    return _kept(config, (settings, thinning), make)


def constant_scores(config: Config) -> Scores:
    return _kept(config, "cuts", lambda s: score_with(s, lambda e: np.full(len(e.graphs), 0.5)))


def tree_scores(config: Config, options: dict[str, Any], *, seed: int = 0) -> Scores:
    """Gradient-boosted trees on the event features, in the networks' folds."""
    settings = replace(config.network, seed=seed, ensemble=1, weight_power=options["weight_power"])
    trees = BoostedTrees(**{name: v for name, v in options.items() if name != "weight_power"})
    return _kept(config, (settings, trees), lambda s: score(s, train(s, settings, trees)))
