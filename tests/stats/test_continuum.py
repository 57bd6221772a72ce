"""A smooth background under a peak, whose size and slope the sidebands measure."""

from dataclasses import replace

import numpy as np
import pyhf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import norm

from hh_analysis import AnalysisError
from hh_analysis.models.result import FitRegion, Scores
from hh_analysis.stats.inference import infer
from hh_analysis.stats.model.channels import Binning, Channel
from hh_analysis.stats.model.continuum import faked_signal, made_smooth
from hh_analysis.stats.scans.analysis import check_fit
from hh_analysis.stats.settings import StatsSettings, Uncertainties
from tests.stats.synthetic import dataset, events
from tests.stats.test_regions import few_replicas  # noqa: F401

EDGES = np.linspace(105, 160, 23)
MIDDLES = (EDGES[1:] + EDGES[:-1]) / 2
PEAK = np.diff(norm.cdf(EDGES, 125, 2.5))
BINNING = Binning(0.0, (Channel("mass", True, tuple(EDGES), variable="m"),))
SETTINGS = StatsSettings(
    beta=0,
    continuum=("yy", "yj"),
    uncertainties=Uncertainties(luminosity=0, mc_errors=False),
)


def falling(length, edges=EDGES):
    shares = -np.diff(np.exp(-edges / length))
    return shares / shares.sum()


def scores_of(size=20_000, edges=EDGES, highest=160):
    """20 signal events on 600 of the continuum, at 3000 fb⁻¹."""
    rng = np.random.default_rng(0)

    def placed(mass, total):
        own = events(rng.uniform(0, 1, len(mass)), total / 3000 / len(mass))
        return replace(own, region=np.ones(len(mass), np.int16), fit_value=mass)

    def continuum(total):
        mass = 105 + rng.exponential(40, 3 * size)
        return placed(mass[mass < highest][:size], total)

    peak = norm.ppf((np.arange(2000) + 0.5) / 2000, 125, 2.5)
    made = (
        dataset("hh", placed(peak, 20), kind="signal"),
        dataset("yy", continuum(400)),
        dataset("yj", continuum(200)),
    )
    return Scores(made, (FitRegion("mass", False, (), variable="m", edges=tuple(edges)),))


def exact_significance(signal, background):
    """Fit a free exponential to the sum, with no signal."""
    data = signal + background

    def deviance(parameters):
        rates = np.exp(parameters[0] + parameters[1] * (MIDDLES - 130) / 30)
        return 2 * np.sum(rates - data + data * np.log(data / rates))

    return np.sqrt(minimize(deviance, [3, 0]).fun)


def test_the_significance_is_that_of_a_fit_with_a_free_exponential():
    inference = infer(scores_of(), SETTINGS)
    expected = exact_significance(20 * PEAK, 600 * falling(40))
    known = np.sqrt(np.sum((20 * PEAK) ** 2 / (600 * falling(40))))
    assert expected < 0.9 * known
    assert inference.significance.stat_only == pytest.approx(expected, rel=0.01)
    assert 0.95 < inference.significance.with_systematics / expected < 1

    workspace = pyhf.Workspace(inference.workspace)
    model = workspace.model()
    assert set(model.config.par_order) == {
        *("mu", "continuum_size_mass", "continuum_slope_mass", "spurious_signal_mass")
    }
    limit = inference.limit.expected[2]
    _, cls = pyhf.infer.hypotest(limit, workspace.data(model), model, return_expected=True)
    assert cls == pytest.approx(0.05, rel=0.02)


def test_the_curve_with_statistics_only_leaves_the_slope_to_the_data():
    curve = check_fit(infer(scores_of(), SETTINGS)).curves.stat_only
    expected = exact_significance(20 * PEAK, 600 * falling(40))
    assert np.sqrt(np.interp(0, curve.values, curve.rise)) == pytest.approx(expected, rel=0.005)


def test_a_few_events_leave_no_bin_empty():
    scores = scores_of(size=25)
    with pytest.raises(AnalysisError, match="has no simulated background"):
        infer(scores, replace(SETTINGS, continuum=()))
    (category,) = infer(scores, SETTINGS).categories
    assert min(category.total_background.values) > 5
    assert [sum(each.values) for each in category.backgrounds.values()] == pytest.approx([400, 200])


@given(
    st.floats(10, 1e4) | st.floats(-1e4, -10),
    st.lists(st.floats(0.5, 10), min_size=5, max_size=30),
)
def test_an_exponential_stays_as_it_is_in_any_bins(length, widths):
    edges = 100 + np.cumsum([0, *widths])
    sums = 7 * falling(length, edges)
    binning = Binning(0.0, (Channel("mass", True, tuple(edges), variable="m"),))
    smooth = made_smooth({"yy": np.array([sums, sums])}, binning)["yy"]
    assert smooth[0] == pytest.approx(sums, rel=1e-6)


def test_the_spurious_signal_is_a_bump_in_the_continuum_and_not_its_noise():
    smooth = 1000 * falling(40)

    def faked(sums, variances):
        return faked_signal({"yy": np.array([sums, variances])}, 5 * PEAK, BINNING).sum()

    by_shape = faked(smooth, 0 * smooth)
    assert 0 < by_shape < 5
    assert faked(smooth + 30 * PEAK, 0 * smooth) == pytest.approx(30, rel=0.02)
    assert faked(smooth + 30 * PEAK, 100 * smooth) == pytest.approx(by_shape, rel=0.1)


def test_noise_alone_seldom_gives_a_spurious_signal():
    """It once did in every third region, and took two thirds off a significance."""
    smooth, rng = 1000 * falling(40), np.random.default_rng(0)
    # Each simulated event stands for five.
    drawn = 5.0 * rng.poisson(smooth / 5, (300, len(smooth)))
    faked = [faked_signal({"yy": np.array([own, 5 * own])}, PEAK, BINNING).sum() for own in drawn]
    assert np.mean(np.array(faked) > 10) < 0.06


@pytest.mark.parametrize(
    ("scores", "continuum", "cause"),
    [
        (scores_of(300), ("gg",), "continuum has 'gg'.*'yj', 'yy'"),
        (scores_of(300, highest=170), ("yy",), "beyond the edges of the fit of the region 'mass'"),
        (scores_of(300, edges=[105, 120, 130, 160]), ("yy",), "at least 5 bins"),
        (replace(scores_of(300), regions=()), ("yy",), "needs a Region with a fit"),
    ],
)
def test_what_no_sideband_can_measure_is_refused(scores, continuum, cause):
    with pytest.raises(AnalysisError, match=cause):
        infer(scores, replace(SETTINGS, continuum=continuum))


@pytest.mark.parametrize(("share", "is_refused"), [(0.02, True), (3, False)])
def test_a_continuum_lighter_than_one_typical_event_is_refused(share, is_refused):
    """A region with one signal event, on one very light event of the continuum, once gave 7σ."""
    whole = scores_of(300)

    def with_a_few_apart(own):
        events = own.variations["nominal"]
        apart = np.isin(np.arange(len(events.score)), np.argsort(events.score)[:1])
        factor = np.where(apart & (own.kind == "background"), share, 1)
        moved = replace(events, region=events.region + apart, weight=factor * events.weight)
        return replace(own, variations={"nominal": moved})

    regions = (*whole.regions, replace(whole.regions[0], name="best"))
    scores = Scores(tuple(map(with_a_few_apart, whole.datasets)), regions)
    if is_refused:
        with pytest.raises(AnalysisError, match="continuum of 'best' weighs less than one typical"):
            infer(scores, SETTINGS)
    else:
        assert infer(scores, SETTINGS).significance.stat_only < 2
