"""The recipes for backgrounds from data, for the generator's weights and for batch systems run."""

import re
import runpy
import shlex
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

from hh_analysis import Analysis, Executor
from hh_analysis.workflow.outputs.writing import read_json
from tests.event_files import collections, random_events, write_columns, write_fileset
from tests.workflow.test_generator_weights import table, write
from tests.workflow.test_replacing import flipped

DOCS = Path(__file__).parents[2] / "docs"
pytestmark = pytest.mark.slow


def commands(page, folder):
    """Write the page's files, and yield the arguments of its commands."""
    blocks = re.findall(r'(?s)```(\w*)(?: title="(.*?)")?\n(.*?)```', (DOCS / page).read_text())
    for kind, name, text in blocks:
        if name:
            (folder / name).write_text(text)
        elif kind == "console":
            yield [*shlex.split(text)[2:], "--executor", "iterative"]


def nuisances(main, arguments, folder, process):
    status, printed = main(*arguments)
    assert status == 0, printed
    channels = read_json(folder / "results/workspace.json")["channels"]
    samples = (each for channel in channels for each in channel["samples"])
    return {m["name"] for each in samples if each["name"] == process for m in each["modifiers"]}


def test_backgrounds_from_data(main, tmp_path):
    def written(name, seed, share_of_fakes, met=50):
        events, rng = random_events(1200, seed, met=met), np.random.default_rng(seed)
        is_alike, is_loose = rng.random((2, len(events))) < share_of_fakes
        columns = collections([flipped(e) if is_alike[n] else e for n, e in enumerate(events)])
        for leptons in ("Electron", "Muon"):
            columns[leptons] = ak.with_field(columns[leptons], 0.5 * is_loose, "IsolationVar")
        return [write_columns(tmp_path / f"{name}.root", columns)]

    write_fileset(
        tmp_path / "mine.json",
        hh=(written("hh", 1, 0.01, met=150), {"xsec_fb": 0.05, "signal": True}),
        tt=(written("tt", 2, 0.01), {"xsec_fb": 0.1}),
        run=(written("run", 3, 0.5), {"data": True}),
    )
    found = [nuisances(main, c, tmp_path, "fakes") for c in commands("backgrounds.md", tmp_path)]
    assert ["estimate_fakes" in each for each in found] == [True, True, True]
    assert ["estimate_fakes_ratio" in each for each in found] == [False, False, True]


def test_generator_weights(main, tmp_path):
    weights = {"LHEScaleWeight": table(9), "LHEPdfWeight": table(103), "PSWeight": table(4)}
    hh, tt = ([write(tmp_path / f"{n}.root", weights, rows=slice(n, None, 2))] for n in range(2))
    write_fileset(
        tmp_path / "mine.json", hh=(hh, {"xsec_fb": 0.05, "signal": True}), tt=(tt, {"xsec_fb": 2})
    )
    (command,) = commands("generator_weights.md", tmp_path)
    ours = {"tt_scale", "pdf", "isr", "fsr"}
    assert ours <= nuisances(main, command, tmp_path, "tt")
    assert ours - nuisances(main, command, tmp_path, "hh") == {"tt_scale"}


# distributed leaves sockets for the garbage collector to close.
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize(
    ("script", "kind", "demand"),
    [("slurm.py", "SLURM", "#SBATCH -p short"), ("condor.py", "HTCondor", "RequestDisk")],
)
def test_batch_systems(samples, tmp_path, monkeypatch, script, kind, demand):
    import dask_jobqueue.local

    real = getattr(dask_jobqueue, f"{kind}Cluster")

    def local(**options):
        """Check the job that would be submitted, and start a process in its place."""
        assert demand in real.job_cls("tcp://127.0.0.1:1", "job", **options).job_script()
        cluster = dask_jobqueue.local.LocalCluster(
            cores=options["cores"],
            memory=options["memory"],
            nanny=False,
            worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"],
            scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
        )
        adapt = cluster.adapt
        cluster.adapt = lambda **_: adapt(maximum_jobs=1)
        return cluster

    write_fileset(tmp_path / "mine.json", tt=([samples[0] / "b0.root"], {"xsec_fb": 2.0}))
    monkeypatch.chdir(tmp_path)
    Analysis(fileset="mine.json", output="here", executor=Executor("iterative")).select()
    list(commands("executors.md", tmp_path))
    monkeypatch.setattr(dask_jobqueue, f"{kind}Cluster", local)
    # A job that no worker could run would come back to this machine's own processes.
    monkeypatch.delattr(Executor, "_pool")
    runpy.run_path(script)
    assert read_json(tmp_path / "results/cutflow.json") == read_json(tmp_path / "here/cutflow.json")
