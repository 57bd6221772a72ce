"""The executor runs any job, and leaves no process behind."""

import os
import subprocess
import sys
import time

import loky
import psutil
import pytest

from hh_analysis.workflow.errors import WorkflowError
from hh_analysis.workflow.execution.executors import Executor
from tests.workflow.command import run_command
from tests.workflow.workspaces import write_workspace

# distributed leaves sockets for the garbage collector to close.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

JOBS = """
import os, subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent

@dataclass
class Listing:
    runs_on_cluster: bool = True
    def can_run_here(self):
        return self.runs_on_cluster
    def run(self):
        return " ".join(sorted(p.name for p in HERE.glob("[cn]*/*"))).encode()

class Refusal(Listing):
    def run(self):
        return "no reason"

@dataclass
class Busy:
    note: str
    holds_lock: bool
    def can_run_here(self):
        return True
    def run(self):
        program = subprocess.Popen(["sleep", "600"])
        Path(self.note + ".new").write_text(f"{os.getpid()} {program.pid}")
        os.rename(self.note + ".new", self.note)
        if self.holds_lock:  # the interpreter's, as compiled code does
            sum(range(10**11))
        program.wait()
"""
BUSY_RUN = """
import sys
from pathlib import Path
from own_jobs import Busy
from hh_analysis.workflow.execution.executors import Executor

with Executor(sys.argv[1], workers=1) as executor:
    executor.run({Path("result"): Busy("pids", executor.name == "futures")}, "Busy")
"""


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    for name in ("cards/card.tcl", "new/events.root", "__init__.py"):
        (tmp_path / "own_jobs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "own_jobs" / name).write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("own_jobs")
    del sys.modules["own_jobs"]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("name", ["iterative", "futures", "dask"])
def test_results_are_stored_and_announced(tmp_path, jobs, name, capsys):
    far, near, refused = (tmp_path / n for n in ("far", "near", "refused"))
    work = {far: jobs.Listing(), near: jobs.Listing(runs_on_cluster=False), refused: jobs.Refusal()}
    stored = {}
    with Executor(name, workers=1) as executor:
        faults = executor.run(work, "Work", lambda path: stored.update({path: path.read_text()}))
    assert faults == {refused: "no reason"}
    shipped = "card.tcl" if name == "dask" else "card.tcl events.root"
    assert stored == {far: shipped, near: "card.tcl events.root"}
    (bar,) = [line for line in capsys.readouterr().err.splitlines() if "Work" in line]
    assert "100%" in bar


@pytest.mark.parametrize(
    ("name", "victim"), [("futures", "run"), ("futures", "worker"), ("dask", "run")]
)
def test_a_kill_leaves_no_process(tmp_path, jobs, name, victim, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    with subprocess.Popen(
        [sys.executable, "-c", BUSY_RUN, name], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as run:
        wait_for((tmp_path / "pids").exists)
        worker, program = (psutil.Process(int(n)) for n in (tmp_path / "pids").read_text().split())
        family = psutil.Process(run.pid).children(recursive=True)
        assert {worker, program} <= set(family)
        (run if victim == "run" else worker).kill()
        wait_for(lambda: all(map(has_ended, family)))
        assert ("A worker died" in run.stderr.read()) == (victim == "worker")


def test_map_keeps_the_order_and_reports_a_dead_worker(capfd):
    with Executor(workers=2) as executor:
        assert list(executor.map(pow, range(20), [2] * 20)) == [n * n for n in range(20)]
        with pytest.raises(WorkflowError, match="A worker died"):
            list(executor.map(os._exit, [1]))
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("stage", ["select", "train", "toys"])
def test_a_dead_worker_in_any_stage_is_named(main, tmp_path, fileset, monkeypatch, stage):
    """In `train`, the files are read in this process, so that the first job is a network."""
    if stage == "train":
        assert main("select", "--fileset", fileset, "--executor", "iterative")[0] == 0
    submit = loky.ProcessPoolExecutor.submit
    monkeypatch.setattr(
        loky.ProcessPoolExecutor, "submit", lambda pool, *_: submit(pool, os._exit, 1)
    )
    write_workspace(tmp_path / "w.json")
    toys = ["limit", "--workspace", "w.json", "--toys", "200"]
    status, printed = main(
        "--workers", "2", *(toys if stage == "toys" else [stage, "--fileset", fileset])
    )
    assert status == 1
    assert printed.splitlines()[-1].startswith("Error: A worker died")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["futures", "dask"])
def test_bars_end_full_and_nothing_warns_at_exit(tmp_path, fileset, name):
    options = ["--fileset", fileset, "--executor", name, "--workers", "1"]
    run = run_command("select", *options, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    bars = [line for line in run.stderr.splitlines() if not line.endswith("…")]
    assert [bar.split()[0] for bar in bars] == ["Checking", "Selecting"]
    assert all("100%" in bar for bar in bars)
