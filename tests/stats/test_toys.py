import pickle

import pytest
from scipy.optimize import brentq
from scipy.stats import norm, poisson

from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.limits import upper_limit
from hh_analysis.stats.toys import toy_limit
from tests.stats.workspaces import asymptotic_limit, counting, modifier


def test_toys_agree_with_asymptotics_on_a_well_populated_model():
    beta = modifier("beta", "normsys", {"hi": 1.05, "lo": 0.95})
    shape = modifier("shape", "shapesys", [30])
    spec = counting([40], [600], [610], beta, shape)
    limit = toy_limit(spec, toys=200, seed=1, cl=0.9)
    assert limit.expected_error < 0.12 * limit.expected
    assert limit.expected == pytest.approx(
        limit.asymptotic.expected[2], abs=2.5 * limit.expected_error
    )
    assert limit.observed == pytest.approx(
        limit.asymptotic.observed, abs=2.5 * limit.observed_error
    )


def test_toys_give_the_exact_poisson_limit_of_few_events():
    exact = brentq(lambda s: poisson.cdf(1, s + 1) / poisson.cdf(1, 1) - 0.2, 0, 10)
    limit = toy_limit(counting([1], [1], [1]), toys=250, seed=1, cl=0.8)
    assert limit.observed == pytest.approx(exact, abs=2.5 * limit.observed_error)
    assert limit.asymptotic.observed != pytest.approx(exact, abs=2.5 * limit.observed_error)


def test_toys_follow_the_seed_and_not_where_they_run():
    spec = counting([9], [80], [80], modifier("beta", "normsys", {"hi": 1.05, "lo": 0.95}))

    def run(seed, map_jobs=map):
        return toy_limit(spec, toys=50, seed=seed, cl=0.9, map_jobs=map_jobs)

    done = []

    def backwards_in_copies(function, jobs):
        done[:] = (pickle.loads(pickle.dumps(function))(job) for job in reversed(jobs))
        return reversed(done)

    serial = run(1)
    assert serial == run(1, backwards_in_copies)
    assert len(done) > 1
    assert serial.expected != run(2).expected


def test_too_few_toys_are_refused():
    with pytest.raises(StatsError, match="at least 100 toys"):
        toy_limit(counting([9], [80], [80]), toys=99, seed=0, cl=0.95)


def exact_limit(background, observed):
    def excess(signal):
        return poisson.cdf(observed, signal + background) / poisson.cdf(observed, background) - 0.05

    return brentq(excess, 0, 100)


@pytest.mark.slow
@pytest.mark.parametrize(("background", "observed"), [(0, 0), (1e-6, 2), (2.4, 0)])
def test_few_events_bring_toys_unasked_and_give_the_exact_limit(background, observed):
    spec = counting([20], [background], [observed])
    limit = upper_limit(spec, cl=0.95)
    assert limit.quoted == "toys"
    exact, error = exact_limit(background, observed) / 20, limit.toys.observed_error
    assert limit.toys.observed == pytest.approx(exact, abs=2.5 * error)
    assert error < 0.04 * exact
    counts = poisson.ppf(norm.cdf([-2, -1, 0, 1, 2]), max(background, 1e-9))
    band = [exact_limit(background, count) / 20 for count in counts]
    assert limit.toys.expected_band == pytest.approx(band, rel=0.12)
    assert limit.toys.expected == pytest.approx(band[2], rel=0.05)
    asymptotic = asymptotic_limit(spec)
    assert (limit.observed, limit.expected) == (asymptotic.observed, asymptotic.expected)


def test_toys_reach_data_far_below_the_background():
    """No toy of the background alone would have so few events."""
    limit = toy_limit(counting([1], [30], [8]), toys=100, seed=0, cl=0.95)
    assert limit.observed == pytest.approx(exact_limit(30, 8), rel=0.04)


@pytest.mark.parametrize(
    ("signal", "background", "quoted"),
    [
        ([3], [3], "asymptotic"),
        ([30, 0.01], [100, 0.01], "asymptotic"),
        ([1] * 20, [0.5] * 20, "asymptotic"),
        ([1, 3], [1000, 0.5], "toys"),
        ([1] * 4, [0.5] * 4, "toys"),
    ],
)
def test_only_the_bins_that_decide_the_limit_call_for_toys(monkeypatch, signal, background, quoted):
    monkeypatch.setattr("hh_analysis.stats.limits._UNASKED_TOYS", 50)
    limit = upper_limit(counting(signal, background, map(round, background)), cl=0.9)
    assert limit.quoted == quoted
    assert (limit.toys is None) == (quoted == "asymptotic")
