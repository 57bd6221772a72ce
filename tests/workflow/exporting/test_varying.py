"""`scan --vary`."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis import Analysis, Executor, load_config
from hh_analysis.stats import hypotheses
from hh_analysis.workflow.cli.varying import take_variation
from hh_analysis.workflow.inputs.overrides import require_effect
from hh_analysis.workflow.inputs.recipe import RunRecipe
from tests.event_files import random_events, write_delphes

NUMBERS = st.integers(-999, 999) | st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(NUMBERS | st.booleans() | st.lists(NUMBERS, max_size=3), min_size=1, max_size=5))
def test_values_are_read_as_in_a_config(values):
    assert take_variation({"vary": f"a.b={json.dumps(values)[1:-1]}"}) == ("a.b", values)


def test_words_need_no_quotes():
    assert take_variation({"vary": 'preset=hl-lhc, "paper"'}) == ("preset", ["hl-lhc", "paper"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["beta"], "KEY=VALUE"),
        (["beta=0.1,,0.2"], "KEY=VALUE"),
        (["beta=" + "[" * 5000], "levels of brackets"),
        (["selection.m_bb=[90,140],[95"], "do not match"),
        (["selection.mett=1,2"], "did you mean selection.met?"),
        (["beta=0.1,0.10"], "0.1 twice"),
        (["seed=" + ",".join(map(str, range(201)))], "1 to 200 values"),
        (["beta=0,0.1", "--beta", "0.2"], "both --vary and --beta"),
        (["luminosity_fb=1,2", "--luminosity", "3"], "both --vary and --luminosity"),
        (["beta=0,0.1", "--vary", "seed=1,2"], "given twice"),
        (["beta=0,0.1", "--workspace", "w.json"], "no effect on scan --workspace"),
        (["unblind=false,true"], "only the option --unblind"),
        (["stats.unblind=true"], "unknown key stats"),
        (["stats={unblind=true}"], "unknown key stats"),
        (["cl=0.9,0.95"], "one confidence level"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_scan_is_refused_before_any_work(main, fileset, tmp_path, arguments, cause):
    status, printed = main("scan", "--fileset", fileset, "--vary", *arguments)
    assert status != 0
    assert cause in printed
    assert not list(tmp_path.glob("results/cache/*"))


@pytest.mark.parametrize(
    ("vary", "config", "item", "cause"),
    [
        ("selection.met=20,60", "cuts.met.above = 20", "", "cuts.met.above in the config"),
        ("selection={met=20},{met=60}", "cuts.met.above = 0", "", "cuts.met.above in the config"),
        ("selection.m_bb=[9,99],[9,140]", "cuts.m_bb.below = 130", "", "cuts.m_bb.below in"),
        ("selection.dr_ll=1,2", "", "Cut('dr_ll', variables.dr_ll, below=1)", "your Cut 'dr_ll'"),
        ("selection.b_jet_pt=10,15", "", "", "the higher selection.jet_pt"),
        ("variations.b_tag=0,0.1", "", "Weight('btag', up=variables.met)", "your Weight 'btag'"),
        ("classifier=trees,network", "", "BoostedTrees(max_depth=2)", "your classifier trees"),
        ("network.width=4,8", "classifier = 'trees'", "", "the choice of trees"),
        (
            "uncertainties.cross_sections.tt=0.1,0.2",
            "",
            "Region('top', inverts=['m_bb'], normalises=['tt'])",
            "the Region 'top'",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_key_that_something_overrides_is_refused(main, fileset, vary, config, item, cause):
    Path("c.toml").write_text(config)
    Path("a.py").write_text(f"from hh_analysis import *\ndefinition = [{item}]")
    options = "--fileset", fileset, "--config", "c.toml", "--analysis", "a.py"
    status, printed = main("scan", *options, "--vary", vary)
    assert status == 1
    assert f"has no effect, since {cause}" in printed
    assert not list(Path().glob("results/cache/*"))


def test_a_bound_on_the_other_side_overrides_nothing():
    recipe = RunRecipe.of(load_config(cuts={"met": {"below": 500}}, selection={"met": 60}))
    require_effect({"selection": {"met": 60}}, recipe, [])
    assert [cut.range for cut in recipe.definition.cuts if cut.name == "met"] == [(60, 500)]


@pytest.fixture(scope="module")
def analysis(tmp_path_factory, fileset, quick_config):
    folder, document = tmp_path_factory.mktemp("vary"), json.loads(fileset.read_text())
    path = write_delphes(folder / "data.root", random_events(400, seed=9, met=50))
    document["data"] = {"files": [str(path)], "metadata": {"data": True}}
    with_data = fileset.with_name("varied.json")
    with_data.write_text(json.dumps(document))
    where = {"fileset": with_data, "output": folder / "results", "executor": Executor("iterative")}
    return lambda **changes: Analysis(quick_config(luminosity_fb=200, **changes), **where)


@pytest.mark.slow
def test_each_point_is_the_blind_limit_of_a_run_with_that_setting(analysis):
    scan = analysis().vary("selection.met", [20, 40])
    published = {p.name for p in analysis().output.iterdir()} - {"cache", ".hh-analysis"}
    assert published == {"points.json", "points.csv", "figures"}
    for point in scan.points:
        alone = analysis(selection={"met": point.values[0]}).limit().limit
        assert point.limit.expected == pytest.approx(alone.expected)
        assert point.limit.observed is point.cls.observed is None
    best = min(scan.points, key=lambda point: point.limit.expected[2])
    assert [p for p in scan.points if any("optimistic" in note for note in p.notes)] == [best]
    assert len(list(analysis().output.glob("cache/fit-*"))) == 2


@pytest.mark.slow
def test_an_interrupted_scan_carries_on(analysis, monkeypatch):
    fit, fitted = hypotheses.hypothesis_limits, []

    def counted(scores, settings):
        fitted.append(settings.beta)
        if len(fitted) == 2:
            raise KeyboardInterrupt
        return fit(scores, settings)

    monkeypatch.setattr(hypotheses, "hypothesis_limits", counted)
    with pytest.raises(KeyboardInterrupt):
        analysis().vary("beta", [0.01, 0.02, 0.03])
    assert not analysis().vary("beta", [0.01, 0.02, 0.03]).failed
    assert fitted == [0.01, 0.02, 0.02, 0.03]


@pytest.mark.slow
def test_failed_points_are_listed_and_a_frozen_model_trains_nothing(
    main, analysis, fileset, tmp_path
):
    model = analysis().run("score")["train"] / "outputs/model.safetensors"
    options = "--fileset", fileset, "--model", model, "--executor", "iterative"
    status, printed = main("scan", *options, "--vary", "selection.met=20,-1,1e6,40")
    points = json.loads((tmp_path / "results/points.json").read_text())["points"]
    assert status == 1
    assert [point["limit"] is None for point in points] == [False, True, True, False]
    assert "selection.met=-1: selection.met: Input should be greater" in printed
    assert "selection.met=1000000.0: no signal passes" in printed
    assert "optimistic" in printed
    assert not list(tmp_path.glob("results/cache/fit-*"))
