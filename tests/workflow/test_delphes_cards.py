"""Delphes files from cards with other collections, or without overlap removal."""

import pytest
import uproot

from hh_analysis import AnalysisError
from hh_analysis.processors.states.bbll.defaults import Cuts
from tests import event_loop
from tests.event_files import collections, random_events, write_delphes, write_shard
from tests.workflow.selections import analysis

EVENTS = random_events(300, seed=8)
MC = {"xsec_fb": 1.0}
PHASE2 = {"Jet": "JetPUPPI", "Muon": "MuonTight", "MissingET": "PuppiMissingET"}


def with_leptons_as_jets(event):
    twins = [x | {"Mass": 1.0, "BTag": 0, "Flavor": 0} for x in event["Electron"] + event["Muon"]]
    return event | {"Jet": event["Jet"] + twins}


def cleaned(event):
    leptons = event_loop.leptons_of(event, Cuts())
    far = [j for j in event["Jet"] if all(event_loop.delta_r(j, x) >= 0.4 for x in leptons)]
    return event | {"Jet": far}


UNCLEANED = list(map(with_leptons_as_jets, EVENTS))


def write_renamed(path, events, names):
    columns = {names.get(name, name): column for name, column in collections(events).items()}
    with uproot.recreate(path) as file:
        types = {name: column.type.content for name, column in columns.items()}
        naming = {"counter_name": "{}_size".format, "field_name": "{}.{}".format}
        file.mktree("Delphes", types, **naming).extend(columns)
    return path


def counts(selection, name="d"):
    return [row.events for row in selection.cutflow[name]]


def looped(events):
    return event_loop.cutflow(list(events), Cuts())[0]


@pytest.mark.parametrize("photons", ["Photon", "PhotonTight"])
def test_the_phase2_cards_are_read_and_cleaned_beside_our_own_shards(tmp_path, photons):
    file = write_renamed(tmp_path / "d.root", UNCLEANED, PHASE2 | {"Photon": photons})
    ours = random_events(200, seed=9)
    datasets = {"d": ([file], MC), "ours": ([write_shard(tmp_path / "s.root", ours, 200)], MC)}
    with pytest.raises(AnalysisError, match=r'Muon.Charge \(set delphes.muons.*"cms-phase2"'):
        analysis(tmp_path, datasets).select()
    selection = analysis(tmp_path, datasets, delphes={"preset": "cms-phase2"}).select()
    assert counts(selection) == looped(map(cleaned, UNCLEANED)) != looped(UNCLEANED)
    assert counts(selection, "ours") == looped(ours) != looped(map(cleaned, ours))
    assert ["which detector" in note for note in selection.notes] == [True]


def test_jets_are_cleaned_only_where_the_card_has_not_done_so(tmp_path):
    others = random_events(200, seed=9)
    datasets = {
        "d": ([write_renamed(tmp_path / "d.root", UNCLEANED, {"Jet": "Jet04"})], MC),
        "clean": ([write_renamed(tmp_path / "c.root", others, {"Jet": "Jet04"})], MC),
    }
    selection = analysis(tmp_path, datasets, delphes={"jets": "Jet04"}).select()
    assert counts(selection) == looped(map(cleaned, UNCLEANED))
    assert counts(selection, "clean") == looped(others)
    (note,) = selection.notes
    assert note.startswith("d: The Delphes card has left leptons among the jets")
    never = analysis(tmp_path, datasets, delphes={"jets": "Jet04", "cleaning_dr": 0}).select()
    assert (counts(never), never.notes) == (looped(UNCLEANED), ())


def test_photons_are_optional_unless_they_are_named(tmp_path):
    datasets = {"d": ([write_delphes(tmp_path / "d.root", EVENTS, without="Photon")], MC)}
    selection = analysis(tmp_path, datasets).select()
    assert counts(selection) == looped(EVENTS)
    assert not next(selection.datasets[0].events()).graphs.nodes[:, 0].any()
    assert selection.notes == ("d: The graphs lack photons, since files have none.",)
    with pytest.raises(AnalysisError, match=r"Photon.Phi \(set delphes.photons"):
        analysis(tmp_path, datasets, delphes={"photons": "Photon"}).select()
