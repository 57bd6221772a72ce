"""A trained model outside a run: on a user's arrays, as ONNX, and in the table of events."""

import pickle
import re
import runpy
import shlex
from pathlib import Path

import awkward as ak
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import uproot
from coffea.nanoevents import BaseSchema, NanoEventsFactory

from hh_analysis import (
    Analysis,
    AnalysisError,
    Estimate,
    Executor,
    Feature,
    Hypothesis,
    Pick,
    Region,
    SavedModel,
    ShowerWeights,
    load_config,
)
from hh_analysis.models import storage
from hh_analysis.workflow.stages.exporting import FORMATS, stages_for
from tests.event_files import random_events, write_delphes, write_fileset, write_nanoaod
from tests.workflow.conftest import QUICK_NETWORK

ROOT = Path(__file__).parents[2]
DEFINITION = [
    Feature("b1_pt", lambda events: 2 * events.b1.pt),
    Region("wide", inverts=["dr_bb"]),
    Region("harder", replaces=[Pick("two_b_jets", ["b1", "b2"], of="jets")]),
]


def arrays_of(path, tree="Delphes"):
    with uproot.open(path) as file:
        return file[tree].arrays()


@pytest.fixture(scope="module")
def run(fileset, tmp_path_factory):
    config = load_config(network=QUICK_NETWORK, input={"chunk_size": 300})
    where = {"output": tmp_path_factory.mktemp("run"), "executor": Executor("iterative")}
    return Analysis(config, definition=DEFINITION, fileset=fileset, **where)


@pytest.fixture(scope="module")
def rows(run):
    exported = run.export("parquet", "onnx", branches=["Event.Weight", "Jet.PT"])
    return pd.read_parquet(exported.files[0])


@pytest.fixture(scope="module")
def model(run, rows):
    made = SavedModel(run.output / "model.safetensors", run.config, definition=DEFINITION)
    return pickle.loads(pickle.dumps(made))


def test_the_table_has_the_scores_of_the_fit_and_the_objects_of_the_files(run, rows, samples):
    for dataset in run.score().datasets:
        own = rows[rows.selected & (rows.dataset == dataset.name)]
        assert own.score.tolist() == dataset.variations["nominal"].score.tolist()
    assert set(rows.region.dropna()) == {"wide", "harder"}
    for row in rows.to_dict("records"):
        event = samples[1][Path(row["file"]).stem][row["entry"]]
        jets = sorted(event["Jet"], key=lambda jet: -jet["PT"])
        jets = [jet for jet in jets if jet["PT"] > 20 and abs(jet["Eta"]) < 2.5]
        if row["region"] != "harder":
            jets = [jet for jet in jets if jet["BTag"] & 1]
        assert row["b1_pt_"] == jets[0]["PT"]
        assert [row[f"b2_{n.lower()}"] for n in ("PT", "Eta", "Phi", "Mass")] == [
            jets[1][n] for n in ("PT", "Eta", "Phi", "Mass")
        ]
        assert row["met_phi"] == event["MissingET"][0]["Phi"]
        assert row["Event.Weight"] == event["Event"][0]["Weight"]
        assert list(row["Jet.PT"]) == [jet["PT"] for jet in event["Jet"]]
    selected = rows[rows.selected]
    assert (selected.b1_pt == 2 * selected.b1_pt_).all() and rows[~rows.selected].b1_pt.isna().all()
    assert selected.bb_mass.to_numpy() == pytest.approx(selected.m_bb.to_numpy())


def test_a_branch_that_is_nowhere_is_refused(run, rows):
    with pytest.raises(AnalysisError, match=r"has the branch Jet\.Pt"):
        run.export("parquet", branches=["Jet.Pt"])
    with pytest.raises(AnalysisError, match="Only the format parquet"):
        run.export("onnx", branches=["Jet.PT"])


@pytest.mark.parametrize("schema", [None, BaseSchema])
def test_an_array_gets_the_scores_and_the_folds_of_the_run(run, rows, model, samples, schema):
    path = samples[0] / "b1.root"
    own = rows[rows.selected & (rows.file == str(path))]
    expected = np.full(500, np.nan)
    expected[own.entry] = own.score
    with uproot.open(path) as file:
        events = file["Delphes"].arrays()
        if schema:
            events = NanoEventsFactory.from_root(
                file, treepath="Delphes", schemaclass=schema
            ).events()
        for some in (slice(None), np.arange(500) % 3 == 0, np.arange(500)[::-1], slice(7, 7)):
            found = ak.to_numpy(ak.fill_none(model.score(events[some]), np.nan))
            assert found == pytest.approx(expected[some], abs=1e-6, nan_ok=True)
        inputs = model.onnx_inputs(events)
    assert inputs["fold"].tolist() == (own.hard_event % 5).tolist() == own.fold.tolist()
    session = onnxruntime.InferenceSession(run.output / "export/model.onnx")
    assert session.run(None, inputs)[0] == pytest.approx(own.score.to_numpy(), abs=1e-5)
    other = session.run(None, inputs | {"fold": (inputs["fold"] + 1) % 5})[0]
    assert np.median(abs(other - own.score)) > 1e-4


def test_training_events_keep_their_folds_after_corrections_and_slimming(run, model, samples):
    events = arrays_of(samples[0] / "b1.root")
    passed = ~ak.is_none(model.score(events))
    events = events[passed]
    folds = model.onnx_inputs(events)["fold"]
    hard = events["Jet.PT"] > 20
    for name in (name for name in events.fields if name.startswith("Jet.")):
        events[name] = events[name][hard]
    events["Jet_size"] = ak.sum(hard, axis=1)
    events["Jet.PT"] = events["Jet.PT"] * 1.001
    events["MissingET.Phi"] = events["MissingET.Phi"] * 0.99
    passed = ~ak.is_none(model.score(events))
    assert ak.sum(passed) > 50
    assert model.onnx_inputs(events)["fold"].tolist() == folds[passed].tolist()


def test_arrays_that_would_get_other_scores_than_a_run_are_refused(run, model, samples, tmp_path):
    events = arrays_of(samples[0] / "b1.root")
    with pytest.raises(AnalysisError, match=r"lacks the branches Muon\.Phi"):
        model.score(events[[name for name in events.fields if name != "Muon.Phi"]])
    with pytest.raises(AnalysisError, match="a record for each event"):
        model.score(events["Jet.PT"])
    with pytest.raises(AnalysisError, match="needs the feature 'b1_pt'"):
        SavedModel(run.output / "model.safetensors", run.config)
    uncleaned = random_events(20, seed=1)
    for event in uncleaned:
        event["Jet"] += [e | {"Mass": 0.0, "BTag": 0, "Flavor": 0} for e in event["Electron"]]
    with pytest.raises(AnalysisError, match="also stored as jets"):
        model.score(arrays_of(write_delphes(tmp_path / "twins.root", uncleaned)))


@pytest.mark.slow
def test_the_report_shows_what_it_uses_and_outlasts_an_export(run):
    page = run.report().read_text()
    assert all(f'id="figure-importance.{part}"' in page for part in ("inputs", "nodes", "event"))
    table = pd.read_csv(run.output / "tables/importance.csv", index_col="Name")
    # The paper's network reads neither η nor φ, but for the distances.
    changes = table["Change of the score"]
    assert (
        "objects' eta" not in changes
        and changes["objects' pt"] > 0
        and changes["ΔR between objects"] > 1e-5
    )
    run.export("onnx")
    assert (run.output / "report.html").read_text() == page


def test_the_items_of_the_fit_do_not_change_a_score(run, model, samples):
    more = [
        Estimate("fakes", region="wide"),
        Hypothesis("double", weight=2),
        ShowerWeights("isr", vary="isr"),
    ]
    other = SavedModel(run.output / "model.safetensors", run.config, definition=DEFINITION + more)
    events = arrays_of(samples[0] / "s0.root")
    assert other.score(events).tolist() == model.score(events).tolist()


def test_only_the_network_is_exported_to_onnx():
    trees, network = (storage.CLASSIFIERS[name] for name in ("trees", "network"))
    assert set(stages_for((), network)) - set(stages_for((), trees)) == set(FORMATS["onnx"])
    with pytest.raises(AnalysisError, match="Only the graph network"):
        stages_for(["onnx"], trees)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Missing cross-reference:RuntimeWarning")  # of small files
def test_the_recipes(main, tmp_path):
    events = random_events(300, seed=3, met=120)
    write_nanoaod(tmp_path / "events.root", events, sum_weights=300.0)
    write_fileset(tmp_path / "mine.json", tt=(["events.root"], {"xsec_fb": 2.0}))
    made, page = {}, (ROOT / "docs/trained_models.md").read_text()
    for kind, name, text in re.findall(r'(?s)```(\w+)(?: title="(.*?)")?\n(.*?)```', page):
        if kind == "console":
            status, said = main(*shlex.split(text)[2:], "--executor", "iterative")
            assert status == 0, said
        else:
            (tmp_path / name).write_text(text)
            made[name] = runpy.run_path(str(tmp_path / name))

    table = pd.read_parquet(tmp_path / "results/export/events.parquet")
    scores, expected = made["notebook.py"]["scores"], table.score.to_numpy()
    assert np.flatnonzero(~ak.is_none(scores)).tolist() == table.entry.tolist()
    assert ak.drop_none(scores).tolist() == pytest.approx(expected, abs=1e-6)
    assert made["check.py"]["scores"] == pytest.approx(expected, abs=1e-5)
    counts = np.histogram(expected[table.met_pt > 100], 20, (0, 1))[0]
    assert made["processor.py"]["output"]["score"].values().tolist() == counts.tolist()
    assert np.count_nonzero(counts) > 2
    assert table.genWeight.tolist() == [events[n]["Event"][0]["Weight"] for n in table.entry]
    assert table.Jet_pt.map(len).tolist() == [len(events[n]["Jet"]) for n in table.entry]
