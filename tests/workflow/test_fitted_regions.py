"""Regions and histograms that read the score, and fits in other variables, against a plain loop."""

import math
from dataclasses import replace
from pathlib import Path

import hist
import numpy as np
import pandas as pd
import pyhf
import pytest
import uproot
import yaml
from coffea.nanoevents import BaseSchema
from coffea.processor import IterativeExecutor, Runner

from hh_analysis import (
    Analysis,
    AnalysisError,
    Classifier,
    Cut,
    Executor,
    Histogram,
    Hypothesis,
    Region,
    branch,
    load_definition,
    variables,
)
from hh_analysis.workflow.outputs.writing import read_json
from tests import event_loop
from tests.event_files import random_events, write_delphes
from tests.processors.running import PAPER
from tests.workflow.selections import analysis
from tests.workflow.test_replacing import SAME_SIGN, flipped, of_same_sign, passing
from tests.workflow.two_streams import write_datasets

EXAMPLE = load_definition(Path(__file__).parents[2] / "examples/fit_m_bb.py")
MASSES, SCORES = EXAMPLE[0].fit.axis.edges, hist.axis.Regular(5, 0, 1)
XSEC = {"hh": 0.05, "tt": 2.0}


class ByMet(Classifier):
    features = ("met",)

    def fit(self, events):
        return {"scale": np.array(50.0)}

    def score(self, fitted, events):
        return 1 - np.exp(-events.features[:, 0] / fitted["scale"])


def score(event):
    return 1 - math.exp(-event["MissingET"][0]["MET"] / 50)


def m_bb(event):
    pair = event_loop.b_pair(event, PAPER)
    return event_loop.pair_mass(*pair) if len(pair) == 2 else 0


EVENTS = {
    "hh": [e for e in random_events(2500, 1, met=150) if 111 < m_bb(e) < 129],
    "tt": [flipped(e) if n % 3 == 0 else e for n, e in enumerate(random_events(1800, 2))],
    "run": [flipped(e) if n % 3 == 0 else e for n, e in enumerate(random_events(900, 3))],
}


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    return write_datasets(tmp_path_factory.mktemp("events"), EVENTS, XSEC)


@pytest.fixture
def run(tmp_path, datasets):
    def make(definition, only=datasets, **changes):
        changes = {"nanoaod": {"cleaning_dr": 0}, "input": {"chunk_size": 1000}} | changes
        return analysis(tmp_path, {n: datasets[n] for n in only}, [ByMet(), *definition], **changes)

    return make


def counted(process, entries, variable, edges, keep=lambda event: True, events=None):
    """Expected events in each bin. The outer ones include all beyond them."""
    events, yields = events or EVENTS[process], np.zeros(len(edges) - 1)
    total = sum(event["Event"][0]["Weight"] for event in events)
    for event in filter(keep, (events[n] for n in entries)):
        weight = event["Event"][0]["Weight"] * 3000 * XSEC.get(process, 0) / total
        yields[sum(variable(event) >= edge for edge in edges[1:-1])] += weight or 1
    return yields.tolist()


def in_the_example(process, events=None):
    selected = passing(events or EVENTS[process])
    return counted(process, selected, m_bb, MASSES, lambda e: score(e) > 0.8, events)


def by_name(inference):
    return {category.name: category for category in inference.categories}


def test_the_example_fits_each_event_once_and_shows_only_the_sidebands(run, tmp_path):
    inference = run(EXAMPLE).limit()
    fitted, other = by_name(inference)["high_score"], by_name(inference)["other"]
    assert (fitted.variable, fitted.edges) == ("m(bb) [GeV]", MASSES)
    assert fitted.signal.values == pytest.approx(in_the_example("hh"))
    assert fitted.backgrounds["tt"].values == pytest.approx(in_the_example("tt"))
    rest = counted("tt", passing(EVENTS["tt"]), score, other.edges, lambda e: score(e) <= 0.8)
    assert other.backgrounds["tt"].values == pytest.approx(rest)
    model = pyhf.Workspace(inference.workspace).model()
    everything = counted("tt", passing(EVENTS["tt"]), score, (0, 1))
    nominal = np.array(model.config.suggested_init())
    nominal[model.config.poi_index] = 0
    assert [model.expected_actualdata(nominal).sum()] == pytest.approx(everything)

    recorded = in_the_example("run")
    assert fitted.data == (recorded[0], None, None, recorded[3])
    fine = inference.distribution
    assert max(e for e, n in zip(fine.edges[1:], fine.data, strict=True) if n is not None) == 0.8
    with uproot.open(tmp_path / "results/histograms.root") as file:
        assert "best_scores" not in file["run"]
        assert file["tt/fit/high_score"].axis().member("fTitle") == "m(bb) [GeV]"
        best = counted("tt", passing(EVENTS["tt"]), score, [0, *np.linspace(0.8, 1, 11)])
        assert file["tt/best_scores"].values(flow=True) == pytest.approx([0, *best[1:], 0])

    unblinded = run(EXAMPLE, unblind=True).limit()
    assert list(by_name(unblinded)["high_score"].data) == recorded
    observed = {each["name"]: each["data"] for each in unblinded.workspace["observations"]}
    assert observed["high_score_signal"] == recorded
    assert sum(map(sum, observed.values())) == len(passing(EVENTS["run"]))


def test_shifted_events_and_hypotheses_have_their_own_values(run, tmp_path):
    twice = Hypothesis("twice", weight=2.0)
    scores = run([*EXAMPLE, twice], ["hh", "tt"]).score()
    up = next(d for d in scores.datasets if d.name == "tt").variations["jes_up"]
    moved = [event_loop.with_scaled_jets(event, 1.02, PAPER) for event in EVENTS["tt"]]
    inside = up.region == 1
    found, _ = np.histogram(up.fit_value[inside], MASSES, weights=3000 * up.weight[inside])
    assert found == pytest.approx(in_the_example("tt", moved))
    assert np.isnan(up.fit_value[~inside]).all()
    with uproot.open(tmp_path / "results/histograms.root") as file:
        (made,) = {d.process for d in scores.datasets} - {"hh", "tt"}
        assert file[f"{made}/best_scores"].values() == pytest.approx(
            2 * file["hh/best_scores"].values()
        )


def test_sums_of_many_events_give_the_same_bins(run, monkeypatch):
    monkeypatch.setattr("hh_analysis.models.condensing.MOST_WHOLE", 0)
    monkeypatch.setattr("hh_analysis.models.condensing._KEPT_PER_E_FOLD", 5)
    edges = (0.0, 0.51234, 0.71234, 1.0)
    found = by_name(run(EXAMPLE, binning={"edges": edges}).limit())
    assert found["high_score"].backgrounds["tt"].values == pytest.approx(in_the_example("tt"))
    rest = counted("tt", passing(EVENTS["tt"]), score, edges, lambda e: score(e) <= 0.8)
    assert found["other"].backgrounds["tt"].values == pytest.approx(rest)


def leading_phi(event):
    return event_loop.leptons_of(event, PAPER)[0]["Phi"]


def test_control_regions_share_their_events_by_the_score(run, tmp_path):
    angle = Histogram("phi", lambda e: branch(e.l1, "Phi"), hist.axis.Regular(2, -1, 1))
    definition = [
        Region("side", inverts=["m_bb"], fit=angle),
        Region("low", lambda events: events["score"] < 0.5, inverts=["m_bb"]),
        Region("wide", replaces=[Cut("m_ll", variables.m_ll, below=500)]),
        replace(SAME_SIGN[0], where=lambda events: events.score > 0.6, fit=angle),
        Histogram("scores", lambda events: events.score, SCORES, region="same_sign"),
        Histogram("jets", lambda e: branch(e.jets, "PT")[:, :1], SCORES, region="low"),
    ]
    found, events = by_name(run(definition, ["hh", "tt"]).limit()), EVENTS["tt"]
    side = passing(events, replace(PAPER, m_bb=(0, 1e9))) - passing(events)
    side |= {n for n, e in enumerate(events) if event_loop.cuts_passed(e, PAPER) == 6}
    wide = passing(events, replace(PAPER, m_ll=500)) - passing(events)
    alike, halves = of_same_sign(events), (-1, 0, 1)
    expected = {
        "side": counted("tt", side, leading_phi, halves, lambda e: score(e) >= 0.5),
        "low": counted("tt", side, score, (0, 1), lambda e: score(e) < 0.5),
        "wide": counted("tt", wide, score, (0, 1)),
        "same_sign": counted("tt", alike, leading_phi, halves, lambda e: score(e) > 0.6),
    }
    for name, yields in expected.items():
        assert found[name].is_control_region
        assert found[name].backgrounds["tt"].values == pytest.approx(yields)
    with uproot.open(tmp_path / "results/histograms.root") as file:
        scores = counted("tt", alike, score, SCORES.edges, lambda e: score(e) > 0.6)
        assert file["tt/scores"].values() == pytest.approx(scores)
        assert file["tt/jets"].values(flow=True)[-1] == pytest.approx(expected["low"][0])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:unclosed file.*yaml:ResourceWarning")  # the validator's
def test_no_output_holds_the_data_of_a_signal_rich_part(run, tmp_path):
    definition = [
        *EXAMPLE,
        SAME_SIGN[0],
        Region("near", inverts=["m_ll", "dr_ll"]),
        *(Histogram(n, lambda e: e.score, SCORES, region=n) for n in ("near", "same_sign")),
    ]
    made = run(definition)
    made.export()
    inference, results = made.limit(), tmp_path / "results"
    page = made.report().read_text()
    alike = of_same_sign(EVENTS["run"])
    assert by_name(inference)["near"].data == (None,)
    assert by_name(inference)["same_sign"].data == (len(alike),)
    assert "The control region near holds much signal" in page
    assert "shows only its sidebands" in page
    with uproot.open(results / "histograms.root") as file:
        assert set(file["run"].keys(cycle=False)) == {"cutflow", "cutflow_unweighted", "same_sign"}
        assert list(file["run/same_sign"].values()) == counted("run", alike, score, SCORES.edges)
    assert (results / "tables/yields_high_score.csv").read_text().count("blinded") == 2

    table = pd.read_parquet(results / "export/events.parquet")
    data, tt = table[table.kind == "data"], table[table.process == "tt"]
    assert set(data.region.dropna()) == {"same_sign"}
    assert 0.7 < data[data.selected].score.max() < 0.8
    fitted = tt[tt.region == "high_score"]
    found, _ = np.histogram(fitted.fit_value, MASSES, weights=fitted.weight)
    assert found == pytest.approx(in_the_example("tt"))
    assert tt.score.to_numpy() == pytest.approx([score(EVENTS["tt"][n]) for n in tt.entry])
    assert tt.entry.is_unique

    tables = [yaml.safe_load(p.read_text()) for p in results.glob("export/hepdata/yields_*.yaml")]
    (mass,) = (t for t in tables if "m(bb)" in t["independent_variables"][0]["header"]["name"])
    assert [each["value"] for each in mass["dependent_variables"][-1]["values"]][1:3] == ["-", "-"]
    with uproot.open(results / "export/datacard/shapes.root") as file:
        asimov = file["high_score_signal/data_obs/nominal"].values()
    # The fit of the same-sign data scales all these bins alike.
    factors = asimov / in_the_example("tt")
    assert factors == pytest.approx(factors.mean(), rel=0.01)
    after = read_json(results / "predictions.json")["categories"]["high_score"]
    assert asimov == pytest.approx(after["backgrounds"]["tt"])
    assert read_json(results / "scans.json")["ranking"]["nuisances"]


@pytest.mark.slow
def test_a_clusters_workers_run_the_functions_that_read_the_score(run, tmp_path, monkeypatch):
    monkeypatch.setattr("hh_analysis.workflow.stages.scoring._LEAST_BYTES_FOR_WORKERS", 0)
    model = run([], XSEC).run("train")["train"] / "outputs/model.safetensors"
    definition = [ByMet(), *EXAMPLE, replace(SAME_SIGN[0], where=lambda e: e.score > 0.6)]
    where = {"fileset": tmp_path / "fileset.json", "output": tmp_path / "far"}
    far = Analysis(
        definition=definition, model=model, executor=Executor("dask", workers=1), **where
    )
    found, alike = by_name(far.limit()), of_same_sign(EVENTS["tt"])
    assert found["high_score"].signal.values == pytest.approx(in_the_example("hh"))
    expected = counted("tt", alike, score, (0, 1), lambda e: score(e) > 0.6)
    assert found["same_sign"].backgrounds["tt"].values == pytest.approx(expected)


def test_chunks_with_no_event_in_a_region_keep_the_branches_that_others_need(tmp_path):
    few = {"hh": EVENTS["hh"][:42], "tt": EVENTS["tt"][:132]}
    datasets = {
        name: (
            [write_delphes(tmp_path / f"{name}.root", own)],
            {"xsec_fb": 1, "signal": name == "hh"},
        )
        for name, own in few.items()
    }
    angle = Histogram("phi", lambda e: branch(e.l1, "Phi"), SCORES)
    regions = [
        Region("best", lambda e: e.score > 0.6, fit=angle),
        replace(SAME_SIGN[0], where=lambda e: e.score > 0.6, fit=angle),
    ]
    settings = {"input": {"chunk_size": 6}, "network": {"folds": 2}}
    tt = analysis(tmp_path, datasets, [ByMet(), *regions], **settings).score().datasets[1]
    for table, entries in ((tt.variations, passing), (tt.controls, of_same_sign)):
        events = [few["tt"][n] for n in sorted(entries(few["tt"]))]
        found = table["nominal"].fit_value[table["nominal"].region > 0]
        assert found.tolist() == [leading_phi(e) for e in events if score(e) > 0.6] != []


def test_a_stock_runners_output_needs_no_file_again(run, monkeypatch):
    lent = run(EXAMPLE, ["hh", "tt"])
    runner = Runner(IterativeExecutor(status=False), schema=BaseSchema)
    lent.accept(runner(lent.coffea_fileset(), lent.processor()))
    monkeypatch.setattr("hh_analysis.processors.jobs.Select._work", None)
    fitted = by_name(lent.limit())["high_score"]
    assert fitted.signal.values == pytest.approx(in_the_example("hh"))


def test_a_changed_range_of_the_score_is_not_taken_from_the_cache(run):
    def inside(least):
        region = replace(EXAMPLE[0], where=lambda events: events.score > least)
        return sum(
            d.variations["nominal"].region.sum() for d in run([region], XSEC).score().datasets
        )

    for least in (0.8, 0.9):
        events = [own[n] for own in map(EVENTS.get, XSEC) for n in passing(own)]
        assert inside(least) == sum(score(event) > least for event in events)


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (Cut("a", lambda e: e.score, above=0.5), "Cut 'a': there is no score here"),
        (Region("a", lambda e: e.score > np.mean(e.score)), "depends on the other events"),
        (Region("a", lambda e: e.score), "it gives numbers, where True or False is needed"),
        (Region("a", fit=Histogram("b", lambda e: e.jets.pt, SCORES)), "one number for each"),
        (Histogram("a", lambda e: e.score * e.b1.pT, SCORES), "no field named 'pT'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_found_before_any_training(run, item, cause):
    with pytest.raises(AnalysisError, match=cause):
        run([item], ["hh"]).select()


def test_a_bin_without_background_is_refused(run):
    mass = Histogram("m", variables.m_bb, hist.axis.Regular(2, 100, 200, label="Mass"))
    with pytest.raises(AnalysisError, match="150 to 200 of m in 'a' has no simulated backgr"):
        run([Region("a", fit=mass)], XSEC).limit()
