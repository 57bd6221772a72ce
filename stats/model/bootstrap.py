"""MC errors, from a Poisson bootstrap of the hard events."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ..arrays import Floats, Indices
from ..engine.fit import one_thread
from ..errors import EmptyRegionError, NoLimitError
from ..result import Answers
from ..settings import StatsSettings
from ..toys import MapJobs
from .answers import answers
from .binning import choose_binning
from .samples import FitEvents, Sample, Samples
from .templates import binned_and_single

#: Replicas are added until each error is known to this share of itself. The errors then hold to
#: 10%, although the replicas so far tend to understate their own tails.
_PRECISION = 0.08
#: There are at least 100, lest they miss a rare choice of bins, and at most this many.
_REPLICAS = 400
_FIRST_ROUND, _ROUND, _PER_JOB = 100, 50, 25
#: If a larger share has no answer, the spread of the rest is too small.
_MAX_UNUSABLE = 0.04


def _repeated(events: FitEvents, counts: Indices) -> tuple[Indices, Indices]:
    repeats = counts[events.hard]
    rows = np.repeat(np.arange(len(repeats)), repeats)
    # The copies of a row are numbered up to the last draw of its hard event.
    offsets = np.cumsum(counts)[events.hard] - np.cumsum(repeats)
    return rows, offsets[rows] + np.arange(len(rows))


def _changed(samples: Samples, change: Callable[[Sample], Sample]) -> Samples:
    return replace(
        samples,
        signal=change(samples.signal),
        backgrounds={process: change(sample) for process, sample in samples.backgrounds.items()},
    )


def _falling(events: FitEvents) -> tuple[Indices, Indices]:
    rows = np.argsort(-events.score)
    return rows, events.hard[rows]


def _reweighted(sample: Sample, multiplicity: Floats, counts: Indices) -> Sample:
    """Resample through the weights, so that a row stands for all its draws. Plain sums stay."""
    is_sum = np.isinf(multiplicity)
    factor = np.where(is_sum, 1, counts / multiplicity)
    drawn = np.where(is_sum | (counts == 0), np.inf, counts)

    def changed(events: FitEvents) -> FitEvents:
        return replace(events, weight=events.weight * factor[events.hard], multiplicity=drawn)

    return Sample(
        changed(sample.fitted),
        {name: changed(part) for name, part in sample.shifts.items()},
        {name: sides * factor[sample.fitted.hard] for name, sides in sample.reweighted.items()},
        sample.identities,
    )


def replica(samples: Samples, counts_of: Callable[[Sample], Indices]) -> Samples:
    """The samples with each hard event drawn as often as `counts_of` says.

    Each draw is a hard event of its own. Merely scaling its weight would double the MC variance,
    on average, and the binning rule would judge the replica more harshly than the samples.
    """

    def redrawn(sample: Sample) -> Sample:
        counts = counts_of(sample)
        if sample.fitted.multiplicity is not None:
            return _reweighted(sample, sample.fitted.multiplicity, counts)
        drawn = replace(sample, shifts={}).rearranged(lambda events: _repeated(events, counts))
        # Shifts are only summed, for which weights do as well as copies.
        weighted = _reweighted(replace(sample, reweighted={}), np.ones(len(counts)), counts)
        identities = np.repeat(sample.identities, counts)
        return replace(drawn, shifts=weighted.shifts, identities=identities)

    return _changed(samples, redrawn)


def _replica_answers(drawn: Samples, settings: StatsSettings) -> tuple[Answers, Answers] | None:
    """Fit one replica with its own bins, or return None if it has too few events.

    Other events could have led to fewer bins, which moves a result more than their contents do.
    """
    if drawn.signal.nominal.weight.sum() <= 0:
        return None
    try:
        templates = binned_and_single(drawn, choose_binning(drawn, settings).binning)
    except EmptyRegionError:
        return None
    if any((each.total_background.xsec_fb <= 0).any() for each in templates):
        return None
    try:
        return answers(*templates, settings)
    except NoLimitError:
        return None


def _replicas(samples: Samples, settings: StatsSettings, numbers: range) -> list[Floats]:
    """(2, answers) for each usable one. Each has its own random stream, wherever it runs."""

    def draws(rng: np.random.Generator, sample: Sample) -> Indices:
        means = sample.fitted.multiplicity
        return rng.poisson(
            1 if means is None else np.nan_to_num(means, posinf=0), sample.hard_events
        )

    streams = (np.random.default_rng([settings.seed, number]) for number in numbers)
    found = (_replica_answers(replica(samples, partial(draws, rng)), settings) for rng in streams)
    with one_thread():
        return [np.array([astuple(each) for each in pair]) for pair in found if pair]


def _is_precise(results: Floats) -> bool:
    """Whether every spread is known well enough. Long tails make a spread uncertain."""
    squares = (results - results.mean(axis=0)) ** 2
    variance_error = squares.std(axis=0) / np.sqrt(len(results))
    return bool((variance_error <= 2 * _PRECISION * squares.mean(axis=0)).all())


def mc_errors(
    samples: Samples, settings: StatsSettings, *, map_jobs: MapJobs = map
) -> tuple[Answers, Answers] | tuple[None, None]:
    """Return the spread of the significance and of the limit over replicas."""
    # Replicas keep this order, so none has to sort.
    samples = _changed(samples, lambda sample: sample.rearranged(_falling))
    results: list[Floats] = []
    for done, total in pairwise([0, *range(_FIRST_ROUND, _REPLICAS, _ROUND), _REPLICAS]):
        jobs = [
            range(first, min(first + _PER_JOB, total)) for first in range(done, total, _PER_JOB)
        ]
        batches = map_jobs(partial(_replicas, samples, settings), jobs)
        for numbers, usable in zip(jobs, batches, strict=True):
            results += usable
            if numbers.stop - len(results) > _MAX_UNUSABLE * total:
                return None, None
        if _is_precise(np.array(results)):
            break
    significance, limit = np.std(results, axis=0, ddof=1).tolist()
    return Answers(*significance), Answers(*limit)
