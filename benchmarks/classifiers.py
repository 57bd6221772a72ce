"""Held-out scores of the classifiers that `benchmarks.comparison` compares, kept between runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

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
            rows = np.flatnonzero((events.identity >> 48) % self.parts == 0)
            terms = None if events.kappa_terms is None else events.kappa_terms[rows]
            columns = (a[rows] for a in (events.identity, events.weight, events.same_flavour))
            yield Events(events.graphs.take(rows), *columns, {}, terms)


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
    folds = config.network.folds
    tree = {name: value for name, value in options.items() if name != "weight_power"}
    tree |= {"max_iter": 250, "min_samples_leaf": 60, "max_features": 0.3, "early_stopping": False}

    # On a busy machine, scikit-learn's threads wait for each other and take twenty times as long.
    @threadpool_limits.wrap(1, "openmp")
    def make(selection: Selection) -> Scores:
        chunks = [(d.kind == "signal", e) for d in selection.datasets for e in d.events()]
        features = np.concatenate([e.graphs.features for _, e in chunks])
        is_signal = np.concatenate([np.full(len(e.graphs), signal) for signal, e in chunks])
        fold = np.concatenate([e.identity % folds for _, e in chunks])
        weight = np.concatenate([e.weight for _, e in chunks]) ** options["weight_power"]
        for in_class in (is_signal, ~is_signal):
            weight[in_class] *= len(weight) / 2 / weight[in_class].sum()
        trees = [
            HistGradientBoostingClassifier(**tree, random_state=seed).fit(
                features[fold != k], is_signal[fold != k], weight[fold != k]
            )
            for k in range(folds)
        ]

        def held_out(events: Events) -> NDArray[np.float64]:
            scores = np.empty(len(events.graphs))
            for k in np.unique(events.identity % folds):
                rows = events.identity % folds == k
                scores[rows] = trees[k].predict_proba(events.graphs.features[rows])[:, 1]
            return scores

        return score_with(selection, held_out)

    return _kept(config, (options, tree, seed), make)
