"""Jet veto maps, against a plain loop."""

import pytest

from tests.cms import loop
from tests.cms.files import as_dicts, columns_of, write, write_json
from tests.workflow.selections import analysis

COLUMNS = columns_of(200, 8, 12)
MAP = {
    "name": "map",
    "version": 1,
    "inputs": [{"name": name, "type": "real"} for name in ("eta", "phi")],
    "output": {"name": "vetoed", "type": "real"},
    "data": {
        "nodetype": "multibinning",
        "inputs": ["eta", "phi"],
        "edges": [[-5.191, 1.0, 5.191], [-3.14159, 0.0, 3.14159]],
        "content": [0.0, 0.0, 0.0, 100.0],
        "flow": "error",
    },
}


def is_vetoed(event):
    for jet in loop.objects(event, "Jet"):
        is_lepton = abs(jet["eta"]) <= 2.7 and max(jet["muEF"], jet["chEmEF"]) >= 0.8
        counts = jet["pt"] > 15 and loop.mended_id(jet) and not is_lepton
        if counts and jet["chEmEF"] + jet["neEmEF"] < 0.9 and jet["eta"] >= 1 and jet["phi"] >= 0:
            return True
    return False


@pytest.mark.parametrize("metadata", [{"xsec_fb": 1}, {"data": True}], ids=["simulation", "data"])
def test_an_event_with_a_jet_on_the_map_is_rejected(tmp_path, metadata):
    file = write_json(tmp_path / "map.json", {"schema_version": 2, "corrections": [MAP]})
    veto = {"file": str(file), "name": "map", "of": "jet_veto", "inputs": ["eta", "phi"]}
    campaigns = {"2022": {"triggers": [], "filters": [], "corrections": {"veto": veto}}}
    datasets = {"d": ([write(tmp_path / "d.root", COLUMNS)], metadata | {"campaign": "2022"})}
    selection = analysis(tmp_path, datasets, campaigns=campaigns).select()
    choice = "btagPNetB", 0.245, "PuppiMET", loop.mended_id
    before = loop.rows([loop.as_delphes(e, *choice) for e in as_dicts(COLUMNS)])["two_leptons"]
    after = [event for event in before if not is_vetoed(event)]
    assert 0 < len(after) < len(before)
    rows = [("two_leptons", len(before)), ("jet_veto", len(after))]
    assert loop.counted(selection.cutflow["d"])[2:4] == rows
    assert not any("veto" in note for note in selection.notes)
