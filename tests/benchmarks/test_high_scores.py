from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.high_scores import background_at, highest_bin
from hh_analysis.models.result import Scores
from tests.stats.synthetic import dataset, events

SCORES = Scores(
    (
        dataset("hh", events(np.array([0.2, 0.4, 0.6, 0.8]), 0.1), kind="signal"),
        # The copies of event 7 together outweigh event 8, and the heaviest lies below every cut.
        dataset(
            "tt",
            events(
                np.array([0.9, 0.7, 0.9, 0.1]),
                np.array([2.0, 2.0, 3.0, 50.0]),
                identity=np.array([7, 7, 8, 9]),
            ),
        ),
    )
)


def test_copies_are_summed_before_errors():
    found = background_at(2, SCORES, luminosity_fb=10)
    assert (found.value, found.error) == pytest.approx((70, 50))


@pytest.mark.parametrize(("edge", "expected"), [(0.6, [4, 3]), (0.8, [2, 3]), (0.95, [])])
def test_the_highest_bin_by_hard_event(edge, expected):
    (weights,) = highest_bin(SCORES, SimpleNamespace(name="all", edges=(0, edge, 1))).values()
    assert weights.tolist() == expected
