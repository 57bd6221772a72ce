"""The bundled samples and weights, end to end."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pyhf
import pytest
import torch
import uproot
from scipy.stats import norm

from benchmarks.validation import BRUTE_FORCE_FB
from hh_analysis.models.storage import load
from hh_analysis.processors.settings import Variations
from hh_analysis.report.bbll import paper
from hh_analysis.simulation.shards import records_in
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.inputs.bundled_weights import bundled_weights
from hh_analysis.workflow.inputs.config import PRESETS, load_config
from hh_analysis.workflow.inputs.fileset import BUNDLE, bundle, load_fileset
from hh_analysis.workflow.inputs.hypotheses import with_headline_only
from hh_analysis.workflow.pipeline import Analysis
from hh_analysis.workflow.production.remake_weights import TRAINED_PRESETS
from tests.workflow.command import run_command

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
BEST = ("hl-lhc", "bbyy", "both")
NOTEBOOK = ROOT / "docs/coffea_casa.ipynb"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    run = run_command("--executor", "futures", cwd=folder)
    assert run.returncode == 0, run.stderr
    assert "Taking the bundled weights" in run.stderr
    assert not re.search("warning|exception", run.stderr, re.IGNORECASE)
    assert set(re.findall(r"\d+%", run.stderr)) == {"100%"}
    return folder / "results"


def test_the_filesets_list_every_shard():
    folder = BUNDLE.parent.resolve()
    shards = set(folder.rglob("*.root"))
    datasets = [dataset for path in folder.rglob("*.json") for dataset in load_fileset(path)]
    assert {Path(source.location) for dataset in datasets for source in dataset.sources} == shards
    records = records_in(folder)
    assert len({record["seed"] for record in records.values()}) == len(records)


def test_all_shards_of_a_slice_agree_on_its_cross_section():
    """MadGraph's header once gave 185 fb for a slice of 27,000."""
    found = defaultdict(list)
    for preset, detector in (("paper", "paper-2"), ("hl-lhc", "hl-lhc-2"), ("bbyy", "hl-lhc-2")):
        for path, record in records_in(bundle(preset).parent).items():
            assert (record["detector"], record["pilot"]) == (detector, False)
            found[path.parent.name, record["slice"]].append(record["lo_xsec_fb"])
    assert max(max(values) / min(values) for values in found.values()) < 1.2


def test_the_default_cutflow_is_whole_and_agrees_with_brute_force(results):
    cutflow = json.loads((results / "cutflow.json").read_text())
    assert not any(row["filtered"] for rows in cutflow.values() for row in rows)
    assert all(row["xsec_error_fb"] < 0.1 * row["xsec_fb"] for row in cutflow["hh"] + cutflow["tt"])
    for (process, cut), (value, error) in BRUTE_FORCE_FB.items():
        (row,) = (row for row in cutflow[process] if row["cut"] == cut)
        # Its labels let one b quark mark two jets.
        assert abs(row["xsec_fb"] - value / 1.13) < 2.5 * np.hypot(error, row["xsec_error_fb"])


def test_the_default_run_uses_all_processes(results):
    cutflow = json.loads((results / "cutflow.json").read_text())
    assert cutflow.keys() == {dataset.process for dataset in load_fileset()}
    assert cutflow.keys() >= {"hh", *paper.BACKGROUNDS_FB}
    assert all(rows[-1]["xsec_fb"] > 0 for rows in cutflow.values())
    # An independent simulation gives about 0.004 and 0.5 fb, without τ decays or all of tt̄'s tail.
    assert 0.7 < cutflow["hh"][-1]["xsec_fb"] / 0.004 < 1.4
    assert 0.7 < cutflow["tt"][-1]["xsec_fb"] / 0.5 < 2.5
    page = (results / "report.html").read_text()
    included = re.search(r'<p id="included">(.*?)</p>', page, re.DOTALL)[1]
    assert set(re.findall("<code>(.*?)</code>", included)) == set(paper.BACKGROUNDS_FB)
    for path in (*results.glob("*.json"), *results.glob("tables/*"), results / "report.html"):
        assert not re.search(r"\bcoverage\b|too low", path.read_text())


def test_every_background_above_one_per_cent_goes_on_past_each_cut(results):
    plots = json.loads((results / "selection.json").read_text())["plots"]
    # The cuts on the b pair leave next to no jet below 30 GeV.
    del plots["n_minus_1/b_jet_pt"]
    with uproot.open(results / "histograms.root") as file:
        for name, plot in plots.items():
            values = np.nan_to_num([file[f"{p}/{name}"].values() for p in paper.BACKGROUNDS_FB])
            major = values[values.sum(axis=1) > 0.01 * values.sum()]
            middles = np.convolve(plot["edges"], [0.5, 0.5], "valid")
            for side, sign in (("above", -1), ("below", 1)):
                if plot[side] is not None:
                    assert major[:, sign * (middles - plot[side]) > 0].any(axis=1).all(), name


def test_stock_pyhf_confirms_the_reported_limit(results):
    workspace = pyhf.Workspace(json.loads((results / "workspace.json").read_text()))
    limit, model = json.loads((results / "limit.json").read_text()), workspace.model()
    _, cls = pyhf.infer.hypotest(
        limit["expected"][2], workspace.data(model), model, return_expected=True
    )
    assert cls == pytest.approx(0.05, rel=0.01)
    assert limit["observed"] is None


@pytest.fixture(scope="module")
def best(tmp_path_factory):
    """The folder of the runs that `make best` makes, but without the channels' reports."""
    folder = tmp_path_factory.mktemp("best")
    for preset in BEST[:2]:
        run = run_command("limit", "--preset", preset, "--output", preset, cwd=folder)
        assert run.returncode == 0, run.stderr
        assert "Taking the bundled weights" in run.stderr
    run = run_command("combination", *BEST[:2], "--output", "both", cwd=folder)
    assert run.returncode == 0, run.stderr
    return folder


def test_the_readme_has_the_limit_of_the_combination_as_its_headline(best):
    limit = json.loads((best / "both/limit.json").read_text())["expected"][2]
    (headline,) = re.findall(r"\*\*([\d.]+) times", (ROOT / "README.md").read_text())
    assert float(headline) == pytest.approx(limit, rel=2e-3)


@pytest.mark.filterwarnings("ignore::UserWarning:pyhf")
@pytest.mark.parametrize("name", BEST)
def test_stock_pyhf_confirms_the_best_results_as_the_readme_quotes_them(best, name, request):
    found = json.loads((best / name / "results.json").read_text())
    limit, sigmas = (found[key]["with_systematics"] for key in ("limit", "significance"))
    row = re.search(rf"(?m)^\| [`*]+{name}.*", (ROOT / "README.md").read_text())[0]
    quoted = [float(value) for value in re.findall(r"([\d.]+) ±", row)]
    assert quoted[:2] == pytest.approx([limit, sigmas], abs=0.011)

    request.addfinalizer(partial(pyhf.set_backend, *pyhf.get_backend()))
    request.addfinalizer(partial(torch.set_default_dtype, torch.get_default_dtype()))
    # With NumPy, pyhf has no gradients, and takes minutes for hundreds of parameters.
    pyhf.set_backend("pytorch", pyhf.optimize.scipy_optimizer(tolerance=1e-8), precision="64b")
    workspace = pyhf.Workspace(json.loads((best / name / "workspace.json").read_text()))
    model = workspace.model()
    # The observations are the expected background.
    cls = pyhf.infer.hypotest(limit, workspace.data(model), model)
    assert float(cls) == pytest.approx(0.05, rel=0.01)
    with_signal = model.expected_data(model.config.suggested_init())
    p_value = pyhf.infer.hypotest(0, with_signal, model, test_stat="q0")
    assert norm.isf(float(p_value)) == pytest.approx(sigmas, rel=0.01)


@pytest.mark.parametrize("preset", TRAINED_PRESETS)
def test_bundled_weights_score_each_event_as_held_out_in_training(tmp_path, preset):
    """If identities or folds changed since training, events would meet a network that saw them."""
    config = replace(PRESETS[preset], leave_out_development=False, variations=Variations(0, 0))
    analysis = Analysis(config, output=tmp_path, executor=Executor("iterative"))
    if preset == "hl-lhc":
        cutflow = analysis.select().cutflow
        assert sum(rows[-1].xsec_fb for name, rows in cutflow.items() if name[:2] == "hh") > 0.04
    record = load(bundled_weights(with_headline_only(analysis.datasets), analysis.config)).record
    signal = [d.variations["nominal"] for d in analysis.score().datasets if d.kind == "signal"]

    def shares_at(kappa):
        powers = kappa ** np.arange(3)
        found = sum(
            np.histogram(e.score, record.score_edges, weights=e.weight * (e.kappa_terms @ powers))[
                0
            ]
            for e in signal
        )
        return found / found.sum()

    found = np.mean([shares_at(kappa) for kappa in config.network.kappa_mixture], axis=0)
    # A few events have joined since the training. Scores of seen events would differ by over 0.01.
    assert found == pytest.approx(record.signal_held_out.values, abs=2e-3)


@pytest.mark.parametrize("change", [{"selection": {"met": 30}}, {"network": {"seed": 1}}])
def test_other_settings_or_events_do_not_get_the_bundled_weights(change):
    datasets = load_fileset()
    assert bundled_weights(datasets, load_config(beta=0.3)).exists()
    assert not bundled_weights(datasets, load_config(**change)).exists()
    assert not bundled_weights(datasets[1:], load_config()).exists()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_the_notebook_runs_and_finds_the_same_limit(results, tmp_path, monkeypatch):
    monkeypatch.delenv("LABEXTENTION_FACTORY_MODULE", raising=False)
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)
    assert (tmp_path / "results/limit.json").read_text() == (results / "limit.json").read_text()
