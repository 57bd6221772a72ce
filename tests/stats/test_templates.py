"""Sums by bin, against a plain loop over events."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis.stats.model import templates
from hh_analysis.stats.model.channels import Binning, Channel
from hh_analysis.stats.model.samples import FitEvents, Sample


@given(st.integers(0, 1000), st.sampled_from([1, 25, 2**20]))
def test_sums_and_variances_are_those_of_a_loop_whatever_the_size_of_a_table(seed, size):
    rng = np.random.default_rng(seed)
    score, weight = rng.integers(0, 11, 60) / 10, rng.normal(size=60)
    events = FitEvents(score, weight, rng.integers(0, 12, 60), rng.integers(0, 5, 60))
    sample = Sample(events, {}, {}, np.arange(12, dtype=np.uint64))
    channels = (
        Channel("a", False, (0.1, 0.3, 0.5)),
        Channel("b", True, (0.5, 0.8, math.inf), (1, 2)),
    )
    bins = [(0.1, 0.3, range(5)), (0.3, 0.5, range(5)), (0.5, 0.8, (1, 2)), (0.8, 2, (1, 2))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(templates, "_MAX_TABLE", size)
        found = templates.moments(events, Binning(0.5, channels), sample)
    for (low, high, members), moments in zip(bins, found.T, strict=True):
        sums = Counter()
        for row in range(60):
            if low <= score[row] < high and events.category[row] in members:
                sums[events.hard[row]] += weight[row]
        assert moments == pytest.approx([sum(sums.values()), sum(w**2 for w in sums.values())])
