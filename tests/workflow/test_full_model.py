"""The ready nuisances of a config, and the examples that go with them, against plain loops."""

import math
import tomllib
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import vector

from hh_analysis import AnalysisError, ShowerWeights, load_config, load_definition
from hh_analysis.processors.states.bbll.interference import FACTORS
from hh_analysis.report.saved import read_selected
from hh_analysis.workflow.outputs.writing import read_json
from tests import event_loop
from tests.event_files import collections, random_events, write_columns, write_delphes
from tests.processors.running import PAPER, process
from tests.workflow.selections import analysis
from tests.workflow.test_fitted_regions import ByMet
from tests.workflow.test_replacing import passing

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = tomllib.loads((EXAMPLES / "full_model.toml").read_text()) | {"preset": "paper"}
SHOWER = ["ISR", "FSR", "Hard", "QuarkPair"]


def with_other_flavours(event, number):
    jets = [j | {"Flavor": [5, 5, 5, 4, 0][(number + n) % 5]} for n, j in enumerate(event["Jet"])]
    return event | {"Jet": jets}


EVENTS = [with_other_flavours(event, n) for n, event in enumerate(random_events(500, 8))]


def momentum(item):
    return vector.obj(pt=item["PT"], eta=item["Eta"], phi=item["Phi"], mass=item.get("Mass", 0))


def jets_of(event):
    jets = (jet for jet in event["Jet"] if jet["PT"] > 20 and abs(jet["Eta"]) < 2.5)
    return sorted(jets, key=lambda jet: -jet["PT"])


def test_the_interference_moves_only_tw_by_the_table(tmp_path):
    files = {"tw": EVENTS, "tt": random_events(50, 9)}
    datasets = {
        name: ([write_delphes(tmp_path / f"{name}.root", own)], {"xsec_fb": 1})
        for name, own in files.items()
    }
    selection = analysis(tmp_path, datasets, variations={"tw_interference": True}).select()
    (single,), (pairs,) = (dataset.events() for dataset in selection.datasets)
    assert "tw_interference_up" not in pairs.varied_weights

    def factor(event):
        jets = jets_of(event)[:2]
        (b1, b2), (l1, l2) = map(momentum, jets), map(momentum, event_loop.leptons_of(event, PAPER))
        mass = min(max((b1 + l1).mass, (b2 + l2).mass), max((b1 + l2).mass, (b2 + l1).mass))
        column = sum((b1 + b2).pt >= edge for edge in (200, 250, 300, 400))
        is_b = all(jet["Flavor"] == 5 for jet in jets)
        return FACTORS[int(mass >= 160) + int(mass >= 250), column] if is_b else 1

    expected = [factor(EVENTS[n]) for n in single.entry]
    assert single.varied_weights["tw_interference_up"] / single.weight == pytest.approx(expected)
    assert len(set(expected)) > 3
    with pytest.raises(AnalysisError, match="no effect with the preset blank"):
        load_config(preset="blank", variations={"tw_interference": True})


def test_the_modern_tagger_reweights_tagged_and_untagged_jets():
    def ratio(jet):
        step = sum(jet["PT"] >= edge for edge in (50, 100, 200))
        old, new = {
            5: (0.75, [0.75, 0.84, 0.85, 0.83]),
            4: (0.1, [0.2, 0.15, 0.13, 0.12]),
        }.get(jet["Flavor"], (0.01, [0.015, 0.008, 0.006, 0.008]))
        return new[step] / old if jet["BTag"] & 1 else (1 - new[step]) / (1 - old)

    definition = load_definition(EXAMPLES / "modern_tagger.py")
    (found,) = process(EVENTS, definition=definition)["events"]["nominal"]
    assert set(found.entry) == passing(EVENTS)
    kept = [EVENTS[n] for n in found.entry]
    expected = [e["Event"][0]["Weight"] * math.prod(map(ratio, jets_of(e))) for e in kept]
    assert found.weight == pytest.approx(expected)


def with_shower(path, events):
    columns, rng = collections(events), np.random.default_rng(0)
    for name in (f"Shower{kind}{side}" for kind in SHOWER for side in ("Up", "Down")):
        weights = rng.normal(1.2 if "Up" in name else 0.8, 0.1, len(events))
        columns["Event"] = ak.with_field(columns["Event"], weights, name)
    return write_columns(path, columns)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("hh_analysis.stats.model.bootstrap._REPLICAS", 2)

    def make(write, items=(), **changes):
        signal = write(tmp_path / "hh.root", random_events(300, 7, met=150))
        datasets = {
            "hh": ([signal], {"xsec_fb": 0.1, "signal": True}),
            "tt": ([write(tmp_path / "tt.root", random_events(900, 8))], {"xsec_fb": 2}),
        }
        return analysis(tmp_path, datasets, [ByMet(), *items], **MODEL | changes)

    return make


def nuisances(inference):
    samples = (each for channel in inference.workspace["channels"] for each in channel["samples"])
    return {
        modifier["name"]: modifier["data"] for each in samples for modifier in each["modifiers"]
    }


def test_the_example_reaches_the_fit_and_the_histograms(run):
    made = run(with_shower, [ShowerWeights("mine", vary="isr")])
    found = nuisances(inference := made.limit())
    assert {"xsec_tt_slope", "xsec_assumed_fakes_above", "signal_theory"} <= found.keys()
    for name in ("shower_isr", "shower_fsr", "shower_hard", "shower_quark_pair", "mine"):
        assert found[name] == pytest.approx({"hi": 1.2, "lo": 0.8}, abs=0.03)
        # Only smoothed sides mirror each other exactly.
        assert sum(found[name].values()) == pytest.approx(2)
    assert any("assumed_fakes is an assumption" in note for note in inference.notes)
    results = read_selected(made.output)
    shown = results.distributions["n_minus_1_m_bb"].by_process
    assert shown["assumed_fakes"].values == pytest.approx(0.051 * np.array(shown["tt"].values))
    simulated = np.array(shown["tt"].variances)
    assert simulated + shown["assumed_fakes"].variances == pytest.approx(1.051**2 * simulated)
    assert "mine" in read_json(made.output / "results.json")["config"]["uncertainties"]["theory"]


def test_files_without_shower_weights_run_with_a_note(run):
    inference = run(write_delphes).limit()
    assert not any(name.startswith("shower_") for name in nuisances(inference))
    assert sum("The fit lacks shower_isr, shower_fsr" in note for note in inference.notes) == 1


def test_the_three_regions_enter_the_fit(run):
    regions = load_definition(EXAMPLES / "three_regions.py")
    regions[-1] = regions[-1].changed(normalises=())
    inference = run(with_shower, regions, selection={"dr_ll": 9, "dr_bb": 1.3}).limit()
    controls = {each.name for each in inference.categories if each.is_control_region}
    assert controls == {"sidebands", "three_tags", "z_peak"}
    assert "norm_tt" in nuisances(inference)
