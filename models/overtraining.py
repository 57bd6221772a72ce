"""Compare the scores of events that a classifier has fitted with those of events it never saw."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .classifier import Scorer
from .folds import fold_of, split
from .result import BinContents, LossCurve, TrainingRecord
from .training_set import TrainingSet

_EDGES = np.linspace(0, 1, 21)
#: Stands in for a model's record until the model has scored its own events.
UNCHECKED = TrainingRecord((), 0, 0, (), *[BinContents((), ())] * 4)


def training_record(
    sample: TrainingSet, scorer: Scorer, curves: Sequence[LossCurve]
) -> TrainingRecord:
    is_signal, settings = sample.is_signal, sample.settings
    own_fold = fold_of(sample.identity, settings)
    next_fold = (own_fold + 1) % settings.folds
    fitted_by_next = np.zeros(len(own_fold), bool)
    for fold in range(settings.folds):
        fitted, _ = split(sample.identity, is_signal, fold, 0, settings)
        fitted_by_next[fitted[next_fold[fitted] == fold]] = True

    held_out, trained = scorer(sample.graphs, own_fold), scorer(sample.graphs, next_fold)
    return TrainingRecord(
        curves=tuple(curves),
        signal_events=int(is_signal.sum()),
        background_events=int((~is_signal).sum()),
        score_edges=tuple(_EDGES.tolist()),
        signal_trained=_histogram(sample, trained, is_signal & fitted_by_next),
        signal_held_out=_histogram(sample, held_out, is_signal),
        background_trained=_histogram(sample, trained, ~is_signal & fitted_by_next),
        background_held_out=_histogram(sample, held_out, ~is_signal),
    )


def _histogram(
    sample: TrainingSet, scores: NDArray[np.float64], chosen: NDArray[np.bool_]
) -> BinContents:
    weight = sample.weight[chosen] / sample.weight[chosen].sum()
    hard_events, hard_event = np.unique(sample.identity[chosen], return_inverse=True)
    # Copies are correlated, so their weights are summed before squaring.
    sums = np.zeros((len(hard_events), len(_EDGES) - 1))
    np.add.at(sums, (hard_event, np.digitize(scores[chosen], _EDGES[1:-1])), weight)
    return BinContents(tuple(sums.sum(axis=0).tolist()), tuple((sums**2).sum(axis=0).tolist()))
