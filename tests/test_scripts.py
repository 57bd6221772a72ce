"""Workers must not rerun a user's script, which seldom has a `__main__` guard."""

import subprocess
import sys

import pytest

TRAINING = """
from pathlib import Path
from benchmarks.random_events import random_events, write_dataset
from hh_analysis.models.settings import NetworkSettings
from hh_analysis.models.training import train
from hh_analysis.processors.result import Selection
from hh_analysis.workflow.execution.executors import Executor

kinds = enumerate(["signal", "background"])
datasets = tuple(write_dataset(Path(), k, k, [random_events(300, seed)]) for seed, k in kinds)
settings = NetworkSettings(max_epochs=1, min_epoch_batches=1)
with Executor(workers=2) as executor:
    train(Selection(datasets, {}, {}, {}), settings, device="cpu", map_jobs=executor.map)
"""
TOYS = """
from hh_analysis.stats.toys import toy_limit
from tests.stats.workspaces import counting
from hh_analysis.workflow.execution.executors import Executor

with Executor(workers=2) as executor:
    toy_limit(counting([9], [80], [80]), toys=50, seed=1, map_jobs=executor.map, cl=0.9)
"""


@pytest.mark.slow
@pytest.mark.parametrize("work", [TRAINING, TOYS], ids=["training", "toys"])
def test_a_script_without_a_guard_runs_once(work, tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    (tmp_path / "script.py").write_text(f"print('start')\n{work}\nprint('end')\n")
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["start", "end"]
