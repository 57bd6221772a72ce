"""The bookkeeping of shards, with the generators replaced by a stand-in."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from hh_analysis.simulation import production
from hh_analysis.simulation.definitions import Process, Slice
from hh_analysis.simulation.detectors import HL_LHC, PAPER, load_detector
from hh_analysis.simulation.errors import SimulationError
from hh_analysis.simulation.generators import Generators
from hh_analysis.simulation.plans import load_plan
from hh_analysis.simulation.shard_job import ShardJob
from hh_analysis.simulation.shards import read_record, records_in, write_shard
from hh_analysis.workflow.errors import WorkflowError
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.production.simulating import run_simulation
from tests.event_files import collections
from tests.simulation.recipes import recipe

PROCESS = Process(
    name="p",
    generate=("p p > t t~",),
    total_fb=1000,
    forced_decays=("h_bb",),
    slices=(Slice(name="core", cuts={"m_ll": (0, 75)}, events=10), Slice(name="rest", events=30)),
)
RECIPE = recipe(PAPER)
STORED = Path(__file__).parents[1] / "stored"


def simulate(processes, output, recipe=RECIPE, events=None):
    return production.simulate(processes, output, recipe, Executor("iterative").run, events)


@pytest.fixture
def broken(monkeypatch):
    """The names of the shards that are to fail."""
    names = set()

    def make(job, generators, work):
        if str(job) in names:
            (work / "log").write_text("segmentation fault")
            raise SimulationError("chain ended with 139")
        record = {
            "definition": job.process.model_dump(mode="json"),
            "detector": job.recipe.detector.name,
            "pilot": job.recipe.pilot,
            "slice": job.piece.name,
            "index": job.index,
            "seed": job.seed,
            "requested_events": job.events,
            "hard_events": job.events,
            "lo_xsec_fb": 100.0 if job.piece.cuts else 400.0,
            "branching": job.process.branching,
        }
        write_shard(work / "shard.root", collections([]), record)
        return work / "shard.root"

    monkeypatch.setattr(ShardJob, "make", make)
    monkeypatch.setattr(Generators, "versions", lambda self: {})
    return names


def test_slices_share_the_total_cross_section(tmp_path, broken):
    fileset = json.loads(simulate([PROCESS], tmp_path).fileset.read_text())
    assert fileset["p_core"]["metadata"]["xsec_fb"] == pytest.approx(200 * 0.5824)
    assert fileset["p_rest"]["metadata"]["full_xsec_fb"] == pytest.approx(800)


def test_events_are_added_without_repeating_a_seed_or_rewriting_a_shard(tmp_path, broken):
    assert simulate([PROCESS], tmp_path, events=60).made == tuple(
        f"p/{name}_00{index}" for index in (0, 1) for name in ("core", "rest")
    )
    before = {path: path.read_bytes() for path in tmp_path.glob("p/*.root")}
    assert simulate([PROCESS], tmp_path, events=60).made == ()
    simulate([PROCESS], tmp_path, events=120)
    records = [read_record(path) for path in tmp_path.glob("p/*.root")]
    assert sum(record["hard_events"] for record in records) == 120
    assert len({record["seed"] for record in records}) == len(records)
    assert all(path.read_bytes() == content for path, content in before.items())


def test_listing_the_shards_reads_each_record_once(tmp_path, broken, monkeypatch):
    read = []
    monkeypatch.setattr(production, "read_record", lambda p: read.append(p) or read_record(p))
    simulate([PROCESS], tmp_path, events=200)
    assert sorted(read) == sorted(tmp_path.glob("p/*.root"))


def test_a_failed_shard_keeps_its_log_is_not_counted_and_is_made_next_time(tmp_path, broken):
    broken.add("p/rest_000")
    production = simulate([PROCESS], tmp_path)
    assert "rest_000.log" in production.failed["p/rest_000"]
    assert (tmp_path / "p/rest_000.log").read_text() == "segmentation fault"
    assert json.loads(production.fileset.read_text()) == {}  # one slice alone would be too low
    broken.clear()
    assert simulate([PROCESS], tmp_path).made == ("p/rest_000",)
    assert len(json.loads(production.fileset.read_text())) == 2


def test_shards_of_another_definition_are_not_mixed_in(tmp_path, broken):
    simulate([PROCESS], tmp_path)
    with pytest.raises(SimulationError, match="another definition"):
        simulate([PROCESS.model_copy(update={"run_card": {"ptj": 30}})], tmp_path, events=80)


@pytest.mark.parametrize(
    "text", ['{"mine": {}}', '{"a": {"files": {"a.root": "T"}, "metadata": {"full_xsec_fb": 1}}}']
)
def test_a_users_own_fileset_is_not_overwritten(tmp_path, broken, text):
    (tmp_path / "fileset.json").write_text(text)
    with pytest.raises(SimulationError, match="not written by simulate"):
        simulate([PROCESS], tmp_path)
    assert (tmp_path / "fileset.json").read_text() == text


def test_a_missing_generator_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("HH_GENERATORS", str(tmp_path))
    with pytest.raises(SimulationError, match="make generators"):
        run_simulation(Executor("iterative"), ["zh"], output=tmp_path)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (recipe(HL_LHC), "made with the detector paper-2, and this run has hl-lhc"),
        (recipe(load_detector("paper", pile_up_met=35)), "this run has paper-2-met35"),
        (recipe(PAPER, pilot=True), "Pilot shards and others cannot share a folder"),
    ],
)
def test_a_folder_holds_one_kind_of_shard(tmp_path, broken, other, cause):
    simulate([PROCESS], tmp_path)
    with pytest.raises(SimulationError, match=cause):
        simulate([PROCESS.model_copy(update={"name": "q"})], tmp_path, other)
    assert not (tmp_path / "q").exists()


def test_pilot_shards_share_no_seed_with_others():
    job = ShardJob(PROCESS, PROCESS.slices[0], 0, 1, RECIPE)
    pilot = replace(job, recipe=recipe(PAPER, pilot=True))
    assert {job.seed, pilot.seed}.isdisjoint(replace(job, index=i).seed for i in range(1, 1000))
    assert job.seed != pilot.seed


@pytest.mark.parametrize("shard", ["0.3.0/tth/all_000.root", "0.7.0/jjllvv/zzbb_000.root"])
def test_a_folder_of_earlier_shards_is_left_as_it_is(tmp_path, broken, shard):
    (tmp_path / "old").mkdir()
    shutil.copy(STORED / shard, tmp_path / "old")
    with pytest.raises(SimulationError, match="new shards need another output folder"):
        simulate([PROCESS], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


PLAN = """
detector = "paper"
first_number = 7
[processes.zh]
boosted = { shards = 2, events = 5 }
rest = {}
"""


def test_a_plan_gives_its_own_shards_and_no_others(tmp_path, broken):
    (tmp_path / "plan.toml").write_text(PLAN)
    broken.add("zh/boosted_007")
    run = partial(run_simulation, Executor("iterative"), plan=str(tmp_path / "plan.toml"))
    with pytest.raises(WorkflowError, match="zh/boosted_007"):
        run(output=tmp_path)
    broken.clear()
    run(output=tmp_path)
    made = {path.stem: record["hard_events"] for path, record in records_in(tmp_path).items()}
    assert made == {"boosted_007": 5, "boosted_008": 5, "rest_007": 2000}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("rest = {}", "", "zh needs one line for each of boosted, rest"),
        ("= 7", "= 999", "goes past shard number 999"),
        ("events = 5", "evnts = 5", "boosted.evnts"),
        ("events = 5", "bias_pt = 5", "boosted.bias_pt"),
        ("detector", "format = 2\ndetector", "format"),
    ],
)
def test_a_plans_fault_names_the_file_and_the_cause(tmp_path, old, new, cause):
    (tmp_path / "plan.toml").write_text(PLAN.replace(old, new))
    with pytest.raises(SimulationError, match=f"plan.toml: .*{cause}"):
        load_plan(str(tmp_path / "plan.toml"))
