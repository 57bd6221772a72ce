"""Give every selected event the score of the networks that never saw it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..processors.result import Events, SelectedDataset, Selection
from .errors import ModelError
from .folds import fold_of
from .mpnn.device import choose_device, one_thread
from .mpnn.inputs import prepare
from .mpnn.prediction import TrainedModel, copy_to, signal_scores
from .result import ScoredDataset, ScoredEvents, Scores

Scorer = Callable[[Events], NDArray[np.float64]]
_NO_EVENTS = ScoredEvents(np.empty(0), np.empty(0), np.empty(0, np.uint64), np.empty(0, bool))


def score(selection: Selection, model: TrainedModel, *, device: str = "auto") -> Scores:
    """Score all datasets under all their variations. Only one chunk of graphs is held at a time."""
    chosen = choose_device(device)
    networks = copy_to(model.networks, chosen)

    def scorer(events: Events) -> NDArray[np.float64]:
        folds = fold_of(events.identity, model.settings)
        return signal_scores(networks, prepare(events.graphs, model.settings), folds, chosen)

    with one_thread():
        return score_with(selection, scorer)


def score_with(selection: Selection, scorer: Scorer) -> Scores:
    """For any other classifier: `scorer` must give each event a held-out score from 0 to 1."""
    return Scores(tuple(_score_dataset(dataset, scorer) for dataset in selection.datasets))


def _score_dataset(dataset: SelectedDataset, scorer: Scorer) -> ScoredDataset:
    variations = {}
    for variation in dataset.variations:
        parts = []
        varied_weights = defaultdict(list)
        for events in dataset.events(variation):
            for name, factor in events.weight_factors.items():
                varied_weights[name].append(events.weight * factor)
            scores = scorer(events) if len(events.weight) else np.empty(0)
            parts.append(
                ScoredEvents(
                    scores, events.weight, events.identity, events.same_flavour, events.kappa_terms
                )
            )
        variations[variation] = joined = _join(parts, dataset.name)
        if variation == "nominal":
            for name, weights in varied_weights.items():
                weight = _concatenate(weights, len(joined.score), dataset.name, f"{name} weights")
                variations[name] = replace(joined, weight=weight)
    return ScoredDataset(
        dataset.name, dataset.process, dataset.kind, dataset.kappa_lambda, variations
    )


def _join(parts: Sequence[ScoredEvents], dataset: str) -> ScoredEvents:
    scores = np.concatenate([part.score for part in (_NO_EVENTS, *parts)])
    terms = [part.kappa_terms for part in parts if part.kappa_terms is not None]
    return ScoredEvents(
        scores,
        np.concatenate([part.weight for part in (_NO_EVENTS, *parts)]),
        np.concatenate([part.identity for part in (_NO_EVENTS, *parts)]),
        np.concatenate([part.same_flavour for part in (_NO_EVENTS, *parts)]),
        _concatenate(terms, len(scores), dataset, "κλ weights") if terms else None,
    )


def _concatenate(
    arrays: Sequence[NDArray[np.float64]], events: int, dataset: str, what: str
) -> NDArray[np.float64]:
    joined = np.concatenate(arrays)
    if len(joined) != events:
        raise ModelError(f"only {len(joined)} of the {events} events of {dataset!r} have {what}")
    return joined
