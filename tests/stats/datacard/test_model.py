"""A datacard's likelihood, against plain loops, finite differences and closed formulae."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize
from scipy.stats import norm

from hh_analysis.stats.engine.asymptotics import Cls
from hh_analysis.stats.engine.fit import fit
from hh_analysis.stats.engine.likelihood import Evaluation
from tests.stats.datacard.cards import (
    COUNTING,
    at,
    card_of,
    expected_counts,
    loaded,
    random_channels,
)

seeded = settings(max_examples=5, derandomize=True, deadline=None)
ONE_BIN = "bin a\nobservation {}\nbin a a\nprocess s b\nprocess 0 1\nrate 5 {}\n"


def random_model(folder, seed, sparse):
    rng = np.random.default_rng(seed)
    channels = random_channels(rng, sparse)
    measurement = loaded(folder, *card_of(channels, rng))
    likelihood = measurement.likelihood
    spread = np.where(likelihood.initial == 0, 0.7, 0.1)
    return channels, measurement, rng.normal(likelihood.initial, spread)


def assert_derivatives(likelihood, data, point):
    here, steps = Evaluation(likelihood, point, data).derivatives, 1e-6 * np.eye(len(point))
    sides = [[Evaluation(likelihood, point + s * each, data) for each in steps] for s in (1, -1)]

    def slope(of):
        return np.array([(of(up) - of(down)) / 2e-6 for up, down in zip(*sides, strict=True)])

    assert here.gradient == pytest.approx(slope(lambda e: e.nll), rel=1e-5, abs=1e-5)
    assert here.hessian == pytest.approx(
        slope(lambda e: e.derivatives.gradient), rel=1e-4, abs=1e-4
    )


@seeded
@given(st.integers(0, 10**6), st.booleans())
def test_the_counts_are_those_of_plain_loops(tmp_path_factory, seed, sparse):
    channels, measurement, point = random_model(tmp_path_factory.mktemp("card"), seed, sparse)
    likelihood = measurement.likelihood
    expected = expected_counts(channels, dict(zip(likelihood.names, point, strict=True)))
    assert likelihood.rates(point) == pytest.approx(expected, abs=2e-3 if sparse else 1e-7)
    parts = likelihood.rates.by_sample(point)
    assert sum(own for (c, _), own in parts.items() if c == "mc") == pytest.approx(
        expected[:4], abs=2e-3
    )


@seeded
@given(st.integers(0, 10**6), st.booleans())
def test_the_derivatives_are_finite_differences(tmp_path_factory, seed, sparse):
    _, measurement, point = random_model(tmp_path_factory.mktemp("card"), seed, sparse)
    likelihood = measurement.likelihood
    assert_derivatives(likelihood, measurement.data, (point + likelihood.initial) / 2)
    # Here the empty cells sit in the corner of their cut-off.
    point[1:6] *= 1e-4
    assert_derivatives(likelihood, measurement.data, np.abs(point))


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_through_cut_off_templates_is_as_low_as_scipys(tmp_path, seed):
    _, measurement, _ = random_model(tmp_path, seed, sparse=True)
    likelihood, data = measurement.likelihood, measurement.data

    def nll(point):
        here = Evaluation(likelihood, point, data)
        return min(here.nll, 1e6), here.derivatives.gradient

    bounds = list(zip(likelihood.lower, likelihood.upper, strict=True))
    theirs = minimize(nll, likelihood.initial, jac=True, bounds=bounds)
    assert fit(likelihood, data, [likelihood.initial]).nll < theirs.fun + 1e-6


def test_each_bin_gets_combines_kind_of_mc_parameter(tmp_path):
    histograms = {
        "s": ([1, 1, 1, 1], [0.5, 0.1, 0, 0.5]),
        "b": ([100, 2, 0, 7], [10, 1, 3, 0]),
        "data_obs": [100, 2, 1, 7],
    }
    text = "shapes * * shapes.root $PROCESS\n" + ONE_BIN.format(-1, -1).replace("5", "-1")
    likelihood = loaded(tmp_path, text + "a autoMCStats 10", histograms).likelihood
    names = [name.removeprefix("prop_bina_") for name in likelihood.names]
    assert names == ["r", "bin0", "bin1_s", "bin1_b", "bin2_b"]
    assert (likelihood.poisson.tolist(), likelihood.poisson_scale.tolist()) == ([3], [4])
    point = np.array([2, 1, 1, 1.5, 0.5])
    assert likelihood.rates(point) == pytest.approx([102 + math.sqrt(101), 5.2, 3.5, 9])
    with_signal = loaded(tmp_path, text + "a autoMCStats 10 1", histograms).likelihood
    assert with_signal.names[-1] == "prop_bina_bin3"


def test_in_the_second_mode_a_shape_is_linear_in_its_total(tmp_path):
    histograms = {"s": [5], "b": [10], "b_xUp": [12], "b_xDown": [8], "data_obs": [9]}
    text = "shapes * * shapes.root $PROCESS $PROCESS_$SYSTEMATIC\n" + ONE_BIN.format(9, 10)
    for mode, expected in (1, 10 * 1.2**3), (2, 16):
        card = f"{text}x shape - 1\n* autoMCStats 0 0 {mode}"
        likelihood = loaded(tmp_path, card, histograms).likelihood
        assert likelihood.rates(at(likelihood, r=0, x=3)) == pytest.approx(expected)


def test_a_sideband_gives_the_limit_of_the_on_off_problem(tmp_path):
    def profiled(n, m, mu):
        s, half = 5 * mu, (n + m - 3 * 5 * mu) / 6
        b = half + math.sqrt(half**2 + m * s / 3)
        return s + 3 * b - n * math.log(s + b) - m * math.log(2 * b)

    def cls(mu):
        b = (27 + 40) / 3
        seen = math.sqrt(2 * (profiled(27, 40, mu) - profiled(27, 40, 1.4)))
        asimov = math.sqrt(2 * (profiled(b, 2 * b, mu) - profiled(b, 2 * b, 0)))
        return norm.sf(seen) / norm.cdf(asimov - seen)

    measurement = loaded(tmp_path, ONE_BIN.format(27, 20) + "side gmN 40 - 0.5")
    limit = Cls(measurement.likelihood, measurement.data).observed_limit(0.95)
    assert limit == pytest.approx(brentq(lambda mu: cls(mu) - 0.05, 2, 9), rel=1e-4)


def test_an_empty_sideband_allows_a_background(tmp_path):
    measurement = loaded(tmp_path, ONE_BIN.format(3, 0) + "side gmN 0 - 0.5")
    likelihood = measurement.likelihood
    found = fit(likelihood, measurement.data, [likelihood.with_poi(0)], hold=0)
    assert found.parameters[1] == pytest.approx(3 / 1.5)


def test_a_log_uniform_is_free_within_its_factor(tmp_path):
    for observed, fitted in (28, 28), (70, 40):
        measurement = loaded(tmp_path, ONE_BIN.format(observed, 20) + "u lnU - 2")
        likelihood = measurement.likelihood
        found = fit(likelihood, measurement.data, [likelihood.with_poi(0)], hold=0)
        assert likelihood.rates(found.parameters) == pytest.approx(fitted, rel=1e-5)


def test_a_param_constrains_a_rate_parameter_with_two_widths(tmp_path):
    measurement = loaded(
        tmp_path, COUNTING.replace("kmax 2", "kmax 3") + "k rateParam sr dy 1\nk param 2 -0.1/+0.4"
    )
    likelihood, data = measurement.likelihood, measurement.data
    index = likelihood.names.index("k")
    assert (likelihood.lower[index], likelihood.upper[index]) == pytest.approx((1.6, 3.6))
    for value in 1.8, 2.8:
        assert likelihood.constraint_nll(data.auxiliary, at(likelihood, k=value)) == pytest.approx(
            2
        )
        assert_derivatives(likelihood, data, at(likelihood, k=value))
    rng, means = np.random.default_rng(0), likelihood.asimov(likelihood.initial)
    offsets = 2 - np.array([likelihood.sample(means, rng).auxiliary[index] for _ in range(2000)])
    assert np.mean(offsets > 0) == pytest.approx(0.8, abs=0.03)
    assert np.sqrt(np.mean(offsets[offsets < 0] ** 2)) == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("(@0*@1/@0)", 3),
        ("-@0^2+10", 6),
        ("TMath::Sqrt(@0)*exp(-@1)", math.sqrt(2) * math.exp(-3)),
        ("pow(@0,@1)-log(b)", 8 - math.log(3)),
        ("1.0/2*@2*@3", 0.5 * 5 * 1.25),
        ("@0**-1", 0.5),
    ],
)
def test_formulae_are_arithmetic(tmp_path, formula, value):
    lines = [
        f"f rateParam sr dy {formula} a,b,sum,MH",
        "sum rateParam sr sig @0+@1 a,b",
        "a rateParam sr top 2",
        "b rateParam sr top 3 [0, 9]",
    ]
    measurement = loaded(tmp_path, COUNTING + "\n".join(lines), mass=1.25)
    likelihood = measurement.likelihood
    assert likelihood.rates(likelihood.initial) == pytest.approx(50 + 180 + 20 * value)
    assert_derivatives(likelihood, measurement.data, likelihood.initial + 0.1)
