"""A user's weights, shifts and regions in the workspace, read back by stock pyhf."""

from dataclasses import replace

import numpy as np
import pyhf
import pytest

from hh_analysis.models.result import FitRegion, Scores
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.inference import infer
from hh_analysis.stats.scans import scan
from hh_analysis.stats.settings import StatsSettings, Uncertainties
from tests.stats.synthetic import dataset, events, paper_like

SETTINGS = StatsSettings()
HH, TT, TW = paper_like(1500, varied=False).datasets
TOP = FitRegion("top", is_control=True, normalises=("tt",))


@pytest.fixture(autouse=True)
def few_replicas(monkeypatch):
    monkeypatch.setattr("hh_analysis.stats.model.bootstrap._REPLICAS", 3)


def yields_at(inference, sample, **values):
    model = pyhf.Workspace(inference.workspace).model()
    parameters = model.config.suggested_init()
    for name, value in values.items():
        parameters[model.config.par_slice(name).start] = value
    by_sample = model.main_model.expected_data(np.array(parameters), return_by_sample=True)
    return by_sample[model.config.samples.index(sample)]


def with_nominal(scored, **columns):
    return replace(scored, variations={"nominal": replace(scored.variations["nominal"], **columns)})


def with_control(scored, count, weight):
    control = replace(events(np.zeros(count), weight), region=np.ones(count, np.int16))
    if scored.kind == "signal":
        control = replace(control, kappa_terms=np.tile([0.0, 0.0, 1.0], (count, 1)))
    size = len(scored.variations["nominal"].score)
    return replace(
        with_nominal(scored, region=np.zeros(size, np.int16)), controls={"nominal": control}
    )


@pytest.mark.parametrize("sides", [("up", "down"), ("up",)])
def test_a_weight_gives_exactly_its_yields_and_only_to_its_process(sides):
    nominal = TT.variations["nominal"]
    factors = {"up": 1 + 0.4 * nominal.score, "down": 1 - 0.1 * nominal.score**2}
    varied = {
        f"w_{side}": replace(nominal, weight=nominal.weight * factors[side]) for side in sides
    }
    tt = replace(TT, variations={"nominal": nominal, **varied}, reweighted=("w",))
    inference = infer(Scores((HH, tt, TW)), SETTINGS)
    for value, factor in (
        (1, factors["up"]),
        (-1, factors["down"] if "down" in sides else 2 - factors["up"]),
    ):
        edges = inference.categories[0].edges
        expected, _ = np.histogram(nominal.score, edges, weights=3000 * nominal.weight * factor)
        assert yields_at(inference, "tt", w=value) == pytest.approx(expected)
    assert yields_at(inference, "tw", w=1) == pytest.approx(yields_at(inference, "tw"))


def test_a_shift_of_one_process_leaves_the_others_alone():
    nominal = TW.variations["nominal"]
    up = replace(nominal, weight=1.2 * nominal.weight)
    inference = infer(
        Scores((HH, TT, replace(TW, variations={"nominal": nominal, "s_up": up}))), SETTINGS
    )
    assert yields_at(inference, "tw", s=1) == pytest.approx(1.2 * yields_at(inference, "tw"))
    assert yields_at(inference, "tt", s=1) == pytest.approx(yields_at(inference, "tt"))


def test_a_control_region_floats_its_background_and_is_not_blind():
    data = with_control(dataset("run", events([0.99], 1), kind="data"), 77, 1)
    datasets = with_control(HH, 10, 1e-5), with_control(TT, 900, 0.01), with_control(TW, 50, 0.01)
    scores = Scores((*datasets, data), (TOP,))
    inference, plain = infer(scores, SETTINGS), infer(Scores((HH, TT, TW)), SETTINGS)
    scored, control = inference.categories
    assert (control.name, control.data, scored.data[-1]) == ("top", (77,), None)
    assert control.backgrounds["tt"].values == pytest.approx([27_000])
    assert "not fitted: there are 77 events, where 28,500.0 are expected" in inference.notes[-1]
    assert (inference.working_point, inference.roc) == (plain.working_point, plain.roc)
    assert inference.significance.counting == pytest.approx(plain.significance.counting)

    nominal = yields_at(inference, "tt")
    assert yields_at(inference, "tt", norm_tt=2) == pytest.approx(2 * nominal)
    assert yields_at(inference, "tt", extrapolation_tt=1) / nominal == pytest.approx(
        [1.1] * 6 + [1]
    )
    workspace = pyhf.Workspace(inference.workspace)
    model, limit = workspace.model(), inference.limit.expected[2]
    assert pyhf.infer.hypotest(limit, workspace.data(model), model) == pytest.approx(0.05, rel=0.02)


@pytest.mark.slow
def test_the_scans_keep_categories_and_control_regions():
    def split(scored):
        nominal = scored.variations["nominal"]
        region = np.where(np.arange(len(nominal.score)) % 3 == 0, 2, 0).astype(np.int16)
        return replace(scored, variations={"nominal": replace(nominal, region=region)})

    datasets = with_control(HH, 10, 1e-5), with_control(TT, 900, 0.01), with_control(TW, 50, 0.01)
    scores = Scores(tuple(map(split, datasets)), (TOP, FitRegion("third", False, ())))
    inference = infer(scores, SETTINGS)
    assert [category.name for category in inference.categories] == ["other", "third", "top"]
    totals = [sum(category.total_background.values) for category in inference.categories]
    assert totals[1] == pytest.approx(totals[0] / 2, rel=0.05)
    kappa = scan(scores, inference, SETTINGS).kappa
    at_sm = kappa.kappa_lambda.index(1)
    assert kappa.expected[at_sm][2] / kappa.theory[at_sm] == pytest.approx(
        inference.limit.expected[2], rel=1e-3
    )
    assert kappa.signal_events[at_sm].value == pytest.approx(inference.working_point.signal_events)


def test_a_thin_category_rejoins_the_other_events():
    region = (np.arange(1500) < 3).astype(np.int16)
    datasets = tuple(with_nominal(each, region=region) for each in (HH, TT, TW))
    inference = infer(Scores(datasets, (FitRegion("few", False, ()),)), SETTINGS)
    assert inference.categories == infer(Scores((HH, TT, TW)), SETTINGS).categories
    assert "category few was merged" in inference.notes[0]


def test_an_empty_control_region_is_refused():
    with pytest.raises(StatsError, match="'top' has no simulated background"):
        infer(Scores((HH, TT, TW), (TOP,)), SETTINGS)


def test_a_poorly_simulated_control_region_is_noted():
    scores = Scores(
        (with_control(HH, 0, 1), with_control(TT, 4, 1), with_control(TW, 0, 1)), (TOP,)
    )
    assert "top has an MC error of 50%" in infer(scores, SETTINGS).notes[0]


@pytest.mark.parametrize(
    ("sizes", "nuisance", "of_tw"),
    [
        ({"tt_shower": 0.4}, "xsec_tt_shower", 0),
        ({"colour_model": {"tt": 0.4, "tw": 0.1}}, "colour_model", 0.1),
        ({"colour_model": {"tt": 0.8}, "theory_scale": 0.5}, "colour_model", 0),
    ],
)
def test_the_shower_and_the_colour_model_act_only_above_the_working_point(sizes, nuisance, of_tw):
    settings = replace(SETTINGS, uncertainties=Uncertainties(**sizes))
    inference = infer(Scores((HH, TT, TW)), settings)
    is_above = np.array(inference.categories[0].edges[:-1]) >= inference.working_point.score
    assert 0 < is_above.sum() < len(is_above)
    for process, factor in (("tt", 1 + 0.4 * is_above), ("tw", 1 + of_tw * is_above)):
        moved = yields_at(inference, process, **{nuisance: 1})
        assert moved == pytest.approx(factor * yields_at(inference, process))
