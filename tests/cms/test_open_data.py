"""The Open Data notebook, on local files of random events. It reaches no other host."""

import json
import re
from pathlib import Path

import awkward as ak
import nbclient
import nbformat
import numpy as np
import pyhf
import pytest
import uproot

from hh_analysis.processors.cms.campaigns import built_in
from hh_analysis.processors.states.bbll.defaults import Cuts
from hh_analysis.stats.engine.datacard.reading import read_card
from hh_analysis.stats.limits import upper_limit
from tests import event_loop
from tests.cms import loop
from tests.cms.files import as_dicts, columns_of, write, write_json

NOTEBOOK = Path(__file__).parents[2] / "docs/cms_open_data.ipynb"
CUTS = Cuts(jet_eta=2.4, lepton_eta=2.4, second_lepton_pt=15, m_bb=(95, 150))
MASK = {"280000": [[1, 10]], "280001": [[1, 8]], "280002": [[1, 10]], "280003": [[1, 6]]}
LUMINOSITY_FB = 16.39
#: By dataset: its name, its cross section in fb, and the events that it expects before any cut.
SIMULATED = {
    "hh": ("GluGluToHHTo2B2VTo2L2Nu_node_cHHH1", 0.86, 14),
    "tt": ("TTTo2L2Nu", 87310, 1400),
    "tw_top": ("ST_tW_top_5f_inclusiveDecays", 35600, 100),
    "tw_antitop": ("ST_tW_antitop_5f_inclusiveDecays", 35600, 100),
}


def write_store(folder):
    """Return each dataset's events, with their weights. Some data have fake electrons."""
    events = {"data": []}
    for seed, period in enumerate("GH"):
        columns = columns_of(1500, seed, run=280000 + 2 * seed)
        flips = np.random.default_rng(seed).choice([-1, 1], 1500, p=[1 / 6, 5 / 6])
        columns["Electron_charge"] = columns["Electron_charge"] * flips
        dataset = f"Run2016{period}/MuonEG/NANOAOD/UL2016_MiniAODv2_NanoAODv9-v1"
        write(folder / dataset / "1/a.root", columns)
        events["data"] += as_dicts(columns | {"weight": np.ones(1500)})
    for seed, (name, (sample, xsec_fb, expected)) in enumerate(SIMULATED.items(), start=2):
        columns = columns_of({"hh": 1200, "tt": 3000}.get(name, 300), seed)
        if name == "hh":
            columns["MET_pt"] = 2 * columns["MET_pt"]
        weights = expected * columns["genWeight"] / ak.sum(columns["genWeight"])
        generated = ak.sum(columns["genWeight"]) * xsec_fb * LUMINOSITY_FB / expected
        dataset = f"mc/RunIISummer20UL16NanoAODv9/{sample}_TuneCP5_13TeV-powheg-pythia8/NANOAODSIM"
        write(folder / dataset / "v1/1/a.root", columns, runs={"genEventSumw": generated})
        events[name] = as_dicts(columns | {"weight": weights})
    return events


def looped(events, *, is_data):
    """Return the cutflow's rows, and the events of each region."""
    campaign = built_in()["2016UL"]
    triggers = [name for name in campaign["triggers"] if "Mu" in name and "Ele" in name]
    events = [loop.as_delphes(event, above=0.2489, cuts=CUTS) for event in events]
    # Turning the electron's charge makes a same-sign eμ pair pass for an opposite-sign one.
    turned = [
        event | {"Electron": [x | {"Charge": -x["Charge"]} for x in event["Electron"]]}
        for event in events
    ]
    opposite, alike = (
        loop.rows(own, triggers, campaign["filters"], is_data and MASK, CUTS)
        for own in (events, turned)
    )

    def e_mu(rows, name):
        muons = (event_loop.accepted(event["Muon"], 10, 2.4) for event in rows[name])
        return sum(e["weight"] for e, own in zip(rows[name], muons, strict=True) if len(own) == 1)

    return loop.counts(opposite), {
        "selected": e_mu(opposite, "m_bb"),
        "top": e_mu(opposite, "met") - e_mu(opposite, "m_bb"),
        "same_sign": e_mu(alike, "m_bb"),
        "same_sign_top": e_mu(alike, "met") - e_mu(alike, "m_bb"),
    }


def check(output, events):
    """Hold each step's files to a plain loop over the events, and to stock pyhf."""
    found = {name: looped(own, is_data=name == "data") for name, own in events.items()}
    rows, data = found["data"]
    tt, tw = (
        {
            region: sum(found[n][1][region] for n in found if n.startswith(process))
            for region in data
        }
        for process in ("tt", "tw")
    )
    fakes = {region: data[region] - tt[region] - tw[region] for region in data}

    cutflow = json.loads((output / "cutflow.json").read_text())
    # Less the control region, the row `met` would give the blinded count.
    assert [(row["cut"], row["events"]) for row in cutflow["data"]] == rows[:-5]
    with uproot.open(output / "histograms.root") as file:
        for name, expected in {
            "data/top_m_bb": data["top"],
            "tt/top_m_bb": tt["top"],
            "data/same_sign_pt": data["same_sign"],
            "fakes/top_m_bb": fakes["same_sign_top"],
        }.items():
            assert file[name].values(flow=True).sum() == pytest.approx(expected, rel=1e-4)
    assert fakes["same_sign"] > 20
    estimated = cutflow["fakes"][-1]["xsec_fb"] * LUMINOSITY_FB
    assert estimated == pytest.approx(fakes["same_sign"], rel=1e-4)

    # One free factor fits one bin exactly, and the selected bins hold what follows from it.
    norm_tt = (data["top"] - tw["top"] - fakes["same_sign_top"]) / tt["top"]
    expected = norm_tt * tt["selected"] + tw["selected"] + fakes["same_sign"]
    workspace = pyhf.Workspace(json.loads((output / "workspace.json").read_text()))
    observed = {channel: sum(counts) for channel, counts in workspace.observations.items()}
    assert observed["top_control"] == data["top"]
    assert observed["all_control"] + observed["all_signal"] == pytest.approx(expected, rel=1e-3)
    assert abs(expected - data["selected"]) > 1
    limit, model = json.loads((output / "limit.json").read_text()), workspace.model()
    assert limit["observed"] is None
    cls = pyhf.infer.hypotest(limit["expected"][2], workspace.data(model), model)
    assert cls == pytest.approx(0.05, abs=0.002)

    text = (output / "export/datacard/card.txt").read_text()
    assert "observed" not in text
    assert re.search(r"(?m)^estimate_fakes .* 0.666667/1.5 ", text)
    assert "norm_tt rateParam top_control tt" in text
    card = upper_limit(read_card(output / "export/datacard/card.txt"), cl=0.95)
    assert card.expected[2] == pytest.approx(limit["expected"][2], rel=0.05)

    # Trained on so few events, the network gives its best ones a score that rounds to 1.
    example = json.loads((output / "classifier.json").read_text())["explanation"]["example"]
    assert 0.9 < example["score"] < 1 and all(example["node_weights"])
    return cutflow["hh"][-1]["events"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_the_notebook_goes_from_control_plots_to_a_datacard_and_a_network(tmp_path, monkeypatch):
    events = write_store(tmp_path / "store")
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    # With the list in its place and a local store, nothing is fetched.
    write_json(tmp_path / re.search(r'CERTIFIED = "(.*)"', code)[1], MASK)
    monkeypatch.setenv("CMS_OPEN_DATA", str(tmp_path / "store"))
    monkeypatch.delenv("LABEXTENTION_FACTORY_MODULE", raising=False)
    nbformat.write(nbclient.execute(notebook, cwd=tmp_path), tmp_path / "executed.ipynb")

    selected = check(tmp_path / "open_data", events)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 6
    printed = "".join(output.get("text", "") for output in outputs)
    scored, difference = re.search(r"(\d+) events pass .* at most (\S+)\.", printed).groups()
    assert int(scored) == selected > 50
    assert float(difference) < 1e-5
