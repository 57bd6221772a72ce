"""Per-bin parameters that are eliminated, against the same model held as a full matrix."""

import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.workspaces import many_channels
from hh_analysis.stats.engine.arrow import Solver
from hh_analysis.stats.engine.asymptotics import Cls, Profile
from hh_analysis.stats.engine.fit import fit
from hh_analysis.stats.engine.likelihood import Evaluation
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.limits import upper_limit
from tests.stats.workspaces import (
    counting,
    likelihood_and_data,
    modifier,
    random_workspace,
    stock_model,
)

seeds = st.integers(0, 10_000)


def crowded(seed):
    """With three per-bin factors on one sample, and bins that have fewer than others."""
    spec = random_workspace(seed)
    other = spec["channels"][0]["samples"][2]
    errors = [0.1 * events for events in other["data"]]
    other["modifiers"] += [modifier("own", "staterror", errors), modifier("x", "shapesys", errors)]
    return spec


def both_ways(spec):
    """Only a large model would have local parameters by itself."""
    full, data = likelihood_and_data(spec)
    cells = "hh_analysis.stats.engine.workspace.cells"
    with patch(f"{cells}._slots_worth_having", lambda bins, shared: len(shared) - 1):
        sparse, _ = likelihood_and_data(spec)
    assert len(sparse.rates.layout.local) > len(full.rates.layout.local) == 0
    return sparse, full, data


def scattered(likelihood, seed):
    rng, size = np.random.default_rng(seed), len(likelihood.names)
    return np.where(likelihood.lower < 0, rng.uniform(-2, 2, size), rng.uniform(0.8, 1.2, size))


@settings(max_examples=10)
@given(seeds)
def test_counts_and_derivatives_do_not_depend_on_what_is_local(seed):
    spec = crowded(seed)
    sparse, full, data = both_ways(spec)
    point = scattered(full, seed)
    ours, theirs = (Evaluation(each, point, data) for each in (sparse, full))
    assert ours.counts == pytest.approx(stock_model(spec)[0].expected_actualdata(point))
    for name in "gradient", "hessian", "information", "jacobian":
        expected = getattr(theirs.derivatives, name)
        assert getattr(ours.derivatives, name) == pytest.approx(expected, abs=1e-9)
    product = ours.derivatives.sparse_hessian @ point
    assert product == pytest.approx(theirs.derivatives.hessian @ point)


@settings(max_examples=10)
@given(seeds)
def test_elimination_solves_the_full_matrix(seed):
    sparse, _, data = both_ways(crowded(seed))
    rng, size = np.random.default_rng(seed), len(sparse.names)
    matrix = Evaluation(sparse, scattered(sparse, seed), data).derivatives.sparse_information
    matrix = matrix.plus_diagonal(np.full(size, 0.1))
    moving, sides = rng.random(size) < 0.8, rng.normal(size=(size, 3))
    expected = np.zeros_like(sides)
    expected[moving] = np.linalg.solve(matrix.dense()[moving][:, moving], sides[moving])
    solver = Solver(matrix, moving, np.sqrt(matrix.diagonal()))
    assert solver.convex
    assert solver(sides) == pytest.approx(expected, abs=1e-9)


def free_in_empty_bin():
    """Its factor there has a slope but no curvature."""
    modifiers = modifier("free", "shapefactor"), modifier("mc", "staterror", [2, 1])
    spec = counting([3, 2], [20, 4], [18, 0], modifier("n", "normsys", {"hi": 1.1, "lo": 0.8}))
    spec["channels"][0]["samples"].append({"name": "c", "data": [5, 3], "modifiers": [*modifiers]})
    return spec


@pytest.mark.parametrize("spec", [crowded(1), crowded(2), free_in_empty_bin()])
def test_limits_do_not_depend_on_what_is_local(spec):
    *likelihoods, data = both_ways(spec)
    sparse, full = (Cls(each, data).limit(0.95) for each in likelihoods)
    assert [sparse.observed, *sparse.expected] == pytest.approx(
        [full.observed, *full.expected], rel=1e-5
    )


def test_a_bend_is_the_mean_of_up_and_down_less_the_nominal():
    shape = modifier("a", "histosys", {"hi_data": [60, 22], "lo_data": [55, 17]})
    norms = (modifier(name, "normsys", {"hi": 1.2, "lo": 1.05}) for name in "ab")
    spec = counting([5, 3], [50, 20], [50, 20], shape, *norms, modifier("mc", "staterror", [3, 2]))
    for likelihood in both_ways(spec)[:2]:
        point, bent = scattered(likelihood, 0), likelihood.rates.bent.parameters
        assert sorted(likelihood.names[index] for index in bent) == ["a", "b"]
        for index, bend in zip(bent, likelihood.rates.expand(point).bends().T, strict=True):
            down, nominal, up = (
                likelihood.rates(np.where(np.arange(len(point)) == index, alpha, point))
                for alpha in (-1, 0, 1)
            )
            assert bend == pytest.approx((up + down) / 2 - nominal)


@settings(max_examples=10)
@given(seeds, st.sampled_from([1e-3, 4e-3, 0.05, 3.0]))
def test_a_fit_from_its_neighbour_equals_a_fresh_one(seed, step):
    likelihood, data = likelihood_and_data(random_workspace(seed))
    profile = Profile(likelihood, data)
    profile.at(profile.best_mu + 2)
    mu = profile.best_mu + 2 * (1 + step)
    fresh = fit(likelihood, data, [likelihood.with_poi(mu)], hold=likelihood.poi)
    assert profile.at(mu).nll == pytest.approx(fresh.nll, abs=1e-6)
    assert profile.at(mu).parameters == pytest.approx(fresh.parameters, abs=1e-3)
    assert Evaluation(likelihood, fresh.parameters, data).nll == pytest.approx(fresh.nll, abs=1e-7)


@pytest.mark.slow
def test_thousands_of_bins_take_little_memory_and_equal_their_sum():
    """Equal bins with equal staterrors act as one bin that holds them all."""

    def spec(bins, events):
        mc = modifier("mc", "staterror", [2 * events**0.5] * bins)
        columns = ([each * events] * bins for each in (0.1, 40, 41))
        return counting(*columns, mc, modifier("norm", "normsys", {"hi": 1.01, "lo": 0.99}))

    tracemalloc.start()
    many = upper_limit(spec(12_000, 1), cl=0.95)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    one = upper_limit(spec(1, 12_000), cl=0.95)
    assert peak < 100e6
    assert [many.observed, *many.expected] == pytest.approx([one.observed, *one.expected], 1e-4)
    likelihood, data = likelihood_and_data(spec(12_000, 1))
    with pytest.raises(StatsError, match="larger than the limit"):
        _ = Evaluation(likelihood, likelihood.initial, data).derivatives.hessian


def test_a_large_model_has_its_staterrors_eliminated():
    likelihood, _ = likelihood_and_data(many_channels(4, 2, 6))
    (local,) = likelihood.rates.layout.local
    assert [likelihood.names[i] for i in local] == [n for n in likelihood.names if "mc" in n]
