import pytest

from hh_analysis.workflow.errors import WorkflowError
from hh_analysis.workflow.inputs.fileset import load_fileset
from hh_analysis.workflow.inputs.hypotheses import headline_note, with_headline_only
from tests.event_files import write_fileset
from tests.workflow.conftest import QUICK_NETWORK
from tests.workflow.selections import analysis, selected_xsec

SIGNAL = {"xsec_fb": 1.0, "signal": True}
SM, X600, X800 = ({"hypothesis": name} for name in ("SM", "X600", "X800"))


def chosen(folder, **signals):
    datasets = {name: ([name], SIGNAL | metadata) for name, metadata in signals.items()}
    path = write_fileset(folder / "fileset.json", tt=(["tt"], {"xsec_fb": 1}), **datasets)
    loaded = load_fileset(path)
    return [dataset.name for dataset in with_headline_only(loaded)], headline_note(loaded)


@pytest.mark.parametrize(
    "signals",
    [
        {"hh": {}},
        {"hh": SM, "hh_zz": SM},
        {"hh": {}, "hh_zz": SM},
        {"a": {"process": "hh"}, "b": {"process": "hh"}},
        {"hh": {}, "hh_5": {"kappa_lambda": 5}},
        {"x_ww": X600, "x_zz": X600},
    ],
    ids=str,
)
def test_the_signals_of_one_hypothesis_are_kept(tmp_path, signals):
    assert chosen(tmp_path, **signals)[0] == ["tt", *signals]


def test_the_standard_model_comes_first(tmp_path):
    kept, note = chosen(tmp_path, x=X600, hh={}, y=X800)
    assert kept == ["tt", "hh"]
    assert "all 3 hypotheses" in note
    assert chosen(tmp_path, hh={}) == (["tt", "hh"], None)


def test_without_the_standard_model_the_first_is_the_headline(tmp_path):
    kept, note = chosen(tmp_path, y=X800, x=X600)
    assert kept == ["tt", "y"]
    assert "hypothesis X800. σ_SM stands for" in note


@pytest.mark.parametrize(
    ("signals", "cause"),
    [
        ({"hh": {}, "vbf": {}}, "hh, vbf need a hypothesis"),
        ({"x": X600 | {"parameters": {"m": 1}}, "y": X600 | {"parameters": {"m": 2}}}, "other par"),
        ({"x": X600 | {"parameters": {"m": "heavy"}}}, "parameters.m: Input should be"),
        ({"x": X600 | {"signal": False}}, "can have a hypothesis"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_unclear_signal_is_refused(tmp_path, signals, cause):
    with pytest.raises(WorkflowError, match=cause):
        chosen(tmp_path, **signals)


def test_select_never_adds_hypotheses(tmp_path, samples):
    stated = {"s0": X600 | {"parameters": {"mass": 600}}, "s1": X800}
    datasets = {
        name: ([samples[0] / f"{name}.root"], SIGNAL | {"process": "x"} | metadata)
        for name, metadata in stated.items()
    }
    selection = analysis(tmp_path, datasets).select()
    totals = {name: rows[0].xsec_fb for name, rows in selection.cutflow.items()}
    assert totals == pytest.approx({"x (X600)": 1.0, "x (X800)": 1.0})
    assert selection.datasets[0].parameters == {"mass": 600}


def test_a_limit_adds_signals_only_when_asked(tmp_path, samples):
    folder, events = samples

    def limit(**signals):
        datasets = {name: ([folder / f"{name}.root"], SIGNAL | m) for name, m in signals.items()}
        datasets["tt"] = ([folder / "b0.root"], {"xsec_fb": 20.0})
        return analysis(tmp_path, datasets, network=QUICK_NETWORK, luminosity_fb=10).limit()

    with pytest.raises(WorkflowError, match="s0, s1 need a hypothesis"):
        limit(s0={}, s1={})
    inference = limit(s0={}, s1=SM, b1=X600)
    expected = 10 * (selected_xsec(events["s0"], 1.0) + selected_xsec(events["s1"], 1.0))
    assert sum(inference.distribution.signal.values) == pytest.approx(expected)
    assert any("all 2 hypotheses" in note for note in inference.notes)


@pytest.mark.slow
def test_each_hypothesis_gets_its_own_limit_and_leaves_the_headline_alone(tmp_path, samples):
    def run(**others):
        datasets = {"hh": ([samples[0] / "s0.root"], SIGNAL), **others}
        datasets["tt"] = ([samples[0] / "b0.root"], {"xsec_fb": 20.0})
        return analysis(tmp_path, datasets, network=QUICK_NETWORK, luminosity_fb=10)

    def resonance(xsec_fb):
        stated = {"xsec_fb": xsec_fb, "signal": True, "parameters": {"mass": 600}} | X600
        return [samples[0] / "s1.root"], stated

    alone = run().limit().limit
    points = {}
    for xsec_fb in (1.0, 4.0):
        both = run(x=resonance(xsec_fb))
        assert both.limit().limit == alone
        standard, points[xsec_fb] = both.hypotheses().points
        assert standard.limit.expected == pytest.approx(alone.expected)
    assert len(list(tmp_path.glob("results/cache/fit-*"))) == 1
    assert (points[1.0].name, points[1.0].values) == ("X600", (600,))
    assert points[1.0].limit.expected[2] != pytest.approx(alone.expected[2], rel=1e-3)
    assert points[4.0].limit_fb.expected == pytest.approx(points[1.0].limit.expected, rel=1e-4)
