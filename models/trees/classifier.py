"""Gradient-boosted trees on the event features. scikit-learn fits them; plain arrays store them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...processors.result import Graphs
from ..classifier import Classifier, Fitted
from ..training_set import TrainingSet


@dataclass(frozen=True)
class BoostedTrees(Classifier):
    """scikit-learn's `HistGradientBoostingClassifier`, with these of its options.

    It is what `classifier = "trees"` in a config chooses. Events of negative weight are left out
    of its training.

    >>> from hh_analysis import BoostedTrees
    >>> BoostedTrees(max_depth=3, features=["m_bb", "log_topness"]).name
    'trees'
    """

    learning_rate: float = 0.03
    max_iter: int = 250
    max_depth: int = 6
    min_samples_leaf: int = 60
    max_features: float = 0.3
    l2_regularization: float = 0.0
    features: Sequence[str] | None = None

    name = "trees"

    def estimator(self, events: TrainingSet) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier
        from threadpoolctl import threadpool_limits

        options = {name: value for name, value in vars(self).items() if name != "features"}
        seed = int(np.random.default_rng(events.seed).integers(2**31))
        trees = HistGradientBoostingClassifier(**options, early_stopping=False, random_state=seed)
        rows = np.flatnonzero(events.weight > 0)
        weight = events.balanced_weights(rows) * len(rows)
        # On a busy machine, its threads wait for each other and take twenty times as long.
        with threadpool_limits(1, "openmp"):
            return trees.fit(events.features[rows], events.is_signal[rows], weight)

    def fit(self, events: TrainingSet) -> Fitted:
        estimator = self.estimator(events)
        trees = [predictor.nodes for (predictor,) in estimator._predictors]
        nodes, sizes = np.concatenate(trees), np.array([len(tree) for tree in trees])
        roots = np.cumsum(sizes) - sizes
        children = (
            np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
        )
        return {
            "baseline": estimator._baseline_prediction.ravel(),
            "roots": roots,
            # A leaf has no children.
            "children": np.where(nodes["is_leaf"][:, None], -1, children).astype(np.int64),
            "feature": nodes["feature_idx"].astype(np.int64),
            "threshold": nodes["num_threshold"].astype(np.float64),
            "value": nodes["value"].astype(np.float64),
        }

    def score(self, fitted: Fitted, events: Graphs) -> Any:
        from .kernel import leaf_sums

        tables = (fitted[name] for name in ("roots", "children", "feature", "threshold", "value"))
        return 1 / (1 + np.exp(-fitted["baseline"] - leaf_sums(events.features, *tables)))
