"""A user's definition, frozen model and coffea Runner, through the whole workflow."""

import json
import re
import shutil
from pathlib import Path

import hist
import pytest
import uproot
from coffea.nanoevents import BaseSchema
from coffea.processor import IterativeExecutor, Runner

from hh_analysis import (
    Analysis,
    AnalysisError,
    Cut,
    Executor,
    Histogram,
    Region,
    Shift,
    Weight,
    branch,
    load_config,
    load_definition,
    variables,
)
from hh_analysis.common.shipping import Shipped
from hh_analysis.processors.states.bbll.defaults import Cuts
from tests import event_loop
from tests.event_files import random_events, write_delphes, write_fileset, write_nanoaod
from tests.workflow.conftest import QUICK_NETWORK
from tests.workflow.selections import analysis

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/stored/0.3.0"
AXIS = hist.axis.Regular(4, 0, 400)


@pytest.fixture
def run(tmp_path, fileset):
    def make(config=None, **options):
        options = {"fileset": fileset, "output": tmp_path / "results"} | options
        config = config or load_config(network=QUICK_NETWORK)
        return Analysis(config, executor=Executor("iterative"), **options)

    return make


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 1\ndefinition = [", "mine.py, line 2: SyntaxError"),
        ("\n\nimport nothing_like_it", "mine.py, line 3: ModuleNotFoundError"),
        ("raise SystemExit(0)", "mine.py, line 1: SystemExit"),
        ("items = []", "mine.py: it must have a list"),
        ("definition = [print]", "mine.py: item 1 of the definition is a builtin"),
        (
            "from hh_analysis import *\ndefinition = [Cut('a', len, abov=1)]",
            "mine.py, line 2: Type",
        ),
        (
            "from hh_analysis import *\ndef f(e):\n  return e.b1.pT\ndefinition = [Cut('a', f)]",
            "mine.py, line 3: Cut 'a': AttributeError: no field named 'pT'",
        ),
        (
            "from hh_analysis import *\ndefinition = [Weight('a', max, processes='ttbar')]",
            "mine.py, line 2: Weight 'a': no simulated process is named 'ttbar'; there are hh, tt",
        ),
    ],
    ids=lambda value: value[:30] if "mine" in value else "",
)
def test_an_error_in_the_file_names_its_line(main, tmp_path, fileset, text, cause):
    (tmp_path / "mine.py").write_text(text, encoding="utf-8-sig")
    options = "--executor", "iterative", "--skip-bad-files", "--fileset", fileset
    status, printed = main("select", "--analysis", "mine.py", *options)
    assert status == 1
    assert f"Error: {cause}" in printed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ptbb = {above = 1}", "unknown variable cuts.ptbb; did you mean pt_bb"),
        ("pt_bb = {min = 1}", "cuts.pt_bb"),
        ("pt_bb = 250", "cuts.pt_bb"),
        ("m_bb = {above = 150}", "cuts.m_bb: no value is both above 150 and below 140"),
    ],
)
def test_a_faulty_cut_in_a_config_is_named(main, tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(f"[cuts]\n{text}")
    status, printed = main("select", "--config", "c.toml")
    assert status == 1
    assert f"Error: c.toml: {cause}" in printed


def test_the_fingerprint_follows_code_and_values_in_other_modules_too(tmp_path, monkeypatch):
    def fingerprint(name, threshold):
        (tmp_path / "helper.py").write_text(
            f"LIMIT = {threshold}\ndef f(e): return e.met.pt > LIMIT"
        )
        (tmp_path / "mine.py").write_text(
            "import helper, sys\nfrom hh_analysis import Cut\n"
            "class Call:\n  def __call__(self, e): return helper.f(e)\n"
            f"definition = [Cut({name!r}, Call())]"
        )
        shipped = Shipped.of(load_definition(tmp_path / "mine.py"))
        monkeypatch.delitem(__import__("sys").modules, "helper")
        return shipped.fingerprint

    monkeypatch.setattr("sys.dont_write_bytecode", True)
    assert fingerprint("a", 1) == fingerprint("a", 1) != fingerprint("a", 2) != fingerprint("b", 2)


def test_a_control_region_shows_data_and_hides_the_row_that_would_give_the_rest(tmp_path, run):
    events = random_events(300, seed=7)
    twice = [write_nanoaod(tmp_path / f"{name}.root", events) for name in "ab"]
    streams = {path.stem: ([path], {"data": True, "process": "data"}) for path in twice}
    definition = [
        Cut("nothing", variables.met, above=0),
        Histogram("selected", variables.met, AXIS),
        Region("side", inverts=["m_bb"]),
        Histogram("outside", lambda events: branch(events.l1, "charge") + 2, AXIS, region="side"),
    ]
    fileset = write_fileset(tmp_path / "fileset.json", **streams)
    run(load_config(nanoaod={"cleaning_dr": 0}), definition=definition, fileset=fileset).select()
    counts, _ = event_loop.cutflow(events, Cuts())
    rows = json.loads((tmp_path / "results/cutflow.json").read_text())["data"]
    assert [row["events"] for row in rows][2:] == counts[2:-2]
    with uproot.open(tmp_path / "results/histograms.root") as file:
        assert set(file["data"].keys(cycle=False)) == {"cutflow", "cutflow_unweighted", "outside"}
        assert str(file["data/cutflow"].values()[-3:].tolist()) == "[nan, nan, nan]"
        assert file["data/outside"].values().sum() == counts[-2] - counts[-1]


def test_a_cut_that_removes_no_data_does_not_give_the_blinded_count_away(tmp_path):
    data = write_nanoaod(tmp_path / "a.root", random_events(300, seed=7))
    wide = {"m_bb": [0, 1e5], "m_ll": 1e5}
    selection = analysis(tmp_path, {"data": ([data], {"data": True})}, selection=wide).select()
    shown = json.loads((tmp_path / "results/cutflow.json").read_text())["data"]
    assert shown[-1]["cut"] == "dr_ll"
    assert shown[-1]["events"] > selection.cutflow["data"][-1].events


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (Region("side", inverts=["m_bb"]), "m_bb goes up to inf"),
        (Cut("dr_bb", variables.dr_bb, below=2), "dr_bb goes up to 2"),
        (Cut("m_ll", variables.met, below=50), "m_ll goes up to inf"),
        (Cut("two_leptons", variables.pt_l2, above=5), "second_lepton_pt goes down to 0"),
        (Shift("jer", up=lambda e: {"jets": e.jets * 2}), "Shift 'jer' may move in events"),
    ],
    ids=str,
)
def test_skimmed_samples_refuse_what_reaches_past_them(run, item, cause):
    with pytest.raises(AnalysisError, match=cause):
        run(definition=[item], fileset=RELEASED / "fileset.json").select()


def test_a_stock_runners_output_gives_the_same_selection(run, tmp_path):
    lent, expected = run(), run(output=tmp_path / "ours").select()
    runner = Runner(IterativeExecutor(status=False), schema=BaseSchema, chunksize=300)
    output = runner(lent.coffea_fileset(), lent.processor())
    for name, rows in lent.accept(output).cutflow.items():
        assert [r.xsec_fb for r in rows] == pytest.approx(
            [r.xsec_fb for r in expected.cutflow[name]]
        )
    assert not list(tmp_path.glob("results/cache/chunks/*-0-500.npz"))
    with pytest.raises(AnalysisError, match="not from this analysis"):
        run(load_config(selection={"met": 30})).accept(output)
    output["tt"]["chunks"].pop()
    with pytest.raises(AnalysisError, match=r"every event of .*b1.root once"):
        lent.accept(output)


@pytest.mark.slow
def test_only_what_changes_the_training_events_trains_again(run, tmp_path):
    def trainings(*definition):
        run(definition=definition).score()
        return len(list(tmp_path.glob("results/cache/fit-*")))

    assert trainings() == 1
    assert trainings(Histogram("a", variables.met, AXIS), Weight("b", up=variables.z_bb)) == 1
    assert trainings(Cut("a", variables.met, above=30)) == 2


@pytest.mark.slow
def test_an_edit_to_the_command_line_trains_nothing(run, tmp_path, monkeypatch):
    from hh_analysis.workflow.execution import cache

    run().score()
    skipped = shutil.ignore_patterns("simulation", "__pycache__", "weights")
    copy = shutil.copytree(cache._ROOT, tmp_path / "package", ignore=skipped)
    (copy / "workflow/cli/main.py").write_text("# edited")
    monkeypatch.setattr(cache, "_ROOT", copy)
    cache.code_digest.cache_clear()
    try:
        run().score()
    finally:
        cache.code_digest.cache_clear()
    stages = [path.name.partition("-")[0] for path in tmp_path.glob("results/cache/*-*")]
    assert (stages.count("score"), stages.count("fit"), stages.count("train")) == (2, 1, 1)


def test_a_frozen_model_scores_a_few_events_under_other_cuts(tmp_path, run):
    few = write_delphes(tmp_path / "few.root", random_events(30, seed=9))
    datasets = {"hh": ([few], {"xsec_fb": 1, "signal": True})}
    fileset = write_fileset(tmp_path / "few.json", **datasets)
    loose, tight = (
        run(load_config(selection={"met": met}), fileset=fileset, model="bundled")
        .score()
        .datasets[0]
        for met in (0, 60)
    )
    before, after = (
        dict(zip(d.variations["nominal"].identity, d.variations["nominal"].score, strict=True))
        for d in (loose, tight)
    )
    assert 0 < len(after) < len(before)
    assert after == pytest.approx({identity: before[identity] for identity in after}, abs=1e-6)

    other = write_delphes(tmp_path / "other.root", random_events(30, seed=8))
    with pytest.raises(AnalysisError, match=r"too few events to train.*--model bundled"):
        analysis(tmp_path, datasets | {"tt": ([other], {"xsec_fb": 1})}).score()
    with pytest.raises(AnalysisError, match="already trained, with other settings"):
        run(model="bundled")


def test_a_model_in_the_output_folder_outlives_a_run_that_reads_it(tmp_path, run):
    run(load_config(), model="bundled").score()
    model = tmp_path / "results/model.safetensors"
    content = model.read_bytes()
    run(load_config(selection={"met": 30}), model=model).select()
    assert model.read_bytes() == content


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "output", "trace"),
    [
        ("boosted", "tables/ranking.csv", "top_pt"),
        ("control_region", "workspace.json", "norm_tt"),
        ("jet_resolution", "tables/ranking.csv", "jer"),
        ("feature", "tables/classifier_inputs.csv", "total_pt"),
        ("classifier", "report.html", "The classifier is <code>Logistic</code>"),
    ],
)
def test_each_example_is_short_and_reaches_the_report(run, example, output, trace):
    path = ROOT / f"examples/{example}.py"
    assert len(re.findall(r"(?m)^.+$", path.read_text())) < 20
    page = run(definition=load_definition(path)).report()
    assert trace in (page.parent / output).read_text()
    for histogram in re.findall(r'Histogram\("(\w+)"', path.read_text()):
        assert f'href="figures/{histogram}.pdf"' in page.read_text()
        assert (page.parent / f"figures/{histogram}.png").exists()


@pytest.mark.slow
def test_the_example_with_three_control_regions_sets_each_background_free(tmp_path):
    def spread(seed):
        path = tmp_path / f"{seed}.root"
        return [write_delphes(path, random_events(1500, seed))], {"xsec_fb": 5}

    datasets = {name: spread(seed) for seed, name in enumerate(["tt", "tw", "llbj", "hh"])}
    datasets["hh"][1].update(xsec_fb=0.1, signal=True)
    inference = Analysis(
        load_config(selection={"dr_ll": 9, "dr_bb": 9}),
        definition=load_definition(ROOT / "examples/normalising_regions.py"),
        fileset=write_fileset(tmp_path / "fileset.json", **datasets),
        model="bundled",
        output=tmp_path / "results",
        executor=Executor("iterative"),
    ).limit()
    for process in ("tt", "tw", "llbj"):
        assert f"'norm_{process}'" in str(inference.workspace)
        assert f"'extrapolation_{process}'" in str(inference.workspace)
