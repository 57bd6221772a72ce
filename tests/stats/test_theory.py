"""Slopes, noisy weights, assumed backgrounds and the conventions of projections."""

from dataclasses import replace

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from hh_analysis import load_config
from hh_analysis.models.result import Scores
from hh_analysis.processors.result import CrossSection
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.hypotheses import hypothesis_limits
from hh_analysis.stats.inference import infer
from hh_analysis.stats.model.binning import choose_binning
from hh_analysis.stats.model.channels import Binning, both_sides
from hh_analysis.stats.model.samples import samples_for
from hh_analysis.stats.model.templates import binned_and_single
from hh_analysis.stats.scans import scan
from hh_analysis.stats.sensitivity import sensitivity
from hh_analysis.workflow.outputs.formats.datacard import write_datacard
from tests.stats.synthetic import paper_like
from tests.stats.test_regions import few_replicas, with_nominal, yields_at  # noqa: F401

SCORES = paper_like(1500, varied=False)
HH, TT, TW = SCORES.datasets
FAKES = {"fakes": {"share": 0.25, "uncertainty": 0.8}}


def stats(**keys):
    return load_config(**keys).stats


def significance(scores, **keys):
    return sensitivity(scores, stats(**keys), kappa=False).significance.with_systematics


def effect(scores, chosen, name, binning=None):
    samples = samples_for(scores, chosen)
    binning = binning or choose_binning(samples, chosen).binning
    return binned_and_single(samples, binning)[0].backgrounds["tt"].effects[name].relative


def with_weights(name, change):
    nominal = TT.variations["nominal"]
    up, down = (replace(nominal, weight=nominal.weight * (1 + s * change)) for s in (1, -1))
    variations = {"nominal": nominal, f"{name}_up": up, f"{name}_down": down}
    return Scores((HH, replace(TT, variations=variations, reweighted=(name,)), TW))


def test_a_slope_gives_the_yields_of_a_loop_over_events():
    inference = infer(SCORES, stats(uncertainties={"slopes": {"tt": 0.6}}))
    signal, top = HH.variations["nominal"], TT.variations["nominal"]
    wanted = 0.64 * signal.weight.sum()
    heights = np.array(
        [max(1 - signal.weight[signal.score >= s].sum() / wanted, 0) for s in top.score]
    )
    for pull in (1, -1):
        weights = 3000 * top.weight * (1 + pull * 0.6 * heights)
        expected = np.histogram(top.score, inference.categories[0].edges, weights=weights)[0]
        assert yields_at(inference, "tt", xsec_tt_slope=pull) == pytest.approx(expected)
    assert yields_at(inference, "tw", xsec_tt_slope=1) == pytest.approx(yields_at(inference, "tw"))


@settings(max_examples=5)
@given(st.floats(0.2, 5))
def test_a_slope_does_not_depend_on_a_rising_map_of_the_score(power):
    mapped = (with_nominal(d, score=d.variations["nominal"].score ** power) for d in (HH, TT, TW))
    chosen = stats(uncertainties={"slopes": {"tt": 0.6}})
    found = effect(Scores(tuple(mapped)), chosen, "xsec_tt_slope")
    assert found == pytest.approx(effect(SCORES, chosen, "xsec_tt_slope"))


def test_more_bins_fit_a_flat_nuisance_away_but_not_a_slope():
    scores = paper_like(40_000, varied=False)

    def kept(bins, **sizes):
        keys = {"binning": {"max_bins_above": bins}, "beta": 0.3, "luminosity_fb": 300}
        return significance(scores, uncertainties=sizes, **keys) / significance(scores, **keys)

    flat, sloped = (
        [kept(n, **own) for n in (1, 3, 8)] for own in ({"tt_shower": 0.6}, {"slopes": {"tt": 0.6}})
    )
    assert flat[2] > flat[0] + 0.1
    assert sloped[2] <= sloped[0] < 1
    assert sloped[2] == pytest.approx(sloped[1], abs=0.03)


def test_a_slope_for_no_background_is_refused_unless_it_is_optional():
    with pytest.raises(StatsError, match="slopes has 'ttbar'"):
        significance(SCORES, uncertainties={"slopes": {"ttbar": 0.6}})
    sizes = {"slopes": {"ttbar": 0.6}, "cross_sections": {"bbh": 1}, "optional": ["ttbar", "bbh"]}
    assert significance(SCORES, uncertainties=sizes) == significance(SCORES)


def test_cross_sections_with_one_name_move_together_and_keep_their_sizes():
    sizes = {"cross_sections": {"tt": 0.1}, "cross_section_names": {"tt": "top", "tw": "top"}}
    inference = infer(SCORES, stats(uncertainties=sizes))
    for process, size in ("tt", 0.1), ("tw", 0.3):
        expected = (1 + size) * np.array(yields_at(inference, process))
        assert yields_at(inference, process, xsec_top=1) == pytest.approx(expected)
    names = pyhf.Workspace(inference.workspace).model().config.par_order
    assert [name for name in names if name.startswith("xsec")] == ["xsec_top"]
    with pytest.raises(StatsError, match="cross_section_names has 'ttbar'"):
        significance(SCORES, uncertainties={"cross_section_names": {"ttbar": "top"}})


def noisy_effects(true_change, smoothed):
    """Return 40 experiments' changes at +1σ, in three bins on each side of 0.6."""
    binning = Binning(0.6, tuple(both_sides("all", [0, 0.2, 0.4, 0.6, 0.66, 0.75, 1], 0.6, None)))
    chosen = stats(uncertainties={"smoothed": ["w"] * smoothed})
    change = true_change(TT.variations["nominal"].score)
    noises = np.random.default_rng(0).lognormal(-0.32, 0.8, (40, len(change))) - 1
    return np.array(
        [effect(with_weights("w", change + n), chosen, "w", binning)[0] for n in noises]
    )


def test_noise_gives_neither_a_shape_nor_its_full_size():
    raw, smooth = (noisy_effects(lambda score: 0 * score, each) for each in (False, True))
    assert np.mean(np.ptp(smooth[:, 3:], axis=1) < 1e-9) > 0.85
    assert np.sqrt(np.mean(smooth[:, 3:] ** 2)) < 0.5 * np.sqrt(np.mean(raw[:, 3:] ** 2))


def test_a_real_change_at_high_scores_outlasts_the_smoothing():
    found = noisy_effects(lambda score: 0.05 + 0.3 * (score > 0.6), True)
    assert np.sqrt(np.mean(found**2, axis=0)) == pytest.approx([0.05] * 3 + [0.35] * 3, abs=0.04)


def test_one_huge_weight_does_not_inflate_the_nuisance():
    score = TT.variations["nominal"].score
    scores = with_weights("w", np.where(score == score.max(), 100, 0.0))
    assert effect(scores, stats(), "w").max() > 1
    assert np.abs(effect(scores, stats(uncertainties={"smoothed": ["w"]}), "w")).max() < 0.1


def test_an_assumed_background_counts_like_more_of_the_others():
    chosen = stats(assumed_backgrounds=FAKES, scans={"kappa_lambda": [0, 1, 5]})
    inference, plain = infer(SCORES, chosen), infer(SCORES, stats())
    larger = (with_nominal(d, weight=1.25 * d.variations["nominal"].weight) for d in (TT, TW))
    scaled = sensitivity(Scores((HH, *larger)), stats(), kappa=False)
    for answer in ("counting", "stat_only"):
        assert vars(inference.significance)[answer] == pytest.approx(
            vars(scaled.significance)[answer]
        )
    point, others = inference.working_point, plain.categories[0].total_background.values
    assert point.background_events == pytest.approx(scaled.working_point.background_events)
    assert point.background_efficiency == pytest.approx(scaled.working_point.background_efficiency)
    assert list(inference.distribution.backgrounds) == ["tt", "assumed_fakes", "tw"]
    nominal = yields_at(inference, "assumed_fakes")
    assert nominal == pytest.approx(0.25 * np.array(others))
    assert sum(inference.distribution.backgrounds["assumed_fakes"].values) == pytest.approx(
        nominal.sum()
    )
    is_above = np.array(inference.categories[0].edges[:-1]) >= point.score
    for side, moved in ("above", is_above), ("below", ~is_above):
        found = yields_at(inference, "assumed_fakes", **{f"xsec_assumed_fakes_{side}": 1})
        assert found == pytest.approx(nominal * (1 + 0.8 * moved))
    kappa = scan(SCORES, inference, chosen).kappa
    assert kappa.expected[1][2] == pytest.approx(inference.limit.expected[2], rel=3e-3)


@pytest.mark.parametrize("shares", [[0.25], [0.05, 0.2]])
def test_assumed_backgrounds_leave_the_relative_mc_error_of_the_total_as_it_is(shares):
    assumed = {f"b{n}": {"share": share, "uncertainty": 0.1} for n, share in enumerate(shares)}
    found, plain = infer(SCORES, stats(assumed_backgrounds=assumed)), infer(SCORES, stats())
    assert found.working_point.background_error == pytest.approx(
        1.25 * plain.working_point.background_error
    )
    variances = np.array(plain.categories[0].total_background.variances)
    assert found.categories[0].total_background.variances == pytest.approx(1.25**2 * variances)


def test_an_uncertainty_of_100_percent_falls_steadily_to_almost_nothing():
    inference = infer(SCORES, stats(uncertainties={"cross_sections": {"tw": 1.0}}))
    totals = np.array([yields_at(inference, "tw", xsec_tw=n / 4).sum() for n in range(-8, 5)])
    assert totals[[4, 12]] / totals[8] == pytest.approx([0.05, 2])
    assert (np.diff(totals, prepend=0) > 0).all()


def test_the_signals_theory_weakens_only_the_limit_on_its_rate():
    scores = Scores((replace(HH, cross_section=CrossSection(40.0, True, 1.0)), TT, TW))
    chosen = stats(uncertainties={"signal_theory": [0.06, 0.23]})
    inference = infer(scores, chosen)
    up, nominal, down = (yields_at(inference, "hh", signal_theory=n).sum() for n in (1, 0, -1))
    assert (up / nominal, down / nominal) == pytest.approx((1.06, 0.77))
    assert inference.significance.with_systematics == pytest.approx(significance(scores), rel=1e-3)
    ours, plain = (hypothesis_limits(scores, each).points[0] for each in (chosen, stats()))
    assert ours.limit.expected[2] > 1.02 * plain.limit.expected[2]
    assert ours.limit_fb == plain.limit_fb


def test_halving_the_theory_is_halving_each_of_its_sizes():
    def workspace(size, **more):
        sizes = {"signal_theory": size, "tt_shower": size, "slopes": {"tw": size}, "theory": ["w"]}
        sizes |= {"cross_sections": {"tw": size}, **more}
        scores = with_weights("w", size * TT.variations["nominal"].score)
        model = pyhf.Workspace(infer(scores, stats(uncertainties=sizes)).workspace).model()
        return model.expected_actualdata(np.array(model.config.suggested_init()) + 0.5)

    assert workspace(0.4, theory_scale=0.5) == pytest.approx(workspace(0.2))
    assert workspace(0.4) != pytest.approx(workspace(0.2))


@pytest.mark.parametrize("mc_errors", [True, False])
def test_stock_pyhf_and_the_datacard_agree_on_the_whole_model(tmp_path, request, mc_errors):
    sizes = {"slopes": {"tt": 0.6}, "cross_sections": {"tw": 1}, "signal_theory": [0.06, 0.23]}
    chosen = stats(assumed_backgrounds=FAKES, uncertainties=sizes | {"mc_errors": mc_errors})
    inference = infer(with_weights("shower_isr", 0.3 * TT.variations["nominal"].score), chosen)
    backend = pyhf.get_backend()
    request.addfinalizer(lambda: pyhf.set_backend(*backend))
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-10))
    model = pyhf.Workspace(inference.workspace).model()
    assert any(name.startswith("mc_") for name in model.config.parameters) == mc_errors
    data = model.expected_data(model.config.suggested_init())
    sigmas = norm.isf(pyhf.infer.hypotest(0, data, model, test_stat="q0"))
    assert sigmas == pytest.approx(inference.significance.with_systematics, rel=0.02)
    comparison = write_datacard(tmp_path, inference.workspace, 0.95)[0]
    # Combine interpolates between factors as lopsided as 0.05 and 2 in another way.
    assert abs(float(comparison.rpartition("(")[2].partition("%")[0])) < 6
