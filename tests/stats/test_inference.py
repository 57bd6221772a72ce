import json
from dataclasses import asdict, astuple, replace

import numpy as np
import pyhf
import pytest
from pydantic import TypeAdapter
from sklearn.metrics import roc_auc_score

from hh_analysis.models.result import ScoredEvents, Scores
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.inference import infer
from hh_analysis.stats.limits import upper_limit
from hh_analysis.stats.result import Inference
from hh_analysis.stats.sensitivity import sensitivity
from hh_analysis.stats.settings import StatsSettings, Uncertainties
from tests.stats.synthetic import dataset, events, paper_like
from tests.stats.workspaces import stock_cls, stock_model

pytestmark = pytest.mark.usefixtures("short_bootstrap")
DEFAULT = StatsSettings()


def nominal(scores):
    return [each.variations["nominal"] for each in scores.datasets]


def with_datasets(scores, *more):
    return Scores((*scores.datasets, *more))


def test_stock_pyhf_finds_cls_of_five_percent_at_the_median_limit(inference):
    median = inference.limit.expected[2]
    assert stock_cls(inference.workspace, median)[1][2] == pytest.approx(0.05, rel=0.005)
    assert inference.expected_limit.with_systematics == pytest.approx(median)
    assert inference.limit.observed is None
    alone = upper_limit(inference.workspace, cl=0.95)
    assert alone.expected == pytest.approx(inference.limit.expected, rel=1e-5)
    assert (alone.observed, alone.notes) == (None, inference.limit.notes)


def test_stock_pyhf_finds_the_same_significance(inference):
    model, _ = stock_model(inference.workspace)
    asimov = model.expected_data(model.config.suggested_init())
    p_value = pyhf.infer.hypotest(0, asimov, model, test_stat="q0")
    ours = pyhf.tensorlib.normal_cdf(-inference.significance.with_systematics)
    assert p_value == pytest.approx(ours, rel=0.002)


def test_stat_only_and_counting_equal_their_formulae(scores, inference):
    (category,) = inference.categories
    s, b = np.array(category.signal.values), np.array(category.total_background.values)
    asimov = np.sqrt(2 * np.sum((s + b) * np.log1p(s / b) - s))
    assert inference.significance.stat_only == pytest.approx(asimov)

    point = inference.working_point
    signal, *others = (3000 * e.weight[e.score >= point.score] for e in nominal(scores))
    background = np.concatenate(others)
    s, b = signal.sum(), background.sum()
    assert s / 3000 / 0.0105 == pytest.approx(0.64, abs=5e-4)
    assert (point.signal_events, point.background_events) == pytest.approx((s, b))
    assert point.effective_background_events == pytest.approx(b**2 / np.sum(background**2))
    assert inference.significance.counting == pytest.approx(s / np.sqrt(b + (0.1 * b) ** 2))


def test_the_band_adds_every_nuisance_in_quadrature(inference):
    (category,) = inference.categories
    total = np.array(category.total_background.values)
    betas = np.where(np.array(category.edges[:-1]) >= inference.working_point.score, 3, 1)
    tw = np.array(category.backgrounds["tw"].values)
    known = total**2 * (betas * 0.1**2 + 0.01**2 + 0.04**2) + (0.3 * tw) ** 2
    without_jes = np.sqrt(known + category.total_background.variances)
    assert (np.array(category.uncertainty) > without_jes).all()
    assert category.uncertainty == pytest.approx(without_jes, rel=0.04)


def test_auc_equals_scikit_learns(scores, inference):
    parts = nominal(scores)
    score, weight = (np.concatenate([getattr(e, n) for e in parts]) for n in ("score", "weight"))
    label = np.arange(len(score)) < len(parts[0].score)
    assert inference.roc.auc == pytest.approx(roc_auc_score(label, score, sample_weight=weight))


def test_the_result_survives_json(inference):
    text = json.dumps(asdict(inference), allow_nan=False)
    assert TypeAdapter(Inference).validate_json(text) == inference


def test_copies_and_split_datasets_change_nothing():
    plain = paper_like(varied=False)
    halves = [
        replace(each, variations={"nominal": replace(e, weight=e.weight / 2)})
        for each, e in zip(plain.datasets, nominal(plain), strict=True)
    ]
    once, twice = infer(plain, DEFAULT), infer(Scores((*halves, *halves)), DEFAULT)
    for name in "significance", "expected_limit", "expected_limit_mc_error":
        assert astuple(getattr(twice, name)) == pytest.approx(astuple(getattr(once, name)), 1e-4)


def test_signal_at_another_kappa_and_empty_processes_add_nothing(scores, inference):
    other = replace(scores.datasets[0], name="hh5", kappa_lambda=5.0)
    empty = dataset("a/b <c>", events([], []))
    result = infer(with_datasets(scores, other, empty), DEFAULT)
    assert result.limit == inference.limit
    assert result.working_point.xsec_fb["a/b <c>"].value == 0


def test_an_unknown_process_gets_the_default_uncertainty(scores, inference):
    renamed = Scores((*scores.datasets[:2], replace(scores.datasets[2], process="t/W [μ]")))
    assert infer(renamed, DEFAULT).limit.expected == pytest.approx(inference.limit.expected, 1e-5)


@pytest.mark.parametrize(("process", "size"), [("bbh", 0.5), ("zh", 0.1)])
def test_single_higgs_backgrounds_have_their_own_uncertainties(scores, process, size):
    renamed = Scores((*scores.datasets[:2], replace(scores.datasets[2], process=process)))
    given = StatsSettings(uncertainties=Uncertainties(cross_sections={"tw": size}))
    assert infer(renamed, DEFAULT).limit.expected == pytest.approx(
        infer(scores, given).limit.expected, 1e-5
    )


def test_signal_theory_weakens_the_limit(scores, inference):
    settings = StatsSettings(uncertainties=Uncertainties(signal_theory=0.3))
    limit = sensitivity(scores, settings, kappa=False).expected_limit
    assert limit.with_systematics > 1.05 * inference.expected_limit.with_systematics
    assert limit.stat_only == inference.expected_limit.stat_only


@pytest.mark.parametrize(("mu", "categories"), [(0, False), (3, True), (200, False)])
def test_an_injected_signal_is_recovered(scores, mu, categories):
    result = infer(scores, StatsSettings(inject=mu, categories=categories))
    assert len(result.categories) == 1 + categories
    assert result.best_fit.mu == pytest.approx(mu, abs=1e-3)
    assert result.limit.observed > mu + result.best_fit.error_up


def test_data_above_the_working_point_reach_no_blind_result(scores, inference):
    cut = inference.working_point.score
    low = np.linspace(0, cut, 6000, endpoint=False) ** 2

    def run(high, settings=DEFAULT):
        data = dataset("data", events(np.concatenate([low, high]), 1), kind="data")
        return infer(with_datasets(scores, data), settings)

    blind = run(np.full(300, cut))
    assert blind == run(np.linspace(cut, 1, 500))
    assert blind.workspace == inference.workspace
    assert sum(filter(None, blind.categories[0].data)) == len(low)


@pytest.mark.parametrize("tight", [{"signal_efficiency": 0.05}, {"signal_events": 4}])
def test_a_tight_working_point_reveals_none_of_the_top_64_percent(scores, inference, tight):
    def run(high):
        data = dataset("data", events([0.001] * 7 + list(high), 1), kind="data")
        return infer(with_datasets(scores, data), StatsSettings(categories=True, **tight))

    cut = inference.working_point.score
    blind = run(np.full(30, cut))
    assert blind.working_point.score > cut + 0.05
    assert blind == run(np.linspace(cut, 1, 500))
    assert blind.distribution.data[0] == 7


@pytest.mark.parametrize("luminosity_fb", [1000, 3000])
def test_signal_events_are_counted_at_3000_inverse_fb(scores, luminosity_fb):
    settings = StatsSettings(signal_events=15, luminosity_fb=luminosity_fb)
    result = sensitivity(scores, settings, kappa=False)
    signal, cut = nominal(scores)[0], result.working_point.score
    assert signal.weight[signal.score > cut].sum() < 15 / 3000
    assert signal.weight[signal.score >= cut].sum() >= 15 / 3000
    at_target = result.roc.background_efficiency_at_target
    assert at_target == pytest.approx(result.working_point.background_efficiency)


def test_more_signal_events_than_there_are_is_an_error(scores):
    with pytest.raises(StatsError, match=r"signal_events is 32, .* only 31\.5"):
        infer(scores, StatsSettings(signal_events=32))


@pytest.mark.parametrize("process", ["ttbar", "hh", "tth"])
def test_an_uncertainty_for_no_background_is_an_error(scores, process):
    settings = StatsSettings(uncertainties=Uncertainties(cross_sections={process: 0.2}))
    with pytest.raises(StatsError, match=f"'{process}', but no background.*'tt', 'tw'"):
        infer(scores, settings)


def test_several_signal_processes_are_one_signal():
    whole = paper_like(varied=False)
    signal = nominal(whole)[0]
    parts = [
        dataset(name, ScoredEvents(*(c[rows] for c in astuple(signal)[:5])), kind="signal")
        for name, rows in zip(
            ("hh_zz", "hh", "hh_tautau"), np.array_split(np.argsort(signal.score), 3), strict=True
        )
    ]
    one, three = (sensitivity(s, DEFAULT) for s in (whole, Scores((*parts, *whole.datasets[1:]))))
    assert astuple(three.expected_limit) == pytest.approx(astuple(one.expected_limit), 1e-5)
    ((interval,), (summed,)) = (each.allowed_kappa.with_systematics for each in (one, three))
    assert astuple(summed) == pytest.approx(astuple(interval), 1e-3)
    assert "hh + hh_tautau + hh_zz" in three.working_point.xsec_fb


def test_unblinded_data_give_stock_pyhfs_observed_limit(scores, inference):
    (category,) = inference.categories
    counts = np.random.default_rng(0).poisson(category.total_background.values)
    data = dataset("data", events(np.repeat(category.edges[:-1], counts), 1), kind="data")
    result = infer(with_datasets(scores, data), StatsSettings(unblind=True))
    assert result.categories[0].data == tuple(counts)
    assert stock_cls(result.workspace, result.limit.observed)[0] == pytest.approx(0.05, rel=0.005)


def test_nine_events_give_one_bin_and_a_limit_that_stock_pyhf_confirms():
    scores, settings = paper_like(9, processes=["tt"]), StatsSettings(beta=0.3)
    result = infer(scores, settings)
    assert not result.binning_rule_met
    assert result.categories[0].edges == (0, 1)
    median = result.limit.expected[2]
    assert median > 100
    assert stock_cls(result.workspace, median)[1][2] == pytest.approx(0.05, rel=0.01)
    assert sensitivity(scores, settings).allowed_kappa.with_systematics[0].open_low


def test_unusable_input_is_a_clear_error(scores):
    signal, *backgrounds = scores.datasets
    cases = {
        "no background passes": (signal, dataset("tt", events([], []))),
        "no signal dataset": (replace(signal, kappa_lambda=2.0), *backgrounds),
        "no signal passes": (dataset("hh", events([], []), kind="signal"), *backgrounds),
        "'bad' has scores": (signal, dataset("bad", events([np.nan], 1))),
        "'bad' has weights": (signal, dataset("bad", events([0.5], np.inf))),
        "both signal and background": (signal, dataset("hh", events([0.5], 1))),
    }
    for message, datasets in cases.items():
        with pytest.raises(StatsError, match=message):
            infer(Scores(datasets), DEFAULT)
    with pytest.raises(StatsError, match="nothing to unblind"):
        infer(scores, StatsSettings(unblind=True))
