"""The ratio of two classifiers' significances, from a bootstrap that resamples both alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from models.result import Scores
from stats.answers import answers
from stats.binning import choose_binning, single_bin
from stats.result import Answers
from stats.samples import samples_of
from stats.settings import StatsSettings
from stats.templates import BinnedSamples

#: The settings, and the scores of each training seed.
Trainings = tuple[StatsSettings, Sequence[Scores]]


class _Binned:
    def __init__(self, scores: Scores, settings: StatsSettings) -> None:
        samples = samples_of(scores)
        binning = choose_binning(samples, settings).binning
        self.settings = settings
        self.identities = [s.identities for s in (samples.signal, *samples.backgrounds.values())]
        self.tables = [
            BinnedSamples(samples, bins) for bins in (binning, single_bin(binning.working_point))
        ]

    def significances(self, identities: np.ndarray, counts: np.ndarray) -> tuple[float, ...]:
        own = [counts[np.searchsorted(identities, wanted)] for wanted in self.identities]
        return astuple(answers(*(table.templates(own) for table in self.tables), self.settings)[0])


def gain(ours: Trainings, theirs: Trainings, replicas: int = 50) -> tuple[Answers, ...]:
    """The ratio of the means over seeds, its spread over seeds, and its bootstrap error.

    The classifiers share most events, so their MC errors are correlated and partly cancel.
    """
    binned = [[_Binned(scores, settings) for scores in seeds] for settings, seeds in (ours, theirs)]
    identities = np.unique(
        np.concatenate([own for seeds in binned for seed in seeds for own in seed.identities])
    )

    def significances(counts: np.ndarray) -> np.ndarray:
        """Indexed by [classifier, seed, answer]."""
        return np.array([[s.significances(identities, counts) for s in seeds] for seeds in binned])

    def ratio(values: np.ndarray) -> np.ndarray:
        return np.divide(*values.mean(axis=1))

    nominal, rng = significances(np.ones(len(identities))), np.random.default_rng(0)
    resampled = [
        ratio(significances(rng.poisson(1, len(identities)).astype(float))) for _ in range(replicas)
    ]
    relative_spread = np.hypot(*(nominal.std(axis=1, ddof=1) / nominal.mean(axis=1)))
    columns = ratio(nominal), ratio(nominal) * relative_spread, np.std(resampled, axis=0, ddof=1)
    return tuple(Answers(*column) for column in columns)
