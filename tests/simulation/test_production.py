"""The bookkeeping of shards, with the generators replaced by a stand-in."""

import json

import pytest

from simulation.definitions import Process, Slice
from simulation.errors import SimulationError
from simulation.generators import Generators
from simulation.production import simulate
from simulation.shard_job import ShardJob
from simulation.shards import read_record, write_shard
from tests.event_files import collections

PROCESS = Process(
    name="p",
    generate=("p p > t t~",),
    total_fb=1000,
    forced_decays=("h_bb",),
    slices=(Slice(name="core", cuts={"m_ll": (0, 75)}, events=10), Slice(name="rest", events=30)),
)


@pytest.fixture
def broken(monkeypatch):
    """The names of the shards that are to fail."""
    names = set()

    def run(job, generators, work, output):
        if job.name in names:
            (work / "log").write_text("segmentation fault")
            raise SimulationError("chain ended with 139")
        record = {
            "definition": job.process.model_dump(mode="json"),
            "slice": job.piece.name,
            "index": job.index,
            "seed": job.seed,
            "requested_events": job.events,
            "hard_events": job.events,
            "lo_xsec_fb": {"core": 100.0, "rest": 400.0}[job.piece.name],
            "branching": job.process.branching,
        }
        write_shard(output / f"{job.name}.root", collections([]), record)

    monkeypatch.setattr(ShardJob, "run", run)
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
    simulate([PROCESS], tmp_path, events=120, workers=2)
    records = [read_record(path) for path in tmp_path.glob("p/*.root")]
    assert sum(record["hard_events"] for record in records) == 120
    assert len({record["seed"] for record in records}) == len(records)
    assert all(path.read_bytes() == content for path, content in before.items())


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
        simulate([PROCESS], tmp_path)
