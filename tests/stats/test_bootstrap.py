import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis.models.result import Scores
from hh_analysis.stats.inference import infer
from hh_analysis.stats.model import bootstrap
from hh_analysis.stats.model.bootstrap import mc_errors, replica
from hh_analysis.stats.model.channels import Binning
from hh_analysis.stats.model.samples import samples_of
from hh_analysis.stats.model.templates import moments
from hh_analysis.stats.sensitivity import sensitivity
from hh_analysis.stats.settings import StatsSettings
from tests.stats.synthetic import dataset, events

SIGNAL = dataset("hh", events(np.full(400, 0.9), 0.01 / 400), kind="signal")


@given(st.lists(st.integers(0, 5), min_size=1, max_size=20), st.integers(0, 1000))
def test_a_replica_draws_whole_hard_events_as_a_plain_loop_does(identities, seed):
    rng = np.random.default_rng(seed)
    score, weight = rng.random((2, len(identities)))
    nominal = events(score, weight, identity=identities)
    up = events(score, 3 * weight, identity=identities)
    samples = samples_of(Scores((SIGNAL, dataset("tt", nominal, jes_up=up, btag_up=up))))
    counts = rng.poisson(1, 400)
    drawn = replica(samples, lambda sample: counts[sample.identities]).backgrounds["tt"]

    hard_weights = Counter()
    for identity, own in zip(identities, weight, strict=True):
        hard_weights[identity] += own
    expected = [hard_weights[i] for i in sorted(hard_weights) for _ in range(counts[i])]
    assert drawn.hard_events == len(expected)
    assert np.bincount(drawn.nominal.hard, drawn.nominal.weight) == pytest.approx(expected)
    jes, (btag, _) = drawn.shifts["jes"], drawn.reweighted["btag"]
    whole = Binning(0, ()).single()
    sums = [2 * sum(expected), 4 * sum(np.square(expected))]
    assert moments(jes, whole, drawn)[:, 0] == pytest.approx(sums)
    assert np.bincount(drawn.nominal.hard, btag) / 3 == pytest.approx(expected)


def test_the_error_equals_error_propagation_where_the_cut_cannot_move():
    background = events(np.repeat([0.1, 0.9], 200), np.tile([0.0002, 0.0008], 200))
    inference = infer(Scores((SIGNAL, dataset("tt", background))), StatsSettings())
    point = inference.working_point
    s, b = point.signal_events, point.background_events
    slope = (1 + 2 * 0.01 * b) / (2 * (b + 0.01 * b**2))
    relative = np.hypot(point.signal_error / s, slope * point.background_error)
    expected = relative * inference.significance.counting
    assert inference.significance_mc_error.counting == pytest.approx(expected, rel=0.25)


def test_the_error_covers_bins_that_other_events_would_have_merged():
    def simulation(signal, clean, dirty):
        """A category needs 25 background events, and the one with all the signal has about 27."""
        hh = events(np.full(signal, 0.9), 1e-5, split=np.ones(signal, bool))
        tt = events(np.full(clean + dirty, 0.9), 1e-3, split=np.arange(clean + dirty) < clean)
        return Scores((dataset("hh", hh, kind="signal"), dataset("tt", tt)))

    sizes, settings, rng = (400, 27, 1000), StatsSettings(categories=True), np.random.default_rng(1)
    repeats = [
        sensitivity(simulation(*rng.poisson(sizes)), settings, kappa=False) for _ in range(40)
    ]
    spread = np.std([each.significance.stat_only for each in repeats], ddof=1)
    error, _ = mc_errors(samples_of(simulation(*sizes)), settings)
    # In bins that stay as they are, it would be 0.15.
    assert spread > 0.4
    assert error.stat_only == pytest.approx(spread, rel=0.25)


@pytest.mark.parametrize(("signal", "background"), [(1, 400), (400, 1)])
def test_a_lone_event_gives_no_error(signal, background):
    hh = dataset("hh", events(np.full(signal, 0.9), 0.01 / signal), kind="signal")
    tt = dataset("tt", events(np.full(background, 0.9), 0.1 / background))
    assert mc_errors(samples_of(Scores((hh, tt))), StatsSettings()) == (None, None)


@pytest.mark.parametrize(
    ("draw", "spread"),
    [
        (lambda rng: rng.normal(), 1),
        (lambda rng: rng.laplace(), 2**0.5),
        # One replica in ten merges two bins.
        (lambda rng: rng.normal() + 5 * (rng.random() < 0.1), (1 + 25 * 0.09) ** 0.5),
    ],
)
def test_errors_hold_to_a_tenth_whatever_the_tails(monkeypatch, draw, spread):
    def replicas(_, settings, numbers):
        rng = np.random.default_rng([settings.seed, numbers[0]])
        return [np.full((2, 4), draw(rng)) for _ in numbers]

    monkeypatch.setattr(bootstrap, "_replicas", replicas)
    samples = samples_of(Scores((SIGNAL, dataset("tt", events([0.9], 1)))))
    errors = [mc_errors(samples, StatsSettings(seed=seed))[0].stat_only for seed in range(200)]
    assert np.sqrt(np.mean((np.array(errors) / spread - 1) ** 2)) < 0.1


def test_errors_do_not_depend_on_where_replicas_run(scores, short_bootstrap, monkeypatch):
    def backwards_in_copies(function, jobs):
        return reversed([pickle.loads(pickle.dumps(function))(job) for job in reversed(jobs)])

    samples, settings = samples_of(scores), StatsSettings()
    together = mc_errors(samples, settings)
    monkeypatch.setattr(bootstrap, "_PER_JOB", 1)
    assert mc_errors(samples, settings, map_jobs=backwards_in_copies) == together
