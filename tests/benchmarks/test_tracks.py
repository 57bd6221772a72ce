from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.colour_model import Compared, shift
from benchmarks.tracks import backgrounds
from hh_analysis.models.result import ScoredEvents
from hh_analysis.simulation.definitions import load_process

PROCESSES = Path(__file__).parents[2] / "benchmarks/processes"


def test_the_background_at_a_fixed_signal():
    score, is_signal = np.array([0.2, 0.9, 0.5, 0.8, 0.4]), np.array([0, 1, 1, 0, 0], bool)
    found = backgrounds(score, is_signal, np.array([[100.0, 1, 2, 7, 30]]), [1, 3, 4])
    np.testing.assert_array_equal(found, [[0, 7, np.nan]])


def compared(seed, moved=0.0, harder=0.0, copies=1):
    rng = np.random.default_rng(seed)
    plain = rng.normal(harder, 1, 2000)
    tracks = 1.3 * plain + rng.normal(moved, 0.5, 2000)
    same = np.ones(2000 * copies), np.arange(2000).repeat(copies), np.zeros(2000 * copies, bool)
    return Compared.of(*(ScoredEvents(expit(z).repeat(copies), *same) for z in (tracks, plain)))


@pytest.mark.parametrize("copies", [1, 3])
def test_a_shift_of_the_score_is_told_from_harder_events_and_copies_add_nothing(copies):
    found, error = shift(compared(1, moved=0.2, harder=0.5, copies=copies), compared(2))
    assert error == pytest.approx(0.5 * np.sqrt(2 / 2000), rel=0.05)
    assert found == pytest.approx(0.2, abs=3 * error)


@pytest.mark.parametrize("path", sorted(PROCESSES.glob("*_reconnected.toml")), ids=lambda p: p.stem)
def test_a_reconnected_process_only_adds_settings_of_pythia(path):
    ours = load_process(str(path), "hl-lhc")
    usual = load_process(ours.name, "hl-lhc")
    assert ours.model_dump(exclude={"pythia"}) == usual.model_dump(exclude={"pythia"})
    assert ours.pythia[: len(usual.pythia) + 1] == (*usual.pythia, "ColourReconnection:mode = 1")
