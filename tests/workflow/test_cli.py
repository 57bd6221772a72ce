import json
import subprocess
import sys

import numpy as np
import pyhf
import pytest
import uproot

from hh_analysis.models.storage import load_scores
from hh_analysis.processors.states.bbll.defaults import CUTS, Cuts
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.pipeline import Analysis
from tests import event_loop
from tests.event_files import random_events, write_delphes
from tests.workflow.command import SCRIPT, run_command


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", SCRIPT, "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "torch", "coffea", "pyhf", "pydantic"}


def test_a_fault_ends_in_a_message_and_no_traceback(tmp_path):
    run = run_command("--fileset", "missing.json", cwd=tmp_path)
    assert (run.returncode, run.stderr) == (1, "Error: missing.json: No such file or directory\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--beta", "10"], "beta: Input should be less than 1"),
        (["--luminosity", "nan", "select"], "luminosity_fb: Input should be a finite"),
        (["--scheduler", "tls://127.0.0.1:1"], "needs --executor dask"),
        (["--inject", "1", "--unblind"], "cannot be used with unblind"),
        (["--unblind"], "no data"),
        (["limit", "--patch", "p.json"], "--patch needs --workspace"),
        (["limit", "--measurement", "m"], "--measurement needs --workspace"),
        (["--beta", "0.1", "--beta=0.2"], "--beta is given twice"),
        (["--output", "a", "select", "--output", "b"], "--output is given twice"),
        (["scan", "--config", "a", "--config", "a"], "--config is given twice"),
        (["--unblind", "--unblind"], "--unblind is given twice"),
        (["limit", "--measurement=a", "--measurement=b"], "--measurement is given twice"),
        (["simulate", "--events", "0", "--events", "0"], "--events is given twice"),
        (["--fileset", "bundled", "--fileset", "bundled"], "is in both bundled and bundled"),
        (["limit", "--workspace", "w.json", "--beta", "0.2"], "--beta has no effect"),
        (["limit", "--workspace", "w.json"], "w.json"),
        (["simulate", "--process", "higgs"], "No process higgs"),
    ],
)
def test_wrong_options_are_named(main, arguments, cause):
    status, printed = main(*arguments)
    assert status != 0
    assert cause in printed


def test_limit_of_a_users_workspace(main, tmp_path):
    model = pyhf.simplemodels.uncorrelated_background([0.5], [50.0], [5.0])
    (tmp_path / "w.json").write_text(json.dumps(pyhf.Workspace.build(model, [55.0])))
    status, printed = main("limit", "--workspace", "w.json", "--cl", "0.9", "--output", "out")
    limit = json.loads((tmp_path / "out/limit.json").read_text())
    assert (status, limit["cl"]) == (0, 0.9)
    assert f"{limit['observed']:.4g}" in printed
    bounds = [(0, 100), *model.config.suggested_bounds()[1:]]
    data = [55.0, *model.config.auxdata]
    cls = pyhf.infer.hypotest(limit["observed"], data, model, par_bounds=bounds)
    assert cls == pytest.approx(0.1, rel=0.01)


def test_dataset_names_stay_text_in_the_terminal(main, tmp_path, samples):
    dataset = {"files": [str(samples[0] / "b0.root")], "metadata": {"xsec_fb": 1}}
    (tmp_path / "f.json").write_text(json.dumps({"[/b]\x1b[2J": dataset}))
    status, printed = main("--executor", "iterative", "select", "--fileset", "f.json")
    assert status == 0
    assert r"[/b]\x1b[2J" in printed


def test_data_stay_hidden_until_unblinded(tmp_path, fileset, quick_config):
    recorded = random_events(400, seed=9, met=50)
    document = json.loads(fileset.read_text())
    path = write_delphes(tmp_path / "data.root", recorded)
    document["data"] = {"files": [str(path)], "metadata": {"data": True}}
    with_data = fileset.with_name("with_data.json")
    with_data.write_text(json.dumps(document))

    def run(unblind):
        config = quick_config(luminosity_fb=200, unblind=unblind)
        Analysis(config, fileset=with_data, output=tmp_path, executor=Executor("iterative")).limit()
        with uproot.open(tmp_path / "histograms.root") as file:
            names = set(file["data"].keys(cycle=False))
        files = ("cutflow", "limit", "workspace")
        return names, *(json.loads((tmp_path / f"{name}.json").read_text()) for name in files)

    count = len(event_loop.selected(recorded, Cuts()))
    names, cutflow, limit, _ = run(unblind=False)
    assert names == {"cutflow", "cutflow_unweighted"}
    assert [row["cut"] for row in cutflow["data"]] == list(CUTS[:-1])
    assert limit["observed"] is None
    names, cutflow, limit, workspace = run(unblind=True)
    assert "n_minus_1/m_bb" in names
    assert cutflow["data"][-1]["events"] == count
    edges = json.loads((tmp_path / "inference.json").read_text())["categories"][0]["edges"]
    scores = load_scores(next(tmp_path.glob("cache/score-*/scores.npz"))).datasets[-1]
    counts, _ = np.histogram(scores.variations["nominal"].score, edges)
    assert [n for channel in workspace["observations"] for n in channel["data"]] == counts.tolist()
    assert limit["observed"] > 0
