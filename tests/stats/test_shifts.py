"""What the fit makes of the two sides of a nuisance that moves events."""

import numpy as np
import pytest

from hh_analysis.models.result import Scores
from hh_analysis.stats.model.answers import answers
from hh_analysis.stats.model.binning import choose_binning
from hh_analysis.stats.model.samples import samples_of
from hh_analysis.stats.model.templates import binned_and_single
from hh_analysis.stats.settings import StatsSettings
from tests.stats.synthetic import dataset, events

SETTINGS = StatsSettings(beta=0.01)
SCORE, LOT = np.random.default_rng(0).random((2, 6000))
SIGNAL = dataset("hh", events(np.sqrt(SCORE), 0.05 / 6000), kind="signal")


def kept(low, high):
    """The background events whose lot lies in a range. The nominal one is 0.1 to 0.6."""
    rows = np.flatnonzero((low < LOT) & (high > LOT))
    return events(SCORE[rows], 1e-3, identity=rows)


def templates(**sides):
    samples = samples_of(Scores((SIGNAL, dataset("tt", kept(0.1, 0.6), **sides))))
    return binned_and_single(samples, choose_binning(samples, SETTINGS).binning)


@pytest.mark.parametrize(
    ("up", "down", "changes"),
    [
        ((0.1, 0.7), (0.1, 0.7), (0.2, -0.2)),  # alike
        ((0.1, 0.602), (0.1, 0.602), (0.004, -0.004)),  # alike, and too small to be significant
        ((0.1, 0.8), (0.1, 0.65), (0.4, -0.4)),  # of different sizes
        ((0.1, 0.65), (0.1, 0.8), (-0.4, 0.4)),
        ((0.22, 0.6), (0.1, 0.5), (-0.24, 0.24)),  # each loses other events
        ((0.1, 0.7), (0.1, 0.6), (0.2, -0.2)),  # one side does nothing
        ((0.1, 0.7), (0.1, 0.5), (0.2, -0.2)),  # the usual case
    ],
)
def test_the_stronger_side_keeps_its_change_of_the_yield(up, down, changes):
    binned, _ = templates(a_up=kept(*up), a_down=kept(*down))
    effect = binned.backgrounds["tt"].effects["a"]
    found = np.average(effect.relative, axis=1, weights=effect.measured_on)
    assert found == pytest.approx(changes, rel=0.2, abs=0.001)


def test_sides_that_differ_from_a_mirror_only_by_noise_both_count():
    up, down = kept(0.11, 0.62), kept(0.09, 0.58)
    _, single = templates(a_up=up, a_down=down)
    above = [
        np.sum(each.score >= single.binning.working_point) for each in (up, down, kept(0.1, 0.6))
    ]
    expected = (above[0] - above[1]) / 2 / above[2]
    assert single.backgrounds["tt"].effects["a"].relative[0] == pytest.approx([expected])


@pytest.mark.parametrize("moved", [kept(0.1, 0.5), kept(0.1, 0.7)], ids=["fewer", "more"])
def test_sides_that_are_alike_give_the_limit_of_one_side(moved):
    def limit(**sides):
        return answers(*templates(**sides), SETTINGS)[1].single_bin

    assert limit(a_up=moved, a_down=moved) == pytest.approx(limit(a_up=moved))
    assert limit(a_up=moved) > 1.5 * limit()


def test_signal_and_background_keep_the_same_side():
    signal = dataset(
        "hh", kept(0.1, 0.6), kind="signal", a_up=kept(0.1, 0.7), a_down=kept(0.1, 0.69)
    )
    top = dataset("tt", kept(0.1, 0.6), a_up=kept(0.1, 0.69), a_down=kept(0.1, 0.7))
    samples = samples_of(Scores((signal, top)))
    changes = [s.shifts["a"].weight.sum() for s in (samples.signal, samples.backgrounds["tt"])]
    assert changes[0] == pytest.approx(changes[1], rel=0.2)
