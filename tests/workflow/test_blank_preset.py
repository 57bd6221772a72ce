"""A final state of the user's own, from the files to the report."""

import re
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

from hh_analysis import (
    Analysis,
    AnalysisError,
    Cut,
    Executor,
    Objects,
    Pick,
    load_config,
    load_definition,
)
from hh_analysis.models.storage import read_header
from hh_analysis.workflow.outputs.writing import read_json
from tests.event_files import collections, random_events, write_delphes, write_fileset, write_shard
from tests.event_loop import accepted, pair_mass
from tests.workflow.selections import analysis

EXAMPLE = Path(__file__).parents[2] / "examples/one_lepton.py"
EVENTS = random_events(200, seed=3)


def with_one_muon(events):
    return [event | {"Electron": []} for event in events]


def depth(event):
    tagged = [jet for jet in accepted(event["Jet"], 25, 2.5) if jet["BTag"] & 1]
    if len(tagged) < 2:
        return 0
    if len(accepted(event["Electron"] + event["Muon"], 10, 2.5)) != 1:
        return 1
    return 2 + (90 < pair_mass(*tagged[:2]) < 140)


def write_with_tracks(path, events):
    """Each photon is also stored as a track, and each jet with a negative mass has a tau tag."""
    columns = collections(events)
    columns["EFlowTrack"] = ak.with_field(columns["Photon"], 1, "Charge")
    columns["Jet"] = ak.with_field(columns["Jet"], 1 * (columns["Jet"].Mass < 0), "TauTag")
    with uproot.recreate(path) as file:
        types = {name: column.type.content for name, column in columns.items()}
        naming = {"counter_name": "{}_size".format, "field_name": "{}.{}".format}
        file.mktree("Delphes", types, **naming).extend(columns)
    return path


def test_the_example_with_more_nodes_runs_to_a_report_of_its_own(tmp_path, samples, quick_config):
    hh, tt = (with_one_muon(samples[1][name]) for name in ("s0", "b0"))
    fileset = write_fileset(
        tmp_path / "mine.json",
        hh=([write_with_tracks(tmp_path / "s.root", hh)], {"xsec_fb": 0.05, "signal": True}),
        tt=([write_with_tracks(tmp_path / "b.root", tt)], {"xsec_fb": 2.0}),
    )
    options = {"fileset": fileset, "output": tmp_path / "out", "executor": Executor("iterative")}
    definition = [*load_definition(EXAMPLE), Objects("tracks", pt=8), Objects("taus", pt=30)]
    run = Analysis(quick_config(preset="blank"), definition=definition, **options)
    selection, page = run.select(), run.report().read_text()

    expected = [sum(depth(event) >= row for event in hh) for row in range(4)]
    assert [row.events for row in selection.cutflow["hh"]] == expected
    (events,), kept = selection.datasets[0].events(), [e for e in hh if depth(e) == 3]
    taus = sum(jet["Mass"] < 0 for e in kept for jet in accepted(e["Jet"], 30, np.inf))
    tracks = sum(len(accepted(e["Photon"], 8, np.inf)) for e in kept)
    assert events.graphs.nodes[:, 10:].sum(axis=0).tolist() == [taus, tracks]
    assert min(taus, tracks) > 5
    assert 0 < read_json(run.output / "limit.json")["expected"][2] < np.inf
    text = re.sub(r"base64,[^\"]*", "", page)
    words = r"(?i)paper|two.leptons|dilepton|same.flavour|ℓℓ|_ll\b|llbj|bbWW|tt_shower"
    assert re.findall(words, text) == []

    model = run.output / "model.safetensors"
    assert read_header(model).node_columns[10:] == ("taus", "tracks")
    with pytest.raises(AnalysisError, match="were taus, tracks, and now they are tracks"):
        Analysis(load_config(preset="blank"), definition=definition[:-1], model=model, **options)


@pytest.mark.parametrize(
    ("items", "shown"),
    [
        ([Pick("jet", "j", of="jets"), Cut("met", lambda e: e.met.pt, above=80)], ["all", "jet"]),
        (
            [Cut("met", lambda e: e.met.pt, above=60), Cut("a", lambda e: e.met.pt, above=61)],
            ["all"],
        ),
        ([], []),
    ],
)
def test_no_row_that_nearly_gives_the_selected_data_is_shown(tmp_path, items, shown):
    datasets = {"run": ([write_delphes(tmp_path / "a.root", EVENTS)], {"data": True})}
    analysis(tmp_path, datasets, [Objects("jets"), *items], preset="blank").select()
    assert [row["cut"] for row in read_json(tmp_path / "results/cutflow.json")["run"]] == shown


def test_the_name_of_a_background_does_not_change_its_uncertainty():
    sizes = load_config(preset="blank", uncertainties={"cross_sections": {"w": 0.1}})
    assert sizes.stats.uncertainties.cross_sections == {"w": 0.1}
    assert load_config(**sizes.as_document()) == sizes


@pytest.mark.parametrize("reach", [{"m_ll": 100}, {"lepton_eta": 3}, {"m_bb_high": 200}])
def test_samples_made_with_cuts_on_another_final_state_are_refused(tmp_path, reach):
    shard = write_shard(tmp_path / "a.root", EVENTS, 1000, reach=reach)
    run = analysis(
        tmp_path, {"tt": ([shard], {"xsec_fb": 1})}, load_definition(EXAMPLE), preset="blank"
    )
    with pytest.raises(AnalysisError, match="was made with cuts"):
        run.select()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "has no samples"),
        ({"selection": {"m_ll": 50}}, "selection.m_ll has no effect"),
        ({"categories": True}, "use Region"),
    ],
)
def test_what_the_blank_preset_lacks_is_named(changes, cause):
    with pytest.raises(AnalysisError, match=cause):
        Analysis(load_config(preset="blank", **changes))
