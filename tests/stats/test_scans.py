import json
from dataclasses import asdict, replace

import numpy as np
import pyhf
import pytest
from pydantic import TypeAdapter

from hh_analysis.models.result import Scores
from hh_analysis.stats.couplings import Couplings
from hh_analysis.stats.inference import infer
from hh_analysis.stats.model.channels import Binning
from hh_analysis.stats.model.morphing import signal_terms
from hh_analysis.stats.result import Scans
from hh_analysis.stats.scans import scan
from hh_analysis.stats.scans.intervals import negative_intervals
from hh_analysis.stats.sensitivity import sensitivity
from hh_analysis.stats.settings import ScanGrids, StatsSettings
from tests.stats.synthetic import dataset, events
from tests.stats.workspaces import stock_model

DEFAULT = StatsSettings()


@pytest.fixture(scope="module")
def scans(scores, inference):
    return scan(scores, inference, DEFAULT)


def signal_at(scores, kappa):
    """The signal of `scores` reweighted to one κλ, without its κλ weights."""
    signal = scores.datasets[0].variations["nominal"]
    weight = signal.weight * (signal.kappa_terms @ [1, kappa, kappa**2])
    return dataset("hh", events(signal.score, weight), kind="signal", kappa_lambda=kappa)


def test_the_result_survives_json(scans):
    assert TypeAdapter(Scans).validate_json(json.dumps(asdict(scans), allow_nan=False)) == scans


def test_cls_curves_cross_five_percent_at_the_limits(inference, scans):
    curves = np.log(scans.cls.expected).T
    crossings = [np.interp(-np.log(0.05), -curve, scans.cls.mu) for curve in curves]
    assert crossings == pytest.approx(inference.limit.expected, rel=0.005)


def test_the_limit_never_improves_when_beta_grows_or_luminosity_falls(inference, scans):
    curves = scans.luminosity.curves
    assert [curve.beta for curve in curves] == [0, 0.1, 0.2, 0.3]
    for limits in [c.binned for c in curves], [c.counting for c in curves]:
        assert (np.diff(limits, axis=0) > 0).all()
        assert (np.diff(limits, axis=1) < 0).all()
    at_3000 = curves[1].binned[scans.luminosity.luminosity_fb.index(3000)]
    assert at_3000 == pytest.approx(inference.limit.expected[2], rel=1e-5)


def test_points_with_under_three_events_in_a_bin_are_flagged(inference, scans):
    fewest = min(inference.categories[0].total_background.values)
    sparse = tuple(fewest * each / 3000 < 3 for each in scans.luminosity.luminosity_fb)
    assert scans.luminosity.sparse == scans.discovery.sparse == sparse
    assert set(sparse) == {True, False}


def test_the_luminosity_needed_follows_its_formulae(inference, scans):
    for needed in scans.discovery.needed:
        scaled = 3000 * (needed.sigma / inference.significance.stat_only) ** 2
        assert needed.stat_only == pytest.approx(scaled, rel=1e-4)
    # Eq. 11 levels off at S/βB.
    point = inference.working_point
    assert point.signal_events / (0.1 * point.background_events) < 2
    assert [needed.counting for needed in scans.discovery.needed] == [None] * 3
    assert scans.discovery.needed[-1].with_systematics is None


def test_the_largest_impact_equals_a_stock_refit(inference, scans):
    top = scans.ranking.nuisances[0]
    model, _ = stock_model(inference.workspace)
    start, fixed = model.config.suggested_init(), model.config.suggested_fixed()
    asimov = model.expected_data(start)
    index = model.config.par_names.index(top.name)
    name, _, component = top.name.rstrip("]").partition("[")
    start[index] += model.config.param_set(name).width()[int(component or 0)]
    fixed[index] = True
    mu = pyhf.infer.mle.fit(asimov, model, start, fixed_params=fixed)[model.config.poi_index]
    assert top.prefit_impact_up == pytest.approx(mu - 1, abs=0.005)
    # For a Gaussian likelihood, no nuisance moves μ by more than its error.
    assert 0.1 < abs(top.impact_up) < scans.ranking.best_fit.error_up


def test_the_kappa_scan_meets_the_sm_limit_and_follows_the_acceptance(scores, inference, scans):
    kappa = scans.kappa
    standard = kappa.kappa_lambda.index(1)
    assert kappa.expected[standard] == pytest.approx(inference.limit.expected, rel=0.002)
    far = signal_at(scores, kappa.kappa_lambda[-1]).variations["nominal"]
    passing = 3000 * far.weight[far.score >= inference.working_point.score]
    assert kappa.signal_events[-1].value == pytest.approx(passing.sum())
    assert kappa.signal_events[-1].error == pytest.approx(np.linalg.norm(passing))


def test_the_allowed_interval_is_where_the_limit_is_above_the_theory(scores, inference, scans):
    kappa = scans.kappa
    curves = {
        "with_systematics": [band[2] for band in kappa.expected],
        "stat_only": kappa.stat_only,
        "counting": kappa.counting,
    }
    for name, limits in curves.items():
        (interval,) = getattr(kappa.allowed, name)
        inside = [interval.low < each < interval.high for each in kappa.kappa_lambda]
        assert inside == np.greater(limits, kappa.theory).tolist()
    quick = sensitivity(scores, DEFAULT)
    assert quick.allowed_kappa == kappa.allowed
    assert quick.kappa_likelihood == kappa.likelihood.fitted
    assert vars(quick.significance) == pytest.approx(vars(inference.significance))


def test_morphing_recovers_the_quadratic_and_propagates_mc_errors(scores):
    nodes = [signal_at(scores, kappa) for kappa in (0, 1, 20)]
    morphed = Scores((*nodes, *scores.datasets[1:]))
    terms = signal_terms(morphed, Binning(0, ()).single(), 1)
    xsec_fb, variance = terms.above.at(terms.factors([Couplings(5)])).ravel()
    lagrange = np.array([4 * -15 / 20, 5 * -15 / -19, 5 * 4 / (20 * 19)])
    variances = [np.sum(node.variations["nominal"].weight ** 2) for node in nodes]
    assert xsec_fb == pytest.approx(signal_at(scores, 5).variations["nominal"].weight.sum())
    assert variance == pytest.approx(lagrange**2 @ variances)
    assert "true m_hh" in terms.why_no_c2


def test_two_couplings_give_a_reason_instead_of_a_scan(scores, inference):
    two = Scores((signal_at(scores, 1), signal_at(scores, 5), *scores.datasets[1:]))
    result = scan(two, inference, DEFAULT)
    assert result.kappa is None
    assert "only κλ = 1, 5" in result.why_no_kappa


@pytest.mark.usefixtures("short_bootstrap")
def test_an_injected_signal_stays_allowed_and_pulls_nothing(scores):
    grids = ScanGrids((100.0, 200.0), kappa_lambda=(-10.0, 1.0, 20.0), kappa_t=(1.0, 1.5))
    settings = replace(DEFAULT, inject=4.0, scans=grids)
    inference = infer(scores, settings)
    result = scan(scores, inference, settings)
    assert result.luminosity.luminosity_fb == (100, 200, 3000)
    assert result.ranking.best_fit.mu == pytest.approx(4, abs=1e-3)
    assert max(abs(nuisance.pull) for nuisance in result.ranking.nuisances) < 1e-3
    assert result.kappa.observed[1] == pytest.approx(inference.limit.observed, rel=0.002)
    (observed,), (expected,) = result.kappa.allowed.observed, result.kappa.allowed.with_systematics
    assert observed.low < expected.low - 1
    assert observed.high > expected.high + 1


@pytest.mark.parametrize(
    ("function", "pieces"),
    [
        (lambda x: (x - 2.5) ** 2 - 0.01, [(2.4, 2.6, False, False)]),
        (lambda x: (x - 2.3) ** 2 - 0.01, [(2.2, 2.4, False, False)]),
        (lambda x: 0.01 - (x - 2.3) ** 2, [(0, 2.2, True, False), (2.4, 5, False, True)]),
        (lambda x: -1, [(0, 5, True, True)]),
        (lambda x: x + 1, []),
    ],
)
def test_intervals_may_be_narrow_open_split_or_absent(function, pieces):
    found = negative_intervals(function, [0, 1, 2, 3, 4, 5])
    rounded = [(round(i.low, 2), round(i.high, 2), i.open_low, i.open_high) for i in found]
    assert rounded == pieces
