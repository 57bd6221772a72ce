"""Nothing stale and nothing lost."""

import errno
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from hh_analysis import Weight
from hh_analysis.report.figures import canvas
from hh_analysis.report.settings import FigureSettings
from hh_analysis.workflow.execution.cache import StageCache
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.inputs import survey
from hh_analysis.workflow.inputs.bundled_weights import preset_weights
from hh_analysis.workflow.pipeline import Analysis
from hh_analysis.workflow.stages.drawing import paint
from tests.event_files import write_delphes, write_fileset
from tests.workflow.command import SCRIPT


def analysis(config, fileset, output):
    return Analysis(config, fileset=fileset, output=output, executor=Executor("iterative"))


def published(output):
    return {path.name: path.read_bytes() for path in output.iterdir() if path.is_file()}


def chunk_times(output):
    return {path: path.stat().st_mtime_ns for path in output.glob("cache/chunks/*.npz")}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, quick_config, fileset):
    output = tmp_path_factory.mktemp("finished")
    return output, analysis(quick_config(), fileset, output).run("limit")


@pytest.fixture
def output(tmp_path, finished):
    return shutil.copytree(finished[0], tmp_path / "results")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        ({}, set()),
        ({"beta": 0.3}, {"limit", "limit_figures"}),
        ({"luminosity_fb": 1000}, {"select", "limit", "limit_figures"}),
        ({"selection": {"met": 30}}, {"select", "train", "score", "limit", "limit_figures"}),
    ],
)
def test_a_change_reruns_only_what_it_affects(
    output, finished, quick_config, fileset, change, rerun
):
    chunks, before = chunk_times(output), published(output)
    stages = analysis(quick_config(**change), fileset, output).run("limit")
    assert {name for name in stages if stages[name].name != finished[1][name].name} == rerun
    assert (chunk_times(output) == chunks) == ("train" not in rerun)
    assert (published(output)["limit.json"] == before["limit.json"]) == (not rerun)


def test_a_changed_file_cross_section_or_code_is_noticed(
    tmp_path, samples, quick_config, monkeypatch
):
    def first_row(xsec):
        fileset = write_fileset(tmp_path / "fileset.json", tt=(["a.root"], {"xsec_fb": xsec}))
        analysis(quick_config(), fileset, tmp_path).run("select")
        row = json.loads((tmp_path / "cutflow.json").read_text())["tt"][0]
        return row["events"], round(row["xsec_fb"], 9)

    path = write_delphes(tmp_path / "a.root", samples[1]["b0"][:100])
    assert first_row(1.0) == (100, 1.0)
    assert first_row(2.0) == (100, 2.0)
    old = path.stat()
    write_delphes(path, samples[1]["b0"][:90])
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert first_row(2.0) == (90, 2.0)
    chunks = chunk_times(tmp_path)
    monkeypatch.setattr(survey, "code_digest", lambda package: "edited")
    first_row(2.0)
    assert len(chunk_times(tmp_path)) == len(chunks) + 1


def test_outputs_of_later_stages_go_only_when_they_are_outdated(output, quick_config, fileset):
    (output / "notes.txt").write_text("mine")
    before = published(output)
    analysis(quick_config(), fileset, output).run("select")
    assert published(output) == before
    analysis(quick_config(selection={"met": 30}), fileset, output).run("select")
    assert set(published(output)) == {
        "cutflow.json",
        "selection.json",
        "histograms.root",
        "notes.txt",
    }


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:40]),
    "changed": lambda path: path.write_bytes(path.read_bytes().replace(b"0", b"1")),
    "lost": Path.unlink,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("limit-*/outputs/workspace.json", "truncated"),
        ("limit-*/outputs/limit.json", "changed"),
        ("limit-*/checksums.json", "truncated"),
        ("select-*/outputs/cutflow.json", "lost"),
        ("train-*/outputs/model.safetensors", "truncated"),
        ("score-*/scores.npz", "changed"),
        ("chunks/[!.]*.json", "changed"),
        ("chunks/*.npz", "truncated"),
        ("chunks/*.npz", "changed"),
    ],
)
def test_a_damaged_cache_file_is_made_again(output, quick_config, fileset, pattern, damage):
    before, path = published(output), min(output.glob(f"cache/{pattern}"))
    DAMAGE[damage](path)
    damaged = path.exists() and path.read_bytes()
    if path.match("chunks/*.npz"):  # events are selected only for a stage that reads them
        shutil.rmtree(next(output.glob("cache/score-*")))
    analysis(quick_config(), fileset, output).run("limit")
    assert path.read_bytes() != damaged
    after = published(output)
    # A ROOT file holds the time at which it was written.
    del before["histograms.root"], after["histograms.root"]
    assert after == before


@pytest.mark.slow
@pytest.mark.parametrize("failing", [(shutil, "copyfile"), (Path, "write_text")])
def test_a_full_disk_leaves_earlier_results_whole(
    output, quick_config, fileset, monkeypatch, failing
):
    before, original, calls = published(output), getattr(*failing), []

    def fills_up(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(*failing, fills_up)
        with pytest.raises(OSError, match="No space") as raised:
            analysis(quick_config(beta=0.3), fileset, output).run("limit")
    assert Path(raised.value.filename).is_relative_to(output)
    assert published(output) == before
    analysis(quick_config(beta=0.3), fileset, output).run("limit")
    assert json.loads(published(output)["results.json"])["config"]["beta"] == 0.3


@pytest.mark.parametrize(("room", "has_chunks"), [(0, False), (1000, True), (20_000, True)])
def test_a_write_that_fails_names_its_path(main, fileset, tmp_path, room, has_chunks):
    """With so many bytes to a file, a job's result, a JSON file or a ROOT file does not fit."""
    command = "select", "--fileset", fileset, "--executor", "iterative"
    if has_chunks:
        assert main(*command, "--luminosity", 1)[0] == 0
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        status, printed = main(*command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert status == 1
    assert re.fullmatch(f"Error: {tmp_path}/results/.*: File too large", printed.splitlines()[-1])


def start(fileset, output, *options):
    config = output.with_suffix(".toml")
    config.write_text("[input]\nchunk_size = 50")
    command = [SCRIPT, "select", "--fileset", fileset, "--config", config, "--output", output]
    return subprocess.Popen(
        [sys.executable, *command, *options],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A test run in the background of a shell would pass on that it ignores Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def assert_same_cutflow(output, reference):
    found, expected = (json.loads((f / "cutflow.json").read_text()) for f in (output, reference))
    for process, rows in expected.items():
        assert found[process] == [pytest.approx(row) for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes(tmp_path, fileset, finished, quick_config, blow):
    output = tmp_path / "results"
    with start(fileset, output, "--workers", "1") as run:
        while not chunk_times(output):
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.005)
        os.killpg(run.pid, blow)
        assert "Traceback" not in run.communicate()[1]
    done = chunk_times(output)
    assert run.returncode != 0
    assert not (output / "cutflow.json").exists()
    analysis(quick_config(input={"chunk_size": 50}), fileset, output).run("select")
    assert done.items() < chunk_times(output).items()
    assert_same_cutflow(output, finished[0])


@pytest.mark.slow
def test_two_runs_share_an_output_folder(tmp_path, fileset, finished):
    runs = [start(fileset, tmp_path / "results", "--executor", "iterative") for _ in range(2)]
    messages = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], messages
    assert sum("Filling cutflows" in message for message in messages) == 1
    assert_same_cutflow(tmp_path / "results", finished[0])


@pytest.mark.slow
def test_a_network_from_train_outlives_a_new_nuisance(output, quick_config, fileset, monkeypatch):
    config, where = quick_config(), {"fileset": fileset, "output": output}
    weights = preset_weights(config)
    monkeypatch.setattr("hh_analysis.workflow.stages.chain.bundled_weights", lambda *_: weights)
    slope = Weight("slope", up=lambda events: 1 + events.b1.pt / 2000)
    edited = Analysis(config, definition=[slope], executor=Executor("iterative"), **where)

    def model():
        return (edited._fresh_stages().train / "outputs/model.safetensors").read_bytes()

    assert model() == weights.read_bytes()
    analysis(config, fileset, output).run("train")
    assert model() == (output / "model.safetensors").read_bytes() != weights.read_bytes()


def labelled(name):
    return canvas.new_axes(canvas.label_of(name, name), "")[0]


def test_a_label_redraws_only_the_figures_that_show_it(tmp_path):
    def painted(**labels):
        drawings = [(name, partial(labelled, name)) for name in ("tt", "tw")]
        where = StageCache(tmp_path), Executor("iterative")
        paint(*where, drawings, tmp_path, FigureSettings(labels=labels))
        times = {p.name: p.stat().st_mtime_ns for p in tmp_path.glob("cache/figures/*/*/*.png")}
        return times, (tmp_path / "tt.png").read_bytes()

    (first, plain), (second, renamed) = painted(), painted(tt="Top")
    assert first["tw.png"] == second["tw.png"]
    assert renamed != plain == painted()[1]
