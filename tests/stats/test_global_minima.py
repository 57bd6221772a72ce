"""Against a grid over the nuisances, since stock pyhf stops in local minima too."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import xlogy
from scipy.stats import norm

from hh_analysis.stats.engine.fit import fit
from hh_analysis.stats.limits import upper_limit
from tests.stats.workspaces import counting, likelihood_and_data, modifier, stock_model


class GridModel:
    """One channel, with a histosys for each (up, down), on a grid over all of them."""

    def __init__(self, signal, background, observed, variations, points):
        self.signal, self.observed = np.array(signal), np.array(observed)
        shapes = [
            modifier(f"shape_{i}", "histosys", {"hi_data": list(up), "lo_data": list(down)})
            for i, (up, down) in enumerate(variations)
        ]
        self.spec = counting(signal, background, observed, *shapes)
        axes = np.meshgrid(*[np.linspace(-3, 3, points)] * len(variations))
        self.alphas = np.column_stack([axis.ravel() for axis in axes])
        self.backgrounds = np.array(background, dtype=float)
        for alpha, (up, down) in zip(self.alphas.T[:, :, None], variations, strict=True):
            rise, fall = np.subtract(up, background), np.subtract(background, down)
            polynomial = alpha * (15 - 10 * alpha**2 + 3 * alpha**4) * (rise - fall) / 16
            inside = alpha * ((rise + fall) / 2 + polynomial)
            outside = alpha * np.where(alpha > 0, rise, fall)
            self.backgrounds = self.backgrounds + np.where(abs(alpha) < 1, inside, outside)

    def nll(self, mu, counts, auxiliary=0):
        means = np.maximum(self.backgrounds + mu * self.signal, 1e-300)
        poisson = means - counts - xlogy(counts, means) + xlogy(counts, counts)
        return poisson.sum(axis=1) + ((self.alphas - auxiliary) ** 2).sum(axis=1) / 2

    def asimov_distance(self, mu):
        null = self.nll(0, self.observed).argmin()
        return np.sqrt(2 * self.nll(mu, self.backgrounds[null], self.alphas[null]).min())

    def cls(self, mu):
        """Of the data, for a μ above the best one."""
        expected = self.asimov_distance(mu)
        best = min(self.nll(each, self.observed).min() for each in np.linspace(0, mu, 40))
        seen = np.sqrt(2 * max(self.nll(mu, self.observed).min() - best, 0))
        shift = seen - expected if seen <= expected else (seen**2 - expected**2) / (2 * expected)
        return np.exp(norm.logsf(shift + expected) - norm.logsf(shift))


def one_sided(seed, nuisances, points):
    rng = np.random.default_rng(seed)
    background = rng.uniform(50, 300, 3)
    ups = rng.uniform(-0.2, 0.2, (nuisances, 3))
    downs = ups * rng.uniform(0.5, 1.2, (nuisances, 1)) + rng.uniform(-0.1, 0.1, ups.shape)
    observed = rng.poisson(background * (1 + ups.sum(axis=0) * rng.uniform(0.5, 1))).tolist()
    variations = list(zip(background * (1 + ups), background * (1 + downs), strict=True))
    return GridModel(rng.uniform(10, 25, 3), background, observed, variations, points)


@pytest.mark.parametrize("seed", [5, 28])
def test_observed_and_expected_limits_equal_a_grids(seed, monkeypatch):
    model = one_sided(seed, 1, 3001)
    limit = upper_limit(model.spec, cl=0.95)
    monkeypatch.setattr("hh_analysis.stats.engine.fit.rival_starts", lambda *_: [])
    assert upper_limit(model.spec, cl=0.95).observed != pytest.approx(limit.observed, rel=0.02)
    # 4% in CLs is 1% in the limit.
    assert model.cls(limit.observed) == pytest.approx(0.05, rel=0.04)
    for sigma, mu in enumerate(limit.expected, start=-2):
        assert norm.cdf(sigma - model.asimov_distance(mu)) / norm.cdf(sigma) == pytest.approx(
            0.05, rel=0.04
        )


@settings(max_examples=15, phases=[Phase.generate])
@given(st.integers(0, 10_000), st.sampled_from([(2, 151), (3, 41), (4, 19)]), st.floats(0, 3))
def test_no_point_of_a_grid_is_lower_than_the_fit(seed, size, mu):
    model = one_sided(seed, *size)
    likelihood, data = likelihood_and_data(model.spec)
    found = fit(likelihood, data, [likelihood.with_poi(mu)], hold=likelihood.poi)
    assert found.nll <= model.nll(mu, model.observed).min() + 1e-6


@pytest.mark.parametrize("repeats", [3, 10])
def test_many_one_sided_nuisances_each_find_their_side(repeats):
    """Each has two bins of its own, so the minimum is the sum of those of a grid over one."""
    up, down = np.array([130.0, 100]), np.array([112.0, 125])
    observed = [[131, 122], [128, 125], [135, 118]] * repeats
    blocks = np.eye(len(observed))
    shapes = [
        modifier(
            f"shape_{i}",
            "histosys",
            {
                "hi_data": (100 + np.kron(block, up - 100)).tolist(),
                "lo_data": (100 + np.kron(block, down - 100)).tolist(),
            },
        )
        for i, block in enumerate(blocks)
    ]
    likelihood, data = likelihood_and_data(
        counting([1] * 6 * repeats, [100] * 6 * repeats, np.ravel(observed).tolist(), *shapes)
    )
    singles = [GridModel([1, 1], [100, 100], n, [(up, down)], 3001) for n in observed]
    lowest = sum(single.nll(0, single.observed).min() for single in singles)
    for side in -1.0, 1.0:
        start = likelihood.with_poi(0, np.full(len(likelihood.names), side))
        found = fit(likelihood, data, [start], hold=likelihood.poi)
        assert found.nll == pytest.approx(lowest, abs=1e-3)


def test_a_second_minimum_on_the_same_side_is_found():
    """The second nuisance has minima at −0.5 and −1.6."""
    background = np.array([2040, 2908, 2132, 3033])
    ups = [[-125, -90, -66, -66], [116, 250, -7, 47], [-165, -55, -67, -160]]
    downs = [[33, 23, 17, 17], [-19, -40, 1, -8], [-41, 12, -58, -126]]
    variations = list(
        zip(background + 1.0 * np.array(ups), background + 1.0 * np.array(downs), strict=True)
    )
    model = GridModel([42, 51, 32, 53], background.tolist(), [1] * 4, variations, 61)
    likelihood, _ = likelihood_and_data(model.spec)
    truth = np.array([0.31, -0.41, 0.03, 0])
    data = likelihood.asimov(truth)
    found = fit(likelihood, data, [np.array([2.4, -0.5, -1, 6.13])], hold=likelihood.poi)
    assert found.nll == pytest.approx(model.nll(6.13, data.counts, truth[:3]).min(), abs=0.05)


@pytest.mark.parametrize("side", [-1.0, 1.0])
def test_one_sided_normalisations_are_fitted_from_either_side(side):
    spec = counting(
        [30, 10], [400, 300], [470, 395], modifier("x", "normsys", {"hi": 1.1, "lo": 1.2})
    )
    model, observed = stock_model(spec)
    index = model.config.par_slice("x").start
    points = np.zeros((301, 2))
    points[:, index] = np.linspace(-3, 3, 301)
    best = max(points, key=lambda point: model.logpdf(point, observed)[0])
    likelihood, data = likelihood_and_data(spec)
    found = fit(likelihood, data, [likelihood.with_poi(0, np.full(2, side))], hold=likelihood.poi)
    assert found.parameters == pytest.approx(best, abs=0.02)


def test_the_limit_lies_above_a_second_minimum_in_mu():
    """Down and ten times the signal fit almost as well as up and none, but nothing between does."""
    variations = [([1000, 1300, 1000], [800, 1300, 1010])]
    model = GridModel([20, 0, 0], [1000] * 3, [1000, 1300, 1000], variations, 3001)
    limit = upper_limit(model.spec, cl=0.95).observed
    assert model.cls(4.5) < 0.05 < model.cls(10)
    assert limit > 10
    assert model.cls(limit) == pytest.approx(0.05, rel=0.04)
