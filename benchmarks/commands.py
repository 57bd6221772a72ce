"""Times whole commands on one core, beside release 0.7.0: `python -m benchmarks.commands`.

Both versions read the same files and use the same weights. Each command runs in a new process,
and its time is the CPU time of that process and its workers.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click

from benchmarks.enlarged import enlarged
from benchmarks.limits import ONE_THREAD
from benchmarks.markdown import table
from benchmarks.release import CHECKOUT, release, release_samples
from benchmarks.workspaces import CASES
from hh_analysis.workflow.outputs.formats.datacard import write_datacard

#: The release's own bundles, which have no tracks.
_BUNDLES = {"paper": "fileset.json", "extended": "fileset.json", "hl-lhc": "hl-lhc/fileset.json"}
_ONE_CORE = ["--executor", "iterative"]

_DEFINITION = """
import hist
from hh_analysis import Cut, Histogram, Weight

def pt_bb(events):
    return (events.b1 + events.b2).pt

definition = [{}]
"""
_HISTOGRAM = "Histogram('pt_bb', pt_bb, hist.axis.Regular(30, 0, 600, label={!r}))"
_NUISANCE = "Weight('top_pt', up=lambda events: 1 + events.b1.pt / 2000, processes=['tt'])"
_CUT = "Cut('pt_bb', pt_bb, above=150)"
_CALLS = """
from hh_analysis import Analysis, Executor, load_config
files = {!r}
analysis = Analysis(load_config(), **files, output="calls", executor=Executor("iterative"))
analysis.select(), analysis.score(), analysis.limit()
"""
_WORKER = """
from hh_analysis import Executor
with Executor("futures", workers=2) as executor:
    list(executor.map(exec, ["import hh_analysis.processors.jobs"]))
    import psutil
    print(sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children()))
"""


@dataclass(frozen=True)
class Step:
    """One command. Those of a list run in order in one folder, so each finds the last's cache."""

    name: str
    #: Of `analysis.py`, or else Python's own, from "-c" on.
    arguments: Sequence[str]
    #: The text of each file to write first.
    files: Mapping[str, str] = field(default_factory=dict)
    in_release: bool = True


def _inputs(preset: str, fileset: Path) -> dict[str, str]:
    (weights,) = release().glob(f"models/weights/{preset}-*")
    return {"fileset": str(fileset), "model": str(weights)}


def first_run(preset: str, fileset: Path) -> Step:
    files = [f"--{option}={path}" for option, path in _inputs(preset, fileset).items()]
    return Step(f"`{preset}`, first run", ["--preset", preset, *files, *_ONE_CORE])


def edits(fileset: Path) -> Iterator[Step]:
    """Yield the default run, and then each kind of edit on top of those before it."""
    yield (first := first_run("paper", fileset))
    yield Step("the same again", first.arguments)
    run, labelled = [*first.arguments, "--analysis", "mine.py"], _HISTOGRAM.format("pT(bb) [GeV]")

    def listing(*items: str) -> dict[str, str]:
        return {"mine.py": _DEFINITION.format(", ".join(items))}

    yield Step("a new histogram", run, listing(_HISTOGRAM.format("pT")))
    yield Step("a new label", run, listing(labelled))
    yield Step("a new nuisance", run, listing(labelled, _NUISANCE))
    run = [*run, "--luminosity", "1000"]
    yield Step("a new luminosity", run)
    yield Step("`export`", ["export", *run])
    yield Step("a new cut", run, listing(labelled, _NUISANCE, _CUT))
    style = {"style.toml": '[figures]\nstyle = "CMS"'}
    yield Step("a new style", [*run, "--config", "style.toml"], style, in_release=False)


def python_calls(fileset: Path) -> Step:
    files = _inputs("paper", fileset)
    return Step("`select()`, `score()` and `limit()` in Python", ["-c", _CALLS.format(files)])


def fits(workspace: Sequence[str], card: Path, toys: int) -> Iterator[Step]:
    yield Step(f"{toys} toys", ["limit", *workspace, "--toys", str(toys), *_ONE_CORE])
    yield Step("a page of checks", ["scan", *workspace, "--output", "checks", *_ONE_CORE])
    limit = ["limit", "--workspace", str(card), "--output", "card", *_ONE_CORE]
    yield Step("a datacard's limit", limit, in_release=False)
    yield Step("a worker's start", ["-c", _WORKER])


def seconds(step: Step, code: Path, folder: Path) -> float:
    for name, text in step.files.items():
        (folder / name).write_text(text)
    script = [] if step.arguments[0] == "-c" else [code / "analysis.py"]
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(code)}
    before = os.times()
    command = [sys.executable, *script, *step.arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    after = os.times()
    if done.returncode:
        raise click.ClickException(f"{step.name} failed with {code}:\n{done.stderr}")
    if step.arguments[-1] == _WORKER:
        return float(done.stdout)
    return sum(after[2:4]) - sum(before[2:4])


def timed(steps: Sequence[Step], code: Path, folder: Path) -> dict[str, float]:
    """Return the seconds of each step that this code can run, from an empty folder on."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    times = {}
    for step in (step for step in steps if step.in_release or code == CHECKOUT):
        times[step.name] = seconds(step, code, folder)
        print(f"{code.name}: {step.name}: {times[step.name]:.1f} s", file=sys.stderr)
    return times


def rows(now: Mapping[str, float], then: Mapping[str, float]) -> Iterator[list[str]]:
    for name, ours in now.items():
        theirs = then.get(name)
        yield [
            name,
            f"{ours:.1f}",
            *([f"{theirs:.1f}", f"{theirs / ours:.1f}"] if theirs else "––"),
        ]


PARTS = ("paper", "extended", "hl-lhc", "python", "fits")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--times", type=click.IntRange(1, 16), default=1, help="The bundles' size by this.")
@click.option("--workspace", type=Path, help="For toys and checks. By default an invented one.")
@click.option("--patch", type=Path, help="The workspace's signal.")
@click.option("--work", type=Path, default="results/commands", help="It keeps the release's times.")
def main(
    parts: Sequence[str],
    times: int,
    workspace: Path | None,
    patch: Path | None,
    work: Path,
) -> None:
    (work := work.resolve()).mkdir(parents=True, exist_ok=True)
    write_datacard(work, CASES["100"](), 0.95)
    (invented := work / "invented.json").write_text(json.dumps(CASES["10"]()))
    source = ["--workspace", str(workspace.resolve() if workspace else invented)]
    source += ["--patch", str(patch.resolve())] if patch else []

    def steps_of(part: str) -> list[Step]:
        if part == "fits":
            return list(fits(source, work / "card.txt", 500))
        preset = "paper" if part == "python" else part
        files = release_samples() / _BUNDLES[preset]
        if times > 1:
            files = enlarged(files, work / f"{files.parent.name}-{times}", times)
        if part == "python":
            return [python_calls(files)]
        return list(edits(files)) if part == "paper" else [first_run(part, files)]

    # These fill numba's and Python's caches.
    warm_up = [first_run(p, release_samples() / _BUNDLES[p]) for p in ("paper", "extended")]
    warm_up += fits(source, work / "card.txt", 100)
    lines: list[list[str]] = []
    if not any(work.glob("times-*.json")):
        timed(warm_up, release(), work / "run")
    timed(warm_up, CHECKOUT, work / "run")
    for part in parts or PARTS:
        steps, kept = steps_of(part), work / f"times-{part}-{times}.json"
        if not kept.exists():
            kept.write_text(json.dumps(timed(steps, release(), work / "run")))
        lines += rows(timed(steps, CHECKOUT, work / "run"), json.loads(kept.read_text()))
    print(table(["CPU seconds", "Now", "0.7.0", "Times as fast"], lines))


if __name__ == "__main__":
    main()
