import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from hh_analysis.stats.engine.fit import fit
from hh_analysis.stats.engine.likelihood import Evaluation
from tests.stats.workspaces import (
    counting,
    likelihood_and_data,
    modifier,
    random_workspace,
    stock_model,
)

seeds = st.integers(0, 10_000)


def scattered_point(likelihood, seed):
    """Its α lie on both sides of ±1, where the interpolations change form."""
    rng = np.random.default_rng(seed)
    size = len(likelihood.names)
    return np.where(likelihood.lower < 0, rng.uniform(-2, 2, size), rng.uniform(0.8, 1.2, size))


@settings(max_examples=10)
@given(seeds)
def test_likelihood_equals_pyhfs(seed):
    spec = random_workspace(seed)
    model, stock_data = stock_model(spec)
    likelihood, data = likelihood_and_data(spec)
    points = likelihood.initial, scattered_point(likelihood, seed)
    ours = [Evaluation(likelihood, point, data).nll for point in points]
    stock = [-model.logpdf(point, stock_data)[0] for point in points]
    assert likelihood.rates(points[1]) == pytest.approx(model.expected_actualdata(points[1]))
    assert np.diff(ours) == pytest.approx(np.diff(stock), rel=1e-9)


@settings(max_examples=10)
@given(seeds, st.sampled_from([0.0, 1.3]))
def test_derivatives_equal_finite_differences(seed, mu):
    likelihood, data = likelihood_and_data(random_workspace(seed))
    point = likelihood.with_poi(mu, scattered_point(likelihood, seed))
    here = Evaluation(likelihood, point, data).derivatives
    gradient, hessian = here.gradient, here.hessian
    for index, step in enumerate(1e-5 * np.eye(len(point))):
        up, down = (Evaluation(likelihood, point + sign * step, data) for sign in (1, -1))
        assert gradient[index] == pytest.approx((up.nll - down.nll) / 2e-5, rel=1e-5, abs=1e-5)
        slopes = (up.derivatives.gradient - down.derivatives.gradient) / 2e-5
        assert hessian[index] == pytest.approx(slopes, rel=1e-5, abs=1e-5)


def test_fit_stops_at_a_bound():
    norm = modifier("norm", "normsys", {"hi": 1.1, "lo": 0.9})
    spec = counting([5], [100], [20], norm, parameters=[{"name": "norm", "bounds": [[-1, 1]]}])
    likelihood, data = likelihood_and_data(spec)
    found = fit(likelihood, data, [likelihood.initial])
    assert dict(zip(likelihood.names, found.parameters, strict=True)) == {"mu": 0, "norm": -1}


def test_fit_leaves_a_maximum_without_slope():
    one_sided = modifier("norm", "normsys", {"hi": 1.2, "lo": 1.2})
    likelihood, data = likelihood_and_data(counting([5], [100], [140], one_sided))
    start = likelihood.with_poi(0)
    found = fit(likelihood, data, [start], hold=likelihood.poi)
    alphas = np.linspace(0, 3, 301)
    scan = [Evaluation(likelihood, np.array([0, alpha]), data).nll for alpha in alphas]
    assert found.nll == pytest.approx(min(scan), abs=1e-3)


def test_fit_is_retried_from_an_impossible_start():
    shape = modifier("shape", "histosys", {"hi_data": [20], "lo_data": [0]})
    likelihood, data = likelihood_and_data(counting([5], [10], [10], shape))
    start = likelihood.with_poi(0, np.full(2, -1.01))
    assert fit(likelihood, data, [start], hold=likelihood.poi).nll == pytest.approx(0, abs=1e-8)


def test_a_fit_holds_blas_to_one_thread_and_then_lets_go(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def watched(*arguments):
        seen.update(threads())
        return Evaluation(*arguments)

    seen = set()
    monkeypatch.setattr("hh_analysis.stats.engine.fit.Evaluation", watched)
    likelihood, data = likelihood_and_data(counting([5], [10], [12]))
    with threadpool_limits(2, user_api="blas"):
        before = threads()
        fit(likelihood, data, [likelihood.initial])
        assert seen == {1}
        assert threads() == before
