"""The page on NanoAOD and its notebook. They reach no other host."""

import json
import re
from pathlib import Path

import nbclient
import nbformat
import pytest
import uproot

from hh_analysis import load_config
from hh_analysis.processors.cms.campaigns import built_in, campaign_of
from hh_analysis.processors.states.bbll.defaults import Cuts
from tests import event_loop
from tests.cms import loop
from tests.cms.files import as_dicts, columns_of, write, write_json

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "nanoaod.md").read_text()


def test_the_page_has_the_built_in_working_points_and_configs_that_load(tmp_path):
    for name in built_in():
        (row,) = re.findall(rf"(?m)^\| `{name}` \|.*", PAGE)
        campaign = campaign_of(name, {})
        shown = {(tagger, float(x)) for tagger, x in re.findall(r"`(\w+)` > ([\d.]+)", row)}
        versions = filter(None, (campaign.objects, campaign.objects_v15))
        assert shown == {(each.b_tagger, each.b_tag_min) for each in versions}
    for example in re.findall(r"(?s)```toml\n(.*?)```", PAGE):
        (tmp_path / "c.toml").write_text(example)
        assert load_config(tmp_path / "c.toml").campaigns


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_the_open_data_notebook_runs_on_local_files(tmp_path, monkeypatch):
    store, recorded = tmp_path / "store", []
    for seed, period in enumerate("GH"):
        columns = columns_of(300, seed, run=280000 + 2 * seed)
        folder = f"Run2016{period}/MuonEG/NANOAOD/UL2016_MiniAODv2_NanoAODv9-v1"
        write(store / folder / "1/a.root", columns)
        recorded += as_dicts(columns)
    names = "TTTo2L2Nu", "ST_tW_top_5f_inclusiveDecays", "ST_tW_antitop_5f_inclusiveDecays"
    for seed, name in enumerate(names, start=2):
        folder = f"mc/RunIISummer20UL16NanoAODv9/{name}_TuneCP5_13TeV-powheg-pythia8/NANOAODSIM"
        write(store / folder / "v1/1/a.root", columns_of(200, seed))
    notebook = nbformat.read(DOCS / "cms_open_data.ipynb", as_version=4)
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    # With the list in its place and a local store, nothing is fetched.
    mask = {"280000": [[1, 10]], "280003": [[1, 6]]}
    write_json(tmp_path / re.search(r'CERTIFIED = "(.*)"', code)[1], mask)
    monkeypatch.setenv("CMS_OPEN_DATA", str(store))
    monkeypatch.delenv("LABEXTENTION_FACTORY_MODULE", raising=False)
    nbformat.write(nbclient.execute(notebook, cwd=tmp_path), tmp_path / "executed.ipynb")

    cuts, campaign = Cuts(jet_eta=2.4, lepton_eta=2.4), built_in()["2016UL"]
    triggers = [name for name in campaign["triggers"] if "Mu" in name and "Ele" in name]
    events = [loop.as_delphes(event, above=0.2489, cuts=cuts) for event in recorded]
    left = loop.rows(events, triggers, campaign["filters"], mask, cuts)
    published = json.loads((tmp_path / "open_data/cutflow.json").read_text())["data"]
    # Less the control region, the row `met` would give the blinded count.
    assert [(row["cut"], row["events"]) for row in published] == loop.counts(left)[:-5]
    in_top = [
        event
        for event in left["met"]
        if event not in left["m_bb"] and len(event_loop.accepted(event["Muon"], 10, 2.4)) == 1
    ]
    with uproot.open(tmp_path / "open_data/histograms.root") as file:
        assert file["data/top_m_bb"].values(flow=True).sum() == len(in_top) > 0
