from dataclasses import replace

import numpy as np
import pytest

from benchmarks.gain import gain
from hh_analysis.models.result import Scores
from hh_analysis.stats.settings import StatsSettings
from tests.stats.synthetic import dataset, events

SETTINGS = StatsSettings(beta=0)


def scores(*, signal_fb=0.01, first_identity=0):
    """400 signal and 100 background events, all in one bin."""
    identity = first_identity + np.arange(500)
    signal = events(np.full(400, 0.5), signal_fb / 400, identity=identity[:400])
    background = events(np.full(100, 0.5), 0.001, identity=identity[400:])
    return Scores((dataset("hh", signal, kind="signal"), dataset("tt", background)))


def test_errors_cancel_between_classifiers_that_keep_the_same_events():
    ours = [scores(signal_fb=0.018), scores(signal_fb=0.022)]
    ratio, spread, error = gain((SETTINGS, ours), (SETTINGS, [scores()] * 2), replicas=3)
    assert ratio.counting == pytest.approx(2)
    assert spread.counting == pytest.approx(np.std([1.8, 2.2], ddof=1))
    assert error.counting == pytest.approx(0, abs=1e-12)


def test_errors_add_between_classifiers_that_share_no_event():
    ours = replace(SETTINGS, luminosity_fb=12000), [scores(first_identity=1000)] * 2
    ratio, _, error = gain(ours, (SETTINGS, [scores()] * 2), replicas=40)
    assert ratio.counting == pytest.approx(2)
    # Each S/√B has a relative variance of 1/400 + 1/(4 × 100).
    assert error.counting == pytest.approx(2 * np.sqrt(2 * (1 / 400 + 1 / 400)), rel=0.3)
